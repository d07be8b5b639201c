"""A simulated run, written through the same storage code as a real one."""

from collections.abc import Callable
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.common.units import DAY
from soakd.daemon.demo.attempts import CONTEXT_TOKENS, SimulatedTasks
from soakd.daemon.demo.investigations import SimulatedInvestigations
from soakd.daemon.demo.machine import SimulatedHost, happenings
from soakd.daemon.demo.notes import SimulatedNotes
from soakd.daemon.demo.story import DemoPace, SimulatedTier, Story, ticks
from soakd.daemon.demo.traffic import SimulatedTraffic
from soakd.daemon.demo.workloads import Workloads
from soakd.storage import queries, traces
from soakd.storage.connection import reading
from soakd.storage.files import beside
from soakd.storage.records import State
from soakd.storage.traits import ORDINARY, stored_traits
from soakd.storage.writer import Writer

DEFAULT_DATABASE = Path("soakd-demo.db")  # where there is no config
DAYS_BETWEEN_PRUNINGS = 2


def simulate(
    path: Path, story: Story, pace: DemoPace, *, on_progress: Callable[[float], None] = lambda _: None
) -> None:
    """Replaces an earlier simulation at `path`, and refuses a database with real rows."""
    _clear(path)
    with Writer(path) as writer:
        attempts = SimulatedTasks(story, writer.next_task_id)
        machine, workloads = SimulatedHost(story, pace), Workloads(attempts, pace)
        traffic, notes = SimulatedTraffic(story, pace), SimulatedNotes(story, pace)
        with reading(path) as connection:
            traits = stored_traits(connection)
        control = next(run for run, _ in workloads.runs if traits.get(run.workload, ORDINARY).control)
        investigations = SimulatedInvestigations(
            pace, control.name, traits[control.workload], happenings(story)
        )
        writer.write(
            [
                State(key=queries.SIMULATED_KEY, value={"days": story.span_s / DAY}),
                *(_tier_state(tier) for tier in pace.tiers),
                *(State(key=f"schedule/{run.name}", value=run.state()) for run, _ in workloads.runs),
                *traffic.state(),
                notes.state(),
                *happenings(story),
            ]
        )
        for day, start in enumerate(ticks(story.start, DAY, story.start, story.end), 1):
            end = min(start + DAY, story.end)
            workloads.run(start, end)
            samples, work = list(machine.samples(start, end)), attempts.take()
            writer.write([*samples, *work, *investigations.follow(work), *traffic.calls(start, end)])
            writer.write(list(notes.rounds(start, end)))
            if day % DAYS_BETWEEN_PRUNINGS == 0 or end == story.end:
                writer.prune_text(traces.DEFAULT_LIMIT_BYTES)
            on_progress(story.progress(end))


def _clear(path: Path) -> None:
    with Writer(path), reading(path) as connection:
        if not queries.is_simulated(connection):
            if queries.has_records(connection):
                raise SoakdError(
                    f"{path} holds real measurements, and was left as it is. "
                    "Give the demo a file of its own: soakd demo --database demo.db"
                )
            return
    for suffix in ("-wal", "-shm", ""):
        beside(path, suffix).unlink(missing_ok=True)


def _tier_state(tier: SimulatedTier) -> State:
    local = tier.watch is not None
    value = {
        "api": tier.api,
        "model": tier.model,
        "url": tier.url,
        "local": local,
        "watch": tier.watch,
        "context": CONTEXT_TOKENS if local else None,
        "max_output_tokens": 512,
        "daily_budget": tier.daily_budget,
        "price": tier.price,
    }
    return State(key=f"tier/{tier.name}", value=value)
