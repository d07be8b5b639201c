"""The judge of any study: each arm beside its baseline, on the same items."""

from dataclasses import dataclass
from typing import Any

from soakd.analysis.studies.choice import BestOption, choose, decision, differences
from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.figures import formatter, title
from soakd.analysis.studies.results import ArmSpec, Results
from soakd.analysis.studies.standings import SharedRisk, Standings
from soakd.analysis.studies.text import StudyTable, StudyText, format_contrast, format_estimate
from soakd.common.formatting import capitalised, listing, sentences

_MOST_PAIRS_IN_WORDS = 4  # more are left to the table


@dataclass(frozen=True, kw_only=True)
class ArmPair:
    arm: str
    baseline: str
    contrasts: list[Contrast | None]  # for each of the study's figures
    standings: Standings


@dataclass(frozen=True)
class SweptFigure:
    first: Estimate
    last: Estimate
    has_moved: bool


@dataclass(frozen=True)
class SweepEffect:
    """What a swept number does to one group of arms, from its least value to its greatest."""

    group: str
    key: str
    ends: tuple[Any, Any]
    figures: list[SweptFigure]


@dataclass(frozen=True)
class PassRatesByLabel:
    key: str
    values: list[str]
    by_arm: dict[str, list[Estimate | None]]  # for each value


@dataclass(frozen=True, kw_only=True)
class ArmComparison:
    figures: list[str]
    groups: int
    choice: BestOption | None
    pairs: list[ArmPair]
    sweeps: list[SweepEffect]
    overall: list[Estimate]  # where no arm has a baseline
    splits: list[PassRatesByLabel]


def judge(results: Results) -> ArmComparison:
    design = results.design
    contrasts = {
        (arm.name, arm.against): [
            results.of(arm.name).against(results.of(arm.against), n) for n in design.figures
        ]
        for arm in design.arms
        if arm.against
    }
    family = SharedRisk.of(contrast for each in contrasts.values() for contrast in each)
    groups = {arm.group: [each for each in design.arms if each.group == arm.group] for arm in design.arms}
    return ArmComparison(
        figures=design.figures,
        groups=len(groups),
        choice=_choice(results, groups, family),
        pairs=[
            ArmPair(arm=arm, baseline=baseline, contrasts=each, standings=family.sort(each))
            for (arm, baseline), each in contrasts.items()
        ],
        sweeps=[effect for arms in groups.values() if (effect := _sweep(results, arms, family))],
        overall=[] if contrasts else [*filter(None, map(results.estimate, design.figures))],
        splits=[_split(results, key) for key in design.split],
    )


def _choice(results: Results, groups: dict[str, list[ArmSpec]], family: SharedRisk) -> BestOption | None:
    """Groups that share a sweep are chosen between as wholes, on the points that all of them reached."""
    design, sweeps = results.design, [[arm.swept for arm in arms] for arms in groups.values()]
    if len(groups) > 1 and sweeps[0][0] and all(sweep == sweeps[0] for sweep in sweeps):
        ran = {row.arm for row in results.rows}
        missed = [arm.swept for arm in design.arms if arm.name not in ran]
        whole = {
            group: results.of(a for a in arms if a.swept not in missed) for group, arms in groups.items()
        }
        return choose(whole, design.figures)
    first = design.arms[0]
    rivals = [first, *(arm for arm in design.arms if arm.against == first.name)]
    return choose({arm.name: results.of(arm.name) for arm in rivals}, design.figures, family)


def _sweep(results: Results, arms: list[ArmSpec], family: SharedRisk) -> SweepEffect | None:
    ran = [arm for arm in arms if results.of(arm.name).tasks]
    if len(ran) < 2 or len(ran[0].swept) != 1:
        return None
    (key,) = ran[0].swept
    if any(type(arm.swept.get(key)) not in (int, float) for arm in ran):
        return None
    least, *_, most = sorted(ran, key=lambda arm: arm.swept[key])
    first, last, figures = results.of(least.name), results.of(most.name), []
    for name in results.design.figures:
        # Items may differ from point to point, as they do between levels. Trials are paired all the same.
        ours, theirs = (rows.sample(name, lambda row: row.repetition) for rows in (last, first))
        if (before := first.estimate(name)) and (after := last.estimate(name)):
            figures.append(SweptFigure(before, after, bool(family.sort([ours.against(theirs)]).moved)))
    return SweepEffect(least.group, key, (least.swept[key], most.swept[key]), figures) if figures else None


def _split(results: Results, key: str) -> PassRatesByLabel:
    values = sorted({row.labels[key] for row in results.rows if key in row.labels})
    by_arm = {
        arm.name: [results.of(arm.name).labelled(key, value).estimate("pass_rate") for value in values]
        for arm in results.design.arms
    }
    return PassRatesByLabel(key, values, by_arm)


def describe(found: ArmComparison) -> StudyText:
    text = StudyText(conclusions=[*map(_describe_sweep, found.sweeps)], tables=tables(found))
    if found.choice:
        text.decision = decision(found.choice)
    if text.conclusions and found.groups == 1:  # what the swept number does is then the answer
        too_weak = found.choice and found.choice.too_weak
        text.decision = text.decision if too_weak else text.conclusions.pop()
    elif found.overall:
        figures = [f"{title(each.figure.name)} {format_estimate(each)}" for each in found.overall]
        text.decision = f"One arm, so there is nothing to choose. {capitalised(listing(figures))}."
    if len(pairs := [pair for pair in found.pairs if pair.standings.pairs]) <= _MOST_PAIRS_IN_WORDS:
        text.conclusions += [differences(pair.arm, pair.baseline, pair.standings) for pair in pairs]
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
    return [
        *([StudyTable("Paired differences", heads, rows)] if rows else []),
        *map(_split_table, found.splits),
    ]


def _describe_sweep(effect: SweepEffect) -> str:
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


def _split_table(split: PassRatesByLabel) -> StudyTable:
    rows = [[arm, *map(format_estimate, rates)] for arm, rates in split.by_arm.items()]
    return StudyTable(f"Pass rate by {split.key.replace('_', ' ')}", ["arm", *split.values], rows)
