"""One run of a Python program in the sandbox, from its files to its last process."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import anyio
from anyio.abc import Process as Child
from anyio.streams.buffered import BufferedByteReceiveStream

from soakd.common.terminal import one_line
from soakd.common.units import MIB
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.processes import Process, process_at
from soakd.daemon.sandbox import bubblewrap, cgroups
from soakd.daemon.sandbox.bubblewrap import OWN_PROCESSES, NoSandbox
from soakd.daemon.sandbox.limits import Limits
from soakd.daemon.sandbox.usage import Usage, tree
from soakd.daemon.support.concurrency import task_group

START_LIMIT_S = 30
_END_LIMIT_S = 10
_MESSAGES_LIMIT_BYTES = MIB

Stop = Literal["time", "memory", "output"]
Answerer = Callable[[Any], Any]


@dataclass
class Ran:
    enforced_by: Literal["cgroup", "rlimits"]
    status: int | None = None  # None if a limit stopped it
    stopped_by: Stop | None = None
    output: str = ""  # both streams
    seconds: float = 0
    usage: Usage = field(default_factory=Usage)


async def run(files: dict[str, str], limits: Limits, answer: Answerer = lambda _: None) -> Ran:
    """Runs `main.py` among the files. What it passes to `ask_soakd` goes to `answer`, and is untrusted."""
    command = bubblewrap.command(limits)
    parent = await anyio.to_thread.run_sync(cgroups.delegated)
    try:
        child = await anyio.open_process(command, env={}, start_new_session=True)
    except OSError as error:
        raise bubblewrap.refusal(str(error)) from None
    running = _Run(child, limits, cgroups.Cgroup(parent) if parent else None)
    try:
        await running.start(files)
        await running.supervise(answer)
    finally:
        with anyio.move_on_after(_END_LIMIT_S, shield=True):
            await running.end()
    return running.ran


async def problem(limits: Limits) -> str | None:
    """What keeps the sandbox from working here, and how to mend it."""
    unhurried = limits.model_copy(update={"time": START_LIMIT_S})  # a busy machine is no broken sandbox
    try:
        ran = await run({"main.py": "import ast, collections, math, re"}, unhurried)
    except NoSandbox as error:
        return str(error)
    if ran.status == 0:
        return None
    return (
        f"Python cannot run within the sandbox's limits: {ran.stopped_by or one_line(ran.output[-200:], 200)}"
    )


class _Run:
    def __init__(self, child: Child, limits: Limits, cgroup: cgroups.Cgroup | None) -> None:
        assert child.stdin and child.stdout and child.stderr
        self.ran = Ran("cgroup" if cgroup else "rlimits")
        self._child, self._limits, self._cgroup = child, limits, cgroup
        self._answers, self._printed = child.stdin, child.stderr
        self._questions = BufferedByteReceiveStream(child.stdout)
        self._wrappers: list[Process] = []
        self._output = bytearray()
        self._work = anyio.CancelScope()

    async def start(self, files: dict[str, str]) -> None:
        """No code but soakd's has run when this returns, so a failure up to here is never the program's."""
        try:
            with anyio.fail_after(START_LIMIT_S):
                await self._questions.receive_until(b"\n", 100)
                members = await anyio.to_thread.run_sync(tree, self._child.pid)
                self._wrappers = members[:OWN_PROCESSES]
                if self._cgroup:
                    pids = [process.pid for process in members]
                    await anyio.to_thread.run_sync(self._cgroup.confine, pids, self._limits)
                await self._send(bubblewrap.job(files, self._limits, in_cgroup=bool(self._cgroup)))
                await self._questions.receive_until(b"\n", 100)
        except TimeoutError:
            raise NoSandbox(f"The sandbox did not start within {START_LIMIT_S} s.") from None
        except OSError as error:
            raise NoSandbox(f"The sandbox's cgroup could not be set up: {error}") from None
        except anyio.IncompleteRead:
            await self._keep_output()
            last_line = self._output.decode(errors="replace").strip().rpartition("\n")[2]
            raise bubblewrap.refusal(one_line(last_line, 200)) from None

    async def supervise(self, answer: Answerer) -> None:
        started = time.monotonic()
        await self._send(None)
        with self._work:
            async with task_group() as group:
                group.start_soon(self.ran.usage.follow, self._child.pid, OWN_PROCESSES, self._check_memory)
                group.start_soon(self._serve, answer)
                group.start_soon(self._keep_time)
                await self._keep_output()
                self.ran.status = await self._child.wait()
                group.cancel_scope.cancel()
        self.ran.seconds = time.monotonic() - started

    async def end(self) -> None:
        with suppress(ProcessLookupError):
            self._child.kill()
        await self._child.aclose()
        # The namespace's init dies with bubblewrap, and is not gone until all of its processes are.
        while any(_still_alive(process) for process in self._wrappers):
            await anyio.sleep(0.005)
        ran = self.ran
        ran.output = self._output[: self._limits.output].decode(errors="replace")
        if self._cgroup:
            ran.usage.peak_bytes = self._cgroup.peak_bytes() or ran.usage.peak_bytes
            ran.stopped_by = "memory" if self._cgroup.ran_out_of_memory() else ran.stopped_by
            self._cgroup.remove()
        if ran.stopped_by:
            ran.status = None

    def _stop(self, limit: Stop) -> None:
        self.ran.stopped_by = self.ran.stopped_by or limit
        self._work.cancel()

    def _check_memory(self, held_bytes: int) -> None:
        """An rlimit binds each process alone."""
        if not self._cgroup and held_bytes > self._limits.memory:
            self._stop("memory")

    async def _keep_time(self) -> None:
        await anyio.sleep(self._limits.time)
        self._stop("time")

    async def _keep_output(self) -> None:
        async for chunk in self._printed:
            self._output += chunk
            if len(self._output) > self._limits.output:
                self._stop("output")
                return

    async def _serve(self, answer: Answerer) -> None:
        allowance = _MESSAGES_LIMIT_BYTES
        with suppress(anyio.IncompleteRead):
            with suppress(anyio.DelimiterNotFound):
                while allowance > 0:
                    line = await self._questions.receive_until(b"\n", allowance)
                    allowance -= len(line) + 1
                    await self._send(answer(_parsed(line)))
            self._stop("output")

    async def _send(self, message: Any) -> None:
        with suppress(anyio.BrokenResourceError, ConnectionError):
            await self._answers.send(json.dumps(message).encode() + b"\n")


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _still_alive(process: Process) -> bool:
    now = process_at(REAL_ROOT, process.pid)
    return now.alive and now.identity == process.identity
