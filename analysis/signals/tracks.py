"""The speeds of a series, as arrays that every judge of speed reads alike."""

from dataclasses import dataclass, replace

import numpy as np

from soakd.analysis import Drift, judge
from soakd.analysis.signals import buffering
from soakd.analysis.signals import like_for_like as like
from soakd.analysis.signals.like_for_like import Series
from soakd.analysis.signals.measures import DECODE, DURATION, PREFILL, TTFT, Measure
from soakd.storage.columns import Flags, Floats, Indices
from soakd.storage.history import Attempts


@dataclass(frozen=True, slots=True)
class Track:
    measure: Measure
    rows: Attempts
    values: Floats
    censored: Flags
    items: Indices | None

    def judged(self, min_change: float) -> Drift:
        return judge(
            self.rows.ts,
            self.values,
            worse=self.measure.worse,
            items=self.items,
            censored=self.censored,
            min_change=min_change,
        )

    def only(self, kept: Flags) -> "Track":
        items = None if self.items is None else self.items[kept]
        return replace(
            self, rows=self.rows[kept], values=self.values[kept], censored=self.censored[kept], items=items
        )


def tracks_of(series: Series) -> list[Track]:
    rows = series.rows[series.rows.timed]
    if not series.is_control and not series.is_external:
        rows = like.seen_before(rows)
    items = None if series.is_control else like.same_work(rows)
    if series.is_external:
        return [Track(DURATION, rows, rows.duration_s, rows.timed_out, items)]
    found = [Track(TTFT, rows, rows.timed_ttft_s, rows.ttft_censored, items)]
    speeds = buffering.decode_tps(rows)
    if np.isfinite(speeds).any():
        stalled = rows.timed_out & ~rows.ttft_censored  # the first token came, and the last never did
        found.append(Track(DECODE, rows, speeds, stalled, items))
    if series.is_control and not series.is_cache_hit:
        # A short prompt is a small part of the wait for the first token, which can hide it.
        read = rows.prompt_tokens - np.nan_to_num(rows.cached_tokens)
        speeds = read / np.where(rows.server_prefill_s > 0, rows.server_prefill_s, np.nan)
        if np.isfinite(speeds).any():
            found.append(Track(PREFILL, rows, speeds, np.zeros(len(rows), dtype=np.bool_), items))
    return found
