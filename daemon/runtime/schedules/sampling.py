"""Runs the samplers on their timers."""

import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from soakd.common.units import HOUR, MINUTE
from soakd.daemon.config import Config
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.execution.machine.leases import Machine, Shift
from soakd.daemon.execution.machine.pace import WINDOW_S
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.pool import TierPool
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.servers.table import model_name
from soakd.daemon.runtime.periodic import every
from soakd.daemon.runtime.schedules.isolation import Isolation
from soakd.daemon.samplers import disk as folders
from soakd.daemon.samplers.files import Counter
from soakd.daemon.samplers.gpu import Gpu
from soakd.daemon.samplers.memory import sandbox_kills
from soakd.daemon.samplers.probe import probe
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.samplers.table import host_readers
from soakd.daemon.samplers.trees import Tree
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import FolderSample, HostSample, ProcessSample, Record, Runner

_SCAN_LIMIT_S = 10 * MINUTE
_SAMPLES_PER_PROBE = 10
_SHORTEST_PROBE_INTERVAL_S = 1
_REST_PER_SECOND_OF_WORK = 10


class Sampling:
    def __init__(
        self, config: Config, tiers: TierPool, recorder: Recorder, machine: Machine, host: HostState
    ) -> None:
        self._config, self._tiers, self._recorder = config, tiers, recorder
        self._machine, self._host = machine, host
        readers = host_readers(config.host.root, config.database)
        host.gpu = next(reader for reader in readers.values() if isinstance(reader, Gpu))
        self._reads = {name: reader.read for name, reader in readers.items()}
        self._isolation = Isolation(recorder)
        self._sandbox_kills = Counter()
        self._throttling_reported = -float("inf")

    async def run(self) -> None:
        interval_s, recorder = self._config.host.every, self._recorder
        async with anyio.create_task_group() as group:
            group.start_soon(every, interval_s, self._sample_host, recorder)
            group.start_soon(every, interval_s, self._sample_expected_trees, recorder)
            for tier in self._tiers.in_use.values():
                if tier.engine and not tier.engine.settled.is_set():
                    group.start_soon(self._sample_once_started, tier)
            for name, watch in self._config.watch.items():
                if watch.path:
                    scan = partial(self._sample_folder, name, watch.path)
                    group.start_soon(every, interval_s, scan, recorder, _REST_PER_SECOND_OF_WORK)
            await anyio.sleep(interval_s)  # the first probe would time soakd's own start
            probe_interval_s = max(_SAMPLES_PER_PROBE * interval_s, _SHORTEST_PROBE_INTERVAL_S)
            await every(probe_interval_s, self._probe, recorder)

    async def _sample_once_started(self, tier: Tier) -> None:
        await tier.wait_until_started()
        if tier.tree:
            await self._sample_trees([tier.tree])

    async def _sample_host(self) -> None:
        values: dict[str, Any] = {"ts": time.time()}
        for reading in (await self._isolation.each(self._reads)).values():
            values |= {key: _rounded(key, value) for key, value in reading.items() if value is not None}
        sample = HostSample(**values, busy_ratio=self._machine.pace.busy_s() / WINDOW_S)
        self._note_host_events(sample)
        self._host.latest = sample
        self._recorder.add(sample)  # in one commit with the other samples of this moment

    def _note_host_events(self, sample: HostSample) -> None:
        recorder, previous = self._recorder, self._host.latest
        own_kills = self._sandbox_kills.growth(sandbox_kills(self._config.host.root)) or 0
        if (kills := (sample.oom_kills or 0) - int(own_kills)) > 0:
            recorder.event(EventKind.OOM_KILL, "host", f"The kernel killed for lack of memory ({kills}×).")
        if sample.throttles and time.monotonic() - self._throttling_reported > 6 * HOUR:
            self._throttling_reported = time.monotonic()
            recorder.event(EventKind.THROTTLED, "host", "The CPU was throttled for heat.")
        if previous and previous.gpu_total_bytes and not sample.gpu_total_bytes:
            recorder.event(
                EventKind.GPU_TELEMETRY_LOST, "host", "GPU telemetry lost: its memory cannot be read."
            )

    async def _sample_expected_trees(self) -> None:
        await self._sample_trees([tree for tree in self._tiers.trees.values() if tree.is_expected()])

    async def _sample_trees(self, trees: list[Tree]) -> None:
        tables = {tree.root: ProcessTable(tree.root) for tree in trees}
        named = {f"process tree {tree.name}": tree for tree in trees}
        reads = {name: partial(tree.sample, tables[tree.root]) for name, tree in named.items()}
        for name, records in (await self._isolation.each(reads)).items():
            tiers = [tier for tier in self._tiers.in_use.values() if tier.tree is named[name]]
            await _complete_from_server(records, tiers)
            self._recorder.add(*records)

    async def _sample_folder(self, name: str, path: Path) -> None:
        sample = await self._isolation.one(f"folder {name}", partial(folders.scan, name, path), _SCAN_LIMIT_S)
        self._recorder.add(sample or FolderSample(ts=time.time(), name=name))

    async def _probe(self) -> None:
        async with Shift("probe", urgent=True, paced=False).lease(self._machine):
            sample = await self._isolation.one("the probe", probe, MINUTE)
        if sample:
            await self._recorder.commit(sample)


async def _complete_from_server(records: Sequence[Record], tiers: list[Tier]) -> None:
    """Adds what only the server can tell about its processes."""
    targets = [(tier.server.kind, target) for tier in tiers if (target := tier.target)]
    known = next(((kind, target) for kind, target in targets if kind), None)
    for record in records:
        if isinstance(record, ProcessSample) and record.processes and known:
            with suppress(CallError):
                claims = await known[0].claims(known[1])
                record.loaded_models, record.server_vram_bytes = claims.models, claims.vram_bytes
                record.doubled_model = claims.doubled_model
        elif isinstance(record, Runner) and record.model and targets:
            record.model = await model_name(
                targets[0][1], record.model, [tier.config.model for tier in tiers]
            )


def _rounded(name: str, value: float) -> float:
    return round(value) if "_bytes" in name else value
