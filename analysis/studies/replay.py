"""Two tiers' replies to the owner's captured calls, scored by code. A different reply is not a wrong one.

A tier lapses where its reply has a flaw, or only speaks where the recorded one acted. Only lapses make it
worse in quality. The calls of one conversation are alike, so the conversation is the unit of every test.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Literal

import numpy as np

from soakd.analysis.stats.distributions import chance_of_so_few_heads, t_margin
from soakd.analysis.stats.means import RISK
from soakd.analysis.studies.estimates import LEAST_CHANGE, TIE_POINTS, Contrast, Sample
from soakd.analysis.studies.figures import figure
from soakd.analysis.studies.upgrade import Answer
from soakd.storage.tier_advice import KINDS

Likeness = Literal["same", "both_speak", "other_arguments", "other_tool", "other_action"]
# `open`: a loss is neither shown nor ruled out. `weak`: both tiers lapse so often that one would not show.
Quality = Literal["worse", "better", "no_worse", "differs", "weak", "unanswered", "open"]
Change = Literal["less", "more", "same", "maybe_more", "unknown"]

# One-sided risks of a false "worse". Five flaws against none are just enough for the first.
_RISK_OF_FLAWS, _RISK_OF_LAPSES, _RISK_OF_A_KIND = 0.032, 0.008, 0.001
_AMONG_FIGURES = 10  # so time and cost each get a tenth of the usual risk
_LEAST_LOSS, _FEWEST_ACTING = 0.02, 10
_FAR_MORE, _RISK_OF_A_DOUBT = 0.2, 0.1  # a share of the calls in which a tool is called
_MOST_UNANSWERED, _MOST_LAPSES = 0.05, 0.5
_LIKENESS_WITHIN = 0.2  # the correlation within a conversation that is assumed where no lapse shows it
_WANDER, _LEAST_S, _MAYBE_MORE = 0.04, 0.05, 1.15


@dataclass(frozen=True, kw_only=True)
class Scored:
    """One tier's reply to one call."""

    flaw: str | None = None  # or the error that the call ends in every time
    acts: bool = False
    likeness: Likeness = "both_speak"  # to the recorded reply
    characters: int = 0
    total_s: float | None = None  # None where it cannot be set beside the other tier's
    cost_usd: float | None = None

    @property
    def differs(self) -> bool:
        return self.likeness not in ("same", "both_speak")


@dataclass(frozen=True, kw_only=True)
class ScoredPair:
    line: int
    kind: str
    conversation: Hashable
    recorded_acts: bool | None  # None if the recorded reply had a flaw itself
    old: Scored
    new: Scored

    @property
    def calls_for_action(self) -> bool:
        return self.old.acts or self.new.acts if self.recorded_acts is None else self.recorded_acts

    def is_idle(self, reply: Scored) -> bool:
        return self.calls_for_action and not reply.acts and not reply.flaw

    def lapses(self, reply: Scored) -> bool:
        return bool(reply.flaw) or self.is_idle(reply)


@dataclass(frozen=True, kw_only=True)
class TierTally:
    flaws: Counter[str]
    idle: int  # it only spoke, where the recorded reply acted
    likeness: Counter[Likeness]  # but for flawed text, and where the recorded reply had a flaw
    differing: int  # of the pairs that are `comparable`
    characters: float | None  # the mean of free text
    mean_s: float | None
    cost_usd: float | None  # the mean
    cost_per_clean_usd: float | None

    @property
    def flawed(self) -> int:
        return self.flaws.total()


@dataclass(frozen=True, kw_only=True)
class KindFinding:
    kind: str | None  # None for all calls
    calls: int
    conversations: int
    unanswered: int  # further calls, which a tier could not be asked or did not answer
    comparable: int  # pairs without a flaw, in which any of the three replies acts
    acting: int  # those that call for a tool
    timed: int
    old: TierTally
    new: TierTally
    quality: Quality
    worst_loss: float  # the largest share of further lapses that the calls leave possible
    time: Change
    cost: Change

    @property
    def time_ratio(self) -> float | None:
        return self.new.mean_s / self.old.mean_s if self.new.mean_s and self.old.mean_s else None

    @property
    def is_clear(self) -> bool:
        return self.quality in ("no_worse", "better") and not {self.time, self.cost} & {"more", "maybe_more"}

    @property
    def is_worse(self) -> bool:
        return self.quality == "worse" or "more" in (self.time, self.cost)

    @property
    def gains(self) -> bool:
        return self.quality == "better" or "less" in (self.time, self.cost)


@dataclass(frozen=True, kw_only=True)
class ReplayResult:
    answer: Answer
    overall: KindFinding
    kinds: list[KindFinding]


Lapse = Callable[[ScoredPair, Scored], bool]


def _is_flawed(_: ScoredPair, reply: Scored) -> bool:
    return bool(reply.flaw)


def _losses(pairs: Sequence[ScoredPair], lapse: Lapse) -> list[int]:
    return [lapse(pair, pair.new) - lapse(pair, pair.old) for pair in pairs]


def _is_shown(pairs: Sequence[ScoredPair], lapse: Lapse, risk: float, sign: int = 1) -> bool:
    """That the new tier lapses more often, or with a `sign` of -1 less often."""
    old, new = (
        Sample(figure("pass_rate"), ((x.conversation, not lapse(x, getattr(x, side))) for x in pairs))
        for side in ("old", "new")
    )
    if not (contrast := new.against(old)):
        return False
    return (
        sign * contrast.value < 0
        and contrast.p / 2 < risk
        and sign * fmean(_losses(pairs, lapse)) >= _LEAST_LOSS
    )


def _worst_loss(pairs: Sequence[ScoredPair], lapse: Lapse) -> float:
    """One-sided. It allows for the spread between conversations, and for lapses too rare to have been met."""
    losses, by_conversation = _losses(pairs, lapse), defaultdict[Hashable, list[int]](list)
    for pair, loss in zip(pairs, losses, strict=True):
        by_conversation[pair.conversation].append(loss)
    if (groups := len(by_conversation)) < 2:
        return 1
    mean, sizes = fmean(losses), np.array([len(each) for each in by_conversation.values()])
    excess = np.array([sum(each) for each in by_conversation.values()]) - mean * sizes
    error = math.sqrt(groups / (groups - 1) * (excess**2).sum()) / len(pairs)
    independent = len(pairs) ** 2 / (sizes + _LIKENESS_WITHIN * sizes * (sizes - 1)).sum()
    return min(1, mean + math.hypot(error * t_margin(2 * RISK, groups - 1), 1 - RISK ** (1 / independent)))


def _is_comparable(pair: ScoredPair) -> bool:
    is_clean = pair.recorded_acts is not None and not pair.old.flaw and not pair.new.flaw
    return is_clean and (pair.calls_for_action or pair.old.acts or pair.new.acts)


def _is_timed(pair: ScoredPair) -> bool:
    """A lapse may be quick, and that is no gain."""
    return all(reply.total_s and not pair.lapses(reply) for reply in (pair.old, pair.new))


def _mean(values: Sequence[float | None]) -> float | None:
    return (
        fmean(known) if values and len(known := [x for x in values if x is not None]) == len(values) else None
    )


def _tally(pairs: Sequence[ScoredPair], side: str) -> TierTally:
    replies: list[tuple[ScoredPair, Scored]] = [(pair, getattr(pair, side)) for pair in pairs]
    clean, cost = [(p, r) for p, r in replies if not r.flaw], _mean([r.cost_usd for _, r in replies])
    spoken = [r for p, r in replies if not any(each.flaw or each.acts for each in (p.old, p.new))]
    return TierTally(
        flaws=Counter(r.flaw for _, r in replies if r.flaw),
        idle=sum(p.is_idle(r) for p, r in replies),
        likeness=Counter(
            r.likeness for p, r in replies if p.recorded_acts is not None and (r.acts or not r.flaw)
        ),
        differing=sum(r.differs for p, r in replies if _is_comparable(p)),
        characters=_mean([r.characters for r in spoken]),
        mean_s=_mean([r.total_s for p, r in replies if _is_timed(p)]),
        cost_usd=cost,
        cost_per_clean_usd=cost * len(replies) / len(clean) if cost is not None and clean else None,
    )


def _contrast(pairs: Sequence[ScoredPair], name: str, field: str) -> Contrast | None:
    """Of each conversation's total."""
    samples = []
    for side in ("new", "old"):
        totals = defaultdict[Hashable, float](float)
        for pair in pairs:
            totals[pair.conversation] += getattr(getattr(pair, side), field)
        samples.append(Sample(figure(name), totals.items()))
    is_timing = field == "total_s"
    return samples[0].against(samples[1], lingers=is_timing, wander=_WANDER * is_timing)


def _change(
    old: float | None, new: float | None, contrast: Callable[[], Contrast | None], least: float
) -> Change:
    if old is None or new is None:
        return "unknown"
    if abs(new - old) <= max(least, LEAST_CHANGE * old):
        return "same"
    if not old or not new:  # one is free
        return "more" if new else "less"
    if (found := contrast()) and found.found(_AMONG_FIGURES) and (found.gain > 0) == (new < old):
        return "more" if new > old else "less"
    return "maybe_more" if new > _MAYBE_MORE * old else "same"


def _differs_far_more(pairs: Sequence[ScoredPair]) -> bool:
    """Than the control does. Little proof is asked for, since this only withholds an answer."""
    moves = Counter(pair.new.differs - pair.old.differs for pair in pairs)
    by_chance = chance_of_so_few_heads(moves[-1], moves[1] + moves[-1])
    return bool(moves[1] - moves[-1] > _FAR_MORE * len(pairs) and by_chance < _RISK_OF_A_DOUBT)


def _quality(pairs: Sequence[ScoredPair], found: KindFinding, risks: tuple[float, float]) -> Quality:
    if _is_shown(pairs, _is_flawed, risks[0]) or _is_shown(pairs, ScoredPair.lapses, risks[1]):
        return "worse"
    if found.unanswered > _MOST_UNANSWERED * (found.calls + found.unanswered):
        return "unanswered"
    old, new = (tally.flawed + tally.idle for tally in (found.old, found.new))
    if min(old, new) > _MOST_LAPSES * found.calls:
        return "weak"
    if _differs_far_more([*filter(_is_comparable, pairs)]):
        return "differs"
    if found.worst_loss > TIE_POINTS or _looks_worse(found):
        return "open"
    return "better" if _is_shown(pairs, _is_flawed, _RISK_OF_LAPSES, sign=-1) else "no_worse"


def _finding(
    kind: str | None, pairs: Sequence[ScoredPair], unanswered: int, risks: tuple[float, float]
) -> KindFinding:
    old, new, timed = _tally(pairs, "old"), _tally(pairs, "new"), [*filter(_is_timed, pairs)]
    found = KindFinding(
        kind=kind,
        calls=len(pairs),
        conversations=len({pair.conversation for pair in pairs}),
        unanswered=unanswered,
        comparable=sum(map(_is_comparable, pairs)),
        acting=sum(pair.calls_for_action for pair in pairs),
        timed=len(timed),
        old=old,
        new=new,
        quality="open",
        worst_loss=max(_worst_loss(pairs, lapse) for lapse in (_is_flawed, ScoredPair.lapses)),
        time=_change(old.mean_s, new.mean_s, lambda: _contrast(timed, "duration_s", "total_s"), _LEAST_S),
        cost=_change(old.cost_usd, new.cost_usd, lambda: _contrast(pairs, "cost_usd", "cost_usd"), 0),
    )
    return replace(found, quality=_quality(pairs, found, risks))


def judge_replay(pairs: Sequence[ScoredPair], unanswered: Counter[str] | None = None) -> ReplayResult:
    """`unanswered` counts, by kind, the calls that were left out."""
    unanswered = unanswered or Counter()
    overall = _finding(None, pairs, unanswered.total(), (_RISK_OF_FLAWS, _RISK_OF_LAPSES))
    # Once a loss is shown, saying where it lies adds nothing to the risk of a false one.
    risk = RISK if overall.quality == "worse" else _RISK_OF_A_KIND
    kinds = [
        _finding(kind, own, unanswered[kind], (risk, risk))
        for kind in KINDS
        if (own := [pair for pair in pairs if pair.kind == kind]) or unanswered[kind]
    ]
    answer: Answer = "take" if overall.gains else "no_difference"
    if overall.is_worse or any(each.quality == "worse" for each in kinds):
        answer = "dont"
    elif not overall.is_clear or any(map(is_in_doubt, kinds)):
        answer = "cannot_tell"
    return ReplayResult(answer=answer, overall=overall, kinds=kinds)


def _looks_worse(found: KindFinding) -> bool:
    """Calls that only speak must not hide a loss among those that act."""
    old, new = found.old, found.new
    further = new.flawed - old.flawed + max(0, new.idle - old.idle)
    return further > TIE_POINTS * (
        min(found.calls, max(found.acting, _FEWEST_ACTING)) if found.acting else found.calls
    )


def is_in_doubt(found: KindFinding) -> bool:
    """Whether something speaks against the new tier, beyond there being few calls of this kind."""
    return found.quality in ("differs", "weak", "unanswered") or (
        found.quality == "open" and _looks_worse(found)
    )
