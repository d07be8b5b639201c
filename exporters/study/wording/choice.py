"""Which of several arms or tiers to use, in words."""

from soakd.analysis.studies.choice import BestOption
from soakd.analysis.studies.standings import Standings
from soakd.common.formatting import count, listing, sentences
from soakd.exporters.study.figures import list_contrasts, list_titles

_MOST_NAMED = 3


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
