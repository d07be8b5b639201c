"""How much context a tier can really use, in words."""

from soakd.analysis.studies.envelope import FIGURES, ContextEnvelope, ContextSize, MissedBar, RecallBySize
from soakd.common.formatting import count, listing, sentences
from soakd.exporters.study.figures import NO_FIGURE, format_contrast, format_estimate, formatter, title
from soakd.exporters.study.text import StudyTable, StudyText


def describe(found: ContextEnvelope) -> StudyText:
    text = StudyText(_decision(found), tables=[_by_size(found)])
    if found.too_weak:
        text.conclusions.append("The model recalls almost nothing at any size, so no fall could be seen.")
    elif found.recall:
        text.conclusions.append(_recall(found.recall))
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


def _recall(recall: RecallBySize) -> str:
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


def _by_size(found: ContextEnvelope) -> StudyTable:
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
