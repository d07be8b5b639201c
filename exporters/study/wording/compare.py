"""Each arm beside its baseline, in words."""

from soakd.analysis.studies.compare import ArmComparison, PassRatesByLabel, SweepEffect, SweptFigure
from soakd.common.formatting import capitalised, listing, sentences
from soakd.exporters.study.figures import format_contrast, format_estimate, formatter, title
from soakd.exporters.study.text import StudyTable, StudyText
from soakd.exporters.study.wording import choice

_MOST_PAIRS_IN_WORDS = 4  # more are left to the table


def describe(found: ArmComparison) -> StudyText:
    text = StudyText(conclusions=[*map(_sweep, found.sweeps)], tables=tables(found))
    if found.choice:
        text.decision = choice.decision(found.choice)
    if text.conclusions and found.groups == 1:  # what the swept number does is then the answer
        too_weak = found.choice and found.choice.too_weak
        text.decision = text.decision if too_weak else text.conclusions.pop()
    elif found.overall:
        figures = [f"{title(each.figure.name)} {format_estimate(each)}" for each in found.overall]
        text.decision = f"One arm, so there is nothing to choose. {capitalised(listing(figures))}."
    if len(pairs := [pair for pair in found.pairs if pair.standings.pairs]) <= _MOST_PAIRS_IN_WORDS:
        text.conclusions += [choice.differences(pair.arm, pair.baseline, pair.standings) for pair in pairs]
    return text


def tables(found: ArmComparison) -> list[StudyTable]:
    known = [n for n in range(len(found.figures)) if any(pair.contrasts[n] for pair in found.pairs)]
    rows = []
    for pair in (pair for pair in found.pairs if pair.standings.pairs):
        marks = dict.fromkeys(pair.standings.worse, ", worse") | dict.fromkeys(
            pair.standings.better, ", better"
        )
        cells = [
            format_contrast(c) + (marks.get(c, "") if c else "") for c in (pair.contrasts[n] for n in known)
        ]
        rows.append([pair.arm, pair.baseline, *cells])
    heads = ["arm", "beside", *(title(found.figures[n]) for n in known)]
    return [*([StudyTable("Paired differences", heads, rows)] if rows else []), *map(_split, found.splits)]


def _sweep(effect: SweepEffect) -> str:
    least, most = effect.ends
    moved = [_movement(each) for each in effect.figures if each.has_moved]
    others = [f"{title(f.first.figure.name)} ({_ends(f)})" for f in effect.figures if not f.has_moved]
    return sentences(
        f"{effect.group}: as {effect.key} goes from {least:,} to {most:,}, "
        f"{listing(moved) or 'no figure moves beyond its noise'}",
        f"Within the noise: {listing(others)}" if others else None,
    )


def _ends(swept: SweptFigure) -> str:
    say = formatter(swept.first.figure.name)
    return f"{say(swept.first.value)} to {say(swept.last.value)}"


def _movement(swept: SweptFigure) -> str:
    verb = "rises" if swept.last.value > swept.first.value else "falls"
    return f"{title(swept.first.figure.name)} {verb} from {_ends(swept)}"


def _split(split: PassRatesByLabel) -> StudyTable:
    rows = [[arm, *map(format_estimate, rates)] for arm, rates in split.by_arm.items()]
    return StudyTable(f"Pass rate by {split.key.replace('_', ' ')}", ["arm", *split.values], rows)
