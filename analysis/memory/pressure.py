"""Swap pressure, judged by headroom, traffic and stalls. Swap in use is no sign of it."""

from dataclasses import dataclass, field
from typing import Literal

from soakd.analysis.drift.samples import Numbers
from soakd.analysis.drift.verdict import Drift, State

Sign = Literal["headroom", "traffic", "stalls"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Pressure:
    state: State
    samples: int
    provisional: bool = True
    expected_by: float | None = None
    since: float | None = None
    signs: tuple[Sign, ...] = ()  # those behind a `degrading` or `improving`, the most telling first
    acute: bool = False  # the host is running out of memory right now
    # Each sign that could be read, in its own unit: bytes available, bytes a second, share of time.
    drifts: dict[Sign, Drift] = field(default_factory=dict)


def judge_pressure(
    times: Numbers,
    *,
    available_bytes: Numbers,
    total_bytes: float | None,
    swap_bytes_per_s: Numbers | None = None,
    stall_ratio: Numbers | None = None,
) -> Pressure:
    """`swap_bytes_per_s` is traffic in plus out, and `stall_ratio` is host_samples.memory_stall_ratio."""
    return Pressure(state="too_early", samples=len(times))
