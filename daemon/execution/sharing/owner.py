"""A server's owner: when they use it, as a gateway or its status shows, and what is done after a visit."""

import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import anyio

from soakd.daemon.providers import addresses
from soakd.daemon.providers.inspection import Facts
from soakd.storage.records import plain_model

# Gets the server's facts as the visit left them: `loaded` and `residents` say what is in memory.
AfterVisit = Callable[[Facts], Awaitable[None]]
# A server that was used before soakd first looked is watched this long, since it does not say when.
FIRST_WATCH_S = 30
_SURELY_BUSY_S = 1  # less may be soakd's own call winding down
_LONGEST_BATCH_S = 60  # which a server finishes after its client has hung up
_SAME_SPELL_S = 60  # two looks further apart say nothing of the time between them


class Owner:
    """Whoever else uses one server. A gateway tells of their calls exactly; else they are inferred."""

    def __init__(self) -> None:
        self.last_used = -math.inf  # on the monotonic clock
        self.after_visit: list[AfterVisit] = []
        # The models that soakd has called in this visit: by each name of one, the server's own.
        self.visited_models: dict[str, str] = {}
        self.visits = deque[tuple[float, str]](maxlen=64)  # when each of its calls ended, and the model
        self.stalled_gateways: set[str] = set()  # whose calls hang, and no call of soakd's has finished since
        self.last_announced = -math.inf  # when a gateway last told of a call
        self.shows_use = False  # whether the server's status has been seen to tell of calls
        self.sightings = deque[float](maxlen=64)  # each a look after which somebody else ended a call
        self._calls: set[Hashable] = set()
        self._own_work: set[anyio.CancelScope] = set()

    @property
    def is_calling(self) -> bool:
        return bool(self._calls)

    def note_visit(self, model: str, facts: Facts) -> None:
        self.visits.append((time.time(), plain_model(model)))
        own_name = facts.own_name or model
        self.visited_models |= {model: own_name, own_name: own_name}

    def call_began(self, call: Hashable) -> None:
        """soakd's own calls to the server are cut off at once."""
        self._calls.add(call)
        self.last_used = self.last_announced = time.monotonic()
        for scope in self._own_work:
            scope.cancel()

    def call_ended(self, call: Hashable) -> None:
        """Also for a call whose start was never told."""
        self._calls.discard(call)
        self.last_used = self.last_announced = time.monotonic()

    @contextmanager
    def after_each_visit(self, work: AfterVisit) -> Iterator[None]:
        """It runs in a lease of its own, counts toward `max_busy`, and is cancelled if the owner calls."""
        self.after_visit.append(work)
        try:
            yield
        finally:
            self.after_visit.remove(work)

    @contextmanager
    def yielding(self) -> Iterator[anyio.CancelScope]:
        """Work in it is cancelled as soon as a call of the owner's begins."""
        with anyio.CancelScope() as scope:
            self._own_work.add(scope)
            if self._calls:
                scope.cancel()
            try:
                yield scope
            finally:
                self._own_work.remove(scope)


class Owners:
    """By server. It lasts for the run, as `Admission.owners`."""

    def __init__(self) -> None:
        self._by_server: dict[str, Owner] = {}

    def of(self, url: str) -> Owner:
        return self._by_server.setdefault(server_key(url), Owner())

    def was_any_seen_within(self, seconds: float) -> bool:
        since = time.monotonic() - seconds
        return any(owner.is_calling or owner.last_used > since for owner in self._by_server.values())

    def note_stalls(self, urls: dict[str, str]) -> None:
        """By the gateways whose calls hang."""
        for key, owner in self._by_server.items():
            owner.stalled_gateways = {name for name, url in urls.items() if server_key(url) == key}


def server_key(url: str) -> str:
    """The same for each way to write one server's address."""
    parts = urlsplit(url)
    host = (parts.hostname or "").lower()
    port = parts.port or (443 if parts.scheme == "https" else 80)
    path = parts.path.rstrip("/").removesuffix("/v1")
    return f"{'localhost' if addresses.is_this_machine(host) else host}:{port}{path}"


class OwnerUse:
    """Each call moves a mark in the server's status. A move that soakd did not cause is the owner's."""

    def __init__(self, owner: Owner) -> None:
        self._owner = owner
        self._marks: dict[tuple[str, str | None], float] | None = None  # by model and digest
        self._forgiven: set[str] = set()
        self._watch_until = self._busy_at = self._looked_at = -math.inf
        self._busy_since: float | None = None
        self._winding_down_until = -math.inf

    @property
    def last_at(self) -> float:
        return max(self._owner.last_used, self._busy_at)

    @property
    def has_marks(self) -> bool:
        return self._marks is not None

    @property
    def unwatched_s(self) -> float:
        return time.monotonic() - self._looked_at

    @property
    def is_busy(self) -> bool:
        return self._owner.is_calling or self._busy_since is not None

    @property
    def stuck_s(self) -> float:
        """How long it has been busy with no call beginning or ending."""
        if not self.is_busy:
            return 0
        began = -math.inf if self._busy_since is None or self._owner.is_calling else self._busy_since
        return time.monotonic() - max(began, self._owner.last_used)

    def was_seen_since(self, moment: float) -> bool:
        return self.is_busy or self.last_at > moment

    def until_idle_s(self, idle_s: float) -> float:
        now = time.monotonic()
        return max(0, self.last_at + idle_s - now, min(self._watch_until - now, idle_s))

    def see(self, facts: Facts, *, trust_busy: bool = True) -> set[str]:
        """A look between soakd's calls. Returns the models that the owner has used since the last."""
        now, looked_before = time.monotonic(), self._looked_at
        if not (facts.busy and trust_busy):
            self._busy_since = None
        elif self._busy_since is None or self.unwatched_s > _SAME_SPELL_S:
            self._busy_since = now
        elif now - self._busy_since >= _SURELY_BUSY_S and now > self._winding_down_until:
            self._busy_at = now
        if self._marks is None and facts.use_marks:
            self._watch_until = now + FIRST_WATCH_S
        moved = self._take(facts)
        used, self._forgiven = moved - self._forgiven, self._forgiven - moved
        if used:
            self._owner.last_used = now
            self._owner.sightings.append(looked_before)
        return used

    def see_own(self, facts: Facts, *, of_any_model: bool = False) -> set[str]:
        """A look straight after soakd's own work. Returns the models that were called meanwhile."""
        self._busy_since = None
        self._forgiven -= (moved := self._take(facts))
        if not of_any_model and moved - {facts.own_name or ""}:
            self._owner.last_used = time.monotonic()
        return moved

    def forgive(self, facts: Facts) -> None:
        """soakd hung up on a call, whose mark may move at any time."""
        self._forgiven.add(facts.own_name or "")
        if self.has_marks:  # which still show the owner's calls meanwhile
            self._winding_down_until = time.monotonic() + _LONGEST_BATCH_S

    def _take(self, facts: Facts) -> set[str]:
        self._looked_at = time.monotonic()
        if facts.use_marks is None:
            return set()
        self._owner.shows_use = True
        digests = {name: model.digest for name, model in (facts.residents or {}).items()}
        before, marks = self._marks, {(name, digests.get(name)): m for name, m in facts.use_marks.items()}
        # Replaced weights show again, with their old mark, whenever the new ones are unloaded.
        self._marks = {key: mark for key, mark in (before or {}).items() if key[0] in facts.use_marks} | marks
        return {key[0] for key, mark in marks.items() if before is not None and before.get(key) != mark}
