"""A `[tiers.NAME]` table."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    JsonValue,
    PlainSerializer,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from soakd.common.errors import SoakdError
from soakd.common.units import MINUTE, parse_duration
from soakd.daemon.engine.models import HubModel, locate
from soakd.daemon.engine.supervisor import EngineSettings, default_threads
from soakd.daemon.providers import addresses
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.providers.table import APIS
from soakd.daemon.support.fields import (
    AnyCase,
    Duration,
    Name,
    Section,
    Size,
    mistake_at,
)

THIS_MACHINE = "local"
EMBEDDED_CONTEXT = 4096
_UNMETERED_KEYS = frozenset(
    "n best_of max_tokens max_completion_tokens max_output_tokens model models web_search_options".split()
)
Amount = Annotated[float, Field(ge=0)]
Positive = Annotated[int, Field(gt=0, le=10**7)]
Wait = Annotated[
    float, BeforeValidator(lambda value: parse_duration(str(value))), PlainSerializer(lambda s: f"{s:.3f}s")
]


class Price(Section):
    """By tokens (USD for a million), or by energy."""

    input: Amount | None = None
    cached: Amount | None = None
    cache_write: Amount | None = None
    output: Amount | None = None
    watts: Amount | None = None
    per_kwh: Amount | None = None

    @model_validator(mode="after")
    def _one_whole_kind(self) -> Self:
        stated = self.model_fields_set
        if stated - {"cached", "cache_write"} != {"input", "output"} and stated - {"watts"} != {"per_kwh"}:
            raise ValueError("write { input = 2.0, output = 8.0 }, or { watts = 40, per_kwh = 0.25 }, or 0")
        return self

    @property
    def billed(self) -> bool:
        return bool(self.input or self.output)


def _free(price: Any) -> Any:
    return {"input": 0, "output": 0} if price == 0 else price


class TierConfig(Endpoint):
    #: The window. Default: the server's, or 4096 if embedded. Ollama gets it as `num_ctx`, unless you have
    #: the model loaded with another. On other servers it only informs soakd.
    context: Positive | None = None
    #: Caps every call.
    max_output_tokens: Positive = 1024
    #: `"default"` sends none. Anthropic is never sent one.
    temperature: Annotated[Amount | None, BeforeValidator(lambda t: None if t == "default" else t)] = 0
    #: For the whole call. Default: the next two, plus six times the expected decoding.
    timeout: Duration | None = None
    #: Default: 2 minutes (5 if the model may have to load), plus six times the expected prefill.
    first_token_timeout: Duration | None = None
    #: Between tokens. Default: 2 minutes.
    stall_timeout: Duration | None = None
    #: USD for a million tokens (`input`, `output`, and optionally `cached` and `cache_write`); or energy
    #: (`per_kwh`, with `watts` where RAPL cannot be read); or `0`.
    price: Annotated[Price | None, BeforeValidator(_free)] = None
    #: USD for a UTC day.
    daily_budget: Amount | None = None
    #: The process tree that serves it. Default: the watch named as the tier or its API, or else the only one.
    watch: Name | None = None
    #: Tiers on one machine take turns. It follows from the URL, so set it for a tunnel or a local proxy.
    machine: Name | None = None
    #: How long you must have left the server alone before soakd calls it.
    wait_for_idle: Wait = 10 * MINUTE
    #: Short visits to a server that is never idle.
    visits_a_day: Annotated[int, Field(ge=0, le=1440)] = 3
    #: A table that is merged into each request.
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    #: Sent to Ollama.
    keep_alive: str | int | None = None
    #: Sent to Ollama.
    think: bool | str | None = None
    #: For `openai`. Default: `max_completion_tokens` at OpenAI, and `max_tokens` elsewhere.
    max_tokens_field: Annotated[Literal["max_tokens", "max_completion_tokens"] | None, AnyCase] = None
    #: For `openai`: `chat` or `responses`. Default: chat, until the model asks for the other.
    endpoint: Annotated[Literal["chat", "responses"] | None, AnyCase] = None
    #: For `embedded`. Default: half of the cores.
    threads: Annotated[int, Field(gt=0, le=512)] | None = None
    #: For `embedded`: slots, each with the whole `context`.
    parallel: Annotated[int, Field(gt=0, le=64)] = 1
    #: For `embedded`: RAM for old prompts. The latest is always reused.
    prompt_cache: Size = 0

    _source: Path | HubModel | None = PrivateAttr(None)

    @field_validator("extra_body")
    @classmethod
    def _plain_json(cls, body: dict[str, JsonValue]) -> dict[str, JsonValue]:
        json.dumps(body, allow_nan=False)
        return body

    @model_validator(mode="after")
    def _keys_fit_the_api(self, info: ValidationInfo) -> Self:
        for name, api in APIS.items():
            for key in self.model_fields_set.intersection(api.own_keys if name != self.api else ()):
                raise mistake_at(key, f'applies only to api = "{name}": remove it')
        if self.embedded:
            try:
                self._source = locate(self.model, (info.context or {}).get("folder", Path.cwd()))
            except (ValueError, OSError, SoakdError) as error:
                raise mistake_at("model", str(error)) from None
        return self

    @model_validator(mode="after")
    def _spending_is_bounded(self) -> Self:
        by_tokens = self.price is not None and self.price.input is not None
        if self.key_name and not self.private:
            if not by_tokens:
                raise mistake_at(
                    "price",
                    "a remote tier with a key needs one, and a daily_budget. Add price = { input = 2.0, "
                    "output = 8.0 } (USD for a million tokens), or price = 0 if it is free",
                )
            if self.billed and self.daily_budget is None:
                raise mistake_at(
                    "daily_budget", "a paid remote tier needs one. Add daily_budget = 0.50 (USD)"
                )
        if self.daily_budget is not None and not by_tokens:
            raise mistake_at(
                "daily_budget", "needs a price in tokens, such as price = { input = 2.0, output = 8.0 }"
            )
        for key in _UNMETERED_KEYS.intersection(self.extra_body if self.daily_budget is not None else ()):
            raise mistake_at(
                f"extra_body.{key}",
                "changes what a call can cost, so the daily_budget would not hold. Remove it. "
                "The length of a reply is set by `max_output_tokens`",
            )
        return self

    @property
    def billed(self) -> bool:
        return self.price is not None and self.price.billed

    @property
    def may_be_remote(self) -> bool:
        """A local address that bills by the token is likely a proxy."""
        return not self.embedded and (not self.private or self.billed)

    @property
    def is_shared(self) -> bool:
        """Whether soakd's calls can slow someone else's."""
        return self.private and not self.embedded

    def machine_name(self, tier: str) -> str:
        """Tiers with the same one take turns. A hosted tier is a machine of its own."""
        if self.machine:
            return self.machine
        if addresses.is_this_machine(self.host):
            return THIS_MACHINE
        return self.host if self.private else f"hosted {tier}"

    def engine(self, tier: str) -> EngineSettings | None:
        if self._source is None:
            return None
        context, threads = self.context or EMBEDDED_CONTEXT, self.threads or default_threads()
        return EngineSettings(tier, self._source, context, threads, self.parallel, self.prompt_cache)

    def target(self) -> Target:
        usual_field = "max_completion_tokens" if self.host == "api.openai.com" else "max_tokens"
        return Target(
            self.base_url,
            self.model,
            super().target().key,
            self.private,
            temperature=self.temperature,
            context=self.context,
            keep_alive=self.keep_alive,
            think=self.think,
            max_tokens_field=self.max_tokens_field or usual_field,
            extra_body=self.extra_body,
        )
