"""A long series, reduced to the few points that a chart can show."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage.columns import Floats

Quantity = Literal[
    "ttft",
    "decode",
    "prefill",
    "duration",
    "agent_finishes",
    "store_answers",
    "call_duration",
    "pass_rate",
    "availability",
    "cache_reuse",
    "cold_calls",
    "gpu_share",
    "recall",
    "fresh_recall",
    "search_time",
    "miss_time",
    "cpu_probe",
    "memory_probe",
    "gpu_memory",
    "descriptors",
    "threads",
    "processes",
    "folder_bytes",
    "folder_files",
    "folder_scan",
    "disk_free",
    "available_memory",
    "process_memory",
    "calls_finished",
    "prompt_size",
]

_MOST_POINTS = 130
_STEPS_S = (1, 5, 15, MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY)
_GAP_STEPS = 1.75  # a silence longer than this many steps is drawn as a gap


@dataclass(frozen=True, slots=True)
class Point:
    ts: float
    middle: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class Curve:
    quantity: Quantity
    series: str | None
    stretches: list[list[Point]]  # gaps stay gaps
    is_share: bool


def curve(
    quantity: Quantity, series: str | None, times: Floats, values: Floats, *, is_share: bool = False
) -> Curve | None:
    """The median with p5 and p95; for a share, the mean."""
    known = np.isfinite(values)
    times, values = times[known], values[known]
    if len(times) < 2:
        return None
    points = min(_MOST_POINTS, max(8, len(times) // (40 if is_share else 5)))
    wanted_s = (times[-1] - times[0]) / points
    step_s = next((step for step in _STEPS_S if step >= wanted_s), wanted_s) if wanted_s > 1 else wanted_s
    bins = (times - times[0]) // max(step_s, 1e-6)
    silences = np.diff(times) > _GAP_STEPS * max(step_s / 3, 2 * float(np.quantile(np.diff(times), 0.9)))
    starts = np.concatenate([[0], np.flatnonzero((np.diff(bins) > 0) | silences) + 1])
    stretches: list[list[Point]] = []
    for start, end in zip(starts, [*starts[1:], len(times)], strict=True):
        if start == 0 or silences[start - 1]:
            stretches.append([])
        stretches[-1].append(_point(times[start:end], values[start:end], is_share=is_share))
    return Curve(quantity, series, stretches, is_share)


def _point(times: Floats, values: Floats, *, is_share: bool) -> Point:
    ts = float(times[len(times) // 2])
    if is_share:
        mean = float(values.mean())
        return Point(ts, mean, mean, mean)
    ordered = np.sort(values)
    middle, low, high = (float(ordered[int(share * len(ordered))]) for share in (0.5, 0.05, 0.95))
    return Point(ts, middle, low, high)
