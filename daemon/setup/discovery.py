"""Finds model servers by their processes and by OLLAMA_HOST. No port is ever tried on a guess."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import PurePath
from urllib.parse import urlsplit

import psutil

from soakd.daemon.providers import addresses
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.inspection import (
    ListedModel,
    ListedModels,
    OllamaModels,
    OllamaShow,
    by_name,
    fetch,
)
from soakd.daemon.samplers.processes import REAL_ROOT, Process, ProcessTable

_LOADED_SIZE = 1.2  # of the file
_NOT_CHAT = re.compile(r"embed|rerank|minilm|\bbge-|bert|whisper", re.IGNORECASE)
_HOSTED = re.compile(r"[:-]cloud$", re.IGNORECASE)


@dataclass(frozen=True)
class _Product:
    watch_name: str
    title: str
    program: str  # matched against the start of a command line, with folders and interpreter left out
    pattern: str  # for the watch
    usual_port: int


_PRODUCTS = (
    _Product(
        "ollama",
        "Ollama",
        r"ollama (serve|start)\b",
        r"(^|/)ollama (serve|start)\b",
        addresses.OLLAMA_PORT,
    ),
    _Product("llama-server", "llama-server", r"llama-server( |$)", r"(^|/)llama-server( |$)", 8080),
    _Product("vllm", "vLLM", r"vllm serve\b|-m vllm\.entrypoints", r"vllm serve|vllm\.entrypoints", 8000),
    _Product("lm-studio", "LM Studio", r"(?i:lm[- ]studio|llmster)", r"(?i:lm[- ]studio|llmster)", 1234),
)


@dataclass(frozen=True)
class Server:
    title: str
    api: str
    url: str
    watch_name: str
    watch: dict[str, str] | None  # None on another machine


@dataclass(frozen=True)
class Model:
    server: Server
    name: str
    size_bytes: int | None = None
    loaded: bool = False
    thinks: bool = False


@dataclass
class Findings:
    models: list[Model] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def _product(process: Process) -> _Product | None:
    words = [PurePath(word).name for word in process.arguments[:6]]
    if re.fullmatch(r"python[\d.]*|node", words[0]):
        words = list(dropwhile(lambda word: word.startswith("-") and word != "-m", words[1:]))
    return next((product for product in _PRODUCTS if re.match(product.program, " ".join(words))), None)


def _listening(pid: int) -> list[tuple[str, int]]:
    """Empty for another user's process."""
    with suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp")
        return sorted(
            (s.laddr.ip, s.laddr.port) for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr
        )
    return []


def _address(process: Process, product: _Product, sockets: list[tuple[str, int]]) -> str:
    stated_port = process.flag("--port") or str(product.usual_port)
    host, port = next(
        (socket for socket in sockets if str(socket[1]) == stated_port),
        sockets[0] if len(sockets) == 1 else (process.flag("--host") or "127.0.0.1", stated_port),
    )
    if host == "::" and product.title == "Ollama":
        host = "127.0.0.1"  # Go's way of listening on 0.0.0.0
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _watch(process: Process, product: _Product) -> dict[str, str]:
    stem = product.watch_name.partition("-")[0]
    if unit := next((u for u in process.units() if u.endswith(".service") and stem in u.lower()), None):
        return {"unit": unit}
    port = process.flag("--port")
    return {
        "match": rf"({product.pattern}).*--port[ =]{port}\b" if port and port.isdecimal() else product.pattern
    }


def running_servers(table: ProcessTable) -> Iterator[Server]:
    """The runners that one server starts are not servers of their own."""
    found = {process.pid: (process, product) for process in table.all if (product := _product(process))}
    children = (process for process in table.all if process.parent in found)
    runners = {process.pid for process in table.with_descendants(children)}
    for process, product in (entry for pid, entry in found.items() if pid not in runners):
        api = "ollama" if product.title == "Ollama" else "openai"
        sockets = _listening(process.pid) if table.root == REAL_ROOT else []
        with suppress(ValueError):
            url = addresses.base_url(_address(process, product, sockets), api)
            yield Server(product.title, api, url, product.watch_name, _watch(process, product))


def _named_ollama(running: list[Server], findings: Findings) -> Server | None:
    if not (named := os.environ.get("OLLAMA_HOST", "").strip()):
        return None
    try:
        url = addresses.base_url(named, "ollama")
    except ValueError as error:
        findings.remarks.append(f"OLLAMA_HOST {error}.")
        return None
    if not addresses.is_private(host := urlsplit(url).hostname or ""):
        findings.remarks.append(
            f"OLLAMA_HOST is {url}, a public address. soakd picks no remote model by itself."
        )
        return None
    watch = {"match": _PRODUCTS[0].pattern} if addresses.is_this_machine(host) else None
    return next(
        (server for server in running if server.url == url), Server("Ollama", "ollama", url, "ollama", watch)
    )


async def _ollama_models(server: Server) -> list[Model] | None:
    target = Target(server.url, "")
    if (installed := by_name(await fetch(target, "/api/tags", OllamaModels))) is None:
        return None
    loaded = by_name(await fetch(target, "/api/ps", OllamaModels)) or {}
    models = []
    for name, model in installed.items():
        if model.remote_host or _HOSTED.search(name):
            continue
        shown = await fetch(target, "/api/show", OllamaShow, {"model": model.name})
        abilities = (shown.capabilities if shown else None) or []
        if "completion" in abilities if abilities else not _NOT_CHAT.search(name):
            models.append(Model(server, model.name, model.size, name in loaded, "thinking" in abilities))
    return models


def _listed_model(server: Server, listed: ListedModel) -> Model:
    size = (listed.meta or {}).get("size")
    return Model(server, listed.id, size if isinstance(size, int) else None, listed.state in (None, "loaded"))


async def _chat_models(server: Server) -> list[Model] | None:
    if server.api == "ollama":
        return await _ollama_models(server)
    path = "/api/v0/models" if server.title == "LM Studio" else "/v1/models"
    if not (listing := await fetch(Target(server.url, ""), path, ListedModels)):
        return None
    chat = (
        listed for listed in listing.data if listed.type != "embeddings" and not _NOT_CHAT.search(listed.id)
    )
    return [_listed_model(server, listed) for listed in chat]


async def _usable(servers: Iterable[Server], room_bytes: float, findings: Findings) -> list[Model]:
    usable = []
    for server in servers:
        try:
            models = await _chat_models(server)
        except CallError:
            models = None
        # A model that is not loaded and has no stated size cannot be known to fit.
        fitting = [
            m for m in models or () if m.loaded or (m.size_bytes or room_bytes) * _LOADED_SIZE < room_bytes
        ]
        if models is None:
            findings.remarks.append(
                f"{server.title} at {server.url} does not list its models. Does it need a key?"
            )
        elif not fitting:
            findings.remarks.append(
                f"{server.title} at {server.url} has no local chat model that fits in memory."
            )
        usable += fitting
    return usable


async def discover(table: ProcessTable, room_bytes: float) -> Findings:
    """Up to two local chat models that fit, the smallest first."""
    findings = Findings()
    running = list(running_servers(table))
    named = _named_ollama(running, findings)
    models = await _usable([named] if named else [], room_bytes, findings)
    models = models or await _usable((server for server in running if server != named), room_bytes, findings)
    # Two tags of the same weights have the same size, and are one tier.
    distinct = {model.size_bytes or model.name: model for model in reversed(models)}
    findings.models = sorted(distinct.values(), key=lambda model: model.size_bytes or room_bytes)[:2]
    return findings
