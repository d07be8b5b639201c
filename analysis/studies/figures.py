"""The figures that a study can measure: how each is averaged, named and written, and which way is better."""

import re
from dataclasses import dataclass
from typing import Literal

from soakd.common import formatting
from soakd.common.units import MIB

FigureScale = Literal["share", "log", "linear"]


def _plain(value: float) -> str:
    return formatting.figure(value).removesuffix(".0")


# By the end of a figure's name: its scale; 1 if more is better, -1 if less is, or 0; and how it is written.
_UNITS: dict[str, tuple[FigureScale, int, formatting.Unit]] = {
    "_rate": ("share", 1, formatting.percent),
    "_stall_ratio": ("linear", -1, formatting.percent),  # a reading, not a count of successes
    "flawed_ratio": ("share", -1, formatting.percent),
    "_ratio": ("share", 1, formatting.percent),
    "reliability": ("share", 1, formatting.percent),
    "_factor": ("log", -1, formatting.multiple),
    "_tps": ("log", 1, formatting.speed),
    "_s": ("log", -1, formatting.seconds),
    "_seconds": ("linear", -1, _plain),
    "_bytes": ("linear", -1, formatting.format_size),
    "_usd": ("linear", -1, formatting.dollars),
    "_tokens": ("linear", -1, lambda tokens: f"{tokens:,.0f}"),
    "": ("linear", 0, _plain),
}
_CONDITIONS = ("context_tokens", "window_tokens", "store_bytes")  # set by the study, so neither good nor bad
_OUTCOMES = ("pass_rate", "reliability", "finished_ratio", "flawed_ratio")
_RESOLUTIONS = {
    "ttft_s": 0.002,
    "duration_s": 0.005,
    "cached_ttft_s": 0.05,  # short and noisy, and a lost cache costs far more than this
    "memory_bytes": 64 * MIB,
}
_TITLES = {
    "ttft_s": "first token",
    "decode_tps": "decode speed",
    "wait_s": "wait for a like call",
    "finished_ratio": "finished turns",
    "flawed_ratio": "flawed replies",
    "cached_ttft_s": "first token of a cached prompt",
    "cost_per_pass_usd": "cost per pass",
    "model_bytes": "size of the model",
    "duration_s": "time for a task",
    "cached_ratio": "cache reuse",
    "retrieved_ratio": "retrieval",
    "host_rss_rise_bytes": "rise in host RSS",
    "pid_seconds": "PID-seconds",
    "survived_pid_seconds": "PID-seconds survived",
    "assemble_s": "search time",
    "assemble_per_item_s": "search time for each memory",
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
    scale, direction, _ = _UNITS[unit]
    direction = 0 if name in _CONDITIONS else direction
    return Figure(name, unit, scale, direction, name in _OUTCOMES, _RESOLUTIONS.get(name, 0))


def title(name: str) -> str:
    return _TITLES.get(name, re.sub(r"_(ratio|factor|s|bytes|usd)$", "", name).replace("_", " "))


def formatter(name: str) -> formatting.Unit:
    return _UNITS[figure(name).unit][-1]
