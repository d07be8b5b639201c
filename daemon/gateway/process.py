"""A gateway as a process of its own: it passes calls, tells the daemon of them, and drains when it stops."""

import asyncio
import gc
import os
import resource
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict

import h11

from soakd.common.errors import SoakdError
from soakd.daemon.gateway.capture import CaptureFeed
from soakd.daemon.gateway.exchange import Watch
from soakd.daemon.gateway.last_prompt import KeptRequest, LastPrompt, rewarm
from soakd.daemon.gateway.link import ALIVE_EVERY_S, DaemonLink
from soakd.daemon.gateway.listener import MAX_CLIENTS, Listener
from soakd.daemon.gateway.model_call import CallsInFlight, ModelCall
from soakd.daemon.gateway.routes import prepare_readers, route_of
from soakd.daemon.gateway.settings import GatewaySettings, address_text, cannot_listen, listen_on
from soakd.daemon.gateway.upstream import Upstream
from soakd.daemon.support.systemd import notify
from soakd.storage.records import Json

_FLUSH_LIMIT_S = 2
_HEAD_START_S = 0.01  # for the link, so that the daemon hears the start of the call that woke this process
_MOST_MODELS = 12
_FIRST_ACTIVATED = 3  # the descriptor of a socket that systemd hands over


class Gateway:
    def __init__(self, settings: GatewaySettings) -> None:
        self.listener = Listener(Upstream(settings.url), self._watch)
        self.link = DaemonLink(settings, self._present, self._obey)
        self._keeps_prompts, self.listener.page_url = settings.rewarm, settings.page_url
        self._flight, self._last_prompt = CallsInFlight(settings.name), LastPrompt()
        self._capture = CaptureFeed(settings.link)
        self._rewarming: asyncio.Task[None] | None = None

    def _watch(self, request: h11.Request) -> Watch | None:
        if not (route := route_of(request.method, request.target)):
            return None
        return Watch(
            ModelCall(route, self._flight, on_began=self._began, on_read=self._read, on_ended=self._ended)
        )

    def _began(self, call: ModelCall) -> None:
        if self._rewarming and self._rewarming.cancel():
            call.row.contended = True
        self.link.say({"began": id(call)})

    def _read(self, call: ModelCall, body: bytes | bytearray | None) -> None:
        self._capture.read(call, body)
        if self._keeps_prompts:
            self._last_prompt.offer(call, body)

    def _ended(self, call: ModelCall) -> None:
        if self._last_prompt.settle(call):
            self.link.say(self._prompt_news())
        self.link.say({"ended": id(call), "row": self.link.add(call.row)})
        self._capture.ended(call)

    async def show_life(self) -> None:
        while True:
            notify("WATCHDOG=1")
            self.link.say({"alive": True, "waiting": self._longest_waits()})
            await asyncio.sleep(ALIVE_EVERY_S)

    def _longest_waits(self) -> list[Json]:
        oldest = {call.asked.model: call for call in reversed(self._flight.calls) if call.sent}
        now = time.monotonic()
        return [
            asdict(call.note_silence(now)) | {"tool_sizes": None}
            for call in list(oldest.values())[-_MOST_MODELS:]
        ]

    def _prompt_news(self) -> Json:
        kept = self._last_prompt.kept
        return {"prompt": kept and {"model": kept.model, "window": kept.window}}

    def _present(self) -> Iterator[Json]:
        yield self._prompt_news() | {"earlier": True}
        yield from ({"began": id(call), "earlier": True} for call in self._flight.calls)

    def _obey(self, message: Json) -> None:
        if settings := message.get("settings"):
            self._keeps_prompts, self.listener.page_url = settings["rewarm"], settings["page_url"]
            if not self._keeps_prompts:
                self._last_prompt = LastPrompt()
        if self._rewarming and ("warm" in message or "cancel" in message):
            self._rewarming.cancel()
        if "capture" in message:
            self._capture.start(message["capture"])
        if "warm" in message:
            self._rewarming = asyncio.create_task(self._rewarm(self._last_prompt.kept, message))

    async def _rewarm(self, kept: KeptRequest | None, order: Json) -> None:
        error: str | None = "cancelled"
        try:
            # The daemon saw that model loaded. The owner may have called since.
            if kept and kept.model == order.get("model") and not self._flight.calls:
                error = await rewarm(kept, self.listener.upstream)
        finally:
            self.link.say({"warmed": order["warm"], "error": error})


async def serve(settings: GatewaySettings) -> None:
    activated = _activated_socket()
    listening = activated or _own_socket(settings)
    host, port = listening.getsockname()[:2]
    _allow_descriptors()
    gateway, stop = Gateway(settings), _stop_signal(settings)
    prepare_readers()
    gc.freeze()  # later collections are then too short to show in a timing
    background = [asyncio.create_task(work) for work in (gateway.link.run(), gateway.show_life())]
    await asyncio.sleep(_HEAD_START_S)
    await gateway.listener.start(listening)
    if settings.inherited_socket is None:
        with suppress(OSError):
            print(f"Gateway {settings.name}: http://{address_text(host, port)} -> {settings.url}", flush=True)
    notify("READY=1")
    await stop.wait()
    notify("STOPPING=1", "STATUS=Letting the calls in flight finish")
    await gateway.listener.drain(successor_waits=activated is not None)
    await gateway.link.flush(_FLUSH_LIMIT_S)
    if gateway.link.waiting_rows:
        _save_rows(gateway.link)
    for task in background:
        task.cancel()


def _save_rows(link: DaemonLink) -> None:
    try:
        link.save()
    except OSError as error:
        with suppress(OSError):
            print(
                f"Calls whose figures are lost: {link.waiting_rows}. Saving them failed: {error}", flush=True
            )


def _activated_socket() -> socket.socket | None:
    is_ours = os.environ.get("LISTEN_PID") == str(os.getpid()) and os.environ.get("LISTEN_FDS") == "1"
    return socket.socket(fileno=_FIRST_ACTIVATED) if is_ours else None


def _own_socket(settings: GatewaySettings) -> socket.socket:
    for descriptor in (settings.inherited_socket, settings.given_socket):
        if descriptor is not None:
            return socket.socket(fileno=descriptor)
    try:
        return listen_on(settings.host, settings.port)
    except OSError as error:
        raise SoakdError(f"{cannot_listen(settings, error)}.") from None


def _allow_descriptors() -> None:
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        wanted = max(allowed, 4 * MAX_CLIENTS)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, most) if most > 0 else wanted, most))


def _stop_signal(settings: GatewaySettings) -> asyncio.Event:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()

    def interrupt() -> None:
        stop.set()
        loop.add_signal_handler(signal.SIGINT, os._exit, 1)  # a second Ctrl-C does not wait

    def parent_ended() -> None:
        loop.remove_reader(0)
        stop.set()

    loop.add_signal_handler(signal.SIGTERM, stop.set)
    loop.add_signal_handler(signal.SIGINT, interrupt)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    if settings.inherited_socket is not None:
        loop.add_reader(0, parent_ended)  # the daemon holds the other end, which closes even on kill -9
    return stop
