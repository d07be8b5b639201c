"""Judges: functions of arrays and rows, with no I/O of their own."""

from soakd.analysis.stats.drift.levels import judge
from soakd.analysis.stats.drift.rates import judge_rate
from soakd.analysis.stats.drift.verdict import Drift
from soakd.analysis.stats.memory.lifetime import Lifetime, judge_lifetime
from soakd.analysis.stats.memory.pressure import Pressure, judge_pressure
from soakd.analysis.stats.memory.restarts import RestartEffect, memory_after_restarts, speed_after_restarts
from soakd.analysis.stats.memory.wall import Headroom, Wall, forecast_wall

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
