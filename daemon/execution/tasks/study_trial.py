"""The daemon's side of a study: one arm on one tier, for a few rounds."""

import asyncio
import time
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import anyio
from pydantic import ValidationError

from soakd.common.errors import SoakdError
from soakd.common.units import MINUTE
from soakd.daemon.config.model import Arm, Config, WatchConfig
from soakd.daemon.execution.admission import Admission
from soakd.daemon.execution.machine import waiting
from soakd.daemon.execution.machine.leases import Shift
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tasks.round import Labels, LadderRound
from soakd.daemon.execution.tiers.pool import TierPool, finder
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.samplers import files
from soakd.daemon.samplers.processes import ProcessTable, footprint
from soakd.daemon.support.fields import explain
from soakd.daemon.workloads.base import Agent, Grade, Item, Place, Result, Ungraded, Workload, fingerprint
from soakd.daemon.workloads.replayed_call import ReplayedCall, ReplayOptions
from soakd.daemon.workloads.table import build_workload
from soakd.storage.files import beside
from soakd.storage.records import Json, Recall, Record
from soakd.storage.studies import CACHE_HIT_KEY, REPETITION_KEY, RUN_KEY
from soakd.storage.traits import ORDINARY, Traits, traits_record

LAST_ROUND_KEY = "last_round"
_KEPT_S = 10 * MINUTE
_OWNERS_REST_S = 30  # longer than most tools take
_own_workloads: dict[Place, Workload[Any]] = {}


@dataclass(frozen=True, kw_only=True)
class Trial:
    study: str
    run: str
    arm: str
    number: int
    tier: str
    table: Json  # the workload and its options
    folder: str  # that its paths are relative to
    first_round: int = 0
    rounds: int = 1
    server: Json | None = None  # to weigh it: a `[watch]` table that finds it, or empty for the tier's own
    is_replay: bool | None = None  # the table then holds a captured call, as `ReplayOptions`

    @property
    def schedule(self) -> str:
        return f"study:{self.study}"


def scratch_folder(database: Path, study: str) -> Path:
    return beside(database, ".state") / ".studies" / study


@dataclass
class _StudyRound(LadderRound):
    """Marks its tasks with their run, and keeps probes of a store out of the long record."""

    marks: Json = field(default_factory=dict)
    probes: list[bool] = field(default_factory=list)
    traits: Traits = ORDINARY

    async def record(self, *records: Record) -> None:
        self.probes += [r.retrieved for r in records if isinstance(r, Recall) and r.retrieved is not None]
        await super().record(*(record for record in records if not isinstance(record, Recall)))

    async def attempt(self, item: Item) -> Result:
        async def marked(agent: Agent) -> Grade:
            try:
                return await item.attempt(agent)
            finally:
                agent.notes.detail |= self.marks
                if self.probes:
                    agent.notes.detail["retrieved_ratio"] = fmean(self.probes)
                if self.traits.is_cache_hit(item.arm):
                    agent.notes.detail[CACHE_HIT_KEY] = True

        return await super().attempt(replace(item, attempt=marked))


async def run_trial(
    trial: Trial, shift: Shift, tiers: TierPool, config: Config, admission: Admission, recorder: Recorder
) -> Json | None:
    """For a replay, returns what the database may not hold."""
    if trial.tier not in config.tiers:
        raise SoakdError(f"The running daemon has no tier {trial.tier!r}. Reload it, with SIGHUP.")
    name, workload = _workload(trial, config)
    await recorder.commit(traits_record(name, workload.traits))
    labels = Labels(trial.schedule, name, workload.version, study=trial.study, arm=trial.arm)
    tier = tiers.tier(trial.tier)
    await shift.step_aside(0, waiting.engine(tier.name))
    await tier.wait_until_started()
    waited = bool(trial.is_replay) and await _until_owner_rests(tier, shift, admission)
    shift.go_on()
    rounds = [
        _StudyRound(trial.first_round + n, [tier], labels, shift, admission, recorder, traits=workload.traits)
        for n in range(trial.rounds)
    ]
    sizes = {} if trial.server is None else await anyio.to_thread.run_sync(_sizes, tier, trial.server, config)
    try:
        # Rounds in a row count on the server's cache, which a scheduled task in between would empty.
        async with rounds[0].back_to_back() if trial.rounds > 1 else nullcontext():
            for round in rounds:
                round.marks = sizes | {
                    RUN_KEY: trial.run,
                    REPETITION_KEY: trial.number,
                    LAST_ROUND_KEY: round is rounds[-1],
                }
                await workload.play(round)
    except Ungraded as ungraded:
        raise SoakdError(ungraded.grade.explanation) from None
    finally:
        shift.leave()
    return (
        {"reply": workload.reply, "waited_for_owner": waited} if isinstance(workload, ReplayedCall) else None
    )


async def _until_owner_rests(tier: Tier, shift: Shift, admission: Admission) -> bool:
    """A long prompt between two calls of the owner's turn would cost them their cache. Says if it waited."""
    use, rest_s, waited = admission.server(tier).use, min(tier.config.wait_for_idle, _OWNERS_REST_S), False
    while (wait_s := use.last_at + rest_s - time.monotonic()) > 0:
        waited = True
        await shift.step_aside(min(wait_s, 1), waiting.rest(tier.name))
    return waited


def _workload(trial: Trial, config: Config) -> tuple[str, Workload[Any]]:
    """With its name. A task file is read once for a run, and not for each trial."""
    try:
        if trial.is_replay:
            return "prompts", ReplayedCall(ReplayOptions(**trial.table), Place(trial.schedule, Path()))
        arm = Arm.model_validate(trial.table, context={"folder": Path(trial.folder)})
    except ValidationError as error:
        raise explain(trial.study, error) from None
    folder = scratch_folder(config.database, trial.study) / fingerprint((trial.run, trial.tier, trial.table))
    place = Place(trial.schedule, folder)
    if (workload := _own_workloads.get(place)) is None:
        workload = build_workload(arm.workload, arm.options, place)
        if workload.own_use:
            _own_workloads[place] = workload
            asyncio.get_running_loop().call_later(_KEPT_S, _own_workloads.pop, place, None)
    return arm.workload, workload


def _sizes(tier: Tier, watch: Json, config: Config) -> Json:
    """Mapped files count here, since the weights are most of what a model takes."""
    find = finder(WatchConfig(**watch)) if watch else tier.tree.refresh if tier.tree else None
    root = tier.tree.root if tier.tree and not watch else config.host.root
    held = footprint(find(ProcessTable(root)) if find else [])
    return {
        "memory_bytes": files.total([held.held_bytes, held.file_bytes]),
        "model_bytes": tier.server.facts.model_bytes,
    }
