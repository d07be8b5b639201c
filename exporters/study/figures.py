"""What each of a study's figures is called, and how its values are written."""

import re
from collections.abc import Iterable

from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.figures import figure
from soakd.common import formatting

NO_FIGURE = "–"

_TITLES = {
    "ttft_s": "first token",
    "decode_tps": "decode speed",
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
_FORMATS: dict[str, formatting.Unit] = {
    "_rate": formatting.percent,
    "_stall_ratio": formatting.percent,
    "_ratio": formatting.percent,
    "reliability": formatting.percent,
    "_factor": formatting.multiple,
    "_tps": formatting.speed,
    "_s": formatting.seconds,
    "_bytes": formatting.format_size,
    "_usd": formatting.dollars,
    "_tokens": lambda tokens: f"{tokens:,.0f}",
}


def title(name: str) -> str:
    return _TITLES.get(name, re.sub(r"_(ratio|factor|s|bytes|usd)$", "", name).replace("_", " "))


def formatter(name: str) -> formatting.Unit:
    return _FORMATS.get(figure(name).unit, lambda value: formatting.figure(value).removesuffix(".0"))


def format_estimate(estimate: Estimate | None) -> str:
    if estimate is None:
        return NO_FIGURE
    say = formatter(estimate.figure.name)
    if estimate.low is None or estimate.high is None or say(estimate.low) == say(estimate.high):
        return say(estimate.value)
    return f"{say(estimate.value)} ({say(estimate.low)} to {say(estimate.high)})"


def format_contrast(contrast: Contrast | None) -> str:
    if contrast is None:
        return NO_FIGURE
    numbers = (contrast.value, contrast.low, contrast.high)
    if contrast.is_ratio:
        value, low, high = (f"{formatting.figure(max(0, x), 3 if 0.995 <= x < 2 else 2)}×" for x in numbers)
    elif contrast.figure.scale == "share":
        value, low, high = (f"{round(100 * x):+d}" if round(100 * x) else "0" for x in numbers)
        value += " points"
    else:
        say = formatter(contrast.figure.name)
        value, low, high = (f"{'+-'[x < 0]}{say(abs(x))}" for x in numbers)
    return value if low == high else f"{value} ({low} to {high})"


def list_contrasts(contrasts: Iterable[Contrast]) -> str:
    return formatting.listing([f"{title(each.figure.name)} {format_contrast(each)}" for each in contrasts])


def list_titles(contrasts: Iterable[Contrast], joint: str = "and") -> str:
    return formatting.listing(list(dict.fromkeys(title(each.figure.name) for each in contrasts)), joint)
