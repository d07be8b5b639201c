"""The user's own agent, run in a scratch folder, and then their own check of what it did."""

import os
import re
import shutil
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Self

import anyio
from pydantic import Field, model_validator

from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration
from soakd.common.units import DAY, MIB, MINUTE
from soakd.daemon.sandbox.commands import CannotStart, Finished, run_command
from soakd.daemon.support.fields import Arguments, Duration, LocalPath, Section, mistake_at
from soakd.daemon.support.secrets import environment_without_secrets, read_key, scrub
from soakd.daemon.workloads.base import (
    Agent,
    Grade,
    Item,
    Load,
    Place,
    Round,
    TaskGateway,
    Ungraded,
    Workload,
    fingerprint,
)
from soakd.daemon.workloads.grading import VERSION, passed
from soakd.daemon.workloads.task_files import summary
from soakd.daemon.workloads.task_files.columns import Columns
from soakd.daemon.workloads.task_files.loading import read_task_file
from soakd.daemon.workloads.task_files.prompt import Prompt
from soakd.storage.traits import Traits

_PLACEHOLDER = re.compile(r"\{(tier|model|api|url)\}")
_KEPT_OUTPUT_BYTES = MIB
_TRACED_CHARACTERS = 4000
_SERVERS_FAULTS = ("unreachable", "server_error", "rate_limited", "cut_stream")


class CommandOptions(Section):
    #: Your agent. `{tier}`, `{model}`, `{api}` and `{url}` are filled in.
    run: Arguments
    #: The grader, which reads the last 1 MiB of the agent's output. It is optional with `file`.
    check: Arguments | None = None
    #: A folder that is copied into each scratch folder.
    files: LocalPath | None = None
    #: The agent's standard input.
    input: str = ""
    #: For `run`.
    timeout: Annotated[Duration, Field(le=DAY)] = 10 * MINUTE
    #: For `check`.
    check_timeout: Annotated[Duration, Field(le=DAY)] = MINUTE
    #: The names of API keys to hand over. The tiers' other keys are removed from the environment.
    keys: list[str] = Field(default_factory=list)
    #: Whether soakd sees the agent's calls. Under a `daily_budget` it always does.
    gateway: bool = False
    #: A task file. Each task is the input of one run, whose output is graded.
    file: LocalPath | None = None
    #: As for `prompts`.
    columns: Columns | None = None

    @model_validator(mode="after")
    def _gradable(self) -> Self:
        if not self.check and not self.file:
            raise mistake_at("check", "is missing. Give a command that checks the work, or a `file` of tasks")
        if self.file and self.input:
            raise mistake_at("input", "cannot go with `file`, whose tasks are the input")
        return self


class Command(Workload[CommandOptions]):
    Options = CommandOptions
    version = 1
    own_use = "loop"
    traits = Traits(external=True)
    private_options = ("run", "check", "input")

    def __init__(self, options: CommandOptions, place: Place) -> None:
        super().__init__(options, place)
        if options.files and not options.files.is_dir():
            raise SoakdError(f"schedules.{place.schedule}.files: {options.files} is not a folder.")
        if options.files and place.folder.resolve().is_relative_to(options.files.resolve()):
            raise SoakdError(
                f"schedules.{place.schedule}.files: {options.files} holds soakd's own data, and would be "
                "copied into itself. Give the task's files a folder of their own."
            )
        self._keys = {name: read_key(name) for name in options.keys}
        self._tasks: list[Prompt] = []
        self._bypassed_tiers: set[str] = set()
        if options.file:
            file = read_task_file(options.file, options.columns)
            self._tasks, self.companion_files, self.grader_version = file.tasks, file.companions, VERSION
            self.pool_size = len(file.tasks)
            self.reading, self.warnings = list(summary.first_task(file)), list(summary.warnings(file))

    def inputs(self) -> Any:
        """A gateway changes nothing that is asked, so it starts no new baseline."""
        asked = self.options.model_dump(mode="json", exclude={"gateway", "file", "columns"})
        return [asked, *(task.content for task in self._tasks)] if self._tasks else asked

    def load(self) -> Load:
        return Load(tasks=1, prompt_tokens=0, output_tokens=0)  # its calls are not known beforehand

    async def check(self) -> str | None:
        programs = (command[0] for command in (self.options.run, self.options.check) if command)
        missing = [name for name in programs if not shutil.which(name)]
        return f"{missing[0]} is not a program that can be run. Give its full path." if missing else None

    async def play(self, round: Round) -> None:
        if not self._tasks:
            await round.attempt(Item(f"command-{self.input_hash()}", partial(self._attempt, None)))
            return
        task = self._tasks[round.number % len(self._tasks)]
        await round.attempt(Item(task.name, partial(self._attempt, task), level=task.level))

    async def _attempt(self, task: Prompt | None, agent: Agent) -> Grade:
        options = self.options
        try:
            async with self._scratch(agent.tier_name) as folder:
                if task:
                    agent.trace("user", task.text)
                    agent.notes.detail |= {"labels": task.labels} if task.labels else {}
                ran, last_error = await self._run_agent(agent, folder, task.text if task else options.input)
                if ran.status is None:
                    return Grade(
                        "fail", "deadline", f"The agent was ended after {format_duration(options.timeout)}."
                    )
                if ran.status and last_error in _SERVERS_FAULTS:
                    return Grade(
                        "error", last_error, f"The agent's last call failed, and it {_ending(ran.status)}."
                    )
                if ran.status:
                    return Grade("error", "command_failed", f"The agent {_ending(ran.status)}.")
                if task:
                    grade = await anyio.to_thread.run_sync(task.judge, ran.output)
                    if grade.outcome != "pass" or not options.check:
                        return grade
                return await self._check_work(agent, folder, ran.output)
        except (CannotStart, OSError) as error:
            raise Ungraded("skipped", "cannot_run", str(error)) from None

    async def _run_agent(self, agent: Agent, folder: Path, text: str) -> tuple[Finished, str | None]:
        """Also the error of its last call, where a gateway saw one."""
        options = self.options
        if agent.tier_name in self._bypassed_tiers:
            raise _bypassing()
        async with agent.turn(options.timeout), _route(agent, is_wanted=options.gateway) as route:
            ran = await self._run(agent, "run", options.run, folder, options.timeout, text, route.environment)
        agent.notes.peak_memory_bytes = ran.usage.peak_bytes
        if agent.has_budget and self._keys and not route.calls and not ran.status:
            self._bypassed_tiers.add(agent.tier_name)
            raise _bypassing()
        return ran, route.last_error

    async def _check_work(self, agent: Agent, folder: Path, output: str) -> Grade:
        command, limit_s = self.options.check or [], self.options.check_timeout
        async with agent.turn(limit_s), _route(agent, is_wanted=False) as route:
            checked = await self._run(agent, "check", command, folder, limit_s, output, route.environment)
        if checked.status is None:
            return Grade(
                "skipped", "grader_timeout", f"The check was ended after {format_duration(limit_s)}."
            )
        if checked.status:
            return Grade("fail", "wrong", f"The check {_ending(checked.status)}.")
        return passed("The check exited with status 0.")

    async def _run(
        self,
        agent: Agent,
        role: str,
        arguments: list[str],
        folder: Path,
        timeout_s: float,
        text: str,
        tier: dict[str, str],
    ) -> Finished:
        started = time.monotonic()
        finished = await run_command(
            [
                _PLACEHOLDER.sub(lambda name: tier.get(f"SOAKD_{name[1].upper()}", ""), word)
                for word in arguments
            ],
            timeout_s=timeout_s,
            environment=environment_without_secrets() | tier | self._keys | {"PWD": str(folder)},
            folder=folder,
            text=text,
            kept_bytes=_KEPT_OUTPUT_BYTES,
        )
        agent.notes.detail |= {f"{role}_s": time.monotonic() - started, f"{role}_status": finished.status}
        for stream, printed in (("output", finished.output), ("errors", finished.errors)):
            if printed.strip():
                agent.trace(f"{role} {stream}", scrub(printed)[-_TRACED_CHARACTERS:])
        return finished

    @asynccontextmanager
    async def _scratch(self, tier: str) -> AsyncIterator[Path]:
        """The same path for each of a tier's tasks, so that the next one clears what a killed daemon left."""
        folder = self.place.folder.absolute() / f"scratch-{fingerprint(tier)}"
        try:
            await anyio.to_thread.run_sync(_fill, folder, self.options.files)
            yield folder
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(_remove, folder)


def _route(agent: Agent, *, is_wanted: bool) -> AbstractAsyncContextManager[TaskGateway]:
    """Under a budget, every call has to be seen."""
    if is_wanted or agent.has_budget:
        return agent.gateway()
    return nullcontext(TaskGateway(agent.tier_environment))


def _bypassing() -> Ungraded:
    return Ungraded(
        "skipped",
        "budget",
        "The agent has a key and made no call to the address that it was given, so its spending cannot be "
        "limited. Have it call {url} or OPENAI_BASE_URL, and reload soakd.",
    )


def _fill(folder: Path, source: Path | None) -> None:
    _remove(folder)
    folder.mkdir(parents=True)
    if source:
        shutil.copytree(source, folder, symlinks=True, dirs_exist_ok=True)


def _remove(folder: Path) -> None:
    """Also folders that the agent made read-only, as Go's module cache does."""
    if folder.is_dir() and not folder.is_symlink():
        with suppress(OSError):
            folder.chmod(0o700)
        for parent, names, _ in os.walk(folder):
            for inner in (Path(parent, name) for name in names):
                with suppress(OSError):
                    if not inner.is_symlink():
                        inner.chmod(0o700)
    shutil.rmtree(folder, ignore_errors=True)


def _ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
