"""Two simulated servers for a comparison, with 10% timing noise that lingers and 10% flaky items."""

import itertools
import math
from dataclasses import dataclass

from soakd.analysis.studies.upgrade import Sides, Stopping
from soakd.storage.studies import Observation

ITEMS, A_ROUND, NOISE = 30, 3, 0.10


@dataclass
class NoisyServer:
    """`flaky` is "items", a tenth of which pass by the toss of a coin, or "replies", a tenth being wrong."""

    chance: object
    slower: float = 1
    lost: int = 0
    failing: int = 0
    lingers: float = 0.9  # the share of its noise that each call hands on to the next
    flaky: str = "items"
    _level: float | None = None

    def pace(self):
        kept = 0 if self._level is None else self.lingers
        self._level = kept * (self._level or 0) + self.chance.gauss(0, NOISE * math.sqrt(1 - kept**2))
        return self.slower * math.exp(self._level)

    def outcome(self, item):
        if item is not None and item < max(self.lost, self.failing):
            return "error" if self.failing else "fail"
        slips = 0.1 if self.flaky == "replies" else 0.5 * (item is not None and item >= 0.9 * ITEMS)
        return "fail" if self.chance.random() < slips else "pass"


def simulate(old, new, most_rounds=600):
    """The comparison, and the rounds that it took."""
    rows, ids, stopping = ([], []), itertools.count(1), Stopping(ITEMS // A_ROUND)

    def sides():
        return Sides(old=rows[0], new=rows[1], controls=frozenset(["canary"]))

    def row(server, arm, item, number, own=None, is_hit=False):
        pace, outcome = server.pace(), server.outcome(own)
        figures = {
            "ttft_s": pace * (0.04 if is_hit else 0.5),
            "decode_tps": 40 / pace,
            "cost_usd": 1e-5 * pace,
        }
        return Observation(
            task_id=next(ids),
            tier="",
            arm=arm,
            repetition=number,
            item=str(item),
            outcome=outcome,
            reason=None,
            figures={} if outcome == "error" else figures | {"pass_rate": float(outcome == "pass")},
            labels={"cache_hit": "true"} if is_hit else {},
        )

    rounds = 0
    while rounds < most_rounds and not stopping.is_over(rounds, sides):
        for kept, server in zip(rows, (old, new), strict=True):
            kept += [row(server, "canary", rounds % 8, rounds, is_hit=is_hit) for is_hit in (False, True)]
            turns = range(rounds * A_ROUND, (rounds + 1) * A_ROUND)
            kept += [row(server, "mine", turn % ITEMS, turn, turn % ITEMS) for turn in turns]
        rounds += 1
    return stopping.conclude(sides()), rounds
