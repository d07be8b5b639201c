"""The long-running process: it starts, reloads on SIGHUP, and stops cleanly on SIGTERM."""

import signal
import sys
import time
from collections.abc import AsyncIterator

import anyio

from soakd.common.errors import SoakdError
from soakd.daemon.config.plan import Plan
from soakd.daemon.runtime.gateways.children import GatewayChildren
from soakd.daemon.runtime.output.display import Display
from soakd.daemon.runtime.plans.run_facts import refuse_plan
from soakd.daemon.runtime.wiring import Runtime
from soakd.daemon.support.concurrency import exit_despite_hung_threads, task_group
from soakd.daemon.support.memory_use import share_one_heap
from soakd.daemon.support.systemd import notify
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.connection import keeping_a_reader
from soakd.storage.writer import Writer

MOST_ROWS_AT_START = 20_000  # to count for the metrics; more are left to a child


class Daemon:
    def __init__(self, plan: Plan, writer: Writer, display: Display, gateways: GatewayChildren) -> None:
        self._plan, self._writer, self._display, self._gateways = plan, writer, display, gateways
        self._runtime: Runtime | None = None
        self._stop_reason = "an error"

    async def run(self, for_s: float | None, *, scheduled: bool = True) -> None:
        sys.setswitchinterval(0.0005)  # another thread may delay a token's timestamp by this much
        share_one_heap()
        status = 1
        try:
            with (
                anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals,
                keeping_a_reader(self._writer.path),
            ):
                async with task_group() as group:
                    group.start_soon(self._handle_signals, signals, group.cancel_scope)
                    if scheduled:
                        group.start_soon(self._gateways.keep_up, lambda: self._plan.config)
                    metrics = await anyio.to_thread.run_sync(
                        LiveMetrics, self._writer.path, MOST_ROWS_AT_START, abandon_on_cancel=True
                    )
                    await self._run_for(metrics, for_s, scheduled)
                    group.cancel_scope.cancel()
            status = 0
        finally:
            exit_despite_hung_threads(status)

    async def _run_for(self, metrics: LiveMetrics, for_s: float | None, scheduled: bool) -> None:
        runtime = self._runtime = Runtime(
            self._plan, self._writer, metrics, self._display, self._gateways, scheduled
        )
        try:
            with anyio.move_on_after(for_s):
                await runtime.run()
            self._stop_reason = "its time is up"
            notify("STOPPING=1")
            await runtime.conclude()
        finally:
            await runtime.close(self._stop_reason)

    async def _handle_signals(self, signals: AsyncIterator[signal.Signals], work: anyio.CancelScope) -> None:
        async for received in signals:
            # In a terminal, a hangup means that the terminal has gone: the run goes on all the same.
            if received == signal.SIGHUP:
                await self._reload()
            else:
                self._stop_reason = received.name
                notify("STOPPING=1")
                work.cancel()

    async def _reload(self) -> None:
        notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            self._plan = await anyio.to_thread.run_sync(self._load_again, abandon_on_cancel=True)
        except Exception as error:  # whatever is wrong with the new config, the old one works
            message = f"The old config stays in force. {error}"
            if self._runtime:
                refuse_plan(self._runtime.recorder, message)
            else:
                self._display.say("config_rejected", message)
            notify("READY=1")
        else:
            if self._runtime:
                self._runtime.current.replace(self._plan)

    def _load_again(self) -> Plan:
        plan = Plan.load(self._plan.path)
        plan.require_secrets()
        for key in ("database", "listen"):
            if getattr(plan.config, key) != getattr(self._plan.config, key):
                raise SoakdError(f"{plan.path}: {key}: changing it takes a restart.")
        return plan
