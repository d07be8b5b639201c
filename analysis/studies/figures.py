"""The figures that a study can show: what each is called, and how it is averaged and worded."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from soakd.analysis import wording

Scale = Literal["share", "log", "linear"]

_TITLES = {
    "ttft_s": "first token",
    "decode_tps": "decode speed",
    "duration_s": "time for a task",
    "cached_ratio": "cache reuse",
    "retrieved_ratio": "retrieval",
    "host_rss_rise_bytes": "rise in host RSS",
    "pid_seconds": "PID-seconds",
    "survived_pid_seconds": "PID-seconds survived",
    "assemble_s": "search time",
    "assemble_per_item_s": "search time for each memory",
}


def _tokens(count: float) -> str:
    return f"{count:,.0f}"


def _plain(value: float) -> str:
    return wording.figure(value).removesuffix(".0")


_BY_SUFFIX: dict[str, tuple[Scale, Callable[[float], str]]] = {
    "_rate": ("share", wording.percent),
    "_stall_ratio": ("linear", wording.percent),  # a reading, not a count of successes
    "_ratio": ("share", wording.percent),
    "reliability": ("share", wording.percent),
    "_factor": ("log", wording.multiple),
    "_tps": ("log", wording.speed),
    "_s": ("log", wording.seconds),
    "_bytes": ("linear", wording.size),
    "_usd": ("linear", wording.dollars),
    "_tokens": ("linear", _tokens),
}


@dataclass(frozen=True)
class Figure:
    name: str
    title: str
    scale: Scale
    say: Callable[[float], str]


def figure(name: str) -> Figure:
    """The unit at the end of its name decides, so a workload's own figures need no entry here."""
    suffix = next((suffix for suffix in _BY_SUFFIX if name.endswith(suffix)), "")
    scale, say = _BY_SUFFIX.get(suffix, ("linear", _plain))
    bare = re.sub(r"_(ratio|factor|s|bytes|usd)$", "", name)
    return Figure(name, _TITLES.get(name, bare.replace("_", " ")), scale, say)
