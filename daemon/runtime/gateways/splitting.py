"""Splits the wait of each call of a turn into causes that add up to it.

It uses the server's own timings and cache counts where those are given, and else the speeds seen so far.
"""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from soakd.common.units import MINUTE
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.gateway.seen_call import SeenCall
from soakd.storage.records import Json

_MOST_MODELS = 32
_OVERHEAD_S = 0.05  # of a call that reads nothing
_NOTABLE_S = 0.3  # less is overhead, and no queue or load
_SHORTEST_SLEEP_S = 5
_FEWEST_TIMED_TOKENS = 128
_SLACK_TOKENS, _SLACK_SHARE = 32, 0.03  # by which a count of characters may miss
_SLACK_OF_A_PART = 0.25  # since one part of a prompt may have more tokens to a character than the other
_SLACK_OF_A_SPEED = 2  # times as slow, before the time alone shows that a cache was lost
_HOSTED_CACHE_S = 5 * MINUTE


@dataclass
class _Part:
    cause: str
    seconds: float
    detail: str | None = None
    position: int | None = None
    tokens: float = 0  # that were read again


@dataclass
class _ModelSeen:
    speed: Speed
    last_ts: float = -math.inf  # when its last call ended
    loaded_until: float | None = None
    last_output_tokens: int = 0  # which the next prompt holds, and the server need not read
    load_s: float = 0  # of the last load that the server did not tell of
    least_prefill_tps: float = 0  # for a server that never says what it read


@dataclass(frozen=True)
class Surroundings:
    is_hosted: bool
    tiers_speed: Speed
    visits: Sequence[tuple[float, str]]  # when soakd's own calls to the server ended, each with its model
    waste_usd: Callable[[float, float], float | None]  # of so many seconds, and tokens read again


class WaitSplitter:
    """Of one gateway. It has to hear of every call, in the order in which they ended."""

    def __init__(self) -> None:
        self._models: dict[str | None, _ModelSeen] = {}
        self._calls = deque[tuple[float, str | None]](maxlen=64)  # the latest for each run of one model

    def hear(self, call: SeenCall, around: Surroundings) -> None:
        model = self._models[call.model] = self._models.pop(call.model, _ModelSeen(Speed()))
        call.idle_s = round(max(0, call.ts - model.last_ts), 3) if model.last_ts > -math.inf else None
        if call.turn is not None:
            call.estimated = False
            own = [_Part("abandoned", 1, call.error)] if call.error else self._split(call, model, around)
            parts = [*_gap(call), *_counted_once(own, call.counted_s)]
            call.waits = _as_stored(parts, call, around)
            call.waited_s = round(sum(entry[0] for entry in call.waits.values()), 4)
        if call.status == 200:
            model.last_ts, model.loaded_until = call.ts + (call.total_s or 0), call.loaded_until
            model.last_output_tokens = call.output_tokens or 0
            if self._calls and self._calls[-1][1] == call.model:
                self._calls.pop()
            self._calls.append((call.ts, call.model))
        if len(self._models) > _MOST_MODELS:
            del self._models[next(iter(self._models))]

    def _split(self, call: SeenCall, model: _ModelSeen, around: Surroundings) -> list[_Part]:
        total_s, speed = call.total_s or 0, model.speed.or_else(around.tiers_speed)
        writing_s = min(total_s, _writing_s(call, speed))
        left_s = total_s - writing_s
        load_s = min(left_s, call.load_s or 0) if call.cold else 0
        if call.server_prefill_s is not None:
            reading_s = min(call.server_prefill_s, left_s - load_s)
        else:
            call.estimated = True
            reading_s = left_s - load_s - min(left_s - load_s, _queue_bound_s(call))
            if call.cold and call.load_s is None:
                reading_s = min(reading_s, speed.seconds(call.likely_tokens, 0))
        before = self._before_reading(call, model, around, left_s - load_s - reading_s)
        loads = [_Part("load", load_s, self._unloaded_by(call, model, around))] if call.cold else []
        load = next((part for part in (*loads, *before) if part.cause == "load"), None)
        read = _read_tokens(call, model, speed, reading_s, is_cold=load is not None)
        if load and call.server_prefill_s is None:
            model.least_prefill_tps = max(model.least_prefill_tps, call.likely_tokens / (left_s or math.inf))
        if call.decode_tps and not call.contended:
            model.speed.observe(None, call.decode_tps)
        return [*before, *loads, *_reading(call, around, reading_s, read, load), _Part("writing", writing_s)]

    def _before_reading(
        self, call: SeenCall, model: _ModelSeen, around: Surroundings, wait_s: float
    ) -> list[_Part]:
        queue_s = min(wait_s, _queue_bound_s(call))
        parts, rest_s = [_Part("queue", queue_s, call.ahead)], wait_s - queue_s
        if call.cold and call.load_s is None:
            return [*parts, _Part("load", rest_s, self._unloaded_by(call, model, around))]
        if rest_s < _NOTABLE_S:
            return [*parts, _Part("unexplained", rest_s)]
        if any(call.ts - 1 <= ts <= call.ts + wait_s + 1 for ts, _ in around.visits):
            return [*parts, _Part("queue", rest_s, "soakd")]
        if outside_s := min(rest_s, call.server_wait_s or 0) * ((call.server_wait_s or 0) > _NOTABLE_S):
            return [*parts, _Part("queue", outside_s, "outside"), _Part("unexplained", rest_s - outside_s)]
        # llama-server does not tell of a load. One leaves no token in the cache, unlike a call by others.
        unloaded_by = self._unloaded_by(call, model, around)
        could_unload = unloaded_by.startswith("model:") or call.ts - model.last_ts > _SHORTEST_SLEEP_S
        could_unload |= model.load_s / 2 < rest_s < 2 * model.load_s
        if call.cold is None and call.cached_tokens == 0 and could_unload and not around.is_hosted:
            call.estimated, model.load_s = True, rest_s
            return [*parts, _Part("load", rest_s, unloaded_by)]
        return [*parts, _Part("unexplained", rest_s)]

    def _unloaded_by(self, call: SeenCall, model: _ModelSeen, around: Surroundings) -> str:
        if call.was_reloaded:
            return "settings"
        if model.last_ts == -math.inf:
            return "first"
        if model.loaded_until is not None and model.loaded_until <= call.ts:
            return "keep_alive"
        if others := [
            name for ts, name in self._calls if model.last_ts - 1 < ts <= call.ts and name != call.model
        ]:
            return f"model:{others[-1] or ''}"
        if any(model.last_ts < ts <= call.ts and name != call.model for ts, name in around.visits):
            return "soakd"
        return "keep_alive" if model.loaded_until is None else "outside"


def _gap(call: SeenCall) -> list[_Part]:
    rest_s = call.gap_s - call.side_s
    before = _Part("abandoned", rest_s, "retry") if call.follows_failure else _Part("tools", rest_s)
    return [_Part("queue", call.side_s, "summary"), before]


def _queue_bound_s(call: SeenCall) -> float:
    """A call that ended after this one's first token was no hindrance, so the gateway has left it out."""
    return call.ahead_s if call.ahead else 0


def _writing_s(call: SeenCall, speed: Speed) -> float:
    if call.server_decode_s is not None:
        return call.server_decode_s
    if call.ttft_s is not None:
        return (call.total_s or 0) - call.ttft_s
    call.estimated = True
    writing_s = speed.seconds(0, call.output_tokens or 0)
    if speed.decode_tps or not writing_s:
        return writing_s
    # With no speed known, the time is shared out as a usual server would spend it.
    reading_s = Speed().seconds(call.likely_tokens - call.kept_tokens * (not call.cold), 0)
    return (call.total_s or 0) * writing_s / (writing_s + reading_s)


def _read_tokens(
    call: SeenCall, model: _ModelSeen, speed: Speed, reading_s: float, *, is_cold: bool
) -> float:
    """Those that were in no cache. Where the server does not say, the time picks among guesses."""
    tokens, unkept = call.likely_tokens, call.likely_tokens - call.kept_tokens
    if call.cached_tokens is not None or is_cold:
        read = tokens - (call.cached_tokens or 0)
        if call.server_prefill_s and read >= _FEWEST_TIMED_TOKENS:
            model.speed.observe(read / call.server_prefill_s, None)
        return max(read, 1)
    call.estimated = True
    on_one_slot = tokens * (1 - (call.repeated_share or 0))
    if call.earlier_ts and not call.has_better_match and reading_s > 0:
        surely_read = min(unkept, on_one_slot) - model.last_output_tokens
        model.least_prefill_tps = max(model.least_prefill_tps, surely_read / reading_s)
    if not (tps := speed.prefill_tps or model.least_prefill_tps) or reading_s <= 0:
        return max(on_one_slot if call.between else unkept, 1)
    guesses = [unkept, on_one_slot]
    if reading_s > _SLACK_OF_A_SPEED * (_OVERHEAD_S + max(guesses) / tps):
        guesses.append(tokens)
    return max(min(guesses, key=lambda guess: abs(math.log((_OVERHEAD_S + guess / tps) / reading_s))), 1)


def _reading(
    call: SeenCall, around: Surroundings, seconds: float, read: float, load: _Part | None
) -> list[_Part]:
    new = min(read, call.likely_tokens - call.seen_tokens)
    changed = min(read - new, call.seen_tokens - call.kept_tokens)
    smaller_part = min(call.kept_tokens, call.likely_tokens - call.kept_tokens)
    slack = max(_SLACK_TOKENS, _SLACK_SHARE * call.likely_tokens, _SLACK_OF_A_PART * smaller_part)
    if (lost := read - new - changed) < slack:
        new, changed, lost = (new, changed + lost, 0) if changed > new else (new + lost, changed, 0)
    call.read_tokens, call.new_tokens = round(read), round(new)
    change = _Part(call.changed or "reading", 0, call.looks_like, call.changed_at)
    loss = _Part("load", 0, load.detail) if load else _loss(call, around, change)
    return [
        _Part(
            part.cause,
            seconds * tokens / read,
            part.detail,
            part.position,
            tokens * (part.cause != "reading"),
        )
        for part, tokens in ((_Part("reading", 0), new), (change, changed), (loss, lost))
    ]


def _loss(call: SeenCall, around: Surroundings, change: _Part) -> _Part:
    """Why the server read again what the prompt still starts with."""
    since = call.earlier_ts or call.ts
    if call.truncated:
        return _Part("history_changed", 0, "window")
    if around.is_hosted:
        return _Part("not_reused", 0, "expired" if call.ts - since > _HOSTED_CACHE_S else None)
    if call.between:
        return _Part("displaced", 0, call.between)
    if any(since < ts <= call.ts + 1 and model == call.model for ts, model in around.visits):
        return _Part("displaced", 0, "soakd")
    # Some models can only go on from the very end of their last prompt.
    return change if call.changed else _Part("not_reused", 0, "thoughts" if call.has_thoughts else None)


def _counted_once(parts: list[_Part], counted_s: float) -> list[_Part]:
    """Time that a parallel call of its turn has counted is taken from its queue first."""
    excess_s = max(0, sum(part.seconds for part in parts) - counted_s)
    for part in (each for each in parts if each.cause == "queue"):
        taken_s = min(excess_s, part.seconds)
        part.seconds, excess_s = part.seconds - taken_s, excess_s - taken_s
    if not (total_s := sum(part.seconds for part in parts)):
        return [_Part("unexplained", counted_s)]
    for part in parts:
        part.seconds *= counted_s / total_s
    return parts


def _as_stored(parts: list[_Part], call: SeenCall, around: Surroundings) -> Json:
    stored: Json = {}
    for cause in dict.fromkeys(part.cause for part in parts):
        own = [part for part in parts if part.cause == cause]
        seconds, largest = (
            round(sum(part.seconds for part in own), 4),
            max(own, key=lambda part: part.seconds),
        )
        tokens = sum(part.tokens for part in own)
        usd = call.cost_usd if cause == "abandoned" else around.waste_usd(seconds, tokens) if tokens else None
        entry = [seconds, largest.detail, largest.position, usd and float(f"{usd:.4g}")]
        while entry and entry[-1] is None:
            entry.pop()
        if seconds > 0:
            stored[cause] = entry
    return stored
