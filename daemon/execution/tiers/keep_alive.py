"""How long a server keeps a tier's model loaded after a call, as far as that can be read."""

import re

from soakd.daemon.providers.inspection import Facts
from soakd.daemon.providers.servers.base import ServerKind
from soakd.daemon.samplers.trees import Tree
from soakd.storage.records import Call

_CLOCK_SLACK_S = 1  # an expiry further in the past is on another clock


class KeepAlive:
    def __init__(self, tree: Tree | None) -> None:
        self._tree = tree
        self._last_ended: float | None = None
        self._asleep_after_s: float | None = None

    def after(self, call: Call, before: Facts, after: Facts, kind: ServerKind | None) -> float | None:
        """Of a finished call. A server that only says when it sleeps gives a bound: at most this long."""
        ended = call.ts + (call.total_s or 0)
        if before.sleeping and self._last_ended and (idle_s := call.ts - self._last_ended) > 0:
            self._asleep_after_s = min(idle_s, self._asleep_after_s or idle_s)
        elif self._last_ended and call.ts - self._last_ended > 2 * (self._asleep_after_s or 0):
            self._asleep_after_s = None  # it no longer sleeps that soon
        self._last_ended = ended
        if after.residents is not None:
            return _until_expiry(before, after, ended)
        return self._stated_s(kind) or self._asleep_after_s

    def _stated_s(self, kind: ServerKind | None) -> float | None:
        if not self._tree or not kind or not kind.keep_alive_flag:
            return None
        stated = {process.flag(kind.keep_alive_flag) or "" for process in self._tree.members} - {""}
        seconds = stated.pop() if len(stated) == 1 else ""
        return float(seconds) if re.fullmatch(r"\d{1,9}", seconds) else None


def _until_expiry(before: Facts, after: Facts, ended: float) -> float | None:
    residents = after.residents or {}
    if not (ours := residents.get(after.own_name or "")):
        # Gone already. That is its keep-alive, unless another model may have pushed it out.
        return None if residents.keys() - (before.residents or {}).keys() else 0
    left_s = ours.expires - ended
    return max(0, left_s) if left_s > -_CLOCK_SLACK_S else None
