"""A tier while soakd runs."""

import math
import time
from collections import deque
from dataclasses import asdict, replace
from pathlib import Path

import anyio

from soakd.daemon.config.tier import THIS_MACHINE, TierConfig
from soakd.daemon.engine.supervisor import Engine
from soakd.daemon.execution.cost import Budget
from soakd.daemon.execution.machine.leases import Machine
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.health import Health
from soakd.daemon.execution.tiers.loaded_models import was_replaced
from soakd.daemon.execution.tiers.prompt_cache import with_fixed_nonce
from soakd.daemon.execution.tiers.server_view import KeepAlive, ServerView, note_changes, note_weights
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.providers import figures
from soakd.daemon.providers.chat import Reply, Request
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import DIGEST_CHARACTERS, Facts
from soakd.daemon.providers.table import APIS
from soakd.daemon.providers.workarounds import EXPLANATIONS, Workarounds
from soakd.daemon.samplers.trees import Tree
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Call, Json, State
from soakd.storage.scope import SERVER_PREFIX

_UNKNOWN_WINDOW = {True: 4096, False: 32768}  # by whether the server is private
_SHORTEST_LOAD_S = 0.1  # of a model that was not listed
_UNSEEN_LOAD_S = (1, 2)  # of one that was, with no other sign: between these, by its usual wait
_LOAD_OVER_USUAL = 3
_LONGEST_FAIR_WAIT_S = 1
_WAIT_RENEWED_S = 300


class Tier:
    def __init__(
        self,
        name: str,
        config: TierConfig,
        *,
        machine: Machine,
        asked_as: dict[str, tuple[str, str]],
        tree: Tree | None,
        engine: Engine | None,
        recorder: Recorder,
        host_root: Path,
    ) -> None:
        """Tiers on one URL share `asked_as`: by served model, a tier and the name that it asks for."""
        self.name, self.config, self.tree, self.engine = name, config, tree, engine
        self._asked_as = asked_as
        self.local = config.machine_name(name) == THIS_MACHINE
        self.host_root = host_root if self.local else None  # where its machine's counters can be read
        saved = recorder.state(f"{SERVER_PREFIX}{name}")
        self.speed = Speed(**saved.get("speed", {})) if saved.get("model") == config.model else Speed()
        is_same = saved.get("called") == (called := [config.base_url, config.model])
        self._called = called
        self.workarounds = Workarounds(
            config.api, config.endpoint, saved.get("workarounds", ()) if is_same else ()
        )
        self.health = Health(name, recorder, saved.get("down_since"))
        self.budget = None if config.daily_budget is None else Budget(name, config.daily_budget, recorder)
        self.server = ServerView(config.api, tree)
        self.giving_way_since: float | None = None
        self.announced_giving_way: float | None = None
        self.asked_window: int | None = None  # in its last call, where a request sets the window
        self.noted_giving_way = -math.inf
        self._load_times = deque[float](maxlen=10)
        self._machine, self._side_machine, self._recorder = machine, Machine(), recorder
        self._target = config.target()
        self._seen = dict(saved.get("seen", {}))
        self._reasons: bool = saved.get("reasons", False)
        self._keep_alive = KeepAlive(tree)
        self.left_work_behind = False
        self._twin_announced = self._ignores_bypass = False
        self._generated = anyio.Event()
        self._outages = 0
        self._template: str | None = None

    @property
    def server_version(self) -> str:
        return str(self._seen.get("server_version", ""))

    @property
    def served_model(self) -> str | None:
        served: str | None = self._seen.get("served_model")
        return served

    def circumstances(self) -> object:
        """Differs after any recorded change, restart or outage of the server."""
        # A hosted fleet's version differs from call to call.
        seen = {k: v for k, v in self._seen.items() if self.config.private or k != "server_version"}
        server = self.tree.members[0].identity if self.tree and self.tree.members else None
        return seen, server, self._outages, self._template

    async def next_generation(self) -> None:
        """Returns when a call next finishes."""
        self._generated = anyio.Event()
        await self._generated.wait()

    @property
    def machine(self) -> Machine:
        """A hung server is tried without a lease, so that waiting for it holds up nothing else."""
        return self._side_machine if self.health.hung else self._machine

    @property
    def target(self) -> Target | None:
        """None while the embedded engine is down."""
        if not self.engine:
            return self._target
        running = self.engine.running
        return replace(self._target, url=f"{running.url}/v1", key=self.engine.key) if running else None

    @property
    def context_tokens(self) -> int:
        stated = self.asked_window or self.config.context if APIS[self.config.api].sets_window else None
        known = (
            stated
            or self.server.facts.context_tokens
            or self.config.context
            or self._seen.get("context_tokens")
        )
        return known or _UNKNOWN_WINDOW[self.config.private]

    async def wait_until_started(self) -> None:
        if self.engine:
            await self.engine.settled.wait()

    async def look(self, *, by_cpu: bool = True, for_use: bool = False) -> Facts:
        """Without `by_cpu` it is quicker, and may not tell whether the server is busy."""
        self.server.facts = (
            await self.server.look(target, by_cpu=by_cpu, for_use=for_use)
            if (target := self.target)
            else Facts()
        )
        return self.server.facts

    async def is_starting(self) -> bool:
        """After a restart. A server of a known kind has come up once it says what it is again."""
        self.server.forget()
        facts = await self.look(by_cpu=False)
        return self.server.is_unreachable or (self.server.was_identified and not facts.product)

    @property
    def is_giving_way(self) -> bool:
        """Work that has since been held up for another reason no longer renews its wait."""
        since = self.giving_way_since
        return since is not None and time.monotonic() - max(since, self.noted_giving_way) < _WAIT_RENEWED_S

    @property
    def saves_prompts(self) -> bool:
        """As far as can be told from its processes."""
        caps = [process.prompt_cache_bytes() for process in self.tree.members] if self.tree else []
        return self.config.is_shared and 0 not in caps

    def fit(self, request: Request) -> Request:
        """A model that reasons gets the whole cap, or its thoughts would use up a short answer's."""
        cap = self.config.max_output_tokens
        request = replace(request, max_tokens=cap if self._reasons else min(cap, request.max_tokens))
        request = self.workarounds.fit(request)
        return with_fixed_nonce(request) if self.cache_bypass(request) is not None else request

    def work_around(self, request: Request, reply: Reply) -> None:
        if found := self.workarounds.learn(request, reply.error):
            self._recorder.event(EventKind.FELL_BACK, self.name, EXPLANATIONS[found], workaround=found)

    def cache_bypass(self, request: Request) -> Json | None:
        """What to add to the body of a request with a nonce. None where only a new nonce makes it a miss."""
        kind = self.server.kind
        if request.nonce is None or not kind or not kind.bypass_cache or not self.config.is_shared:
            return None
        if self._ignores_bypass or kind.bypass_cache.keys() & self.config.extra_body.keys():
            return None
        return kind.bypass_cache if request.uncached else {}

    def was_loaded_for(self, reply: Reply, before: Facts, after: Facts) -> bool:
        if was_replaced(before, after, reply.load_s):
            return True
        if reply.load_s is None or before.loaded is False:
            return before.loaded is False and (reply.load_s is None or reply.load_s > _SHORTEST_LOAD_S)
        shortest, longest = _UNSEEN_LOAD_S
        return reply.load_s > min(max(shortest, _LOAD_OVER_USUAL * min(self._load_times, default=0)), longest)

    def describe(self, call: Call, reply: Reply, before: Facts, after: Facts, own_tokens: int) -> None:
        """Fills in the circumstances of a call. soakd had `own_tokens` generated between the two looks."""
        call.server_version = before.version or after.version or reply.fingerprint
        call.digest = before.digest or after.digest
        call.gpu_ratio = before.gpu_ratio if after.gpu_ratio is None else after.gpu_ratio
        call.context_tokens = after.context_tokens or before.context_tokens
        call.cold = self.was_loaded_for(reply, before, after)
        if self.engine and (running := self.engine.running):
            call.server_version, call.digest = running.version, running.digest[:DIGEST_CHARACTERS]
            call.cold, call.load_s, running.load_s = running.load_s is not None, running.load_s, None
        if not reply.error:
            call.keep_alive_s = self._keep_alive.after(call, before, after, self.server.kind)
        # A call that timed out stays in the latency record, whatever the server was doing.
        call.contended = not reply.error and (
            self.left_work_behind or bool(call.neighbour) or _overlapped(reply, before, after, own_tokens)
        )

    def learn(self, call: Call, reply: Reply, product: str | None, interval_s: float, *, alone: bool) -> None:
        self.health.observe(reply, interval_s)
        if reply.load_s is not None:
            self._load_times.append(reply.load_s)
        self.left_work_behind = call.error in ("timeout", "runaway")
        self._reasons = self._reasons or bool(reply.reasoning or reply.reasoning_tokens)
        if not call.cold and not call.contended:
            self.speed.observe(call.prefill_tps, call.decode_tps)
        elif alone and (waited_s := figures.server_wait_s(reply)) > _LONGEST_FAIR_WAIT_S:
            self.health.hold(2 * waited_s, "server_busy")  # all that a server with no busy signal tells
        note_changes(self._seen, call, "Embedded engine" if self.engine else product, self._recorder)
        if not self.engine:
            note_weights(self._seen, self.name, self.server.facts.weights, self._recorder)
        self._template = self.server.facts.template or self._template
        self._outages += call.error in ("unreachable", "cut_stream")
        if not call.error:
            self._generated.set()
        self._notice_twin(reply.served_model)
        value = {
            "model": self.config.model,
            "seen": self._seen,
            "speed": asdict(self.speed),
            "reasons": self._reasons,
            "called": self._called,
            "workarounds": sorted(self.workarounds.known),
            "down_since": self.health.down_since,
        }
        self._recorder.add(State(key=f"{SERVER_PREFIX}{self.name}", value=value))

    def check_bypass(self, request: Request, reply: Reply) -> bool:
        """Whether a prompt that had to be read afresh was. If not, later ones get a new nonce each."""
        was_cached = (reply.cached_tokens or 0) > (reply.prompt_tokens or math.inf) / 2
        is_ignored = bool(self.cache_bypass(request)) and was_cached
        self._ignores_bypass |= is_ignored
        return not is_ignored

    def _notice_twin(self, served: str | None) -> None:
        if not served or self._twin_announced:
            return
        tier, model = self._asked_as.setdefault(served, (self.name, self.config.model))
        if model != self.config.model:
            self._twin_announced = True
            message = f"{self.name} and {tier} ask for different models, but both are served by {served}."
            self._recorder.event(EventKind.SAME_MODEL, self.name, message)

    def idle_s(self) -> float | None:
        ended = self._machine.last_call_ended
        return None if ended is None else time.monotonic() - ended


def _overlapped(reply: Reply, before: Facts, after: Facts, own_tokens: int) -> bool:
    queued = figures.server_wait_s(reply) > max(_LONGEST_FAIR_WAIT_S, 0.2 * (reply.server_total_s or 0))
    counts = (before.generated_tokens, after.generated_tokens, reply.output_tokens)
    others_generated = None not in counts and (counts[1] or 0) - (counts[0] or 0) > own_tokens + 1
    return bool(before.busy or after.busy or queued or others_generated)
