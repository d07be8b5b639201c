"""The daemon's end of a worker. One that is late is ended, since its next answer could be a stale one."""

import asyncio
import json
import socket
import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from soakd.common.units import MIB, MINUTE
from soakd.daemon.sandbox.commands import REAPER
from soakd.daemon.support.secrets import diagnosis
from soakd.daemon.workloads.recall.stores.base import StoreError
from soakd.storage.records import Json

_LONGEST_ANSWER_BYTES = MIB
_KEPT_ERRORS_BYTES = 4096
_UNSCHEDULED_IDLE_S = 2 * MINUTE


@dataclass(frozen=True)
class Launch:
    command: Sequence[str]
    environment: Mapping[str, str]
    settings: Json  # its first line, which may hold a secret


class Worker:
    def __init__(self, launch: Launch, *, ends_when_idle: bool) -> None:
        self.launch, self._ends_when_idle = launch, ends_when_idle
        self.store_pid: int | None = None
        self._process: asyncio.subprocess.Process | None = None
        self._line: socket.socket | None = None  # the reaper ends the whole tree when it closes
        self._errors = b""
        self._listening: asyncio.Task[None] | None = None
        self._idle: asyncio.TimerHandle | None = None

    @property
    def is_running(self) -> bool:
        return self._line is not None and self._process is not None and self._process.returncode is None

    async def start(self) -> float:
        """Returns how long it took until the store was ready."""
        self.end()
        await self.wait_until_ended()
        started, (self._line, theirs) = time.monotonic(), socket.socketpair()
        pipe = asyncio.subprocess.PIPE
        with theirs:
            self._process = await asyncio.create_subprocess_exec(
                *REAPER,
                str(theirs.fileno()),
                *self.launch.command,
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                env=self.launch.environment,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
                limit=_LONGEST_ANSWER_BYTES,
            )
        self._errors, self._listening = b"", asyncio.create_task(self._keep_errors(self._process))
        try:
            self.store_pid = await self.ask(self.launch.settings)
        except StoreError:
            self.end()
            raise
        return time.monotonic() - started

    async def _keep_errors(self, process: asyncio.subprocess.Process) -> None:
        while process.stderr and (chunk := await process.stderr.read(4096)):
            self._errors = (self._errors + chunk)[-_KEPT_ERRORS_BYTES:]

    async def ask(self, request: Json) -> Any:
        if self._idle:
            self._idle.cancel()
        try:
            answer = json.loads(await self._exchange(json.dumps(request).encode()))
        except BaseException:
            self.end()
            raise
        if self._ends_when_idle:
            self._idle = asyncio.get_running_loop().call_later(_UNSCHEDULED_IDLE_S, self.end)
        if "error" in answer:
            raise StoreError(diagnosis(answer["error"]))
        return answer["result"]

    async def _exchange(self, request: bytes) -> bytes:
        process = self._process
        if not (process and process.stdin and process.stdout and self._line and self._listening):
            raise StoreError("its process is not running.")
        try:
            if process.returncode is None:
                process.stdin.write(request + b"\n")
            if (line := await process.stdout.readline()).endswith(b"\n"):
                return line
        except ValueError:
            raise StoreError("it returned more than the limit of 1 MiB.") from None
        await asyncio.shield(self._listening)
        await process.wait()
        said = self._line.recv(1000).decode()
        if said and not said.lstrip("-").isdecimal():
            raise StoreError(f"cannot run {self.launch.command[0]}: {said}.")
        errors = diagnosis(self._errors.decode(errors="replace").strip().rpartition("\n")[2])
        raise StoreError(f"its process ended with status {said or process.returncode}. {errors}")

    def end(self) -> None:
        line, self._line, self.store_pid = self._line, None, None
        if line:
            line.close()

    async def wait_until_ended(self) -> None:
        """A store may hold a lock that its successor needs."""
        if (process := self._process) and process.stdin and process.stdout:
            process.stdin.close()
            while await process.stdout.read(_LONGEST_ANSWER_BYTES):
                pass
            await process.wait()


class Workers:
    """One for each schedule, for as long as its settings stay the same. A study's ends once it is idle."""

    def __init__(self) -> None:
        self._by_schedule: dict[str, Worker] = {}
        self._scheduled: Collection[str] = ()

    async def of(self, schedule: str, launch: Launch) -> Worker:
        worker = self._by_schedule.get(schedule)
        if not worker or worker.launch != launch:
            await self.end(schedule)
            worker = self._by_schedule[schedule] = Worker(
                launch, ends_when_idle=schedule not in self._scheduled
            )
        return worker

    def store_pid(self, schedule: str) -> int | None:
        worker = self._by_schedule.get(schedule)
        return worker.store_pid if worker and worker.is_running else None

    async def end(self, schedule: str) -> None:
        if worker := self._by_schedule.pop(schedule, None):
            worker.end()
            await worker.wait_until_ended()

    async def keep_only(self, schedules: Collection[str]) -> None:
        self._scheduled = schedules
        for name in self._by_schedule.keys() - schedules:
            await self.end(name)


WORKERS = Workers()
