"""What work costs, and the daily budget that paid calls must fit in."""

from dataclasses import dataclass

from soakd.common.formatting import figure
from soakd.daemon.config.tier import Price
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.providers.chat import Reply, Request, estimate_tokens
from soakd.daemon.workloads.base import Ungraded
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import State
from soakd.storage.spending import BUDGET_PREFIX, CHECK_PREFIX, spent_today_usd, utc_day

_JOULES_PER_KWH = 3.6e6
_TEMPLATE_TOKENS, _TOOL_PREAMBLE_TOKENS = 12, 600
_USUAL_CACHE_WRITE = 1.25  # times the price of input, at Anthropic and OpenAI
_HOUR_CACHE_WRITE = 2  # at Anthropic, for a cache that lasts an hour
_LEAST_BELIEVED, _CONTROL_PIECES = 0.5, 4  # a count under this share of what was seen cannot be whole
_OVERRUN_KEPT = 0.98
_KEPT_DAYS = 5  # a clock that steps back finds the day as it was left


@dataclass(frozen=True)
class Cost:
    usd: float
    basis: str


def tokens_usd(
    price: Price, fresh: float, output: float, cached: float = 0, written: float = 0, written_1h: float = 0
) -> float:
    """The last two went into a prompt cache. The five do not overlap."""
    fresh_price = price.input or 0
    cached_price = fresh_price if price.cached is None else price.cached
    write_price = _USUAL_CACHE_WRITE * fresh_price if price.cache_write is None else price.cache_write
    writes_usd = written * write_price + written_1h * max(write_price, _HOUR_CACHE_WRITE * fresh_price)
    return (fresh * fresh_price + cached * cached_price + writes_usd + output * (price.output or 0)) / 1e6


def counted_usd(
    price: Price,
    prompt: int,
    output: int,
    cached: int | None,
    written: int | None,
    written_1h: int | None = None,
) -> float:
    """From counts as servers give them: `prompt` includes the last three, and `written` the last."""
    written = min(written or 0, prompt)
    cached, written_1h = min(cached or 0, prompt - written), min(written_1h or 0, written)
    return tokens_usd(price, prompt - cached - written, output, cached, written - written_1h, written_1h)


def most_usd(price: Price, prompt: int, output: int, *, is_cached_for_an_hour: bool = False) -> float:
    if is_cached_for_an_hour:
        return tokens_usd(price, 0, output, written_1h=prompt)
    return max(tokens_usd(price, prompt, output), tokens_usd(price, 0, output, written=prompt))


def token_cost(price: Price, request: Request, reply: Reply) -> Cost:
    if not reply.accepted or not price.billed:
        return Cost(0, "tokens")
    prompt, output = reply.prompt_tokens, reply.output_tokens
    sent = request.estimated_tokens()
    was_cut_off = reply.finish_reason is None and reply.error is not None  # any counts are then early ones
    if prompt is not None and prompt < _LEAST_BELIEVED * sent:
        prompt = None
    if output is not None and output < _LEAST_BELIEVED * reply.pieces - _CONTROL_PIECES:
        output = None
    basis = "estimated_tokens" if prompt is None or output is None or was_cut_off else "tokens"
    if prompt is None:
        prompt = sent + estimate_tokens(request.tools_text())
    if output is None:
        output = estimate_tokens(f"{reply.reasoning} {reply.as_message().as_text()}")
    in_cache = reply.cached_tokens, reply.cache_written_tokens, reply.cache_written_1h_tokens
    return Cost(counted_usd(price, prompt, output, *in_cache), basis)


def energy_cost(price: Price, seconds: float, joules: float | None) -> Cost | None:
    if price.per_kwh is None:
        return None
    if joules is not None:
        return Cost(joules / _JOULES_PER_KWH * price.per_kwh, "measured_energy")
    if price.watts is not None:
        return Cost(price.watts * seconds / _JOULES_PER_KWH * price.per_kwh, "estimated_watts")
    return None


def worst_case_usd(price: Price, request: Request) -> float:
    """No tokenizer makes more than a token of a byte."""
    texts = [
        *(message.as_text() for message in request.messages),
        *(str(part) for message in request.messages for part in message.thoughts),
        request.tools_text(),
        str(request.schema or ""),
    ]
    overhead = _TEMPLATE_TOKENS * len(request.messages) + (_TOOL_PREAMBLE_TOKENS if request.tools else 0)
    return most_usd(
        price, sum(len(text.encode(errors="replace")) for text in texts) + overhead, request.max_tokens
    )


@dataclass(frozen=True)
class Reservation:
    day: str
    usd: float


class Budget:
    """The worst case is on disk before the call starts, so a crash cannot forget what was spent."""

    def __init__(self, tier: str, limit_usd: float, recorder: Recorder) -> None:
        self._tier, self._limit_usd, self._recorder = tier, limit_usd, recorder
        self._key = f"{BUDGET_PREFIX}{tier}"

    def left_usd(self) -> float:
        keys = (self._key, f"{CHECK_PREFIX}{self._tier}")
        return self._limit_usd - sum(spent_today_usd(self._recorder.state(key)) for key in keys)

    @property
    def overrun_usd(self) -> float:
        """Set aside with each call, since earlier ones cost more than their worst case."""
        usd: float = self._recorder.state(self._key).get("overrun_usd", 0)
        return usd

    async def reserve(self, usd: float) -> Reservation:
        day, left = utc_day(), self.left_usd()
        usd += self.overrun_usd
        if usd > left:
            problem = (
                f"A call could cost ${figure(usd)}, and ${figure(max(0, left))} is left "
                f"of today's ${self._limit_usd:g}."
            )
            if (state := self._recorder.state(self._key)).get("announced") != day:
                self._recorder.event(
                    EventKind.BUDGET_SPENT, self._tier, f"{problem} It renews at midnight UTC."
                )
                self._recorder.add(State(key=self._key, value=state | {"announced": day}))
            raise Ungraded("skipped", "budget", problem)
        self._charge(day, usd)
        if not await self._recorder.commit():
            self._charge(day, -usd)
            is_full = self._recorder.outage and "disk is full" in self._recorder.outage.cause
            problem = "Spending cannot be recorded while the database is unwritable."
            raise Ungraded("skipped", "disk_full" if is_full else "budget", problem)
        return Reservation(day, usd)

    def settle(self, reservation: Reservation, cost: Cost) -> None:
        """Where the server did not say what it counted, the worst case stands."""
        if cost.basis == "tokens" or cost.usd > reservation.usd:
            self._charge(reservation.day, cost.usd - reservation.usd)
        # Some APIs think past the output cap. Later calls are then expected to, less so each time.
        state = self._recorder.state(self._key)
        earlier, excess = self.overrun_usd, cost.usd - reservation.usd
        if earlier or excess > 0:
            overrun = 2 * (earlier + excess) if excess > 0 else _OVERRUN_KEPT * earlier
            self._recorder.add(
                State(key=self._key, value=state | {"overrun_usd": min(overrun, self._limit_usd / 2)})
            )

    def _charge(self, day: str, usd: float) -> None:
        state = self._recorder.state(self._key)
        days = dict(state.get("days", {}))
        days[day] = days.pop(day, 0) + usd
        self._recorder.add(
            State(key=self._key, value=state | {"days": dict(list(days.items())[-_KEPT_DAYS:])})
        )
