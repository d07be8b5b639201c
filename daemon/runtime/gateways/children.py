"""Runs the gateways that neither systemd nor `soakd gateway` runs. It needs no database, and starts first."""

import asyncio
import os
import select
import socket
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Self

import anyio

from soakd.daemon.config import Config
from soakd.daemon.gateway.settings import MODULE, GatewaySettings, cannot_listen, listen_on
from soakd.daemon.runtime.gateways.settings import UNITS_VARIABLE, gateway_settings
from soakd.daemon.support.children import python_command
from soakd.daemon.support.secrets import environment_without_secrets

_CHECK_S = 0.5
_HAND_OVER_S = 2  # for their last rows. Calls in flight go on without the daemon
_OF_THE_DAEMONS_UNIT = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")

Child = subprocess.Popen[bytes]
_Address = tuple[str, int]


class _OnFirstCall:
    """Starts a child at the first connection. It waits in a thread, since the daemon may be migrating."""

    def __init__(
        self, settings: GatewaySettings, listening: socket.socket, on_end: Callable[[], None]
    ) -> None:
        self.settings, self._listening, self._on_end = settings, listening, on_end
        self.child: Child | None = None
        self._error: OSError | None = None
        self._cancelled, self._cancel = os.pipe()
        self._has_waited = threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        try:
            if self._cancelled not in _readable(self._listening.fileno(), self._cancelled, limit_ms=None):
                self.child = _start(self.settings, self._listening)
        except OSError as error:
            self._error = error
        finally:
            self._has_waited.set()
        if self.child:
            self.child.wait()
        self._on_end()

    @property
    def is_waiting(self) -> bool:
        return not self.child and not _readable(self._listening.fileno(), limit_ms=0)

    @property
    def failure(self) -> str | None:
        if self.child and self.child.poll() is not None:
            return f"Its process ended with status {self.child.returncode}"
        return f"Its process cannot be started ({self._error.strerror})" if self._error else None

    def end(self) -> Child | None:
        """Returns the child, which goes on until its calls have finished."""
        os.write(self._cancel, b".")
        self._has_waited.wait()
        os.close(self._cancel)
        os.close(self._cancelled)
        if self.child and self.child.stdin:
            self.child.stdin.close()
        return self.child


def _readable(*descriptors: int, limit_ms: int | None) -> list[int]:
    watch = select.poll()
    for descriptor in descriptors:
        watch.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in watch.poll(limit_ms)]


class GatewayChildren:
    """The daemon holds each port, so that calls wait while a child starts or is replaced."""

    def __init__(self) -> None:
        self.units = os.environ.get(UNITS_VARIABLE, "").split()
        self.problems: dict[str, str] = {}
        self._ports: dict[_Address, socket.socket] = {}
        # By name, URL and address. A running gateway is told of any other setting.
        self._running: dict[tuple[str, str, _Address], _OnFirstCall] = {}
        self._leaving: list[Child] = []
        self._is_closed = False
        self._wake: Callable[[], object] = lambda: None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._keep_only({})

    def runs(self, name: str) -> bool:
        return any(name == key[0] for key in self._running)

    def awaits_a_call(self, name: str) -> bool:
        return any(name == key[0] and each.is_waiting for key, each in self._running.items())

    def give_up(self, address: _Address) -> socket.socket | None:
        """For `soakd gateway`. The daemon takes the port again once that has ended."""
        for key in [key for key in self._running if key[2] == address]:
            self._let_go(self._running.pop(key))
        return self._ports.pop(address, None)

    def match(self, config: Config) -> None:
        if self._is_closed:
            return
        every = (gateway_settings(config, name) for name in config.gateways if name not in self.units)
        self._keep_only(wanted := {(each.name, each.url, (each.host, each.port)): each for each in every})
        for key, settings in wanted.items():
            if (running := self._running.get(key)) and (failure := running.failure):
                self.problems[settings.name] = failure
                self._let_go(self._running.pop(key))
            if key in self._running:
                self._running[key].settings = settings
            elif listening := self._port(settings):
                self._running[key] = _OnFirstCall(settings, listening, self.look_again)

    def look_again(self) -> None:
        """The config may have changed, or a child has ended. Any thread may call it."""
        with suppress(RuntimeError):  # the loop has closed
            self._wake()

    async def keep_up(self, config: Callable[[], Config]) -> None:
        """It wakes by the clock only while there is a port that it wants, and does not hold."""
        has_news = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, has_news.set)
        while True:
            await anyio.sleep(_CHECK_S)
            has_news.clear()
            self.match(config())
            if all(name in self.units or self.runs(name) for name in config().gateways):
                await has_news.wait()

    async def hand_over(self) -> None:
        self.__exit__()
        with anyio.move_on_after(_HAND_OVER_S, shield=True):
            while any(child.poll() is None for child in self._leaving):
                await anyio.sleep(_CHECK_S / 10)

    def _keep_only(self, wanted: dict[tuple[str, str, _Address], GatewaySettings]) -> None:
        self._leaving = [child for child in self._leaving if child.poll() is None]
        for key in self._running.keys() - wanted.keys():
            self._let_go(self._running.pop(key))
        for address in self._ports.keys() - {address for *_, address in wanted}:
            self._ports.pop(address).close()

    def _let_go(self, running: _OnFirstCall) -> None:
        if child := running.end():
            self._leaving.append(child)

    def _port(self, settings: GatewaySettings) -> socket.socket | None:
        if (address := (settings.host, settings.port)) not in self._ports:
            try:
                self._ports[address] = listen_on(*address)
                self.problems.pop(settings.name, None)
            except OSError as error:
                self.problems[settings.name] = cannot_listen(settings, error)
        return self._ports.get(address)


def _start(settings: GatewaySettings, listening: socket.socket) -> Child:
    environment = environment_without_secrets()
    return subprocess.Popen(
        python_command(MODULE, replace(settings, inherited_socket=listening.fileno()).as_argument()),
        stdin=subprocess.PIPE,
        pass_fds=[listening.fileno()],
        env={name: value for name, value in environment.items() if name not in _OF_THE_DAEMONS_UNIT},
        start_new_session=True,
    )
