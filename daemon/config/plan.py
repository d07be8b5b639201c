"""A config, made ready to run. A reload builds a new plan, and only then lets go of the old one."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from soakd.common.errors import SoakdError
from soakd.daemon.config import Config, load_config
from soakd.daemon.providers.endpoint import Endpoint
from soakd.daemon.providers.table import APIS
from soakd.daemon.workloads.base import Place, Workload
from soakd.daemon.workloads.table import build_workload
from soakd.daemon.workloads.task_files.once import reading_each_once
from soakd.storage.files import STATE_SUFFIX, beside


def _paid_tier_beside(embedder: Endpoint, config: Config) -> str | None:
    """As behind a proxy that holds the key. A server that also has an unbudgeted tier may be a local one."""
    if len(APIS[embedder.api].servers) == 1:  # that one says by itself which of its models are hosted
        return None
    root = embedder.base_url.removesuffix("/v1")
    tiers = {name: tier for name, tier in config.tiers.items() if tier.base_url.removesuffix("/v1") == root}
    return next(iter(tiers), None) if all(tier.daily_budget is not None for tier in tiers.values()) else None


@dataclass(frozen=True)
class Plan:
    """Building one reads the task files and keys, and changes nothing."""

    path: Path
    config: Config
    workloads: dict[str, Workload[Any]]

    @classmethod
    def load(cls, path: Path) -> "Plan":
        config = load_config(path)
        folder = beside(config.database, STATE_SUFFIX)
        with reading_each_once():
            workloads = {
                name: build_workload(schedule.workload, schedule.options, Place(name, folder / name))
                for name, schedule in config.schedules.items()
            }
        for name, workload in workloads.items():
            if workload.embedder and (paid := _paid_tier_beside(workload.embedder, config)):
                raise SoakdError(
                    f"{path}: schedules.{name}.embedder: it shares a server with the paid tier {paid}, and "
                    "cannot be held to a budget. Use a local embedder, at its own address."
                )
            remote = [tier for tier in config.schedules[name].tiers if config.tiers[tier].may_be_remote]
            if remote and workload.holds_owners_text:
                raise SoakdError(
                    f"{path}: schedules.{name}.tiers: {remote[0]} is remote or paid for, and the file holds "
                    "your agent's own calls. To send them there, add send_to_remote = true."
                )
            apis = [config.tiers[tier].api for tier in config.schedules[name].tiers]
            if problem := workload.problem_with(apis):
                raise SoakdError(f"{path}: schedules.{name}.{problem}")
        return cls(path, config, workloads)

    @property
    def scheduled_tiers(self) -> list[str]:
        wanted = {tier for schedule in self.config.schedules.values() for tier in schedule.tiers}
        return [name for name in self.config.tiers if name in wanted]

    def require_secrets(self) -> None:
        """All that the daemon needs."""
        self.require_keys(self.scheduled_tiers)
        try:
            self.config.notify.read_urls()
            self.config.notify.read_heartbeat_url()
        except SoakdError as error:
            raise SoakdError(f"{self.path}: notify: {error}") from None

    def require_keys(self, tiers: list[str]) -> None:
        for name in tiers:
            try:
                self.config.tiers[name].target()
            except SoakdError as error:
                raise SoakdError(f"{self.path}: tiers.{name}.api_key_env: {error}") from None
