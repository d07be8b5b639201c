"""Plays the extra rounds that an investigator wants, rested like the scheduled ones."""

import time

import anyio

from soakd.daemon.config.tier import TierConfig
from soakd.daemon.runtime.investigations.investigator import Investigator
from soakd.daemon.runtime.schedules.lane import Lane

# Back-to-back calls run hotter, so they could not be compared with the scheduled ones.
_SHORTEST_REST_S = 20
_REST_PER_SECOND_OF_WORK = 2
_RESERVED_ROUNDS = 20


def has_bursts(tier: TierConfig, interval_s: float) -> bool:
    """Never where a call may cost money, nor where the schedule leaves no room to rest."""
    return tier.private and not tier.billed and interval_s > 2 * _SHORTEST_REST_S


class Burst:
    def __init__(self, lane: Lane, investigator: Investigator) -> None:
        self.lane, self.investigator = lane, investigator
        self._pace = lane.tier.machine.pace
        self._stirred = anyio.Event()

    def stir(self) -> None:
        """The investigator has learnt something."""
        rounds = min(self.investigator.rounds_left, _RESERVED_ROUNDS)
        self._pace.reserved_s[self.lane.key] = rounds * self.lane.round_s
        self._stirred.set()

    async def run(self) -> None:
        try:
            while True:
                if not self.investigator.rounds_left:
                    await self._stirred.wait()
                    self._stirred = anyio.Event()
                elif (wait_s := self._wait_s()) > 0:
                    await anyio.sleep(wait_s)
                else:
                    await self._play()
        finally:
            self._pace.reserved_s.pop(self.lane.key, None)

    def _wait_s(self) -> float:
        rest_s = max(_SHORTEST_REST_S, _REST_PER_SECOND_OF_WORK * self.lane.round_s)
        due_s = self.lane.due_in_s()
        would_warm_scheduled_round = due_s is not None and due_s < 0.75 * rest_s + self.lane.round_s
        if would_warm_scheduled_round or not self.investigator.wants_round(time.time()):
            return _SHORTEST_REST_S / 4
        return rest_s - self.lane.rested_s

    async def _play(self) -> None:
        if not (running := self.investigator.running):
            return

        def is_wanted() -> bool:
            return self.investigator.running is running and self._wait_s() <= 0

        # The count goes down by one each round, which takes the pool's items in turn.
        await self.lane.play_extra(running.id, self.investigator.rounds_left, is_wanted)
