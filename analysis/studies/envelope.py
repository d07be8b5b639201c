"""How much context a tier can really use."""

import math
from dataclasses import dataclass
from statistics import median_low

from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.figures import formatter, title
from soakd.analysis.studies.results import Results
from soakd.analysis.studies.standings import FLOOR
from soakd.analysis.studies.text import NO_FIGURE, StudyTable, StudyText, format_contrast, format_estimate
from soakd.common.formatting import count, listing, sentences

FIGURES = ("context_tokens", "ttft_s", "decode_tps", "pass_rate", "reliability")
_FAR_BELOW = 0.5


@dataclass(frozen=True)
class MissedBar:
    estimate: Estimate
    bar: float
    is_clear: bool  # its whole interval misses


@dataclass(frozen=True, kw_only=True)
class ContextSize:
    tasks: int
    is_whole: bool  # tried at every position: at only some, it would look as good or as bad as those are
    estimates: list[Estimate | None]  # of `FIGURES`
    missed: list[MissedBar]
    score: float | None


@dataclass(frozen=True, kw_only=True)
class UsableContext:
    tokens: int | None  # the largest whole size below the first that fails
    first_failing: int | None
    window_tokens: float | None
    far_below_window: bool | None  # None is undecided


@dataclass(frozen=True, kw_only=True)
class RecallBySize:
    smallest: int
    tokens: int  # the first size at which it falls, or else the largest
    change: Contrast  # beside the smallest
    falls: bool


@dataclass(frozen=True)
class RecallByPosition:
    pass_rates: list[Estimate | None]  # with the fact at the start, in the middle and at the end
    is_u_shaped: bool | None  # None is undecided


@dataclass(frozen=True, kw_only=True)
class ContextEnvelope:
    sizes: dict[int, ContextSize]  # by tokens, smallest first
    best_size: int | None
    usable: UsableContext
    too_weak: bool  # it recalls almost nothing at any size
    recall: RecallBySize | None
    positions: RecallByPosition
    is_bundled: bool


def judge(results: Results) -> ContextEnvelope | None:
    if not (rows := _by_size(results)):
        return None
    sizes = {size: _size(size, own) for size, own in rows.items()}
    whole = {size: own for size, own in rows.items() if sizes[size].is_whole}
    return ContextEnvelope(
        sizes=sizes,
        best_size=max((s for s in whole if sizes[s].score), key=lambda s: sizes[s].score or 0, default=None),
        usable=_usable(sizes, results.value("window_tokens")),
        too_weak=all((own.value("pass_rate") or 0) <= FLOOR for own in rows.values()),
        recall=_recall(whole) if len(whole) > 1 else None,
        positions=_by_position(results.of(a for a in results.design.arms if a.swept["context"] in whole)),
        is_bundled=results.design.is_bundled,
    )


def tasks_at_a_size(results: Results) -> int:
    """On one tier, at the typical size."""
    counts = [own.tasks for tier in results.design.tiers for own in _by_size(results.on(tier)).values()]
    return median_low(counts or [0])


def _by_size(results: Results) -> dict[int, Results]:
    arms = results.design.arms
    sizes = sorted({arm.swept["context"] for arm in arms})
    rows = {size: results.of(arm for arm in arms if arm.swept["context"] == size) for size in sizes}
    return {size: own for size, own in rows.items() if own.tasks}


def _size(size: int, rows: Results) -> ContextSize:
    is_whole = all(rows.of(arm.name).tasks for arm in rows.design.arms if arm.swept["context"] == size)
    # Errors are in the pass rate, so this is the product with reliability too.
    factors = [rows.value(name) for name in ("context_tokens", "decode_tps", "pass_rate")]
    return ContextSize(
        tasks=rows.tasks,
        is_whole=is_whole,
        estimates=[rows.estimate(name) for name in FIGURES],
        missed=_missed_bars(rows, is_whole),
        score=math.prod(factor or 0 for factor in factors) if is_whole and None not in factors else None,
    )


def misses(value: float, name: str, bar: float) -> bool:
    """A bar on a time is a ceiling, and any other a floor."""
    return value > bar if name.endswith("_s") else value < bar


def _missed_bars(rows: Results, is_whole: bool) -> list[MissedBar]:
    missed = []
    for name, bar in rows.design.bars.items():
        if (estimate := rows.estimate(name)) and misses(estimate.value, name, bar):
            is_clear = all(
                end is not None and misses(end, name, bar) for end in (estimate.low, estimate.high)
            )
            missed.append(MissedBar(estimate, bar, is_whole and is_clear))
    return missed


def _usable(sizes: dict[int, ContextSize], window: float | None) -> UsableContext:
    failing = next((size for size, own in sizes.items() if own.missed), None)
    usable = max((s for s, own in sizes.items() if own.is_whole and s < (failing or math.inf)), default=None)
    far_below = None
    # With no usable size, the tier is too weak or too slow, and context may have no part in it.
    if window and usable:
        if usable > _FAR_BELOW * window:
            far_below = False
        elif failing and failing <= _FAR_BELOW * window and any(m.is_clear for m in sizes[failing].missed):
            far_below = True
    return UsableContext(
        tokens=usable, first_failing=failing, window_tokens=window, far_below_window=far_below
    )


def _recall(sizes: dict[int, Results]) -> RecallBySize | None:
    smallest, *larger = sizes
    found = None
    for size in larger:
        if change := sizes[size].against(sizes[smallest], "pass_rate"):
            falls = change.value < 0 and change.found(len(larger))
            found = RecallBySize(smallest=smallest, tokens=size, change=change, falls=falls)
            if falls:
                break
    return found


def _by_position(results: Results) -> RecallByPosition:
    arms = results.design.arms
    start, end = (results.of(arm for arm in arms if arm.swept["position"] == edge) for edge in (0, 1))
    middle = results.of(arm for arm in arms if 0 < arm.swept["position"] < 1)
    dips = [middle.against(edge, "pass_rate") for edge in (start, end)]
    is_u = all(dip and dip.value < 0 and dip.found() for dip in dips)
    ruled_out = any(dip and dip.low >= 0 for dip in dips)
    rates = [part.estimate("pass_rate") for part in (start, middle, end)]
    return RecallByPosition(rates, True if is_u else False if ruled_out else None)


def describe(found: ContextEnvelope) -> StudyText:
    text = StudyText(_decision(found), tables=[_size_table(found)])
    if found.too_weak:
        text.conclusions.append("The model recalls almost nothing at any size, so no fall could be seen.")
    elif found.recall:
        text.conclusions.append(_describe_recall(found.recall))
    if found.positions.is_u_shaped:
        text.conclusions.append("Facts in the middle are recalled less than those at either end.")
    if found.best_size and not found.too_weak:
        text.conclusions.append(
            "The envelope score (context × decode speed × pass rate) peaks at "
            f"{found.best_size:,} tokens, with {found.sizes[found.best_size].score:,.0f}."
        )
    if found.is_bundled:
        _add_hypotheses(text, found)
    return text


def _decision(found: ContextEnvelope) -> str:
    usable, failing = found.usable.tokens, found.usable.first_failing
    keep = f"Keep prompts within {usable or 0:,} tokens, the largest context that meets every bar"
    if failing is None:
        untried = "Cannot tell: no size was tried with the fact at every position."
        return sentences(keep, "No larger one was measured in full") if usable else untried
    size = found.sizes[failing]
    missed = f"{listing([*map(_bar, size.missed)])}, over {count(size.tasks, 'task')}"
    is_clear = any(bar.is_clear for bar in size.missed)
    noise = None if is_clear else "That miss is within the noise: run it for longer"
    if usable:
        return sentences(keep, f"The first to fail, at {failing:,} tokens: {missed}", noise)
    if is_clear and failing == min(found.sizes):
        return f"Do not rely on this tier for recall: at {failing:,} tokens, the least measured, {missed}."
    return sentences(f"Cannot tell whether any size meets every bar. At {failing:,} tokens, {missed}", noise)


def _bar(missed: MissedBar) -> str:
    name = missed.estimate.figure.name
    return (
        f"{title(name)} is {format_estimate(missed.estimate)}, against a bar of {formatter(name)(missed.bar)}"
    )


def _describe_recall(recall: RecallBySize) -> str:
    change, span = format_contrast(recall.change), f"from {recall.smallest:,} to {recall.tokens:,} tokens"
    if recall.falls:
        return f"Recall first falls at {recall.tokens:,} tokens: {change} beside {recall.smallest:,}."
    if recall.change.is_no_worse:
        return f"Recall holds {span}: {change}."
    return f"A fall in recall {span} is neither shown nor ruled out: {change}."


def _add_hypotheses(text: StudyText, found: ContextEnvelope) -> None:
    usable = found.usable
    if usable.window_tokens:
        meets = f"{usable.tokens:,} tokens meet" if usable.tokens else "no size is shown to meet"
        text.add_hypothesis(
            "The usable context is far below the advertised one",
            f"{meets} the bars, in a window of {usable.window_tokens:,.0f}",
            usable.far_below_window,
        )
    start, middle, end = map(format_estimate, found.positions.pass_rates)
    here = f"the pass rate is {start} with the fact at the start, {middle} in the middle and {end} at the end"
    here = here if all(found.positions.pass_rates) else "too little"
    text.add_hypothesis("Recall is U-shaped", here, found.positions.is_u_shaped)


def _size_table(found: ContextEnvelope) -> StudyTable:
    titles = ["tokens read" if name == "context_tokens" else title(name) for name in FIGURES]
    rows = [
        [
            f"{tokens:,}",
            str(size.tasks),
            _bars(size),
            *map(format_estimate, size.estimates),
            NO_FIGURE if size.score is None else f"{size.score:,.0f}",
        ]
        for tokens, size in found.sizes.items()
    ]
    return StudyTable("By size, all positions together", ["context", "tasks", "bars", *titles, "score"], rows)


def _bars(size: ContextSize) -> str:
    missed = listing([title(bar.estimate.figure.name) for bar in size.missed])
    return (f"misses {missed}" if missed else "met") + ("" if size.is_whole else ", at some positions")
