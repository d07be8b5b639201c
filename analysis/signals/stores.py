"""Memory stores: whether they still find facts, how old a fact may be, and how long a search takes."""

from dataclasses import replace

import numpy as np

from soakd.analysis import Drift, judge, judge_rate, retrieval
from soakd.analysis.observations.remedies import TierRemedy
from soakd.analysis.observations.stores import (
    ComparedAtEqualAge,
    FailedSearchesExcluded,
    HalfLifeExtrapolated,
    NewAndOldFacts,
    OneKindFell,
    RecallByAge,
    RetrievalFell,
    SearchesNeeded,
    SearchNegligible,
    StoreGrowth,
    StoreOwner,
    TooFewAges,
)
from soakd.analysis.retrieval import StoreSummary
from soakd.analysis.signals import store_errors
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.measures import FRESH_RECALL, MISS_TIME, RECALL, SEARCH_TIME
from soakd.analysis.stats.arrays import latest, median, strata
from soakd.common.units import HOUR
from soakd.storage.columns import Floats
from soakd.storage.history import History, Recalls

_FRESH_S = HOUR
_UNNOTICED_S = 0.1  # a growing store slows by design, and below this nobody waits for it
_LEAST_LOSS = 0.10
_FEWEST_IN_A_BAND = 20


def findings(history: History, store: StoreSummary, rows: Recalls) -> list[Finding]:
    found = [_over_time(store, rows), *([] if rows.has("kind", "own").any() else [_by_age(store)])]
    if np.isfinite(rows.assemble_s).any() or store.errors:
        found.append(_search_time(history, store, rows))
    for finding in found:
        if finding.cause == "embedder":  # which is the user's, whoever owns the store
            continue
        finding.is_stand_in = store.owner == "soakd"
        if finding.state == "degrading":
            finding.cause = None if store.is_opaque else "store"
            finding.advice = finding.advice or TierRemedy("prune_store", store.schedule)
        if finding.state != "too_early":
            finding.note(owner_of(store))
    return found


def owner_of(store: StoreSummary) -> StoreOwner | None:
    return StoreOwner(is_built_in=store.owner == "soakd") if store.owner in ("soakd", "user") else None


def _growth(rows: Recalls, since: float | None) -> StoreGrowth | None:
    before, now = median(rows.between(0, since or 0).store_items), latest(rows.store_items)
    if before is None or now is None or now <= before:
        return None
    return StoreGrowth(before, now)


def _only_kind(rows: Recalls, found: Floats, since: float) -> OneKindFell | None:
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
    return OneKindFell(fallen[0], *rates[fallen[0]])


def _over_time(store: StoreSummary, every: Recalls) -> Finding:
    rows, found = retrieval.searches(every)
    alike = strata(retrieval.age_band(rows.fact_age_s), rows.packed("kind"))
    if rows.has("kind", "own").any():  # the same questions, again and again
        drift, measure = judge_rate(rows.ts, found, items=rows.packed("item")), RECALL
    else:
        drift, measure = judge_rate(rows.ts, found, strata=alike), RECALL
    if drift.state != "degrading":
        # An index that lags loses only the newest facts, too few to show in the whole.
        fresh = rows.fact_age_s < _FRESH_S
        lagging = judge_rate(rows.ts[fresh], found[fresh], strata=alike[fresh])
        if lagging.state == "degrading":
            drift, measure = lagging, FRESH_RECALL
            rows, found = rows[fresh], found[fresh]
    finding = measure.finding(store.schedule, store.store, drift, rows.ts, found)
    if finding.state == "degrading":
        is_own = rows.has("kind", "own").any()
        finding.note(None if is_own else ComparedAtEqualAge(), _only_kind(rows, found, drift.since or 0))
        finding.note(_growth(rows, drift.since), RetrievalFell(store.is_opaque))
    return finding


def _by_age(store: StoreSummary) -> Finding:
    bands = [band for band in store.by_age if band.share.n >= _FEWEST_IN_A_BAND]
    samples = sum(band.share.n for band in store.by_age)
    finding = Finding(
        subject=store.schedule,
        signal="recall",
        series=store.by_age_series,
        drift=Drift(state="too_early", samples=samples),
        summary=TooFewAges(store.store),
    )
    if len(bands) < 2:
        finding.note(SearchesNeeded(_FEWEST_IN_A_BAND))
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
    finding.summary = RecallByAge(store.store, life.seconds if forgets and life else None, lags)
    finding.note(NewAndOldFacts(new, old))
    if forgets or lags:
        finding.advice = TierRemedy("keep_old_facts" if forgets else "index_sooner", store.schedule)
    if forgets and life:
        finding.detail["half_life_s"] = life.seconds
        finding.note(HalfLifeExtrapolated(life.oldest_s) if life.seconds > life.oldest_s else None)
    return finding


def _search_time(history: History, store: StoreSummary, every: Recalls) -> Finding:
    every = every[~every.has("arm", "control")]
    rows = every[~store_errors.is_write(every)]

    def judged(rows: Recalls) -> Drift:
        waits = np.maximum(rows.assemble_s, _UNNOTICED_S)
        return judge(rows.ts, waits, censored=rows.has("error", "store_timeout"))

    drift, measure, shown = judged(rows), SEARCH_TIME, rows
    if drift.state != "degrading":
        misses = rows[rows.retrieved != 1]
        if (slow_misses := judged(misses)).state == "degrading":
            drift, measure, shown = slow_misses, MISS_TIME, misses
    finding = measure.finding(store.schedule, store.store, drift, shown.ts, shown.assemble_s)
    typical_s = median(rows[-50:].assemble_s)
    if drift.state == "stable" and typical_s is not None and typical_s < _UNNOTICED_S:
        finding.drift = replace(drift, baseline=median(rows[:50].assemble_s), current=typical_s, change=None)
        finding.summary = SearchNegligible(store.store, typical_s)
        finding.notes = []
    if store.errors and (failing := store_errors.finding(history, store, every)):
        finding = failing
    elif finding.state == "degrading":
        finding.note(_growth(rows, drift.since))
    if store.errors:
        finding.note(FailedSearchesExcluded())
    return finding
