"""Asks a server about itself: its version, what it has loaded, and whether it is at work."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from soakd.common.units import DAY
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Count, Target, Wire
from soakd.daemon.providers.http import request_json
from soakd.storage.records import Json

TIMEOUT_S = 3
DIGEST_CHARACTERS = 12
W = TypeVar("W", bound=Wire)


class Version(Wire):
    version: str


class _LoadStatus(Wire):
    value: str | None = None
    args: list[str] | None = None


class ListedModel(Wire):
    id: str
    owned_by: str | None = None  # most local servers name themselves here
    status: _LoadStatus | str | None = None  # from a server that loads models on demand
    aliases: list[str] | None = None
    type: str | None = None  # this and the next two are LM Studio's
    state: str | None = None
    loaded_context_length: Count | None = None
    max_model_len: Count | None = None  # vLLM's
    meta: Json | None = None  # llama-server's

    @property
    def load_state(self) -> str | None:
        return self.status.value if isinstance(self.status, _LoadStatus) else self.state

    @property
    def size_bytes(self) -> int | None:
        """As stated, or else of the file that a router would load, if that is on this machine."""
        if isinstance(size := (self.meta or {}).get("size"), int):
            return size
        words = self.status.args if isinstance(self.status, _LoadStatus) else None
        with suppress(OSError, ValueError, IndexError):
            return Path(words[words.index("--model") + 1]).stat().st_size if words else None
        return None


class ListedModels(Wire):
    data: list[ListedModel]


@dataclass(frozen=True)
class LoadedModel:
    name: str
    expires: float  # Unix seconds; 0 if the server does not say
    on_gpu: bool
    window: int | None = None
    digest: str | None = None

    @property
    def is_pinned(self) -> bool:
        return self.expires > time.time() + 365 * DAY


@dataclass(frozen=True)
class Facts:
    """None is unknown."""

    product: str | None = None
    version: str | None = None
    digest: str | None = None
    model_bytes: int | None = None
    native_tools: bool | None = None
    context_tokens: int | None = None
    gpu_ratio: float | None = None
    loaded: bool | None = None
    sleeping: bool = False  # it unloaded its one model by itself, for want of work
    is_relayed: bool = False  # the server only passes this model's calls on to a hosted one
    counts_cached_tokens: bool = True  # in its count of a prompt
    busy: bool | None = None
    generated_tokens: int | None = None  # for anyone, since the server started
    residents: dict[str, LoadedModel] | None = None  # every loaded model, by the server's own name for it
    own_name: str | None = None  # the tier's model among them
    weights: str | None = None  # their shape and size in words, from a server that gives no digest
    template: str | None = None
    most_residents: int | None = None
    # A figure that moves with each call of anyone's: by model, or under "" on a server that has one.
    use_marks: dict[str, float] | None = None
    last_slot: int | None = None  # the one that served the latest call
    runners: frozenset[str] = frozenset()  # the identities of the processes that hold its models
    working_runner: str | None = None  # the one that holds the tier's model, if it is using a CPU
    weights_files: tuple[str, ...] = ()  # of the tier's model, as its runner's command line names them

    @property
    def own_resident(self) -> LoadedModel | None:
        return (self.residents or {}).get(self.own_name or "")

    @property
    def own_mark(self) -> float | None:
        return (self.use_marks or {}).get(self.own_name or "")


async def get(target: Target, path: str, body: Json | None = None) -> Any:
    try:
        return await request_json(target, target.url.removesuffix("/v1") + path, body, timeout_s=TIMEOUT_S)
    except CallError as error:
        if error.reason in ("unreachable", "timeout"):
            raise
        return None


async def fetch(target: Target, path: str, shape: type[W], body: Json | None = None) -> W | None:
    """Goes by the shape of the body: LM Studio answers any path with 200."""
    try:
        return shape.model_validate(await get(target, path, body))
    except ValidationError:
        return None


async def read_metrics(target: Target, *names: str, query: str = "") -> list[float | None]:
    text = await get(target, f"/metrics{query}")
    found = [re.findall(rf"^{name}(?:{{.*}})? (\d+\.?\d*(?:e\+?\d\d?)?)$", str(text), re.M) for name in names]
    return [sum(map(float, values)) if values else None for values in found]


async def listed_models(target: Target, path: str = "/v1/models") -> list[ListedModel]:
    listing = await fetch(target, path, ListedModels)
    return listing.data if listing else []


def own_model(listed: list[ListedModel], target: Target) -> ListedModel | None:
    return next((model for model in listed if target.model in (model.id, *(model.aliases or ()))), None)
