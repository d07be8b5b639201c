"""Made-up models that answer a capture at random, already scored."""

import random
from dataclasses import dataclass

from soakd.analysis.studies.replay import Scored, ScoredPair


@dataclass(frozen=True)
class Model:
    breaks: float = 0  # of its tool calls
    switches: float = 0  # it speaks where it should act, or the other way round
    varies: float = 0.25  # in its arguments
    bad_conversations: float = 0  # in which it breaks nine tool calls of ten
    seconds: float = 5
    usd: float | None = None

    def answer(self, chance, should_act, is_bad):
        acts = should_act != (chance.random() < self.switches)
        flaw = "bad_arguments" if acts and chance.random() < (0.9 if is_bad else self.breaks) else None
        likeness = "other_arguments" if chance.random() < self.varies else "same"
        return Scored(
            flaw=flaw,
            acts=acts,
            likeness="other_action" if acts != should_act else likeness if acts else "both_speak",
            total_s=self.seconds * chance.lognormvariate(0, 0.3),
            cost_usd=self.usd,
        )


def replayed(seed, old, new, *, calls=100, conversations=20, acting=0.7):
    """Each conversation starts with a title. Their lengths are uneven."""
    chance = random.Random(seed)
    sizes = [chance.lognormvariate(0, 0.5) for _ in range(conversations)]
    places = [*range(conversations), *chance.choices(range(conversations), sizes, k=calls - conversations)]
    is_bad = [[chance.random() < model.bad_conversations for model in (old, new)] for _ in sizes]
    pairs = []
    for line, place in enumerate(places):
        kind = "side" if line < conversations else chance.choice(["turn", "tool"])
        acts = kind != "side" and chance.random() < acting * calls / max(1, calls - conversations)
        before, after = (
            model.answer(chance, acts, bad) for model, bad in zip((old, new), is_bad[place], strict=True)
        )
        pairs.append(
            ScoredPair(line=line, kind=kind, conversation=place, recorded_acts=acts, old=before, new=after)
        )
    return pairs
