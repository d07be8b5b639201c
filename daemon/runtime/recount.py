"""Has a child count the totals that an upgrade added, a moment at a time, while the run goes on."""

import json
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from soakd.common.errors import SoakdError
from soakd.common.formatting import count, format_duration
from soakd.common.units import HOUR, MINUTE
from soakd.daemon.execution.machine.leases import Machine, lease_for_a_child
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.sharing.owner import Owners
from soakd.daemon.runtime.output.display import Display
from soakd.daemon.runtime.periodic import ErrorGuard
from soakd.daemon.support.children import python_command
from soakd.daemon.support.secrets import diagnosis, environment_without_secrets
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.records import Json

FIRST_WAIT_S = 5  # so that the first tasks go first
_REST_S = 0.5
_OWNER_IDLE_S, _LONGEST_DEFERRAL_S = 10, MINUTE  # a server that is never idle must not stop it for good
_LONGEST_LEASE_S = 10
_FIRST_RETRY_S = MINUTE
_MOST_BYTES = 2**26


class Recount:
    def __init__(
        self,
        database: Path,
        metrics: LiveMetrics,
        recorder: Recorder,
        machine: Machine,
        owners: Owners,
        display: Display,
    ) -> None:
        self._database, self._metrics, self._recorder = database, metrics, recorder
        self._machine, self._owners, self._display = machine, owners, display

    async def run(self) -> None:
        if not self._metrics.uncounted:
            return
        missing, began = count(len(self._metrics.uncounted), "metric"), time.monotonic()
        self._display.say("counting", f"Counting the history for {missing}, left out of /metrics until then.")
        guard, retry_s = ErrorGuard(self._recorder), _FIRST_RETRY_S
        await anyio.sleep(FIRST_WAIT_S)
        while True:
            with guard:
                await self._adopt(await self._count())
                break
            await anyio.sleep(retry_s)
            retry_s = min(2 * retry_s, HOUR)
        took = format_duration(time.monotonic() - began)
        self._display.say("counted", f"Counted the history in {took}. /metrics is whole again.")

    async def _count(self) -> Json:
        command = python_command(
            f"{__name__}_child",
            self._database,
            json.dumps(self._metrics.counted_from.rowids),
            *(family.name for family in self._metrics.uncounted),
        )
        async with AsyncExitStack() as stack:
            async with self._turn():
                opened = await anyio.open_process(command, env=environment_without_secrets())
                child = await stack.enter_async_context(opened)
                assert child.stdout
                replies = BufferedByteReceiveStream(child.stdout)
                reply = await _allow_a_slice(child, replies)
            while not reply:
                await anyio.sleep(_REST_S)
                async with self._turn():
                    reply = await _allow_a_slice(child, replies)
        return dict(json.loads(reply))

    async def _adopt(self, counted: Json) -> None:
        while self._metrics.uncounted:
            async with self._turn():
                await self._recorder.maintain(lambda _: self._metrics.adopt(counted))
            await anyio.sleep(_REST_S)
        await self._recorder.save_metrics()

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        """While the owner is away, and no call of soakd's is being timed."""
        with anyio.move_on_after(_LONGEST_DEFERRAL_S):
            while self._owners.was_any_seen_within(_OWNER_IDLE_S):
                await anyio.sleep(1)
        async with lease_for_a_child("counting", self._machine, _LONGEST_LEASE_S):
            yield


async def _allow_a_slice(child: Process, replies: BufferedByteReceiveStream) -> bytes:
    assert child.stdin and child.stderr
    with suppress(anyio.IncompleteRead, anyio.BrokenResourceError, ConnectionError):
        await child.stdin.send(b"\n")
        return await replies.receive_until(b"\n", _MOST_BYTES)
    errors = b"".join([chunk async for chunk in child.stderr]).decode(errors="replace").strip().splitlines()
    cause = diagnosis(errors[-1]) if errors else f"status {await child.wait()}"
    raise SoakdError(f"Counting the history for /metrics failed, and will be tried again: {cause}")
