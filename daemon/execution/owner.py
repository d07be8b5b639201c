"""A server's owner: when they use it, and what is done for them after one of soakd's visits."""

import math
import time
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import anyio

from soakd.daemon.providers import addresses
from soakd.daemon.providers.inspection import Facts

# Gets the server's facts as the visit left them: `loaded` and `residents` say what is in memory.
AfterVisit = Callable[[Facts], Awaitable[None]]


class Owner:
    """Whoever else uses one server. A gateway tells of their calls exactly; else they are inferred."""

    def __init__(self) -> None:
        self.last_used = -math.inf  # on the monotonic clock
        self.after_visit: list[AfterVisit] = []
        # The models that soakd has called in this visit: by each name of one, the server's own.
        self.visited_models: dict[str, str] = {}
        self.stalled_gateways: set[str] = set()  # whose calls hang, and no call of soakd's has finished since
        self._calls: set[Hashable] = set()
        self._own_work: set[anyio.CancelScope] = set()

    @property
    def is_calling(self) -> bool:
        return bool(self._calls)

    def note_visit(self, model: str, facts: Facts) -> None:
        own_name = facts.own_name or model
        self.visited_models |= {model: own_name, own_name: own_name}

    def call_began(self, call: Hashable) -> None:
        """soakd's own calls to the server are cut off at once."""
        self._calls.add(call)
        self.last_used = time.monotonic()
        for scope in self._own_work:
            scope.cancel()

    def call_ended(self, call: Hashable) -> None:
        """Also for a call whose start was never told."""
        self._calls.discard(call)
        self.last_used = time.monotonic()

    @contextmanager
    def after_each_visit(self, work: AfterVisit) -> Iterator[None]:
        """It runs in a turn of its own, counts toward `max_busy`, and is cancelled if the owner calls."""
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
