"""Which of several arms or tiers to use."""

from dataclasses import dataclass

from soakd.analysis.studies.results import Results
from soakd.analysis.studies.standings import FLOOR, SharedRisk, Standings
from soakd.analysis.studies.text import list_contrasts, list_titles
from soakd.common.formatting import count, listing, sentences

_MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class BestOption:
    baseline: str
    others: dict[str, Standings]  # each beside the baseline
    winners: list[str]  # better in some figure and worse in none; the best first, then those as good
    trade_offs: list[str]  # better in one figure and worse in another
    too_weak: bool  # almost nothing passes anywhere


@dataclass(frozen=True)
class TierChoice:
    choice: BestOption


def choose(
    options: dict[str, Results], figures: list[str], family: SharedRisk | None = None
) -> BestOption | None:
    """The first option is the baseline. None if no other could be compared with it."""
    (baseline, own), *rest = options.items()
    contrasts = {name: [rows.against(own, each) for each in figures] for name, rows in rest}
    family = family or SharedRisk.of(contrast for each in contrasts.values() for contrast in each)
    if not (others := {name: family.sort(each) for name, each in contrasts.items() if any(each)}):
        return None

    def merit(name: str) -> list[float]:
        gains = {contrast.figure.name: contrast.gain for contrast in others[name].better}
        return [gains.get(each, 0) for each in sorted(figures, key=lambda each: each != "pass_rate")]

    gaining = sorted((name for name in others if others[name].better), key=merit, reverse=True)
    winners = [name for name in gaining if not others[name].worse]
    rates = [rate for rows in options.values() if (rate := rows.value("pass_rate")) is not None]
    return BestOption(
        baseline=baseline,
        others=others,
        winners=[
            name
            for name in winners
            if not family.sort([options[name].against(options[winners[0]], each) for each in figures]).worse
        ],
        trade_offs=[name for name in gaining if others[name].worse],
        too_weak="pass_rate" in figures and bool(rates) and max(rates) <= FLOOR,
    )


def choose_tier(results: Results) -> TierChoice | None:
    """Over all arms together."""
    design = results.design
    figures = list(dict.fromkeys(["pass_rate", *design.figures, "duration_s"]))
    choice = choose({tier: results.on(tier) for tier in design.tiers}, figures)
    return TierChoice(choice) if choice else None


def decision(choice: BestOption) -> str:
    baseline, others = choice.baseline, choice.others
    if choice.too_weak:
        return "Cannot tell: the model passes almost nothing, so it is too weak to show an effect."
    if choice.winners:
        return _winner(choice)
    worse = [name for name, own in others.items() if own.worse]
    if choice.trade_offs:
        own = others[name := choice.trade_offs[0]]
        return (
            f"A trade-off: beside {baseline}, {name} is better in {list_contrasts(own.better)}, "
            f"but worse in {list_contrasts(own.worse)}."
        )
    if len(worse) == len(others):
        reasons = [f"{name} is worse in {list_contrasts(others[name].worse)}" for name in worse[:_MOST_NAMED]]
        return f"Use {baseline}: {'; '.join(reasons)}."
    alike = listing([baseline, *(name for name in others if name not in worse)])
    avoid = f"Avoid {listing(worse)}" if worse else None
    if not (unsettled := [c for name, own in others.items() if name not in worse for c in own.open]):
        return sentences(f"A tie between {alike}", avoid)
    return sentences(
        f"Cannot tell {alike} apart: a difference in {list_titles(unsettled, 'or')} is neither shown nor "
        "ruled out",
        avoid,
    )


def _winner(choice: BestOption) -> str:
    best, *as_good = choice.winners
    own = choice.others[best]
    gains = f"Beside {choice.baseline}, {best if as_good else 'it'} is better in {list_contrasts(own.better)}"
    unsure = [c for c in own.open if c.looks_worse or (c.figure.is_outcome and not c.is_no_worse)]
    if any(contrast.figure.is_outcome for contrast in own.doubts):
        return sentences(
            f"Keep {choice.baseline} for now, though {best} is better in {list_contrasts(own.better)}: "
            f"it may be worse in {list_contrasts(own.doubts)}"
        )
    return sentences(
        f"Use {listing(choice.winners, 'or')}",
        gains,
        f"A loss is not ruled out in {list_contrasts(unsure)}" if unsure else None,
    )


def differences(name: str, baseline: str, own: Standings) -> str:
    moved = {"worse in": own.worse, "better in": own.better, "different in": own.changed}
    parts = [f"{words} {list_contrasts(each)}" for words, each in moved.items() if each]
    parts += [f"a tie in {list_titles(own.tied)}"] if own.tied else []
    parts += [f"not settled in {list_contrasts(own.open)}"] if own.open else []
    return f"{name}, beside {baseline}: {'; '.join(parts)}, over {count(own.pairs, 'pair')}."
