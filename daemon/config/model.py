"""The tables of the config file."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from soakd.daemon.config.cron import mean_interval_s
from soakd.daemon.config.gateway import GatewayConfig
from soakd.daemon.config.listening import ListenAddress
from soakd.daemon.config.notify import NotifyConfig
from soakd.daemon.config.tier import THIS_MACHINE, TierConfig
from soakd.daemon.support.fields import (
    AnyCase,
    Arguments,
    Duration,
    LocalPath,
    Name,
    OneOrMore,
    Pattern,
    Section,
    Share,
    Size,
    mistake_at,
    plain_key,
    suggestion,
    with_plain_keys,
)
from soakd.daemon.support.plugins import PluginError
from soakd.daemon.workloads.table import WORKLOADS, UnreadOptions
from soakd.storage.traces import DEFAULT_LIMIT_BYTES

RESERVED_NAMES = ("soakd", "host")


class HostConfig(Section):
    #: How often the host and the watches are sampled.
    every: Duration = 30
    #: Where `proc/` and `sys/` are, such as a container's host mount.
    root: LocalPath = Path("/")
    #: With less memory available, local tasks are skipped. Default: 5% of RAM, at most 512 MiB.
    min_available: Size | None = None


class WatchConfig(Section):
    #: A systemd unit, whose processes are followed.
    unit: str | None = None
    #: A regular expression for command lines. Descendants are followed too.
    match: Pattern | None = None
    #: Leaves out matches that listen elsewhere. Two servers of one other user need a `unit` each.
    port: Annotated[int, Field(ge=1, le=65535)] | None = None
    #: A folder, whose files, bytes and scan time are counted. No file is opened, and no link followed.
    path: LocalPath | None = None
    #: The command that restarts this server.
    restart: Arguments | None = None
    #: Only say when it would restart.
    restart_dry_run: bool = False

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, (self.unit, self.match, self.path))) != 1:
            raise ValueError("needs exactly one of `unit`, `match` (a process tree) and `path` (a folder)")
        if self.port and not self.match:
            raise mistake_at("port", "narrows a `match`, and this watch has none")
        if self.restart and self.path:
            raise mistake_at("restart", "is for a server, and this watches a folder")
        return self


class Arm(Section):
    """A workload with one set of options, which stand beside the table's own keys."""

    #: Its options stand in the same table.
    workload: str
    options: SerializeAsAny[Section]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any, info: ValidationInfo) -> Any:
        if not isinstance(table, dict):
            return table
        table = with_plain_keys(table)
        name = plain_key(str(table.get("workload", "")))
        if name not in WORKLOADS:
            problem = f"{table['workload']!r} is not known." if name else "is missing."
            raise mistake_at("workload", f"{problem} {suggestion(name, WORKLOADS)}")
        own_keys = cls.model_fields.keys() - {"options"}
        given = {key: value for key, value in table.items() if key not in own_keys}
        own = {key: value for key, value in table.items() if key in own_keys} | {"workload": name}
        try:
            options = WORKLOADS[name].Options.shape_for(given)
        except PluginError as error:
            return own | {"options": UnreadOptions(problem=str(error))}
        for key in given.keys() - options.model_fields.keys():
            raise mistake_at(
                key, f"unknown key. {suggestion(key, [*sorted(own_keys), *options.model_fields])}"
            )
        return own | {"options": options.model_validate(given, context=info.context)}


class ScheduleConfig(Arm):
    #: One name, or a list.
    tiers: OneOrMore[str]
    #: The interval. The first round comes at once.
    every: Duration | None = None
    #: In place of `every`: five fields in local time, or `@hourly`, `@daily`, `@weekly`, `@monthly` or
    #: `@yearly`. Sunday is 0 and 7, and a day with a weekday means either.
    cron: str | None = None
    #: `each` gives every tier the same items. `escalate` tries them in order until one passes, except for the
    #: canary and the conversation.
    route: Annotated[Literal["each", "escalate"], AnyCase] = "each"

    @field_validator("cron")
    @classmethod
    def _valid_cron(cls, line: str) -> str:
        mean_interval_s(line)
        return line

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.every is None) == (self.cron is None):
            raise mistake_at("every", 'give one of `every` and `cron`, such as every = "10m"')
        if len(set(self.tiers)) < len(self.tiers):
            raise mistake_at("tiers", "names a tier twice")
        if (
            self.route == "escalate"
            and not isinstance(self.options, UnreadOptions)
            and not WORKLOADS[self.workload].escalates
        ):
            raise mistake_at("route", f'{self.workload} follows each tier by itself: use "each"')
        return self

    @cached_property
    def interval_s(self) -> float:
        return self.every or mean_interval_s(self.cron or "")


class Config(Section):
    #: Keep it off network filesystems.
    database: Annotated[LocalPath, Field(validate_default=True)] = Path("soakd.db")
    #: The address of the page and of `/metrics`. Port 0 takes a free one.
    listen: ListenAddress = ("127.0.0.1", 9730)
    #: The share of any hour that tasks may take on one machine. All intervals are lengthened by one factor to
    #: fit. `init` writes 0.10.
    max_busy: Annotated[Share, Field(gt=0)] | None = None
    #: Whether to measure more after a change.
    investigate: bool = True
    #: Room for traces; the oldest passes go first. Figures are kept for ever.
    max_text: Size = DEFAULT_LIMIT_BYTES
    host: HostConfig = Field(default_factory=HostConfig)
    tiers: dict[Name, TierConfig] = Field(default_factory=dict)
    watch: dict[Name, WatchConfig] = Field(default_factory=dict)
    schedules: dict[Name, ScheduleConfig] = Field(default_factory=dict)
    gateways: dict[Name, GatewayConfig] = Field(default_factory=dict)
    notify: NotifyConfig = Field(default_factory=NotifyConfig)

    @model_validator(mode="after")
    def _gateways_stand_apart(self) -> Self:
        taken = {"listen": self.listen}
        for name, gateway in self.gateways.items():
            for key in (key for key, address in taken.items() if gateway.shares_port_with(address)):
                raise mistake_at(f"gateways.{name}.listen", f"is the same as `{key}`: choose another port")
            taken[f"gateways.{name}.listen"] = gateway.listen
            called = {f"gateways.{other}": table.url for other, table in self.gateways.items()}
            called |= {
                f"tiers.{tier}": table.base_url for tier, table in self.tiers.items() if not table.embedded
            }
            for key in (key for key, url in called.items() if gateway.answers_at(url)):
                raise mistake_at(
                    f"{key}.url",
                    f"is the address of the gateway {name}, which is only for your agent. "
                    "Give the server's own address here",
                )
        return self

    @model_validator(mode="after")
    def _names_resolve(self) -> Self:
        for name, schedule in self.schedules.items():
            for tier in set(schedule.tiers) - self.tiers.keys():
                raise mistake_at(
                    f"schedules.{name}.tiers", f"there is no tier {tier!r}. {suggestion(tier, self.tiers)}"
                )
        for name, settings in self.tiers.items():
            if settings.watch and settings.watch not in self.trees:
                hint = suggestion(settings.watch, self.trees)
                raise mistake_at(f"tiers.{name}.watch", f"no process tree is watched by that name. {hint}")
            if name in RESERVED_NAMES or (settings.embedded and name in self.watch):
                raise mistake_at(f"tiers.{name}", "that name is taken: choose another")
        for name in self.watch.keys() & RESERVED_NAMES:
            raise mistake_at(
                f"watch.{name}", "soakd watches that by itself: remove it, or choose another name"
            )
        return self

    @property
    def trees(self) -> dict[str, WatchConfig]:
        return {name: watch for name, watch in self.watch.items() if not watch.path}

    def tree_of(self, tier: str) -> str | None:
        """The name of the process tree that serves a tier."""
        settings, trees = self.tiers[tier], self.trees
        if settings.embedded:
            return tier
        if settings.watch or settings.machine_name(tier) != THIS_MACHINE:
            return settings.watch
        only = next(iter(trees)) if len(trees) == 1 and not settings.billed else None
        return next((name for name in (tier, settings.api) if name in trees), only)
