"""Whether the owner's calls hang: the server stays silent for far longer than their prompts can explain.

One cancelled call says nothing, so the silences of a model's calls are added up from its last sign of life.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace

from soakd.common.units import DAY, MINUTE
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.storage.records import ABANDONED, CANCELLED, MODELS_MISTAKES, Json

_SLACK = 2  # times as long as the work should take
_SOONEST_DUE_S = 5
_GRACE_S = 8 * MINUTE  # for a load, or for work that does not pass the gateway
_TRIES_WITHOUT_GRACE = 5
_WHOLE_TRY_S = 1  # an editor drops a call at each key, and that is only a part of a try
_FLOWING_S = 10
_FEWEST_TIMED_TOKENS = 32
_MOST_MODELS = 12


@dataclass
class Stall:
    since: float
    until: float = 0
    silent_s: float = 0  # in which at least one of its calls was waiting
    tries: float = 0  # given up one after another. Calls that were made together are one
    try_ended: float = 0
    given_up: int = 0
    tokens_to_read: int = 0
    tokens_to_write: int = 0
    tier: str | None = None
    tier_answered_ts: float = 0

    def add(self, call: SeenCall, start: float, end: float) -> None:
        self.silent_s += max(0, end - max(start, self.until))
        self.until, self.tier = max(self.until, end), call.tier or self.tier
        self.tokens_to_read = max(self.tokens_to_read, call.tokens_to_read)
        self.tokens_to_write = max(self.tokens_to_write, call.tokens_to_write)

    def give_up(self, start: float, end: float) -> None:
        self.given_up += 1
        if (start + end) / 2 > self.try_ended:
            self.tries, self.try_ended = self.tries + min(1, (end - start) / _WHOLE_TRY_S), end


@dataclass
class _Model:
    speed: Speed = field(default_factory=Speed)
    load_s: float = 0
    alive_ts: float = 0
    overdue_ts: float = 0  # when a call was last given up overdue
    stall: Stall | None = None

    def learn(self, call: SeenCall) -> None:
        wait_s = call.server_prefill_s or call.ttft_s
        known = call.repeated_tokens if call.cached_tokens is None else call.cached_tokens
        fresh = 0 if known is None else (call.prompt_tokens or 0) - known
        if call.cold:
            self.load_s = call.load_s or call.ttft_s or call.total_s or 0
        elif not call.contended:
            whole_tps = call.output_tokens / call.total_s if call.output_tokens and call.total_s else None
            prefill_tps = fresh / wait_s if wait_s and fresh >= _FEWEST_TIMED_TOKENS else None
            self.speed.observe(prefill_tps, call.decode_tps or whole_tps)

    def is_overdue(self, stall: Stall, tiers_speed: Speed, grace_s: float = 0) -> bool:
        # A server keeps what it has read from one try to the next, but writes its reply afresh each time.
        writing = (
            stall.tokens_to_write / max(1, stall.tries) ** 2 if stall.tries < _TRIES_WITHOUT_GRACE else 0
        )
        work_s = self.load_s + self.speed.or_else(tiers_speed).seconds(stall.tokens_to_read, writing)
        return stall.silent_s > max(_SOONEST_DUE_S, _SLACK * work_s) + grace_s

    def stall_from(self, start: float) -> Stall:
        """One that a call of soakd's showed to be over does not count toward a later one."""
        stall = self.stall
        if not stall or (stall.tier_answered_ts > stall.until and start - stall.until > _GRACE_S):
            return Stall(start)
        return replace(stall)


class StallWatch:
    """Of one gateway. `speeds` are those of the tiers, for a model whose own calls have shown none."""

    def __init__(self, saved: Json) -> None:
        self.waiting: dict[
            object, list[tuple[SeenCall, float]]
        ] = {}  # by process, each with when it was seen
        self._models = {
            name: _Model(
                **each | {"speed": Speed(**each["speed"]), "stall": each["stall"] and Stall(**each["stall"])}
            )
            for name, each in saved.items()
        }

    def as_saved(self) -> Json:
        return {name: asdict(model) for name, model in self._models.items()}

    def hear(self, call: SeenCall, speeds: dict[str, Speed]) -> None:
        """Of a call that has ended. It marks one that was given up overdue, unless that is the first."""
        if call.error not in (None, CANCELLED, *MODELS_MISTAKES):
            return
        model, end = self._model(call.model), call.ts + (call.total_s or 0)
        if end <= model.alive_ts or (call.error == CANCELLED and call.silent_s is None):
            return
        silent_s = call.silent_s or 0
        if call.error != CANCELLED or silent_s < min(_FLOWING_S, (call.total_s or 0) / 2):
            model.alive_ts, model.stall = end, None
            model.learn(call)
            return
        model.stall = stall = model.stall_from(start := max(end - silent_s, model.alive_ts))
        stall.add(call, start, end)
        stall.give_up(start, end)
        if model.is_overdue(stall, speeds.get(call.tier or "", Speed())):
            if stall.tries > 1 or DAY > start - model.overdue_ts >= 0:
                call.error = ABANDONED
            model.overdue_ts = end

    def tier_answered(self, tier: str, ts: float) -> bool:
        """Returns whether that was news."""
        stalls = [model.stall for model in self._models.values() if model.stall and model.stall.tier == tier]
        for stall in stalls:
            stall.tier_answered_ts = ts
        return bool(stalls)

    def forget(self) -> None:
        self._models.clear()

    def hung(self, speeds: dict[str, Speed]) -> Iterator[tuple[str, Stall]]:
        """By model, with the calls that still wait counted in."""
        stalls = {name: model.stall for name, model in self._models.items() if model.stall}
        for call, seen_ts in (pair for pairs in self.waiting.values() for pair in pairs):
            model = self._models.get(name := call.model or "", _Model())
            if (start := max(seen_ts - (call.silent_s or 0), model.alive_ts)) < seen_ts - _FLOWING_S:
                stalls[name] = model.stall_from(start)
                stalls[name].add(call, start, seen_ts)
            elif call.ttft_s is not None:
                stalls.pop(name, None)
        for name, stall in stalls.items():
            grace_s = _GRACE_S if stall.tries < _TRIES_WITHOUT_GRACE else 0
            is_overdue = self._models.get(name, _Model()).is_overdue
            if stall.tier_answered_ts < stall.until and is_overdue(
                stall, speeds.get(stall.tier or "", Speed()), grace_s
            ):
                yield name, stall

    def _model(self, name: str | None) -> _Model:
        self._models[name or ""] = model = self._models.pop(name or "", None) or _Model()
        if len(self._models) > _MOST_MODELS:
            del self._models[next(iter(self._models))]
        return model
