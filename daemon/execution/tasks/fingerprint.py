"""A model's fingerprint: the likeliest first tokens of a few fixed prompts, and how far two such are apart.

The idea is from Chauvin et al., "Log Probability Tracking of LLM APIs", arXiv 2512.03816.
"""

import statistics
from dataclasses import dataclass, field

from soakd.daemon.providers.chat import Message, Request

Take = list[dict[str, float]]  # for each prompt, the log-probability of each likely token

VERSION = 1  # raise it whenever a prompt changes
_PROMPTS = (
    "Name a fruit.",
    "Pick a number from 1 to 9.",
    "Translate to French: good night",
    "Finish the line: The old ship",
    "Is a whale a fish?",
    "Write a Python loop.",
    "Give one word for happy.",
    "Suggest a name for a cat.",
)
_ASKED_TOKENS, _COMPARED_TOKENS = 20, 5
REQUESTS = [
    Request([Message("system", "Be brief."), Message("user", prompt)], 1, top_logprobs=_ASKED_TOKENS)
    for prompt in _PROMPTS
]

_UNANSWERED = 1.0  # the distance of a prompt that only one of two takes has figures for
# Caching, batching and other kernels move it by about 0.1, and other weights or templates by 0.7 or more.
_SMALLEST_CHANGE = 0.3
_KEPT_NOISE = 100


def distance(reference: Take, take: Take) -> float:
    """The mean difference over the reference's likeliest tokens. One that fell out counts as the last."""
    gaps = []
    for old, new in zip(reference, take, strict=True):
        if old and new:
            likeliest = sorted(old, key=old.__getitem__, reverse=True)[:_COMPARED_TOKENS]
            gaps.append(statistics.fmean(abs(old[t] - new.get(t, min(new.values()))) for t in likeliest))
        elif old or new:
            gaps.append(_UNANSWERED)
    return statistics.fmean(gaps) if gaps else 0


@dataclass
class KnownModel:
    """What answers for a tier, and how much its takes differ by chance."""

    reference: Take
    noise: list[float] = field(default_factory=list)  # the distances of takes that were no change
    previous: Take | None = None  # the reference before this one

    @property
    def limit(self) -> float:
        usual, most = statistics.median(self.noise or [0]), max(self.noise, default=0)
        return max(_SMALLEST_CHANGE, 3 * usual, 1.5 * most)

    def is_far(self, take: Take) -> bool:
        return distance(self.reference, take) > self.limit

    def confirm(self, first: Take, second: Take) -> bool:
        """Both are far from the reference, and much nearer to each other."""
        nearest = min(distance(self.reference, take) for take in (first, second))
        return nearest > self.limit and distance(first, second) < nearest / 2

    def learn(self, take: Take) -> None:
        self.noise = [*self.noise, round(distance(self.reference, take), 4)][-_KEPT_NOISE:]

    def adopt(self, take: Take) -> None:
        self.previous, self.reference = self.reference, take
