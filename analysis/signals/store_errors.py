"""A store's errors, put down to what made them: its searches, its writes, its embedder or the disk."""

import numpy as np

from soakd.analysis import Drift, judge_rate
from soakd.analysis.observations import stores as observed
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.retrieval import StoreSummary
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.measures import STORE_ANSWERS
from soakd.analysis.stats.arrays import latest, trailing
from soakd.common.units import MIB
from soakd.storage.columns import Flags
from soakd.storage.history import History, Recalls

_IN_A_ROW = 3
_FEWEST_FOR_A_RATE = 10
_FULL_DISK_BYTES = 16 * MIB
_OF_THE_EMBEDDER = ("bad_vectors", "embedder_error")


def is_write(rows: Recalls) -> Flags:
    """A round that cannot write ends before it has a question or the store's size."""
    return (
        ~rows.has("error", "")
        & np.isnan(rows.store_items)
        & np.isnan(rows.fact_age_s)
        & ~rows.has("kind", "own")
    )


def finding(history: History, store: StoreSummary, every: Recalls) -> Finding | None:
    """None unless errors are what there is to say."""
    no_disk = _for_want_of_disk(history, every)
    if (count := trailing(no_disk)) >= _IN_A_ROW:
        return Finding(
            subject=store.schedule,
            signal=STORE_ANSWERS.signal,
            series=store.store,
            drift=Drift(state="too_early", samples=len(every), provisional=False),
            summary=observed.StoreOutOfDisk(store.store, float(every.ts[-count])),
            notes=[observed.DiskAtFault()],
        )
    rows = every[~no_disk]
    if (count := trailing(~rows.has("error", ""))) >= _IN_A_ROW:
        found, errors = _in_a_row(store, rows[-count:], len(rows)), rows[-_IN_A_ROW:]
    else:
        rounds = rows[~rows.has("arm", "probe")]
        worked = rounds.has("error", "").astype(float)
        if len(rounds) - worked.sum() < _FEWEST_FOR_A_RATE:
            return None
        found = STORE_ANSWERS.finding(
            store.schedule, store.store, judge_rate(rounds.ts, worked), rounds.ts, worked
        )
        if found.state != "degrading":
            return None
        errors = rounds[worked == 0][-_FEWEST_FOR_A_RATE:]
    found.advice = TierRemedy("fix_store", store.schedule)
    if _is_embedders(errors):
        found.cause, found.advice = "embedder", TierRemedy("restart_embedder", store.schedule)
        found.note(observed.EmbedderAtFault())
    return found


def _is_embedders(errors: Recalls) -> bool:
    return bool(errors.has("error", *_OF_THE_EMBEDDER).mean() > 0.5)


def _in_a_row(store: StoreSummary, errors: Recalls, samples: int) -> Finding:
    since, last = float(errors.ts[0]), errors[-_IN_A_ROW:]
    timed_out = bool(errors.has("error", "store_timeout").all())
    found = Finding(
        subject=store.schedule,
        signal=STORE_ANSWERS.signal,
        series=store.store,
        drift=without_baseline(True, samples, since),
        summary=observed.SearchesFailing(store.store, since, timed_out, latest(errors[:1].store_items)),
        is_confirmed=True,
    )
    if _is_embedders(last):
        found.summary = observed.EmbedderFailing(since, bool(last.has("error", "bad_vectors").any()))
    elif is_write(last).mean() > 0.5:
        found.summary = observed.WritesFailing(store.store, since, int(is_write(errors).sum()))
    else:
        found.note(observed.NoMemories(len(errors)))
    return found


def _for_want_of_disk(history: History, rows: Recalls) -> Flags:
    """As the error said, or, for a write that gave no such reason, as the last reading of the disk does."""
    full = rows.has("error", "disk_full")
    host = history.host[np.isfinite(history.host.disk_free_bytes)]
    if len(host):
        low, after = host.disk_free_bytes < _FULL_DISK_BYTES, np.searchsorted(host.ts, rows.ts)
        was_low = low[np.maximum(after - 1, 0)] | low[np.minimum(after, len(host) - 1)]
        full |= rows.has("error", "store_error") & is_write(rows) & was_low
    return full
