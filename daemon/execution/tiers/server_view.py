"""What soakd knows of a tier's server: what it is now, how long it keeps a model, and what changed."""

import math
import re
import time
from dataclasses import replace

import anyio

from soakd.common.units import MINUTE
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import Facts
from soakd.daemon.providers.servers.base import ServerKind
from soakd.daemon.providers.table import APIS
from soakd.daemon.samplers.processes import Process, ProcessTable, process_at
from soakd.daemon.samplers.server_time import Spent, TreeTimes
from soakd.daemon.samplers.trees import Tree
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Call, Json

IDENTIFY_EVERY_S = 10
_OLD_IDENTITY_S = 2 * MINUTE
_UNKNOWN_KIND_RETRY_S = 10 * MINUTE
_CPU_WINDOW_S = 0.2
_RESCAN_S = 2
_BUSY_CORES = 0.3  # that the runners use or wait for: an overloaded host gives them far less
_LEAST_CORES = 0.01  # an idle runner's timers wait too, but hardly run

# Runners that use a CPU with no call under way, by identity, each with the times that it was seen to.
Spinning = dict[str, int]
_CLOCK_SLACK_S = 1  # an expiry further in the past is on another clock
_GPU_SHARE_STEP = 0.05
_WATCHED = {
    "server_version": (EventKind.SERVER_VERSION_CHANGED, "{product} {before} → {after}"),
    "digest": (EventKind.DIGEST_CHANGED, "Model digest {before} → {after}"),
    "served_model": (EventKind.SERVED_MODEL_CHANGED, "Served model {before} → {after}"),
    "gpu_ratio": (EventKind.GPU_SHARE_CHANGED, "GPU share {before:.0%} → {after:.0%}"),
    "context_tokens": (EventKind.CONTEXT_CHANGED, "Context window {before} → {after} tokens"),
}


class ServerView:
    def __init__(self, api: str, tree: Tree | None) -> None:
        self.facts = Facts()
        self.is_unreachable = self.was_identified = False
        self.spinning: Spinning = {}
        self._tree = tree
        self._candidates = [kind() for kind in APIS[api].servers]
        self._inspector: ServerKind | None = None
        self._identity = Facts()
        self._identify_at = self._rescan_at = -math.inf

    @property
    def kind(self) -> ServerKind | None:
        """None unless it answered the last look."""
        return self._inspector if self.facts.product else None

    def forget(self) -> None:
        """The server that answers next may be another."""
        self._identify_at = -math.inf

    async def look(self, target: Target, *, by_cpu: bool = True, for_use: bool = False) -> Facts:
        """Hosted APIs are asked nothing but the calls themselves.

        A look `for_use` only asks whether the server is in use, and may give its version as it was lately.
        """
        self.is_unreachable = False
        try:
            self.facts = await self._observe(target, by_cpu, for_use) if target.private else Facts()
        except CallError as error:
            self.facts, self.is_unreachable = Facts(), error.reason == "unreachable"
            self.forget()
        return self.facts

    async def _observe(self, target: Target, by_cpu: bool, for_use: bool) -> Facts:
        if time.monotonic() >= self._identify_at + (_OLD_IDENTITY_S if for_use and self._inspector else 0):
            await self._identify(target)
        if not self._inspector:
            return Facts()
        runners = (
            await self._runners()
            if by_cpu and self._inspector.busy_by_cpu and not self._identity.is_relayed
            else []
        )
        working = await self._at_work(runners) if runners else None
        facts = await self._inspector.observe(target, self._identity)
        if working is None:
            return facts
        identities = {runner.identity for runner in working}
        for rested in self.spinning.keys() - identities:
            del self.spinning[rested]
        return replace(
            facts,
            busy=bool(identities - self.spinning.keys()),
            runners=frozenset(runner.identity for runner in runners),
            working_runner=next((each.identity for each in working if _holds_own_model(each, facts)), None),
        )

    async def _identify(self, target: Target) -> None:
        self._candidates.sort(key=lambda candidate: candidate is not self._inspector)
        self._inspector = None
        for candidate in self._candidates:
            if identity := await candidate.identify(target):
                self._inspector, self._identity, self.was_identified = candidate, identity, True
                break
        sure = self._inspector or len(self._candidates) == 1
        self._identify_at = time.monotonic() + (IDENTIFY_EVERY_S if sure else _UNKNOWN_KIND_RETRY_S)

    async def _runners(self) -> list[Process]:
        if not (tree := self._tree):
            return []
        has_ended = any(not process_at(tree.root, runner.pid).alive for runner in tree.runners())
        if has_ended or time.monotonic() >= self._rescan_at:
            await anyio.to_thread.run_sync(tree.refresh, ProcessTable(tree.root), abandon_on_cancel=True)
            self._rescan_at = time.monotonic() + _RESCAN_S
        return tree.runners()

    async def _at_work(self, runners: list[Process]) -> list[Process] | None:
        """None if none of them can be read."""
        assert self._tree
        root = self._tree.root
        before = {runner: TreeTimes(root, [runner.pid]) for runner in runners}
        await anyio.sleep(_CPU_WINDOW_S)
        spent = {runner: TreeTimes(root, [runner.pid]).since(times) for runner, times in before.items()}
        return [x for x, each in spent.items() if each and wants_cpu(each)] if any(spent.values()) else None


def _holds_own_model(runner: Process, facts: Facts) -> bool:
    if not facts.own_resident:
        return False
    return len(facts.residents or {}) == 1 or any(name in runner.command for name in facts.weights_files)


def wants_cpu(spent: Spent) -> bool:
    wanted_s = spent.cpu_s + (spent.wait_s or 0) + (spent.throttled_s or 0)
    return spent.cpu_s > _LEAST_CORES * _CPU_WINDOW_S and wanted_s > _BUSY_CORES * spent.wall_s


class KeepAlive:
    """How long a server keeps a tier's model loaded after a call, as far as that can be read."""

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


def note_weights(seen: Json, tier: str, weights: str | None, recorder: Recorder) -> None:
    """For a server with no digest, whose file may be replaced at the same path. Updates `seen`."""
    if not weights:
        return
    before, seen["weights"] = seen.get("weights"), weights
    if before and before != weights:
        message = f"The model changed: {before} → {weights}"
        recorder.event(EventKind.DIGEST_CHANGED, tier, message, before=before, after=weights)


def note_changes(seen: Json, call: Call, product: str | None, recorder: Recorder) -> None:
    """Updates `seen`. What is unknown for now has not changed."""
    for name, (kind, wording) in _WATCHED.items():
        before, after = seen.get(name), getattr(call, name)
        if after is None or after == before:
            continue
        if before is not None and name == "gpu_ratio" and abs(after - before) < _GPU_SHARE_STEP:
            continue
        seen[name] = after
        # A hosted fleet's fingerprint differs from call to call, and is no upgrade.
        if before is not None and (product or name != "server_version"):
            message = wording.format(product=product, before=before, after=after)
            recorder.event(kind, call.tier, message, before=before, after=after)
