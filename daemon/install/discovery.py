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

from soakd.daemon.config.gateway import GatewayConfig
from soakd.daemon.providers import addresses
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.servers.base import ChatModel, ServerKind
from soakd.daemon.providers.servers.ollama import HOST_VARIABLE, OllamaServer
from soakd.daemon.providers.servers.table import KINDS
from soakd.daemon.providers.table import APIS
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import Process, ProcessTable
from soakd.storage.records import Json

_LOADED_SIZE = 1.2  # of the file


@dataclass(frozen=True)
class FoundServer:
    kind: type[ServerKind]
    url: str
    watch: Json | None  # None on another machine


@dataclass(frozen=True, kw_only=True)
class FoundModel(ChatModel):
    server: FoundServer


@dataclass
class Discovery:
    servers: list[FoundServer] = field(default_factory=list)
    models: list[FoundModel] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)


def _kind(process: Process) -> type[ServerKind] | None:
    words = [PurePath(word).name for word in process.arguments[:6]]
    if re.fullmatch(r"python[\d.]*|node", words[0]):
        words = list(dropwhile(lambda word: word.startswith("-") and word != "-m", words[1:]))
    return next((kind for kind in KINDS if re.match(kind.program, " ".join(words))), None)


def _listening(pid: int) -> list[tuple[str, int]]:
    """Empty for another user's process."""
    with suppress(psutil.Error):
        sockets = psutil.Process(pid).net_connections("tcp")
        return sorted(
            (s.laddr.ip, s.laddr.port) for s in sockets if s.status == psutil.CONN_LISTEN and s.laddr
        )
    return []


def _address(process: Process, kind: type[ServerKind], sockets: list[tuple[str, int]]) -> str:
    stated_host, _, stated_port = (process.flag(*kind.address_flags) or "").rpartition(":")
    stated_host = stated_host.strip("[]") or process.flag("--host") or "127.0.0.1"
    stated_port = stated_port or process.flag("--port") or str(kind.usual_port)
    host, port = next(
        (socket for socket in sockets if str(socket[1]) == stated_port),
        sockets[0] if len(sockets) == 1 else (stated_host, stated_port),
    )
    if host == "::" and kind.dual_stack:
        host = "127.0.0.1"
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _watch(process: Process, kind: type[ServerKind], url: str) -> Json:
    stem = kind.watch_name.partition("-")[0]
    if unit := next((u for u in process.units() if u.endswith(".service") and stem in u.lower()), None):
        return {"unit": unit}
    if (port := process.flag("--port")) and port.isdecimal():
        return {"match": rf"({kind.watch_pattern}).*--port[ =]{port}\b"}
    return _watch_by_port(kind, url)


def _watch_by_port(kind: type[ServerKind], url: str) -> Json:
    """Its command line may be that of a second server too."""
    return {"match": kind.watch_pattern} | ({"port": port} if (port := urlsplit(url).port) else {})


def running_servers(table: ProcessTable) -> Iterator[FoundServer]:
    """The runners that one server starts are not servers of their own."""
    found = {process.pid: (process, kind) for process in table.all if (kind := _kind(process))}
    children = (process for process in table.all if process.parent in found)
    runners = {process.pid for process in table.with_descendants(children)}
    for process, kind in (entry for pid, entry in found.items() if pid not in runners):
        sockets = _listening(process.pid) if table.root == REAL_ROOT else []
        with suppress(ValueError):
            url = APIS[kind.api].base_url(_address(process, kind, sockets))
            yield FoundServer(kind, url, _watch(process, kind, url))


def _named_ollama(
    running: list[FoundServer], gateways: Iterable[GatewayConfig], discovery: Discovery
) -> FoundServer | None:
    if not (named := os.environ.get(HOST_VARIABLE, "").strip()):
        return None
    try:
        url = APIS[OllamaServer.api].base_url(named)
    except ValueError as error:
        discovery.remarks.append(f"OLLAMA_HOST {error}.")
        return None
    url = next((each.url for each in gateways if each.answers_at(url)), url)
    if not addresses.is_private(host := urlsplit(url).hostname or ""):
        discovery.remarks.append(
            f"OLLAMA_HOST is {url}, a public address. soakd picks no remote model by itself."
        )
        return None
    watch = _watch_by_port(OllamaServer, url) if addresses.is_this_machine(host) else None
    return next((server for server in running if server.url == url), FoundServer(OllamaServer, url, watch))


async def _usable(
    servers: Iterable[FoundServer], room_bytes: float, discovery: Discovery
) -> list[FoundModel]:
    usable = []
    for server in servers:
        try:
            models = await server.kind().chat_models(Target(server.url, ""))
        except CallError:
            models = None
        # A model that is not loaded and has no stated size cannot be known to fit.
        fitting = [
            FoundModel(**vars(m), server=server)
            for m in models or ()
            if m.loaded or (m.size_bytes or room_bytes) * _LOADED_SIZE < room_bytes
        ]
        if models is None:
            discovery.remarks.append(
                f"{server.kind.title} at {server.url} does not list its models. Does it need a key?"
            )
        elif not fitting:
            discovery.remarks.append(
                f"{server.kind.title} at {server.url} has no local chat model that fits in memory."
            )
        usable += fitting
    return usable


async def discover(
    table: ProcessTable, room_bytes: float, gateways: Iterable[GatewayConfig] = ()
) -> Discovery:
    """Up to two local chat models that fit, the smallest first. OLLAMA_HOST may name one of `gateways`."""
    discovery = Discovery()
    running = list(running_servers(table))
    named = _named_ollama(running, gateways, discovery)
    discovery.servers = [*filter(None, [named]), *running]
    models = await _usable([named] if named else [], room_bytes, discovery)
    models = models or await _usable((server for server in running if server != named), room_bytes, discovery)
    # Two tags of the same weights have the same size, and are one tier.
    distinct = {model.size_bytes or model.name: model for model in reversed(models)}
    discovery.models = sorted(distinct.values(), key=lambda model: model.size_bytes or room_bytes)[:2]
    return discovery
