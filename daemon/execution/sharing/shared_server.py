"""One server as soakd shares it with its owner: what is known of their use, and what soakd has cost them."""

import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import asdict, dataclass, replace

import anyio

from soakd.common.units import MINUTE
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing import wording
from soakd.daemon.execution.sharing.owner import Owner, OwnerUse
from soakd.daemon.execution.sharing.visits import LOOK_EVERY_S, Visits
from soakd.daemon.execution.tiers.loaded_models import LoadedModels, was_replaced
from soakd.daemon.execution.tiers.server_view import Spinning
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers import figures
from soakd.daemon.providers.chat import Reply, Request
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import Facts
from soakd.storage.event_kinds import EventKind
from soakd.storage.gaps import GAVE_WAY_PREFIX
from soakd.storage.records import Json, State

SHARED_PREFIX = "shared/"
_SETTLING_S, _SETTLING_LOOKS = 0.1, 3
_TELLING_SEARCHES = 3  # in a row, to show that a lane's searches call the server, or no longer do
_FRESH_LOOK_S = 5  # where many ask, and none is about to call
_WAITING_LOOK_S = LOOK_EVERY_S + 1  # so that while a control looks, other work need not
_SAVE_EVERY_S = 2 * MINUTE
_BRIEF_WAIT_S = MINUTE
_LONGEST_FAIR_WAIT_S = 1
_SLOW_LOADS_TO_BLAME = _SPINS_TO_BLAME = 2
_SPINNING_S = 1  # longer than a runner takes to wind down
_HUNG_UP = ("unreachable", "timeout", "cut_stream")


@dataclass
class _Tally:
    """A tier's work since the owner was last seen."""

    began: float  # on the monotonic clock
    began_ts: float
    is_short: bool
    calls: int = 0
    busy_s: float = 0


@dataclass(frozen=True)
class _Leftover:
    tier: Tier
    request: Request
    slot: int
    marks: dict[str, float] | None


class SharedServer:
    """It lasts for the run. A hosted or an embedded tier has one with no `key`, whose owner never calls."""

    def __init__(self, key: str | None, owner: Owner, recorder: Recorder) -> None:
        self.owner, self.use = owner, OwnerUse(owner)
        self._key, self._recorder = key, recorder
        saved = recorder.state(f"{SHARED_PREFIX}{key}")
        self.models = LoadedModels(**saved.get("models", {}))
        times = {
            name: time.monotonic() - max(0, time.time() - ts) for name, ts in saved.get("ts", {}).items()
        }
        owner.last_used = max(owner.last_used, times.pop("last_used", -math.inf))
        self.visits = Visits(
            self.use,
            times.get("waiting_since"),
            times.get("last_work", -math.inf),
            times.get("last_short", -math.inf),
        )
        self.last_shift: Shift | None = None  # whose call came last, until the visit is wound up
        self.spinning: Spinning = {}
        self._tallies: dict[str, _Tally] = {}
        self._leftover: _Leftover | None = None
        self._at_work = 0
        self._slow_loads = 0
        self._was_unreachable: set[str] = set()
        self._saved_at = -math.inf
        self._calling_searches: dict[str, int] = {}  # by lane, the quiet ones that it takes to clear it
        self._strikes: dict[str, int] = {}

    async def wait_s(self, tier: Tier, shift: Shift, *, to_call: bool = True) -> float:
        """0 if the work may start now. Before a call, that rests on a fresh look."""
        if not to_call and (not self._key or shift.is_asked_for):
            return 0
        is_far_off = self.use.until_idle_s(tier.config.wait_for_idle) > 0 and not shift.is_asked_for
        if not is_far_off:
            if to_call or self.use.unwatched_s > _FRESH_LOOK_S:
                self._see(tier, await tier.look(by_cpu=to_call))
        elif (to_call and shift.rank == "control") or self.use.unwatched_s > _WAITING_LOOK_S:
            self._see(tier, await tier.look(by_cpu=to_call and not self.owner.is_calling, for_use=True))
        if not (wait_s := self._decide(tier, shift)) and to_call and is_far_off:
            self._see(tier, await tier.look())
            is_to_try_it = shift.rank == "control" and self.visits.seems_hung
            wait_s = 0 if is_to_try_it else self._decide(tier, shift)
        self._note_wait(tier, is_waiting=bool(wait_s))
        return wait_s

    async def is_idle(self, tier: Tier) -> bool:
        """Whether its owner has left it alone for as long as the tier asks, going by a fresh look."""
        self._see(tier, await tier.look())
        return not self.use.is_busy and not self.use.until_idle_s(tier.config.wait_for_idle)

    async def takes_search_as_a_visit(self, tier: Tier, shift: Shift) -> bool:
        """One that was seen to call the server waits for it. On an idle server, that is easily seen."""
        if not self._key or self._calling_searches.get(shift.owner):
            return bool(self._key)
        if self.use.unwatched_s > _FRESH_LOOK_S:
            self._see(tier, await tier.look(by_cpu=False))
        return not self.use.is_busy and not self.use.until_idle_s(tier.config.wait_for_idle)

    @asynccontextmanager
    async def beside_its_owner(self, tier: Tier, shift: Shift) -> AsyncIterator[None]:
        """Around a search that is no visit. Its own calls would pass for the owner's, and keep soakd away.

        They are its own if they come with search after search, and never in as long a pause.
        """
        if not self._key or not self.use.has_marks:
            yield
            return
        await self._was_called(tier)
        started, strikes = time.monotonic(), self._strikes.pop(shift.owner, 0) + 1
        yield
        if await self._was_called(tier):
            await anyio.sleep(time.monotonic() - started)
            if not await self._was_called(tier):
                (self._strikes if strikes < _TELLING_SEARCHES else self._calling_searches)[shift.owner] = (
                    strikes
                )

    async def _was_called(self, tier: Tier) -> bool:
        before = self.use.last_at
        self._see(tier, await tier.look(by_cpu=False))
        return self.use.last_at > before

    def _decide(self, tier: Tier, shift: Shift) -> float:
        # Nobody can be using a server that is not there, and the end of an outage takes a call to tell.
        if tier.server.is_unreachable or (tier.name in self._was_unreachable and not self.use.is_busy):
            return 0
        if self.owner.stalled_gateways and (shift.rank == "control" or shift.is_asked_for):
            return 0  # the owner's calls hang, and only a call of soakd's own can tell more
        return self.visits.wait_s(tier.config, shift)

    def _see(self, tier: Tier, facts: Facts) -> None:
        if not self._at_work:
            # What keeps a hung server busy is our own last call.
            self.models.see(facts, self.use.see(facts, trust_busy=not tier.health.hung))
            self._close_tallies()

    def _note_wait(self, tier: Tier, *, is_waiting: bool) -> None:
        now, since = time.monotonic(), tier.giving_way_since
        if self.visits.waiting_since is None and since is not None:
            tier.giving_way_since = None
            self._save_wait(tier)
        if not is_waiting:
            return
        since = tier.giving_way_since = now if since is None else since
        has_news = self.use.until_idle_s(tier.config.wait_for_idle) or now - since > _BRIEF_WAIT_S
        if has_news and tier.announced_giving_way != since:
            tier.announced_giving_way, config = since, tier.config
            is_known = self.use.was_seen_since(now - config.wait_for_idle)
            message = wording.waiting(config.wait_for_idle, config.visits_a_day, is_known=is_known)
            self._recorder.event(EventKind.GIVING_WAY, tier.name, message)
            self._save_wait(tier)
        elif now - tier.noted_giving_way > _SAVE_EVERY_S:
            self._save_wait(tier)

    def _save_wait(self, tier: Tier) -> None:
        if tier.announced_giving_way is not None:
            tier.noted_giving_way = time.monotonic()
            # A first watch that saw nobody explains no later silence.
            if self.use.was_seen_since(tier.announced_giving_way - tier.config.wait_for_idle):
                self._recorder.add(State(key=f"{GAVE_WAY_PREFIX}{tier.name}", value={"ts": time.time()}))
            self._save()

    @contextmanager
    def at_work(self) -> Iterator[None]:
        """What the server shows meanwhile is not the owner's doing."""
        self._at_work += 1
        try:
            yield
        finally:
            self._at_work -= 1

    @contextmanager
    def calling(self, tier: Tier, shift: Shift, calls: int = 1) -> Iterator[anyio.CancelScope]:
        """Around soakd's calls, which are cancelled if the owner's gateway tells of one of theirs."""
        started, before = time.monotonic(), tier.server.facts
        seems_hung = self.visits.seems_hung or self.owner.stalled_gateways
        yielding = anyio.CancelScope() if seems_hung else self.owner.yielding()
        self._leftover, has_ended = None, False
        try:
            with self.at_work(), yielding as scope:
                yield scope
            has_ended = True
        finally:
            if not has_ended:
                self.use.forgive(before)
            self._count(tier, shift, started, calls)

    def _count(self, tier: Tier, shift: Shift, started: float, calls: int) -> None:
        took_s = time.monotonic() - started
        self.visits.last_work, self.last_shift = time.monotonic(), shift
        shift.visited.add(tier.name)
        self.owner.note_visit(tier.config.model, tier.server.facts)
        tally = self._tallies.setdefault(tier.name, _Tally(started, time.time() - took_s, is_short=False))
        tally.is_short |= self.visits.is_short
        tally.calls, tally.busy_s = tally.calls + calls, tally.busy_s + took_s
        if self.visits.is_short or time.monotonic() - self._saved_at > _SAVE_EVERY_S:
            self._save()

    def _close_tallies(self) -> None:
        """Work costs the owner nothing until they come back."""
        for name, tally in list(self._tallies.items()):
            if self._key and self.use.last_at > tally.began and not self.visits.is_short:
                del self._tallies[name]
                detail = {key: value for key, value in asdict(tally).items() if key != "began"}
                message = wording.visited(tally.calls, tally.busy_s, is_short=tally.is_short)
                self._recorder.event(EventKind.VISITED, name, message, **detail)

    async def look_after(self, tier: Tier, before: Facts, reply: Reply, *, alone: bool = True) -> Facts:
        """Straight after soakd's calls."""
        self._was_unreachable.discard(tier.name)
        if reply.error and reply.error.reason in _HUNG_UP:
            if reply.error.reason == "unreachable":
                self._was_unreachable.add(tier.name)
            else:
                self.use.forgive(before)
            tier.server.forget()
            return before
        if before.loaded is False and before.residents is None:
            tier.server.forget()
        with self.at_work():
            after = await tier.look()
            if after.busy:
                await anyio.sleep(_SETTLING_S)  # it may be our own call that is winding down
                after = await tier.look()
            for _ in range(0 if reply.error else _SETTLING_LOOKS):
                if after.own_mark is None or after.own_mark != before.own_mark:
                    break
                await anyio.sleep(_SETTLING_S)
                after = await tier.look()
            if not reply.error:
                after = await self._notice_spinning(tier, before, after)
        self.use.see_own(after)
        if reply.error and after.own_mark == before.own_mark:
            self.use.forgive(before)
        if alone and not tier.left_work_behind and figures.server_wait_s(reply) > _LONGEST_FAIR_WAIT_S:
            self.owner.last_used = time.monotonic()  # the call stood in a queue
        return after

    async def _notice_spinning(self, tier: Tier, before: Facts, after: Facts) -> Facts:
        """Ollama moves an expiry only as a model's last open call ends, so work that goes on is no call."""
        runner, known = after.working_runner, self.spinning
        if not runner:
            return after
        if after.own_mark in (None, before.own_mark) or self.owner.is_calling:
            if runner in known:  # its CPU use no longer tells, but this does
                self.owner.last_used = time.monotonic()
            return replace(after, busy=True)
        if runner not in known:
            await anyio.sleep(_SPINNING_S)
            if (later := await tier.look()).working_runner != runner or later.own_mark != after.own_mark:
                return later
        known[runner] = known.get(runner, 0) + 1
        if known[runner] == _SPINS_TO_BLAME:
            self._recorder.event(EventKind.RUNNER_SPINS, tier.name, wording.spinning(tier.config.model))
        return await tier.look() if after.busy else after

    async def look_after_other_work(self, tier: Tier, shift: Shift, started: float) -> None:
        """A store, a user's agent or `soakd check` may have called the server, out of soakd's sight."""
        if self._key and self.use.has_marks:
            with self.at_work():
                facts = await tier.look(by_cpu=False)
            if self.use.see_own(facts, of_any_model=True):
                self._count(tier, shift, started, calls=0)
                self._calling_searches[shift.owner] = _TELLING_SEARCHES
            elif self._calling_searches.get(shift.owner):
                self._calling_searches[shift.owner] -= 1

    def take_blame(self, tier: Tier, before: Facts, after: Facts, reply: Reply, *, cold: bool) -> None:
        """If soakd's call reloaded or evicted a model of the owner's, that is said, and not done again."""
        models, known = self.models, asdict(self.models)
        for victim in models.note_evictions(before, after):
            message = wording.evicted(tier.config.model, victim)
            self._recorder.event(EventKind.DISTURBED, tier.name, message, evicted=victim)
        if not models.is_owners(before) or _was_due_to_load(before, after, reply):
            if cold:
                models.note_load(after)
        elif cold:
            self._slow_loads += 1
            # A load that only its length tells of may have been a stall.
            if was_replaced(before, after, reply.load_s) or self._slow_loads >= _SLOW_LOADS_TO_BLAME:
                self._slow_loads = 0
                models.note_reload(tier.config.target(), before)
                models.note_load(after)
                message = wording.reloaded(tier.config.model)
                self._recorder.event(EventKind.DISTURBED, tier.name, message, reloaded=tier.config.model)
        elif (tally := self._tallies.get(tier.name)) and tally.calls == 1:
            self._slow_loads = 0
        if asdict(models) != known:
            self._save()

    def target(self, tier: Tier) -> Target | None:
        target = tier.target and self.models.as_found(tier.target, tier.server.facts)
        tier.asked_window = target.context if target else None
        return target

    def leave_prompt(self, tier: Tier, request: Request, before: Facts, after: Facts) -> None:
        """It is cleared before the server would save it, unless it is worth saving."""
        is_worth_clearing = not request.comes_again and not after.busy and after.own_mark != before.own_mark
        if after.last_slot is not None and is_worth_clearing and tier.saves_prompts:
            self._leftover = _Leftover(tier, request, after.last_slot, after.use_marks)

    @property
    def left_prompt(self) -> Request | None:
        return self._leftover.request if self._leftover else None

    async def clear_prompt(self, shift: Shift) -> None:
        """In a lease. The slot is left alone if anyone has used the server since."""
        left, self._leftover = self._leftover, None
        if not left or not (target := left.tier.target):
            return
        tier, started = left.tier, time.monotonic()
        self._see(tier, facts := await tier.look())
        if facts.use_marks == left.marks and not self.use.is_busy and (kind := tier.server.kind):
            with self.calling(tier, shift, calls=0):
                await kind.clear_slot(target, left.slot)
                self.use.see_own(await tier.look())
            shift.spend(tier.machine, time.monotonic() - started)

    async def serve_owner(self, tier: Tier, shift: Shift) -> None:
        """In a lease, once soakd's last call is over. An owner who is back has no use for it."""
        self._see(tier, facts := await tier.look())
        started, self.last_shift = time.monotonic(), None
        if self.use.is_busy or self.use.last_at > self.visits.last_work or not facts.product:
            self.owner.visited_models.clear()
            return
        try:
            with self.at_work(), self.owner.yielding():
                for work in list(self.owner.after_visit):
                    await work(facts)
                await anyio.sleep(_SETTLING_S)
                self.use.see_own(await tier.look(), of_any_model=True)
        finally:
            self.owner.visited_models.clear()
            shift.spend(tier.machine, time.monotonic() - started)
            tier.machine.last_call_ended = time.monotonic()

    def _save(self) -> None:
        if not self._key:
            return
        self._saved_at, visits = time.monotonic(), self.visits
        times = {
            "last_used": self.use.last_at,
            "waiting_since": visits.waiting_since,
            "last_work": visits.last_work,
            "last_short": visits.last_short,
        }
        offset = time.time() - time.monotonic()
        value: Json = {
            "models": asdict(self.models),
            "ts": {name: at + offset for name, at in times.items() if at is not None and at > -math.inf},
        }
        self._recorder.add(State(key=f"{SHARED_PREFIX}{self._key}", value=value))


def _was_due_to_load(before: Facts, after: Facts, reply: Reply) -> bool:
    """Its time had run out, or other weights had been given its name."""
    old, new = before.own_resident, after.own_resident
    if not old or not new:
        return True
    return old.digest != new.digest or 0 < old.expires < time.time() - (reply.total_s or 0)
