"""Asks a server about itself: its version, what it has loaded, and whether it is at work."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

from pydantic import TypeAdapter, ValidationError

from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Count, Target, Wire
from soakd.daemon.providers.http import request_json
from soakd.storage.records import Json

TIMEOUT_S = 3
DIGEST_CHARACTERS = 12
W = TypeVar("W", bound=Wire)


class _Details(Wire):
    family: str | None = None


class OllamaModel(Wire):
    name: str
    digest: str | None = None
    size: Count | None = None
    size_vram: Count | None = None
    context_length: Count | None = None
    expires_at: str | None = None
    remote_host: str | None = None
    details: _Details | None = None


class OllamaModels(Wire):
    models: list[OllamaModel] | None


class OllamaShow(Wire):
    capabilities: list[str] | None = None
    modelfile: str | None = None


class _Version(Wire):
    version: str


class _Settings(Wire):
    n_ctx: Count | None = None


class _Props(Wire):
    default_generation_settings: _Settings
    build_info: str | None = None
    is_sleeping: bool | None = None
    chat_template_caps: Json | None = None


class _Slot(Wire):
    is_processing: bool | None = None


class ListedModel(Wire):
    id: str
    type: str | None = None  # this and the next two are LM Studio's
    state: str | None = None
    loaded_context_length: Count | None = None
    max_model_len: Count | None = None  # vLLM's
    meta: Json | None = None  # llama-server's


class ListedModels(Wire):
    data: list[ListedModel]


_SLOTS = TypeAdapter(list[_Slot])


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
    busy: bool | None = None
    generated_tokens: int | None = None  # for anyone, since the server started
    residents: dict[str, OllamaModel] | None = field(default=None)


class Inspector(Protocol):
    """Both raise `CallError` when the server cannot be reached."""

    async def identify(self, target: Target) -> Facts | None:
        """What seldom changes; None if the server is of another kind."""

    async def observe(self, target: Target, known: Facts) -> Facts:
        """`known`, with what holds right now."""


async def _get(target: Target, path: str, body: Json | None = None) -> Any:
    try:
        return await request_json(target, target.url.removesuffix("/v1") + path, body, timeout_s=TIMEOUT_S)
    except CallError as error:
        if error.reason in ("unreachable", "timeout"):
            raise
        return None


async def fetch(target: Target, path: str, shape: type[W], body: Json | None = None) -> W | None:
    """Goes by the shape of the body: LM Studio answers any path with 200."""
    try:
        return shape.model_validate(await _get(target, path, body))
    except ValidationError:
        return None


async def _metrics(target: Target, *names: str) -> list[float | None]:
    text = await _get(target, "/metrics")
    found = [re.findall(rf"^{name}(?:{{.*}})? (\d+\.?\d*(?:e\+?\d\d?)?)$", str(text), re.M) for name in names]
    return [sum(map(float, values)) if values else None for values in found]


def ollama_name(model: str) -> str:
    return model.lower() if ":" in model.rpartition("/")[2] else f"{model.lower()}:latest"


def by_name(listing: OllamaModels | None) -> dict[str, OllamaModel] | None:
    return None if listing is None else {ollama_name(model.name): model for model in listing.models or ()}


async def ollama_model_of(target: Target, weights: str, likely: Sequence[str]) -> str:
    """The name of the model in a runner's weights file, which Ollama names by its hash. Else `weights`."""
    with suppress(CallError):
        loaded = by_name(await fetch(target, "/api/ps", OllamaModels)) or {}
        for name in dict.fromkeys([*likely, *loaded]):
            shown = await fetch(target, "/api/show", OllamaShow, {"model": name})
            if shown and weights in (shown.modelfile or ""):
                return name
    return weights


class OllamaInspector:
    def __init__(self) -> None:
        self._tools_by_digest: dict[str | None, bool | None] = {}

    async def identify(self, target: Target) -> Facts | None:
        if not (version := await fetch(target, "/api/version", _Version)):
            return None
        installed = by_name(await fetch(target, "/api/tags", OllamaModels)) or {}
        model = installed.get(ollama_name(target.model)) or OllamaModel(name=target.model)
        digest = model.digest and model.digest.removeprefix("sha256:")[:DIGEST_CHARACTERS]
        if self._tools_by_digest.get(digest) is None:
            shown = await fetch(target, "/api/show", OllamaShow, {"model": target.model})
            self._tools_by_digest = {
                digest: "tools" in shown.capabilities if shown and shown.capabilities else None
            }
        return Facts("Ollama", version.version, digest, model.size, self._tools_by_digest[digest])

    async def observe(self, target: Target, known: Facts) -> Facts:
        residents = by_name(await fetch(target, "/api/ps", OllamaModels))
        if residents is None:
            return known
        if not (ours := residents.get(ollama_name(target.model))):
            return replace(known, residents=residents, loaded=False)
        gpu_ratio = round((ours.size_vram or 0) / ours.size, 2) if ours.size else None
        return replace(
            known, residents=residents, loaded=True, gpu_ratio=gpu_ratio, context_tokens=ours.context_length
        )


class LlamaInspector:
    async def identify(self, target: Target) -> Facts | None:
        if not (props := await fetch(target, "/props", _Props)):
            return None
        return Facts(
            "llama-server",
            props.build_info,
            native_tools=bool(props.chat_template_caps.get("supports_tools"))
            if props.chat_template_caps
            else None,
            context_tokens=props.default_generation_settings.n_ctx,
            loaded=not props.is_sleeping,
        )

    async def observe(self, target: Target, known: Facts) -> Facts:
        processing, generated = await _metrics(
            target, "llamacpp:requests_processing", "llamacpp:tokens_predicted_total"
        )
        try:
            busy: bool | None = any(
                slot.is_processing for slot in _SLOTS.validate_python(await _get(target, "/slots"))
            )
        except ValidationError:
            busy = None if processing is None else processing > 0
        return replace(known, busy=busy, generated_tokens=None if generated is None else int(generated))


async def _listed(target: Target, path: str) -> ListedModel | None:
    listing = await fetch(target, path, ListedModels)
    return next((model for model in listing.data if model.id == target.model), None) if listing else None


class VllmInspector:
    async def identify(self, target: Target) -> Facts | None:
        if not (version := await fetch(target, "/version", _Version)):
            return None
        model = await _listed(target, "/v1/models")
        return Facts("vLLM", version.version, context_tokens=model.max_model_len if model else None)

    async def observe(self, target: Target, known: Facts) -> Facts:
        (running,) = await _metrics(target, "vllm:num_requests_running")
        return replace(known, busy=None if running is None else running > 0)


class LmStudioInspector:
    async def identify(self, target: Target) -> Facts | None:
        model = await _listed(target, "/api/v0/models")
        return Facts("LM Studio") if model and model.state else None

    async def observe(self, target: Target, known: Facts) -> Facts:
        if not (model := await _listed(target, "/api/v0/models")):
            return known
        return replace(known, loaded=model.state == "loaded", context_tokens=model.loaded_context_length)


def inspectors_for(api: str) -> list[Inspector]:
    """The kinds of server that may be behind an API, likeliest first."""
    if api == "ollama":
        return [OllamaInspector()]
    if api == "embedded":
        return [LlamaInspector()]
    return (
        [LlamaInspector(), OllamaInspector(), VllmInspector(), LmStudioInspector()] if api == "openai" else []
    )
