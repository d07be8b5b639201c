"""When soakd may work on a server that someone else uses: once it is idle, or else in a rare short visit."""

import math
import time
from dataclasses import dataclass, field

from soakd.common.units import DAY, MINUTE
from soakd.daemon.config.tier import TierConfig
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.sharing.owner import OwnerUse

# A server that is busy for this long with one call may be a hung one.
PATIENCE_S = 30 * MINUTE
SHORT_VISIT_S = MINUTE  # in which its rounds may start
LOOK_EVERY_S = 15
_FAR_OFF_S = 45  # between the looks of other work, while it cannot be admitted before then
_SOONEST_LOOK_S = 0.25
_JUST_ENDED_S = (1, 4)  # after an owner's call: no follow-up came, and the next is likely furthest off
_CHOOSY_S = 2 * MINUTE  # how long a short visit waits for such a moment


@dataclass
class _ShortVisit:
    began: float
    rounds: dict[str, Shift] = field(default_factory=dict)  # one for each lane


@dataclass
class Visits:
    """Times are on the monotonic clock."""

    use: OwnerUse
    waiting_since: float | None = None
    last_work: float = -math.inf
    last_short: float = -math.inf
    _short: _ShortVisit | None = None

    @property
    def is_short(self) -> bool:
        """Whether a short visit is under way."""
        return self._short is not None and time.monotonic() - self._short.began < SHORT_VISIT_S

    @property
    def seems_hung(self) -> bool:
        return self.use.stuck_s > PATIENCE_S

    def wait_s(self, config: TierConfig, shift: Shift) -> float:
        """Until it is worth asking again. With 0, the work is admitted."""
        now, use = time.monotonic(), self.use
        until_idle_s = (
            0 if shift.is_asked_for or not config.is_shared else use.until_idle_s(config.wait_for_idle)
        )
        if not until_idle_s and not use.is_busy:
            if not shift.is_asked_for:
                self.waiting_since = None
            return 0
        if self.waiting_since is None:
            self.waiting_since = now
        usual_s = min(until_idle_s or max(_SOONEST_LOOK_S, (now - self.waiting_since) / 4), LOOK_EVERY_S)
        if shift.is_asked_for:
            return 0 if self.seems_hung else min(usual_s, 1)
        if not _suits_a_short_visit(shift):
            return max(usual_s, min(until_idle_s, _FAR_OFF_S))
        if self._short and self.is_short:
            return 0 if self._joins(self._short, shift) else min(usual_s, 1)
        due_for_s = now - self._short_due_at(config, self.waiting_since)
        if due_for_s >= 0 and self._is_the_moment(shift, due_for_s):
            self._short, self.last_short = _ShortVisit(now, {shift.owner: shift}), now
            return 0
        if shift.rank != "control" and min(until_idle_s, -due_for_s) > _FAR_OFF_S:
            return _FAR_OFF_S
        return min(usual_s, 1 if 0 <= due_for_s < _CHOOSY_S else abs(due_for_s) or 1)

    def _short_due_at(self, config: TierConfig, waiting_since: float) -> float:
        if not config.visits_a_day:
            return math.inf
        spacing_s = DAY / config.visits_a_day
        is_pressing = self.last_work == -math.inf or self.seems_hung
        patience_s = min(PATIENCE_S, spacing_s) if is_pressing else spacing_s
        return max(self.last_short + spacing_s, max(waiting_since, self.last_work) + patience_s)

    def _is_the_moment(self, shift: Shift, due_for_s: float) -> bool:
        """The control has the first chance."""
        if shift.rank != "control" and due_for_s < 2 * _CHOOSY_S:
            return False
        if self.use.is_busy:
            return self.seems_hung
        soonest, latest = _JUST_ENDED_S
        return due_for_s >= _CHOOSY_S or soonest <= time.monotonic() - self.use.last_at <= latest

    def _joins(self, visit: _ShortVisit, shift: Shift) -> bool:
        """Each control gets its round. Other work fills the time until the owner is back."""
        if self.use.is_busy:
            return False
        if shift.rank != "control":
            is_too_long = time.monotonic() - visit.began + shift.expected_s > SHORT_VISIT_S
            if self.use.last_at > visit.began or (is_too_long and shift.owner not in visit.rounds):
                return False
        return visit.rounds.setdefault(shift.owner, shift) is shift


def _suits_a_short_visit(shift: Shift) -> bool:
    return shift.rank == "control" or (shift.rank == "ordinary" and shift.expected_s <= SHORT_VISIT_S)
