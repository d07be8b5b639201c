"""Memory stores: whether they still find facts, how old a fact may be, and how long a search takes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from soakd.analysis import Drift, judge, judge_rate, retrieval
from soakd.analysis.judging import drifting
from soakd.analysis.judging import like_for_like as like
from soakd.analysis.judging.chart import Chart
from soakd.analysis.judging.finding import Finding, without_baseline
from soakd.analysis.judging.look import Look
from soakd.analysis.judging.signal import Signal
from soakd.analysis.retrieval import StoreSummary
from soakd.analysis.signals.quality import PASS_RATE
from soakd.analysis.stats.arrays import latest, median, strata, trailing
from soakd.common import formatting as say
from soakd.common.units import HOUR, MIB
from soakd.storage import series as sources
from soakd.storage.columns import Flags, Floats
from soakd.storage.history import History, Recalls
from soakd.storage.records import NOTE_QUESTION, UNSEARCHED
from soakd.storage.scope import schedule_of


def _misleads_its_reader(recall: Finding, other: Finding) -> bool:
    return other.kind is PASS_RATE and schedule_of(other.series) == recall.subject and other.cause != "reader"


RECALL_CHART = Chart(
    title="facts found, of any age",
    unit="ratio",
    source=sources.RECALLS,
    lines={"found": "retrieved"},
    is_routine=True,
)
RECALL = Signal(
    name="recall",
    subject="schedule",
    degrading_when="the store finds fewer facts of the same age than it did, "
    "or (series `… by age`) fewer old facts than new",
    noun="retrieval",
    unit=say.percent,
    worse="down",
    label="retrieval",
    advice="Prune or re-index the store of {subject}",
    group="store",
    explains=_misleads_its_reader,
    rank=200,
    is_telling=True,
    all_clear="otherwise",
    charts=(RECALL_CHART,),
)

SEARCH_TIME_CHART = Chart(
    title="search time", unit="s", source=sources.RECALLS, lines={"median": "assemble_s"}
)
STORE_ERRORS_CHART = Chart(
    title="searches without an error", unit="ratio", source=sources.RECALLS, lines={"answered": "answered"}
)
RECALL_TIME = Signal(
    name="recall_time",
    subject="schedule",
    degrading_when="searches have slowed past 0.1 s, or the last 3 failed",
    columns="recalls.assemble_s",
    noun="memory search",
    unit=say.seconds,
    label="search time",
    advice=RECALL.advice,
    group="store",
    charts=(SEARCH_TIME_CHART, STORE_ERRORS_CHART),
)

SIGNALS: tuple[Signal, ...] = (RECALL, RECALL_TIME)
_FRESH_RECALL = replace(RECALL, noun="retrieval of facts under an hour old")
_MISS_TIME = replace(RECALL_TIME, noun="a search that finds nothing")
_ANSWERS = replace(
    RECALL_TIME, noun="the share of rounds without a store error", unit=say.percent, worse="down"
)

_IN_A_ROW = 3
_FEWEST_FOR_A_RATE = 10
_FULL_DISK_BYTES = 16 * MIB
_OF_THE_EMBEDDER = ("bad_vectors", "embedder_error")
_FRESH_S = HOUR
_UNNOTICED_S = 0.1  # a growing store slows by design, and below this nobody waits for it
_LEAST_LOSS = 0.10
_FEWEST_IN_A_BAND = 20
_REPEATED = ("own", NOTE_QUESTION)  # the same questions, again and again
_ALMOST_NONE = 0.05


def findings(look: Look) -> Iterator[Finding]:
    history = look.history
    for schedule, store, every in retrieval.stores(
        history.recalls[~history.recalls.has("error", *UNSEARCHED)]
    ):
        start = max(like.baseline_start(history, schedule), like.workload_start(history, schedule))
        if len(rows := every.between(start)):
            look.stores.append(retrieval.describe(schedule, store, rows))
            yield from _of_store(history, look.stores[-1], rows)


def _of_store(history: History, store: StoreSummary, rows: Recalls) -> list[Finding]:
    found = [_over_time(store, rows), *([] if rows.has("kind", *_REPEATED).any() else [_by_age(store)])]
    if np.isfinite(rows.assemble_s).any() or store.errors:
        found.append(_search_time(history, store, rows))
    for finding in found:
        if finding.cause == "embedder":  # which is the user's, whoever owns the store
            continue
        finding.is_stand_in = store.owner == "soakd"
        if finding.state == "degrading":
            finding.cause = None if store.is_opaque else "store"
        if finding.state != "too_early":
            finding.note(owner_of(store))
    return found


def owner_of(store: StoreSummary) -> str | None:
    if store.owner == "soakd" and store.is_notes:
        return "soakd's built-in index of the folder stands in for your agent's own search"
    if store.owner == "soakd":
        return "This is soakd's built-in store, which says nothing about your own agent's"
    return "This is your own store" if store.owner == "user" else None


def _growth(rows: Recalls, since: float | None) -> str | None:
    before, now = median(rows.between(0, since or 0).store_items), latest(rows.store_items)
    if before is None or now is None or now <= before:
        return None
    if rows.has("kind", NOTE_QUESTION).any():
        return f"The folder grew from about {before:,.0f} to {now:,.0f} notes meanwhile"
    return f"The store grew from about {before:,.0f} to {now:,.0f} items meanwhile"


def _only_kind(rows: Recalls, found: Floats, since: float) -> str | None:
    """The kind of question that bears the loss, if the others have kept their rate."""
    before, now = rows.ts < since, rows.ts >= (since + rows.ts[-1]) / 2
    rates = {}
    for kind, _ in rows.by("kind"):
        old, new = (found[rows.has("kind", kind) & part] for part in (before, now))
        if min(len(old), len(new)) >= _FEWEST_IN_A_BAND:
            rates[kind] = float(old.mean()), float(new.mean())
    fallen = [kind for kind, (old, new) in rates.items() if old - new > _LEAST_LOSS / 2]
    if len(rates) < 2 or len(fallen) != 1:
        return None
    was, is_now = map(say.percent, rates[fallen[0]])
    return f"Only “{fallen[0]}” questions fell, from {was} to {is_now}"


def _over_time(store: StoreSummary, every: Recalls) -> Finding:
    rows, found = retrieval.searches(every)
    alike = strata(retrieval.age_band(rows.fact_age_s), rows.packed("kind"))
    if is_repeated := rows.has("kind", *_REPEATED).any():
        drift, kind = judge_rate(rows.ts, found, items=rows.packed("item")), RECALL
    else:
        drift, kind = judge_rate(rows.ts, found, strata=alike), RECALL
    if drift.state != "degrading" and not store.is_notes:
        # An index that lags loses only the newest facts, too few to show in the whole.
        fresh = rows.fact_age_s < _FRESH_S
        lagging = judge_rate(rows.ts[fresh], found[fresh], strata=alike[fresh])
        if lagging.state == "degrading":
            drift, kind = lagging, _FRESH_RECALL
            rows, found = rows[fresh], found[fresh]
    finding = drifting.finding(kind, store.schedule, store.store, drift, rows.ts)
    if finding.state == "degrading":
        finding.note(
            None if is_repeated else "Facts are compared at equal age",
            _only_kind(rows, found, drift.since or 0),
        )
        finding.note(
            _growth(rows, drift.since),
            "This store shows only its answers, so the cause may be the store or its reader"
            if store.is_opaque
            else "The search itself misses these facts; the model is not involved",
        )
    elif store.is_notes and len(found) >= retrieval.FEWEST_PROBES and found.mean() < _ALMOST_NONE:
        finding.drift = Drift(state="too_early", samples=len(found))
        finding.retell(
            f"{store.store} finds almost none of the questions about the notes, so no fall could be seen",
            "`soakd check` shows whether it searches that folder",
        )
    if store.is_notes and finding.state != "too_early":
        finding.note("The questions are made from your notes, so this shows change, and not true recall")
    return finding


def _by_age(store: StoreSummary) -> Finding:
    bands = [band for band in store.by_age if band.share.n >= _FEWEST_IN_A_BAND]
    samples = sum(band.share.n for band in store.by_age)
    finding = Finding(
        subject=store.schedule,
        kind=RECALL,
        series=store.by_age_series,
        drift=Drift(state="too_early", samples=samples),
        summary=f"too early to compare old facts with new ones on {store.store}",
    )
    if len(bands) < 2:
        finding.note(f"It needs {_FEWEST_IN_A_BAND} searches in each of two age ranges")
        return finding
    new, old, life = bands[0], bands[-1], store.half_life
    forgets = life is not None and old.share.rate <= (1 - _LEAST_LOSS) * new.share.rate
    lags = new.share.high < (1 - 2 * _LEAST_LOSS) * old.share.low
    finding.drift = replace(
        without_baseline(forgets or lags, samples),
        baseline=new.share.rate,
        current=old.share.rate,
        change=old.share.rate / new.share.rate - 1 if new.share.rate else None,
    )
    finding.summary = f"no decay with age is measurable on {store.store}"
    finding.note(
        f"At equal store size it finds {say.percent(new.share.rate)} of facts aged {new.name}, "
        f"and {say.percent(old.share.rate)} of those aged {old.name}"
    )
    if forgets and life:
        half_life, oldest = say.format_duration(life.seconds), say.format_duration(life.oldest_s)
        finding.summary = f"{store.store} loses facts as they age, with a half-life of {half_life}"
        finding.advice = f"Have the store of {store.schedule} rank by relevance and keep its old facts"
        finding.detail["half_life_s"] = life.seconds
        if life.seconds > life.oldest_s:
            finding.note(f"The half-life is extrapolated: the oldest fact was {oldest} old")
    elif lags:
        finding.summary = f"{store.store} misses new facts, as if its index lagged"
        finding.advice = f"Have the store of {store.schedule} index new facts sooner"
    return finding


def _search_time(history: History, store: StoreSummary, every: Recalls) -> Finding:
    every = every[~every.has("arm", "control")]
    rows = every[~_is_write(every)]

    def judged(rows: Recalls) -> Drift:
        waits = np.maximum(rows.assemble_s, _UNNOTICED_S)
        return judge(rows.ts, waits, censored=rows.has("error", "store_timeout"))

    drift, kind, shown = judged(rows), RECALL_TIME, rows
    if drift.state != "degrading":
        misses = rows[rows.retrieved != 1]
        if (slow_misses := judged(misses)).state == "degrading":
            drift, kind, shown = slow_misses, _MISS_TIME, misses
    finding = drifting.finding(kind, store.schedule, store.store, drift, shown.ts)
    typical_s = median(rows[-50:].assemble_s)
    if drift.state == "stable" and typical_s is not None and typical_s < _UNNOTICED_S:
        finding.drift = replace(drift, baseline=median(rows[:50].assemble_s), current=typical_s, change=None)
        finding.retell(f"{RECALL_TIME.on(store.store)} takes {say.seconds(typical_s)}, too little to matter")
    if store.errors and (failing := _errors(history, store, every)):
        finding = failing
    elif finding.state == "degrading":
        finding.note(_growth(rows, drift.since))
    if store.errors:
        finding.note("Searches that failed are kept out of the retrieval rate")
    return finding


def _is_write(rows: Recalls) -> Flags:
    """A round that cannot write ends before it has a question or the store's size."""
    return (
        ~rows.has("error", "")
        & np.isnan(rows.store_items)
        & np.isnan(rows.fact_age_s)
        & ~rows.has("kind", *_REPEATED)
    )


def _errors(history: History, store: StoreSummary, every: Recalls) -> Finding | None:
    """Puts errors down to searches, writes, the embedder or the disk. None unless they are the news."""
    no_disk = _for_want_of_disk(history, every)
    if (count := trailing(no_disk)) >= _IN_A_ROW:
        return Finding(
            subject=store.schedule,
            kind=_ANSWERS,
            series=store.store,
            drift=Drift(state="too_early", samples=len(every), provisional=False),
            summary=f"{store.store} cannot be judged, because the disk has been full"
            f"{say.since(float(every.ts[-count]))}",
            notes=["Its errors are not counted against it"],
        )
    rows = every[~no_disk]
    if (count := trailing(~rows.has("error", ""))) >= _IN_A_ROW:
        found, errors = _in_a_row(store, rows[-count:], len(rows)), rows[-_IN_A_ROW:]
    else:
        rounds = rows if store.is_notes else rows[~rows.has("arm", "probe")]
        worked = rounds.has("error", "").astype(float)
        if len(rounds) - worked.sum() < _FEWEST_FOR_A_RATE:
            return None
        found = drifting.finding(
            _ANSWERS, store.schedule, store.store, judge_rate(rounds.ts, worked), rounds.ts
        )
        if found.state != "degrading":
            return None
        errors = rounds[worked == 0][-_FEWEST_FOR_A_RATE:]
    where = "`soakd check`" if store.is_notes else "`soakd trace`"
    found.advice = f"Read the store's error for {store.schedule} in {where}, and repair the store"
    if _is_embedders(errors):
        found.cause = "embedder"
        found.advice = f"Restart the embedder of {store.schedule}, and check that it returns real vectors"
        found.note("The cause is the embedder, and not the store")
    return found


def _is_embedders(errors: Recalls) -> bool:
    return bool(errors.has("error", *_OF_THE_EMBEDDER).mean() > 0.5)


def _in_a_row(store: StoreSummary, errors: Recalls, samples: int) -> Finding:
    since, last = float(errors.ts[0]), errors[-_IN_A_ROW:]
    how = "timed out" if errors.has("error", "store_timeout").all() else "failed"
    items, when = latest(errors[:1].store_items), say.since(since)
    at_size = "" if items is None else f", at {items:,.0f} items"
    found = Finding(
        subject=store.schedule,
        kind=_ANSWERS,
        series=store.store,
        drift=without_baseline(True, samples, since),
        summary=f"every search of {store.store} has {how}{when}{at_size}",
        is_confirmed=True,
    )
    if _is_embedders(last):
        found.summary = (
            f"the embedder has returned useless vectors (zeros, constant or NaN){when}"
            if last.has("error", "bad_vectors").any()
            else f"every call to the embedder has failed{when}"
        )
    elif last.has("error", "namespace_shared").all():
        found.summary = f"{store.store} does not keep soakd's namespace apart, so it is told no more facts"
    elif _is_write(last).mean() > 0.5:
        found.summary = f"writes to {store.store} fail: {_is_write(errors).sum():,} in a row{when}"
    else:
        found.note(f"The agent got no memories at all, {say.count(len(errors), 'time')} in a row")
    return found


def _for_want_of_disk(history: History, rows: Recalls) -> Flags:
    """As the error said, or, for a write that gave no such reason, as the last reading of the disk does."""
    full = rows.has("error", "disk_full")
    host = history.host[np.isfinite(history.host.disk_free_bytes)]
    if len(host):
        low, after = host.disk_free_bytes < _FULL_DISK_BYTES, np.searchsorted(host.ts, rows.ts)
        was_low = low[np.maximum(after - 1, 0)] | low[np.minimum(after, len(host) - 1)]
        full |= rows.has("error", "store_error") & _is_write(rows) & was_low
    return full
