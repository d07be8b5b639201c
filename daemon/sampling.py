"""Runs the samplers on their timers. One that fails or hangs sinks nothing else."""

import threading
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import anyio

from soakd.daemon.config import Config
from soakd.daemon.fleet import Fleet
from soakd.daemon.providers.chat import CallError
from soakd.daemon.providers.inspection import OllamaModels, fetch
from soakd.daemon.samplers import folders
from soakd.daemon.samplers.probe import probe
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.samplers.table import host_readers
from soakd.daemon.samplers.trees import Tree
from soakd.daemon.scheduling.machine import Shift
from soakd.daemon.scheduling.pace import WINDOW_S
from soakd.daemon.terminal import one_line
from soakd.daemon.tiers.config import THIS_MACHINE
from soakd.daemon.tiers.courtesy import Surroundings
from soakd.daemon.units import HOUR, MINUTE
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import FolderSample, HostSample, ProcessSample

T = TypeVar("T")
_READ_LIMIT_S = 10
_SCAN_LIMIT_S = 10 * MINUTE
_SAMPLES_PER_PROBE = 10
_SHORTEST_PROBE_INTERVAL_S = 1
_REST_PER_SECOND_OF_WORK = 10


async def every(interval_s: float, work: Callable[[], Awaitable[object]], *, rest: float = 0) -> None:
    """On the monotonic clock, with no catching up. `rest` spaces out work that has grown slow."""
    while True:
        started = time.monotonic()
        await work()
        took_s = time.monotonic() - started
        await anyio.sleep(max(interval_s - took_s, rest * took_s, 0.001))


class Sampling:
    def __init__(self, config: Config, around: Surroundings, fleet: Fleet) -> None:
        self._config, self._around, self._fleet = config, around, fleet
        self._readers = host_readers(config.host.root, config.database)
        self._running: dict[str, threading.Event] = {}
        self._failing: set[str] = set()
        self._throttling_reported = -float("inf")

    async def run(self) -> None:
        interval_s = self._config.host.every
        async with anyio.create_task_group() as group:
            group.start_soon(every, interval_s, self._sample_host)
            group.start_soon(every, interval_s, self._sample_trees)
            for name, watch in self._config.watch.items():
                if watch.path:
                    scan = partial(self._sample_folder, name, watch.path)
                    group.start_soon(partial(every, interval_s, scan, rest=_REST_PER_SECOND_OF_WORK))
            await anyio.sleep(interval_s)  # the first probe would time soakd's own start
            await every(max(_SAMPLES_PER_PROBE * interval_s, _SHORTEST_PROBE_INTERVAL_S), self._probe)

    async def _isolated(self, name: str, work: Callable[[], T], limit_s: float = _READ_LIMIT_S) -> T | None:
        if name in self._running and not self._running[name].is_set():
            return None  # still hung: a second thread would only hang beside it
        self._running[name] = done = threading.Event()

        def run() -> T:
            try:
                return work()
            finally:
                done.set()

        try:
            with anyio.fail_after(limit_s):
                result = await anyio.to_thread.run_sync(run, abandon_on_cancel=True)
        except Exception as error:
            if name not in self._failing:
                message = f"Cannot sample {name}: {one_line(str(error)) or 'it does not answer'}"
                self._around.recorder.event(EventKind.SAMPLER_FAILED, "host", message)
            self._failing.add(name)
            return None
        self._failing.discard(name)
        return result

    async def _sample_host(self) -> None:
        values: dict[str, Any] = {"ts": time.time()}
        for name, reader in self._readers.items():
            reading = await self._isolated(name, reader.read) or {}
            values |= {key: _rounded(key, value) for key, value in reading.items() if value is not None}
        sample = HostSample(**values, busy_ratio=self._around.machines[THIS_MACHINE].pace.busy_s() / WINDOW_S)
        self._note_host_events(sample)
        self._around.latest_host = sample
        await self._around.recorder.commit(sample)

    def _note_host_events(self, sample: HostSample) -> None:
        recorder, previous = self._around.recorder, self._around.latest_host
        if sample.oom_kills:
            recorder.event(
                EventKind.OOM_KILL, "host", f"The kernel killed for lack of memory ({sample.oom_kills}×)."
            )
        if sample.throttles and time.monotonic() - self._throttling_reported > 6 * HOUR:
            self._throttling_reported = time.monotonic()
            recorder.event(EventKind.THROTTLED, "host", "The CPU was throttled for heat.")
        if previous and previous.gpu_total_bytes and not sample.gpu_total_bytes:
            recorder.event(
                EventKind.GPU_TELEMETRY_LOST, "host", "GPU telemetry lost: its memory cannot be read."
            )

    async def _sample_trees(self) -> None:
        trees = list(self._fleet.trees.values())
        tables = {tree.root: ProcessTable(tree.root) for tree in trees}
        for tree in trees:
            records = await self._isolated(
                f"process tree {tree.name}", partial(tree.sample, tables[tree.root])
            )
            if records and isinstance(sample := records[0], ProcessSample) and sample.processes:
                await self._add_server_claims(sample, tree)
            self._around.recorder.add(*records or ())
        await self._around.recorder.commit()

    async def _add_server_claims(self, sample: ProcessSample, tree: Tree) -> None:
        tiers = self._fleet.tiers.values()
        served = (tier for tier in tiers if tier.tree is tree and tier.server.facts.product == "Ollama")
        if not (target := next((tier.target for tier in served), None)):
            return
        try:
            listing = await fetch(target, "/api/ps", OllamaModels)
        except CallError:
            return
        if listing:
            sample.loaded_models = len(listing.models or ())
            sample.server_vram_bytes = sum(model.size_vram or 0 for model in listing.models or ())

    async def _sample_folder(self, name: str, path: Path) -> None:
        sample = await self._isolated(f"folder {name}", partial(folders.scan, name, path), _SCAN_LIMIT_S)
        await self._around.recorder.commit(sample or FolderSample(ts=time.time(), name=name))

    async def _probe(self) -> None:
        async with Shift("probe", urgent=True, paced=False).turn(self._around.machines[THIS_MACHINE]):
            sample = await self._isolated("the probe", probe, MINUTE)
        if sample:
            await self._around.recorder.commit(sample)


def _rounded(name: str, value: float) -> float:
    return round(value) if "_bytes" in name else value
