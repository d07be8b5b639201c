"""The machine is someone's working server: when soakd waits, and when it leaves work undone."""

import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import anyio

from soakd.daemon.config.model import HostConfig
from soakd.daemon.recorder import Recorder
from soakd.daemon.samplers.memory import meminfo
from soakd.daemon.scheduling.machine import Machine, Progress, Shift
from soakd.daemon.scheduling.pause import PAUSE_KEY, paused_for_s
from soakd.daemon.tiers.config import THIS_MACHINE
from soakd.daemon.tiers.tier import Tier
from soakd.daemon.units import MIB, MINUTE, format_size
from soakd.daemon.workloads.base import Ungraded
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import HostSample

# After this one call goes ahead, marked contended: a server that is busy for ever may be a hung one.
PATIENCE_S = 30 * MINUTE
_LOOK_AGAIN_S = (0.25, 15)
_WORTH_AN_EVENT_S = MINUTE


@dataclass
class Surroundings:
    """What all work shares. It outlasts a reload."""

    recorder: Recorder
    host: HostConfig
    machines: defaultdict[str, Machine] = field(default_factory=lambda: defaultdict(Machine))
    progress: Progress = field(default_factory=Progress)
    latest_host: HostSample | None = None


def memory_shortage(host: HostConfig) -> str | None:
    memory = meminfo(host.root)
    floor = (
        min(512 * MIB, memory.get("MemTotal", 0) / 20) if host.min_available is None else host.min_available
    )
    if (available := memory.get("MemAvailable")) is None or available >= floor:
        return None
    return f"Only {format_size(available)} of memory is available; soakd works above {format_size(floor)}."


def refuse_if_harmful(tier: Tier, around: Surroundings) -> None:
    if tier.local and (shortage := memory_shortage(around.host)):
        raise Ungraded("skipped", "low_memory", shortage)
    free_ram = meminfo(around.host.root).get("MemAvailable") if tier.local else None
    host = around.latest_host if tier.local else None
    free_vram = host.gpu_total_bytes - (host.gpu_used_bytes or 0) if host and host.gpu_total_bytes else None
    if victim := tier.shared.residents.at_risk(tier.config.model, tier.server.facts, free_ram, free_vram):
        raise Ungraded(
            "skipped", "would_evict", f"Loading {tier.config.model} could evict {victim}, which is in use."
        )


async def wait_out_pause(around: Surroundings) -> None:
    while remaining_s := paused_for_s(around.recorder.state(PAUSE_KEY)):
        await anyio.sleep(min(remaining_s, 1))  # short, since the pause may be lifted


@asynccontextmanager
async def tier_turn(tier: Tier, shift: Shift, around: Surroundings) -> AsyncIterator[None]:
    """A turn that starts once the tier is neither paused, nor backing off, nor serving its owner."""
    if shift.holds(tier.machine):
        yield
        return
    while True:
        async with shift.turn(machine := tier.machine, tier.name):
            wait_s = min(paused_for_s(around.recorder.state(PAUSE_KEY)), 1) or tier.health.hold_s
            if machine is tier.machine and not wait_s and not (wait_s := await _give_way_s(tier, around)):
                yield
                return
        await shift.step_aside(wait_s)


async def _give_way_s(tier: Tier, around: Surroundings) -> float:
    facts = await tier.look()
    tier.shared.residents.before_call(facts)
    now = time.monotonic()
    waited_s = now - (tier.giving_way_since or now)
    # What keeps a hung server busy is our own last call.
    if not facts.busy or tier.health.hung or waited_s > PATIENCE_S:
        tier.giving_way_since = None
        return 0
    tier.giving_way_since = tier.giving_way_since or now
    if waited_s > _WORTH_AN_EVENT_S and tier.announced_giving_way != tier.giving_way_since:
        tier.announced_giving_way = tier.giving_way_since
        around.recorder.event(
            EventKind.GIVING_WAY, tier.name, "The server is busy with other work; soakd waits."
        )
    shortest, longest = _LOOK_AGAIN_S
    return min(max(shortest, waited_s / 4), longest)


@asynccontextmanager
async def local_turn(shift: Shift, around: Surroundings, limit_s: float) -> AsyncIterator[None]:
    """A turn on this machine, for work other than a call."""
    machine = around.machines[THIS_MACHINE]
    async with shift.turn(machine):
        if shortage := memory_shortage(around.host):
            raise Ungraded("skipped", "low_memory", shortage)
        started = time.monotonic()
        try:
            with around.progress.within(limit_s):
                yield
        finally:
            shift.spend(machine, time.monotonic() - started)
