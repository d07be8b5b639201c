"""Ollama."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import PurePath

from soakd.common.units import MINUTE, parse_duration
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Count, Target, Wire
from soakd.daemon.providers.http import request_json
from soakd.daemon.providers.inspection import (
    DIGEST_CHARACTERS,
    Facts,
    LoadedModel,
    Version,
    fetch,
    get,
)
from soakd.daemon.providers.servers import llama_server
from soakd.daemon.providers.servers.base import NOT_CHAT, ChatModel, Claims, ServerKind
from soakd.storage.records import Json

HOST_VARIABLE = "OLLAMA_HOST"
RUNNER = r"^\S*ollama runner"
WEIGHTS_PREFIX = "sha256-"
_KEEP_ALIVE_S = _LOAD_LIMIT_S = 5 * MINUTE
_FIRST_WITH_PROMPT_CACHE, _FIRST_TO_COUNT_CACHED = (0, 30), (0, 4)
_WEIGHTS_FILE = re.compile(rf"{WEIGHTS_PREFIX}[0-9a-f]+")
_GREETING = "Ollama is running"
_HOSTED = re.compile(r"[:-]cloud$", re.IGNORECASE)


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

    @property
    def gpu_ratio(self) -> float | None:
        return round((self.size_vram or 0) / self.size, 2) if self.size else None


class OllamaModels(Wire):
    models: list[OllamaModel] | None


class OllamaShow(Wire):
    capabilities: list[str] | None = None
    modelfile: str | None = None


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,9}", version)[:2]))


def expiry(model: OllamaModel) -> float:
    try:
        return datetime.fromisoformat(model.expires_at or "").timestamp()
    except (ValueError, OverflowError):
        return 0


def _digest(model: OllamaModel) -> str | None:
    return model.digest and model.digest.removeprefix("sha256:")[:DIGEST_CHARACTERS]


def _embeds(model: OllamaModel) -> bool:
    """A memory store calls such a model, and it has no prompt to lose."""
    return bool(NOT_CHAT.search(f"{model.name} {model.details.family if model.details else ''}"))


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


def is_server(arguments: Sequence[str]) -> bool:
    program, *rest = arguments
    return PurePath(program).name == "ollama" and rest[:1] in (["serve"], ["start"])


def keep_alive_s(setting: str | int | None) -> float:
    """How long an idle model stays loaded, given a tier's `keep_alive`."""
    if setting is not None:
        stated = str(setting)
        with suppress(ValueError):
            return float("inf") if stated[:1] == "-" else parse_duration(stated + "s" * stated.isdecimal())
    return _KEEP_ALIVE_S


class OllamaServer(ServerKind):
    title = "Ollama"
    api = watch_name = "ollama"
    program = r"ollama (serve|start)\b"
    watch_pattern = r"(^|/)ollama (serve|start)\b"
    usual_port = 11434
    busy_by_cpu = dual_stack = True

    def __init__(self) -> None:
        self._tools_by_digest: dict[str | None, bool | None] = {}
        self._weights_files: tuple[str, ...] = ()
        self._installed: set[tuple[str, str | None]] = set()  # names and digests

    async def identify(self, target: Target) -> Facts | None:
        if not (version := await fetch(target, "/api/version", Version)):
            return None
        installed = by_name(await fetch(target, "/api/tags", OllamaModels))
        # llama-swap and others answer /api/version too.
        if installed is None and await get(target, "/") != _GREETING:
            return None
        self._installed = {(name, each.digest) for name, each in (installed or {}).items()}
        model = (installed or {}).get(ollama_name(target.model)) or OllamaModel(name=target.model)
        digest = _digest(model)
        if self._tools_by_digest.get(digest) is None:
            shown = await fetch(target, "/api/show", OllamaShow, {"model": target.model})
            self._tools_by_digest = {
                digest: "tools" in shown.capabilities if shown and shown.capabilities else None
            }
            self._weights_files = tuple(_WEIGHTS_FILE.findall((shown and shown.modelfile) or ""))
        return Facts(
            self.title,
            version.version,
            digest,
            model.size,
            self._tools_by_digest[digest],
            weights_files=self._weights_files,
            is_relayed=bool(model.remote_host or _HOSTED.search(target.model)),
            counts_cached_tokens=not (0, 0) < _release(version.version) < _FIRST_TO_COUNT_CACHED,
        )

    async def observe(self, target: Target, known: Facts) -> Facts:
        residents = None if known.is_relayed else await self._residents(target)
        if residents is None:
            return known
        listed = {
            name: LoadedModel(m.name, expiry(m), bool(m.size_vram), m.context_length, _digest(m))
            for name, m in residents.items()
        }
        # The end of each call moves a model's expiry, even a pinned one's.
        marks = {name: m.expires for name, m in listed.items() if m.expires and not _embeds(residents[name])}
        known = replace(known, residents=listed, own_name=ollama_name(target.model), use_marks=marks)
        if not (ours := residents.get(ollama_name(target.model))):
            return replace(known, loaded=False)
        return replace(known, loaded=True, gpu_ratio=ours.gpu_ratio, context_tokens=ours.context_length)

    async def _residents(self, target: Target) -> dict[str, OllamaModel] | None:
        """After a pull, the old weights stay loaded under the same name as the new, which get the calls."""
        if (listing := await fetch(target, "/api/ps", OllamaModels)) and listing.models:
            listing.models.sort(key=lambda model: (ollama_name(model.name), model.digest) in self._installed)
        return by_name(listing)  # of two with one name, it keeps the last

    async def restore(self, target: Target, model: LoadedModel) -> None:
        """A request with no input only loads. A model that embeds refuses the first route."""
        body: Json = {"model": model.name, "stream": False}
        body |= {"options": {"num_ctx": model.window}} if model.window else {}
        body |= {"keep_alive": -1} if model.is_pinned else {}
        for route in ("generate", "embed"):
            with suppress(CallError):
                url = f"{target.url.removesuffix('/v1')}/api/{route}"
                await request_json(target, url, body, timeout_s=_LOAD_LIMIT_S)
                return

    async def claims(self, target: Target) -> Claims:
        if not (listing := await fetch(target, "/api/ps", OllamaModels)):
            return Claims()
        loaded = listing.models or []
        seen = Counter(mark for model in loaded for mark in {ollama_name(model.name), model.digest} if mark)
        doubled = (
            model.name for model in loaded if max(seen[ollama_name(model.name)], seen[model.digest or ""]) > 1
        )
        return Claims(len(loaded), sum(model.size_vram or 0 for model in loaded), next(doubled, None))

    def default_prompt_cache_bytes(self, version: str, stated: str | None) -> int | None:
        if _release(version) < _FIRST_WITH_PROMPT_CACHE:
            return 0
        return llama_server.prompt_cache_bytes(stated)

    async def chat_models(self, target: Target) -> list[ChatModel] | None:
        if (installed := by_name(await fetch(target, "/api/tags", OllamaModels))) is None:
            return None
        loaded = by_name(await fetch(target, "/api/ps", OllamaModels)) or {}
        models = []
        for name, model in installed.items():
            if model.remote_host or _HOSTED.search(name):
                continue
            shown = await fetch(target, "/api/show", OllamaShow, {"model": model.name})
            abilities = (shown.capabilities if shown else None) or []
            if "completion" in abilities if abilities else not NOT_CHAT.search(name):
                models.append(ChatModel(model.name, model.size, name in loaded, "thinking" in abilities))
        return models
