"""Keeps one embedded engine running: fetches its model, starts it, and starts it again."""

import json
import os
import secrets
import time
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import anyio
import psutil
from anyio.abc import ByteReceiveStream, Process, TaskGroup
from anyio.streams.buffered import BufferedByteReceiveStream

from soakd.common.terminal import one_line
from soakd.common.units import MIB, MINUTE
from soakd.daemon.engine.models import HubModel
from soakd.daemon.support.children import python_command
from soakd.daemon.support.secrets import diagnosis, environment_without_secrets, register
from soakd.storage.records import Json

_LONGEST_RETRY_S = 10 * MINUTE
_KEPT_ERROR_BYTES = 2000


def default_threads() -> int:
    """Half the cores: llama.cpp's threads wait for each other, so one busy core slows them all."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(psutil.cpu_count(logical=False) or usable, usable) // 2)


@dataclass(frozen=True)
class EngineSettings:
    name: str
    model: Path | HubModel
    context: int
    threads: int
    parallel: int
    prompt_cache_bytes: int


@dataclass
class Running:
    pid: int
    url: str
    digest: str
    version: str
    load_s: float | None  # until the first call reports it


@dataclass
class Engine:
    settings: EngineSettings
    on_progress: Callable[[str, Json], None]
    on_failure: Callable[[str], None]
    downloads: anyio.Lock  # shared, so that the first model is at work while the next one downloads
    key: str = field(default_factory=lambda: register(secrets.token_urlsafe(24)), repr=False)
    running: Running | None = None
    problem: str = "The engine is starting."
    settled: anyio.Event = field(default_factory=anyio.Event)  # it has started, or failed to, once

    async def supervise(self) -> None:
        delay_s = 1.0
        while True:
            started = time.monotonic()
            problem = await self._fetch() or await self._serve()
            if time.monotonic() - started > _LONGEST_RETRY_S:
                delay_s = 1.0
            if problem != self.problem:
                self.on_failure(problem)
            self.problem = problem
            self.settled.set()
            await anyio.sleep(delay_s)
            delay_s = min(2 * delay_s, _LONGEST_RETRY_S)

    async def _fetch(self) -> str | None:
        model = self.settings.model
        if isinstance(model, Path) or model.path.exists():
            return None
        command = python_command("soakd.daemon.engine.fetch", model.repo, model.file or "")
        async with self.downloads:
            try:
                code, errors = await _run(
                    command, "", lambda _, progress: self.on_progress(model.repo, progress)
                )
            finally:
                self.on_progress(model.repo, {"step": "ready" if model.path.exists() else "stopped"})
        return f"Cannot fetch {model.repo}: {one_line(errors[-1], 400)}" if code else None

    async def _serve(self) -> str:
        settings, started = self.settings, time.monotonic()
        file = settings.model if isinstance(settings.model, Path) else settings.model.path
        command = python_command(
            "soakd.daemon.engine.server",
            *("--model", file),
            *("--alias", settings.name, "--ctx-size", settings.context, "--threads", settings.threads),
            *("--parallel", settings.parallel, "--cache-ram", settings.prompt_cache_bytes // MIB),
        )

        def on_ready(process: Process, ready: Json) -> None:
            self.running = Running(process.pid, **ready, load_s=time.monotonic() - started)
            self.problem = "The engine stopped."
            self.settled.set()

        try:
            code, errors = await _run(command, f"{self.key}\n", on_ready)
        finally:
            was_running, self.running = self.running, None
        ending = f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"
        said = diagnosis(errors[-1]) if was_running else one_line(errors[0], 400)  # it has seen no prompt yet
        return f"The engine for {file} {ending}. {said}".strip()


async def _json_lines(stream: ByteReceiveStream) -> AsyncIterator[Json]:
    lines = BufferedByteReceiveStream(stream)
    with suppress(anyio.IncompleteRead):
        while True:
            if (line := await lines.receive_until(b"\n", MIB)).startswith(b"{"):
                yield json.loads(line)


async def _run(
    command: list[str], text: str, on_line: Callable[[Process, Json], None]
) -> tuple[int, list[str]]:
    """Runs a child to its end, and returns its status and the last lines of its errors."""
    # Spinning threads make llama.cpp many times slower beside any other work.
    quiet = {
        "OMP_WAIT_POLICY": "PASSIVE",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    }
    errors = bytearray()

    async def keep_errors(stream: ByteReceiveStream) -> None:
        async for chunk in stream:
            errors[:] = (errors + chunk)[-_KEPT_ERROR_BYTES:]

    try:
        process = await anyio.open_process(
            command, env=quiet | environment_without_secrets(), start_new_session=True
        )
    except OSError as error:
        return 1, [str(error)]
    async with process, anyio.create_task_group() as group:
        assert process.stdin and process.stdout and process.stderr
        group.start_soon(keep_errors, process.stderr)
        with suppress(anyio.BrokenResourceError):
            await process.stdin.send(text.encode())
        async for line in _json_lines(process.stdout):
            on_line(process, line)
        code = await process.wait()
    return code, errors.decode(errors="replace").strip().splitlines() or [""]


class Engines:
    """They outlast a reload, since a restart would hide the ageing that is being watched."""

    def __init__(
        self,
        group: TaskGroup,
        on_progress: Callable[[str, Json], None],
        on_failure: Callable[[str, str], None],
    ) -> None:
        self._group, self._on_progress, self._on_failure = group, on_progress, on_failure
        self._downloads = anyio.Lock()
        self._running: dict[EngineSettings, tuple[Engine, anyio.CancelScope]] = {}

    def start(self, settings: EngineSettings) -> Engine:
        if settings not in self._running:
            engine = Engine(
                settings, self._on_progress, partial(self._on_failure, settings.name), self._downloads
            )
            self._running[settings] = engine, anyio.CancelScope()
            self._group.start_soon(_supervise, *self._running[settings])
        return self._running[settings][0]

    def keep_only(self, wanted: Collection[EngineSettings | None]) -> None:
        for settings in [settings for settings in self._running if settings not in wanted]:
            self._running.pop(settings)[1].cancel()


async def _supervise(engine: Engine, scope: anyio.CancelScope) -> None:
    with scope:
        await engine.supervise()
