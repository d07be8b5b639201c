"""Every family of signals, in the order of judging. A family is a file with `SIGNALS` and `findings`."""

from collections.abc import Iterable
from typing import Protocol

from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.signals import (
    agent,
    failures,
    folders,
    gpu,
    heat,
    memory,
    neighbour,
    notes,
    pressure,
    probe,
    processes,
    quality,
    runners,
    served_model,
    server,
    speed,
    spill,
    stores,
    traffic,
    turns,
)


class TierFamily(Protocol):
    SIGNALS: tuple[Signal, ...]

    def findings(self, look: Look, tier: TierHistory) -> Iterable[Finding]: ...


class RunFamily(Protocol):
    SIGNALS: tuple[Signal, ...]

    def findings(self, look: Look) -> Iterable[Finding]: ...


OF_EACH_TIER: tuple[TierFamily, ...] = (speed, failures, quality, server, neighbour, agent, served_model)
OF_THE_RUN: tuple[RunFamily, ...] = (
    memory,
    runners,
    pressure,
    gpu,
    spill,
    processes,
    folders,
    heat,
    probe,
    turns,
    traffic,
    stores,
    notes,
)

_FAMILIES: tuple[TierFamily | RunFamily, ...] = (*OF_EACH_TIER, *OF_THE_RUN)
SIGNALS = {signal.name: signal for family in _FAMILIES for signal in family.SIGNALS}


def charts_by_signal() -> dict[str, tuple[Chart, ...]]:
    """With those of the problems that the daemon sees for itself."""
    return {name: signal.charts for name, signal in SIGNALS.items()} | {
        "low_memory": pressure.PRESSURE.charts,
        "disk_full": (folders.DISK_CHART,),
        "coverage": (failures.OUTCOMES_CHART,),
    }
