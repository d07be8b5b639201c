"""The tiers and process trees of a running plan."""

import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from soakd.daemon.config import Config
from soakd.daemon.config.model import WatchConfig
from soakd.daemon.config.tier import THIS_MACHINE
from soakd.daemon.engine.supervisor import Engine, Engines
from soakd.daemon.execution.machine.leases import Machines
from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.execution.tiers.tier import Tier
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.ports import on_port
from soakd.daemon.samplers.trees import Finder, Tree, alone, in_unit, matching


def finder(watch: WatchConfig) -> Finder:
    find = in_unit(watch.unit) if watch.unit else matching(watch.match or "")
    return on_port(watch.port, find) if watch.port else find


class TierPool:
    """A tier is made when it is first needed, so one that nothing lists is never started or called."""

    def __init__(self, config: Config, recorder: Recorder, machines: Machines, engines: Engines) -> None:
        self.in_use: dict[str, Tier] = {}
        self.trees: dict[str, Tree] = {}
        self._config, self._recorder, self._machines, self._engines = config, recorder, machines, engines
        self._asked_as = defaultdict[str, dict[str, tuple[str, str]]](dict)
        for machine in machines.values():
            machine.pace.demands.clear()
        machines[THIS_MACHINE].pace.max_busy = config.max_busy
        self._add_tree("soakd", REAL_ROOT, alone(os.getpid))
        for name, watch in config.trees.items():
            self._add_tree(name, config.host.root, finder(watch))

    def _add_tree(self, name: str, root: Path, find: Finder) -> None:
        recorder = self._recorder
        self.trees[name] = Tree(name, root, find, recorder.state(f"tree/{name}"), recorder.next_runner_id)

    def watch_store(self, schedule: str, pid: Callable[[], int | None]) -> None:
        """Under its schedule's name, and only while it runs."""
        if schedule not in self.trees and schedule not in self._config.tiers:
            self._add_tree(schedule, REAL_ROOT, lambda table: table.with_descendants(alone(pid)(table)))
            self.trees[schedule].is_expected = lambda: pid() is not None

    def tier(self, name: str) -> Tier:
        if name not in self.in_use:
            self.in_use[name] = self._new_tier(name)
        return self.in_use[name]

    def _new_tier(self, name: str) -> Tier:
        config = self._config.tiers[name]
        engine: Engine | None = None
        if settings := config.engine(name):
            started = engine = self._engines.start(settings)
            self._add_tree(name, REAL_ROOT, alone(lambda: started.running.pid if started.running else None))
        machine = self._machines[config.machine_name(name)]
        machine.pace.max_busy = self._config.max_busy if config.private else None
        return Tier(
            name,
            config,
            machine=machine,
            asked_as={} if engine else self._asked_as[config.base_url.removesuffix("/v1")],
            tree=self.trees.get(self._config.tree_of(name) or ""),
            engine=engine,
            recorder=self._recorder,
            host_root=self._config.host.root,
        )
