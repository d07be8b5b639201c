"""Words for memory stores."""

from soakd.analysis.observations import stores as observed
from soakd.analysis.retrieval import AGE_EDGES_S, AgeBand, SizeBand
from soakd.common.formatting import (
    count,
    format_duration,
    percent,
    seconds,
    since,
)
from soakd.exporters.wording.registry import word

_AGES = ("under 10 min", "10–60 min", "1–6 h", "6–24 h", "1–3 d", "3–7 d", "7–14 d", "over 14 d")
_AGE_NAMES = dict(zip((0, *AGE_EDGES_S), _AGES, strict=True))


def band_name(band: AgeBand | SizeBand) -> str:
    if isinstance(band, AgeBand):
        return _AGE_NAMES[band.from_s]
    return "–".join(dict.fromkeys([f"{band.fewest_items:,.0f}", f"{band.most_items:,.0f}"]))


@word.register
def _store_owner(seen: observed.StoreOwner) -> str:
    if seen.is_built_in:
        return "This is soakd's built-in store, which says nothing about your own agent's"
    return "This is your own store"


@word.register
def _store_growth(seen: observed.StoreGrowth) -> str:
    return f"The store grew from about {seen.items_before:,.0f} to {seen.items_now:,.0f} items meanwhile"


@word.register
def _compared_at_equal_age(seen: observed.ComparedAtEqualAge) -> str:
    return "Facts are compared at equal age"


@word.register
def _one_kind_fell(seen: observed.OneKindFell) -> str:
    return f"Only “{seen.kind}” questions fell, from {percent(seen.before)} to {percent(seen.now)}"


@word.register
def _retrieval_fell(seen: observed.RetrievalFell) -> str:
    if seen.is_opaque:
        return "This store shows only its answers, so the cause may be the store or its reader"
    return "The search itself misses these facts; the model is not involved"


@word.register
def _too_few_ages(seen: observed.TooFewAges) -> str:
    return f"too early to compare old facts with new ones on {seen.store}"


@word.register
def _searches_needed(seen: observed.SearchesNeeded) -> str:
    return f"It needs {seen.at_each_age} searches in each of two age ranges"


@word.register
def _recall_by_age(seen: observed.RecallByAge) -> str:
    if seen.half_life_s is not None:
        return (
            f"{seen.store} loses facts as they age, with a half-life of {format_duration(seen.half_life_s)}"
        )
    if seen.lags:
        return f"{seen.store} misses new facts, as if its index lagged"
    return f"no decay with age is measurable on {seen.store}"


@word.register
def _new_and_old_facts(seen: observed.NewAndOldFacts) -> str:
    return (
        f"At equal store size it finds {percent(seen.new.share.rate)} of facts aged {band_name(seen.new)}, "
        f"and {percent(seen.old.share.rate)} of those aged {band_name(seen.old)}"
    )


@word.register
def _half_life_extrapolated(seen: observed.HalfLifeExtrapolated) -> str:
    return f"The half-life is extrapolated: the oldest fact was {format_duration(seen.oldest_s)} old"


@word.register
def _search_negligible(seen: observed.SearchNegligible) -> str:
    return f"memory search on {seen.store} takes {seconds(seen.seconds)}, too little to matter"


@word.register
def _searches_failing(seen: observed.SearchesFailing) -> str:
    what = "timed out" if seen.all_timed_out else "failed"
    at_size = "" if seen.items is None else f", at {seen.items:,.0f} items"
    return f"every search of {seen.store} has {what}{since(seen.since)}{at_size}"


@word.register
def _no_memories(seen: observed.NoMemories) -> str:
    return f"The agent got no memories at all, {count(seen.times_in_a_row, 'time')} in a row"


@word.register
def _failed_searches_excluded(seen: observed.FailedSearchesExcluded) -> str:
    return "Searches that failed are kept out of the retrieval rate"


@word.register
def _writes_failing(seen: observed.WritesFailing) -> str:
    return f"writes to {seen.store} fail: {seen.times_in_a_row:,} in a row{since(seen.since)}"


@word.register
def _embedder_failing(seen: observed.EmbedderFailing) -> str:
    if seen.gives_bad_vectors:
        return f"the embedder has returned useless vectors (zeros, constant or NaN){since(seen.since)}"
    return f"every call to the embedder has failed{since(seen.since)}"


@word.register
def _embedder_at_fault(seen: observed.EmbedderAtFault) -> str:
    return "The cause is the embedder, and not the store"


@word.register
def _store_out_of_disk(seen: observed.StoreOutOfDisk) -> str:
    return f"{seen.store} cannot be judged, because the disk has been full{since(seen.since)}"


@word.register
def _disk_at_fault(seen: observed.DiskAtFault) -> str:
    return "Its errors are not counted against it"
