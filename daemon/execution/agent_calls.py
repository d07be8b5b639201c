"""The calls that a user's agent makes in one task, as a private gateway tells of them."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, fields

from soakd.daemon.config.tier import Price
from soakd.daemon.execution.cost import Budget, Cost, Reservation, counted_usd, energy_cost, most_usd
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.chat import OUTPUT_CAP_ENDINGS
from soakd.daemon.providers.responses import FEWEST_OUTPUT_TOKENS
from soakd.daemon.providers.servers.ollama import ollama_name
from soakd.daemon.workloads.base import Ungraded
from soakd.storage.records import CANCELLED, Call, Traffic

MOST_CALLS = 2000  # in one task
_LONGEST_UNCAPPED_TOKENS = 8192  # for a request that sets no limit. Some models refuse a higher one
_IN_BOTH = {f.name for f in fields(Call)} & {f.name for f in fields(Traffic)} - {"tier", "contended"}


@dataclass(frozen=True, kw_only=True)
class WorstCase:
    model: str | None  # that is to generate
    prompt_tokens: int
    reply_tokens: int | None  # None if it sets no limit
    replies: int
    is_cached_for_an_hour: bool
    continues: bool  # from a response that the server has kept


@dataclass(frozen=True)
class Allowance:
    reservation: Reservation | None = None
    output_tokens: int | None = None
    imposed_cap: int | None = None  # for each reply, where the request had none


class AgentCalls:
    def __init__(self, task_id: int, tier: Tier, calls: list[Call], costs: list[Cost]) -> None:
        """It adds to the task's own `calls` and token `costs`."""
        self._task_id, self._tier, self._calls, self._costs = task_id, tier, calls, costs
        self.has_budget = tier.budget is not None and tier.config.billed
        self.cap_key = tier.target.max_tokens_field if tier.target else None
        self._final: Ungraded | None = None
        self._unmetered: Ungraded | None = None
        self.admitted = self._longest_exchange_tokens = 0

    @property
    def refusal(self) -> Ungraded | None:
        """Why the task cannot be graded. An agent that went on by another route was not hindered."""
        return self._final or self._unmetered

    def refuse_unmetered(self, what: str) -> Ungraded:
        problem = f"The cost of {what} cannot be known, so it is refused under the tier's `daily_budget`."
        self._unmetered = Ungraded("skipped", "budget", problem)
        return self._unmetered

    async def admit(self, worst: WorstCase | None) -> Allowance:
        """Raises `Ungraded` for a call that must not be made. Once the budget is spent, that is every one."""
        tier, self.admitted = self._tier, self.admitted + 1
        if self.admitted > MOST_CALLS:
            self._final = Ungraded("fail", "too_many_calls", f"The agent made over {MOST_CALLS:,} calls.")
        if self._final:
            raise self._final
        if not worst or not tier.budget or not tier.config.price:
            return Allowance()
        if worst.model and not self._is_tiers_model(worst.model):
            raise self.refuse_unmetered(f"a model other than {tier.config.model}")
        if worst.continues and not self._longest_exchange_tokens:
            raise self.refuse_unmetered("a response that continues one from outside the task")
        self._unmetered = None
        try:
            return await self._reserve(tier.budget, tier.config.price, worst)
        except Ungraded as refusal:
            self._final = refusal
            raise

    async def _reserve(self, budget: Budget, price: Price, worst: WorstCase) -> Allowance:
        prompt = worst.prompt_tokens + worst.continues * self._longest_exchange_tokens
        prompt_usd = most_usd(price, prompt, 0, is_cached_for_an_hour=worst.is_cached_for_an_hour)
        token_usd, imposed = most_usd(price, 0, worst.replies), None
        if worst.reply_tokens is None and token_usd:
            affordable = int((budget.left_usd() - budget.overrun_usd - prompt_usd) / token_usd) - 1
            longest = max(_LONGEST_UNCAPPED_TOKENS, self._tier.config.max_output_tokens)
            imposed = max(FEWEST_OUTPUT_TOKENS, min(affordable, longest))
        each = imposed or worst.reply_tokens or 0
        reservation = await budget.reserve(prompt_usd + each * token_usd)
        self._longest_exchange_tokens = max(self._longest_exchange_tokens, prompt)
        return Allowance(reservation, each * worst.replies or None, imposed)

    def keep(
        self,
        seen: Traffic,
        allowance: Allowance,
        *,
        likely_tokens: tuple[int, int],
        written_1h: int | None,
        generates: bool,
        was_cut: bool,
    ) -> None:
        """`likely_tokens` are of the prompt and the reply, for a server that does not count them."""
        price, cost = self._tier.config.price, None
        if price and price.per_kwh is not None:
            cost = energy_cost(price, seen.total_s or 0, None)
        elif price:
            self._costs.append(cost := self._token_cost(seen, *likely_tokens, written_1h))
            if allowance.reservation and self._tier.budget:
                self._tier.budget.settle(allowance.reservation, cost)
        self._longest_exchange_tokens += seen.output_tokens or allowance.output_tokens or 0
        if was_cut or (allowance.imposed_cap and seen.finish_reason in OUTPUT_CAP_ENDINGS):
            self._final = Ungraded(
                "skipped",
                "budget",
                f"A reply was ended at {allowance.output_tokens:,} tokens, to keep to the tier's "
                "`daily_budget`. Raise that or `max_output_tokens`, or have the agent set a limit.",
            )
        if not generates:
            return
        seen.cost_usd = cost.usd if cost else None
        figures = {name: getattr(seen, name) for name in _IN_BOTH}
        self._calls.append(Call(task_id=self._task_id, number=0, tier=self._tier.name, **figures))
        self._calls.sort(key=lambda call: call.ts)
        for number, call in enumerate(self._calls, 1):
            call.number = number

    def _is_tiers_model(self, model: str) -> bool:
        own = filter(None, (self._tier.config.model, self._tier.served_model))
        return ollama_name(model) in map(ollama_name, own)

    def _token_cost(
        self, seen: Traffic, likely_prompt: int, likely_output: int, written_1h: int | None
    ) -> Cost:
        config, prompt, output = self._tier.config, seen.prompt_tokens, seen.output_tokens
        assert config.price
        was_refused = seen.status not in (None, 200) and seen.error != CANCELLED
        if seen.error == "unreachable" or was_refused or not config.billed:
            return Cost(0, "tokens")
        # The counts of a stream that was cut are early ones. The price is that of the tier's model.
        is_exact = None not in (prompt, output) and not seen.error and self._is_tiers_model(seen.model or "")
        prompt, output = (
            likely_prompt if prompt is None else prompt,
            likely_output if output is None else output,
        )
        in_cache = seen.cached_tokens, seen.cache_written_tokens, written_1h
        return Cost(
            counted_usd(config.price, prompt, output, *in_cache), "tokens" if is_exact else "estimated_tokens"
        )


# From a server's root, to a context that yields the gateway's own.
OpenGateway = Callable[[str, AgentCalls], AbstractAsyncContextManager[str]]


def sdk_environment(root: str, tier_url: str, api: str) -> dict[str, str]:
    """`root` stands for the tier's URL less any /v1."""
    url = f"{root}/v1" if tier_url.endswith("/v1") else root
    openai = url if api == "openai" else f"{root}/v1"
    return {
        "SOAKD_URL": url,
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), openai),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "OLLAMA_HOST", "OLLAMA_API_BASE"), root),
    }
