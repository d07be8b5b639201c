"""Judges: functions of arrays and rows, with no I/O of their own."""

from soakd.analysis.drift.levels import judge
from soakd.analysis.drift.rates import judge_rate
from soakd.analysis.drift.verdict import Drift
from soakd.analysis.memory.lifetime import Lifetime, judge_lifetime
from soakd.analysis.memory.pressure import Pressure, judge_pressure
from soakd.analysis.memory.restarts import RestartEffect, memory_after_restarts, speed_after_restarts
from soakd.analysis.memory.wall import Headroom, Wall, forecast_wall

__all__ = [
    "Drift",
    "Headroom",
    "Lifetime",
    "Pressure",
    "RestartEffect",
    "Wall",
    "forecast_wall",
    "judge",
    "judge_lifetime",
    "judge_pressure",
    "judge_rate",
    "memory_after_restarts",
    "speed_after_restarts",
]
