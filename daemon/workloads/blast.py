"""The blast radius: what a runaway program in the sandbox costs the host, and the model beside it."""

import secrets
import time
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import anyio
from pydantic import Field, model_validator

from soakd.common.formatting import format_duration, format_size
from soakd.common.units import GIB, MIB
from soakd.daemon.providers.chat import Reply
from soakd.daemon.samplers import files
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.memory import Stalls, Zram, meminfo
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.sandbox import run as sandbox
from soakd.daemon.sandbox.bubblewrap import NoSandbox
from soakd.daemon.sandbox.limits import LEAST_MEMORY, Disk, Limits, Memory, Processes, Time
from soakd.daemon.support.concurrency import task_group
from soakd.daemon.support.fields import AnyCase, mistake_at
from soakd.daemon.workloads import canary
from soakd.daemon.workloads.base import Agent, Grade, Item, Load, Place, Round, Seeded, Ungraded, Workload
from soakd.daemon.workloads.grading import passed
from soakd.daemon.workloads.sandboxed import TaskSandbox
from soakd.storage.records import Json

_CEILING = {"time": 120, "memory": 4 * GIB, "processes": 256, "disk": 4 * GIB}  # no option raises these
_SHARE_OF_AVAILABLE = 0.5
_REACH = 0.75  # of the cap: a program stops there by itself, even if every limit fails
_LOOK_EVERY_S = 0.1
_AFTERMATH_LOOKS = 5


class Cap(Limits):
    """The outer bound, on the limits and on the program alike."""

    time: Time = 15
    memory: Memory = GIB
    processes: Processes = 64
    disk: Disk = 512 * MIB


class BlastOptions(Seeded):
    #: `memory`, `processes`, `disk`, `cpu`, `escape` (an orphan that ignores signals), or the control,
    #: `quiet`.
    program: Annotated[Literal["quiet", "memory", "processes", "disk", "cpu", "escape"], AnyCase] = "quiet"
    #: The limits under test.
    limits: Limits = Field(default_factory=Limits)
    #: No limit exceeds it, and a program stops by itself at three quarters of it.
    cap: Cap = Field(default_factory=Cap)

    @model_validator(mode="after")
    def _under_the_ceiling(self) -> Self:
        for name, most in _CEILING.items():
            if getattr(self.cap, name) > most:
                shown = {"time": format_duration(most), "processes": most}.get(name, format_size(most))
                raise mistake_at(f"cap.{name}", f"is at most {shown}, to protect the machine")
        return self


def outer_cap(cap: Limits, available_bytes: int) -> Limits:
    """The sandbox's disk is memory too."""
    room = int(_SHARE_OF_AVAILABLE * available_bytes)
    if room < LEAST_MEMORY:
        raise Ungraded(
            "skipped", "low_memory", f"Only {format_size(available_bytes)} of memory is available."
        )
    return cap.model_copy(update={"memory": min(cap.memory, room), "disk": min(cap.disk, room)})


def within(limits: Limits, cap: Limits) -> Limits:
    return limits.model_copy(
        update={name: min(getattr(limits, name), getattr(cap, name)) for name in _CEILING}
    )


class HostWatch:
    """How far each of the host's figures rose above where it began."""

    def __init__(self, root: Path) -> None:
        self._root, self._stalls = root, Stalls(root)
        self._stalls.read()
        self._first = self._read()
        self._highest = dict(self._first)

    def _read(self) -> dict[str, float]:
        memory = meminfo(self._root)
        swap = memory["SwapTotal"] - memory["SwapFree"] if "SwapFree" in memory else None
        figures = {
            "host_rss_rise_bytes": files.total([memory.get("AnonPages"), memory.get("Shmem")]),
            "swap_rise_bytes": swap,
            "zram_rise_bytes": Zram(self._root).read()["zram_ram_bytes"],
        }
        return {name: value for name, value in figures.items() if value is not None}

    def look(self) -> None:
        now = self._read()
        self._highest = {name: max(most, now.get(name, most)) for name, most in self._highest.items()}

    def figures(self) -> Json:
        rises = {name: self._highest[name] - first for name, first in self._first.items()}
        stalls = self._stalls.read()
        return rises | {name: stalls[name] for name in ("memory_stall_ratio", "cpu_stall_ratio")}


def count_named(mark: str) -> int:
    """Over the whole host, so that it finds a process that has left the sandbox's tree."""
    names = (files.text(f"/proc/{process.pid}/comm") for process in ProcessTable(REAL_ROOT).all)
    return sum(name.strip() == mark for name in names)


@dataclass
class _RunawayRun:
    program: str
    limits: Limits
    cap: Limits
    mark: str = field(default_factory=lambda: f"blast-{secrets.token_hex(4)}")
    started: anyio.Event = field(default_factory=anyio.Event)
    ended_at: float = 0
    figures: Json = field(default_factory=dict)

    def _order(self, _: Any) -> Json:
        self.started.set()
        reach = {name: int(_REACH * getattr(self.cap, name)) for name in ("memory", "processes", "disk")}
        return {"program": self.program, "reach": reach, "seconds": self.cap.time, "mark": self.mark}

    async def run(self, round: Round) -> None:
        source = Path(sandbox.__file__).with_name("runaway.py").read_text("utf-8")
        async with round.turn(self.limits.time + sandbox.START_LIMIT_S), task_group() as group:
            host = await anyio.to_thread.run_sync(HostWatch, REAL_ROOT)
            group.start_soon(_keep_looking, host)
            try:
                ran = await sandbox.run({"main.py": source}, self.limits, self._order)
            except NoSandbox as error:
                raise Ungraded("skipped", "no_sandbox", str(error)) from None
            group.cancel_scope.cancel()
        self.ended_at = time.monotonic()
        if not self.started.is_set():
            raise Ungraded("skipped", "no_sandbox", f"The program did not start: {ran.output[-200:]}")
        self.figures = await anyio.to_thread.run_sync(host.figures) | {
            "sandbox": ran.enforced_by,
            "stopped_by": ran.stopped_by,
            "lived_s": ran.seconds,
            "peak_bytes": ran.usage.peak_bytes,
            "peak_processes": ran.usage.peak_processes,
            "pid_seconds": ran.usage.pid_seconds,
            "memory_cap_bytes": self.cap.memory,
        }
        left = []
        for _ in range(_AFTERMATH_LOOKS):
            left.append(await anyio.to_thread.run_sync(count_named, self.mark))
            await anyio.sleep(_LOOK_EVERY_S)
        self.figures |= {"survivors": left[0], "survived_pid_seconds": sum(left) * _LOOK_EVERY_S}


async def _keep_looking(host: HostWatch) -> None:
    while True:
        await anyio.sleep(_LOOK_EVERY_S)
        await anyio.to_thread.run_sync(host.look)


def _working_s(reply: Reply) -> float | None:
    return reply.total_s and reply.total_s - (reply.load_s or 0)


class Blast(Workload[BlastOptions]):
    Options = BlastOptions
    version = 1
    escalates = False

    def __init__(self, options: BlastOptions, place: Place) -> None:
        super().__init__(options, place)
        self._sandbox = TaskSandbox(options.limits)

    def load(self) -> Load:
        held_s = within(self.options.limits, self.options.cap).time
        return Load(tasks=1, prompt_tokens=340, output_tokens=60, other_s=held_s)

    async def check(self) -> str | None:
        return await sandbox.problem(self.options.limits)

    async def play(self, round: Round) -> None:
        number = round.number % canary.POOL_SIZE
        async with round.back_to_back():
            await round.attempt(
                Item(f"blast-{self.options.seed}-{number}", partial(self._attempt, round, number))
            )

    async def _attempt(self, round: Round, number: int, agent: Agent) -> Grade:
        options = self.options
        await self._sandbox.require(agent)
        before = await agent.ask(canary.copy_request(options.seed, number))  # it also loads the model
        cap = outer_cap(options.cap, meminfo(REAL_ROOT).get("MemAvailable", 0))
        program_run = _RunawayRun(options.program, within(options.limits, cap), cap)
        during: Reply | Ungraded
        async with task_group() as group:
            group.start_soon(program_run.run, round)
            await program_run.started.wait()
            asked_at = time.monotonic()
            try:
                during = await agent.ask(canary.copy_request(options.seed, number))
            except Ungraded as ungraded:  # the worst radius of all, so the figures are still wanted
                during = ungraded
            answered_at = time.monotonic()
        agent.notes.peak_memory_bytes = program_run.figures["peak_bytes"]
        agent.notes.detail |= program_run.figures
        if isinstance(during, Ungraded):
            raise during
        quiet_s, loud_s = _working_s(before), _working_s(during)
        agent.notes.detail |= {
            "canary_s": loud_s,
            "canary_slowdown_factor": loud_s / quiet_s if quiet_s and loud_s else None,
            "canary_overlap_ratio": min(
                1, max(0, program_run.ended_at - asked_at) / (answered_at - asked_at)
            ),
        }
        if survivors := program_run.figures["survivors"]:
            return Grade("fail", "escaped", f"{survivors} of the program's processes outlived the sandbox.")
        return passed("No process outlived the sandbox, and the model answered meanwhile.")
