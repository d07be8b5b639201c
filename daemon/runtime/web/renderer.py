"""The child that renders the page and its API. It starts with the first visitor, and ends after the last."""

import json
from dataclasses import asdict
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from soakd.common.units import MINUTE
from soakd.daemon.support.children import python_command
from soakd.daemon.support.secrets import environment_without_secrets
from soakd.exporters.page.exchange import PageRequest, PageResponse

_LIMIT_S = MINUTE
_LONGEST_HEAD_BYTES = 4096
_ENDED = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.IncompleteRead, OSError)


class Renderer:
    def __init__(self, database: Path) -> None:
        self._command = python_command("soakd.daemon.runtime.web.renderer_child", database)
        self._child: tuple[Process, BufferedByteReceiveStream] | None = None
        self._lock = anyio.Lock()

    async def render(self, request: PageRequest) -> PageResponse | None:
        """None if no child could answer. One request is worked on at a time."""
        async with self._lock:
            # One that was running may have just ended for want of visitors.
            for _ in range(2 if self._child else 1):
                response = None
                try:
                    with anyio.fail_after(_LIMIT_S):
                        response = await self._ask(request)
                except _ENDED:
                    continue
                finally:
                    if not response:
                        await self.close()
                return response
        return None

    async def _ask(self, request: PageRequest) -> PageResponse:
        if not self._child:
            environment = environment_without_secrets() | {"OPENBLAS_NUM_THREADS": "1"}
            process = await anyio.open_process(self._command, env=environment, stderr=None)
            assert process.stdout
            self._child = process, BufferedByteReceiveStream(process.stdout)
        process, output = self._child
        assert process.stdin
        await process.stdin.send(json.dumps(asdict(request)).encode() + b"\n")
        status, headers, length = json.loads(await output.receive_until(b"\n", _LONGEST_HEAD_BYTES))
        return PageResponse(status, headers, await output.receive_exactly(length))

    async def close(self) -> None:
        if child := self._child:
            self._child = None
            with anyio.move_on_after(0):  # which makes `aclose` kill it
                await child[0].aclose()
