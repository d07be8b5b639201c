"""Replies that are held back on their way, so that streamed timings are the path's and not the server's."""

from typing import Literal

import numpy as np

from soakd.analysis.stats.arrays import known, median
from soakd.storage.columns import Flags, Floats
from soakd.storage.history import Attempts

_STREAMED_SHARE = 0.25  # of the server's own decoding time
_IMPLAUSIBLE_SPEEDUP = 5
_FIRST_CALLS = 20


def is_held(rows: Attempts) -> Flags:
    """As recorded, or as the timings show it where nothing was recorded."""
    speeds = rows.timed_decode_tps
    streamed_s = (rows.output_tokens - 1) / np.where(speeds > 0, speeds, np.nan)
    held = rows.buffered | (streamed_s < _STREAMED_SHARE * rows.server_decode_s)
    usual_tps, usual_s = (median(known(values)[:_FIRST_CALLS]) for values in (speeds, rows.total_s))
    if usual_tps and usual_s:
        # A server that really decodes faster does not start that much later.
        is_late = rows.ttft_s > (usual_s + (median(known(rows.ttft_s)[:_FIRST_CALLS]) or 0)) / 2
        held |= np.isnan(rows.server_decode_s) & (speeds > _IMPLAUSIBLE_SPEEDUP * usual_tps) & is_late
    return held


def decode_tps(rows: Attempts) -> Floats:
    """Of a held reply, the server's own figure, or none."""
    speeds = rows.timed_decode_tps
    own = rows.output_tokens / np.where(rows.server_decode_s > 0, rows.server_decode_s, np.nan)
    return np.where(is_held(rows) & np.isfinite(speeds), own, speeds)


def began(rows: Attempts, since: float) -> Literal["explains", "adds"] | None:
    """Whether buffering set in with a later first token, and so explains the delay or only adds to it."""
    held, is_after = is_held(rows), rows.ts >= since
    if is_after.all() or not is_after.any() or held[is_after].mean() - held[~is_after].mean() < 0.3:
        return None
    old, new = rows[~is_after & ~held], rows[is_after & held]

    def rise(before: Floats, after: Floats) -> float | None:
        first, last = median(before), median(after)
        return None if first is None or last is None else last - first

    left = rise(old.ttft_s, new.ttft_s - new.server_decode_s)
    left = rise(old.total_s, new.total_s) if left is None else left
    return "explains" if left is None or left < (rise(old.ttft_s, new.ttft_s) or 0) / 2 else "adds"
