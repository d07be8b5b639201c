"""The figures that a study can measure: how each is averaged, and which way is better."""

from dataclasses import dataclass
from typing import Literal

from soakd.common.units import MIB

FigureScale = Literal["share", "log", "linear"]

# By the end of a figure's name: its scale, and 1 if more is better, -1 if less is, or 0.
_UNITS: dict[str, tuple[FigureScale, int]] = {
    "_rate": ("share", 1),
    "_stall_ratio": ("linear", -1),  # a reading, not a count of successes
    "_ratio": ("share", 1),
    "reliability": ("share", 1),
    "_factor": ("log", -1),
    "_tps": ("log", 1),
    "_s": ("log", -1),
    "_seconds": ("linear", -1),
    "_bytes": ("linear", -1),
    "_usd": ("linear", -1),
    "_tokens": ("linear", -1),
    "": ("linear", 0),
}
_CONDITIONS = ("context_tokens", "window_tokens", "store_bytes")  # set by the study, so neither good nor bad
_OUTCOMES = ("pass_rate", "reliability")
_RESOLUTIONS = {
    "ttft_s": 0.002,
    "duration_s": 0.005,
    "cached_ttft_s": 0.05,  # short and noisy, and a lost cache costs far more than this
    "memory_bytes": 64 * MIB,
}


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str  # the end of its name; empty for a plain number
    scale: FigureScale
    direction: int  # 1 if more is better, -1 if less is, and else 0
    is_outcome: bool  # a share of tasks
    resolution: float  # two equal servers may differ by this much


def figure(name: str) -> Figure:
    """The unit at the end of its name decides, so a workload's own figures need no entry here."""
    unit = next(suffix for suffix in _UNITS if name.endswith(suffix))
    scale, direction = _UNITS[unit]
    direction = 0 if name in _CONDITIONS else direction
    return Figure(name, unit, scale, direction, name in _OUTCOMES, _RESOLUTIONS.get(name, 0))
