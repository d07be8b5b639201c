"""What a plan will cost the machine, its server's owner and the wallet, said before it has run."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

import anyio

from soakd.common.formatting import format_duration, format_size
from soakd.common.units import DAY
from soakd.daemon.config import Config
from soakd.daemon.config.plan import Plan
from soakd.daemon.config.tier import THIS_MACHINE, TierConfig
from soakd.daemon.execution.cost import energy_cost, tokens_usd
from soakd.daemon.execution.machine.pace import Demand, stretch
from soakd.daemon.execution.sharing import wording
from soakd.daemon.execution.tiers.pool import finder
from soakd.daemon.execution.tiers.server_view import ServerView
from soakd.daemon.execution.tiers.speed import Speed, guess_speed, remembered_speed
from soakd.daemon.providers.servers.llama_server import CACHE_VARIABLE
from soakd.daemon.providers.table import APIS
from soakd.daemon.runtime.investigations.bursts import has_bursts
from soakd.daemon.runtime.investigations.investigator import MOST_ROUNDS
from soakd.daemon.samplers.memory import meminfo
from soakd.daemon.samplers.processes import ProcessTable
from soakd.exporters.owner_cost import did_cost
from soakd.storage import queries
from soakd.storage.connection import reading, stored_revision
from soakd.storage.owner_cost import owner_cost


@dataclass
class Forecast:
    """One schedule on one tier."""

    tier: str
    tasks: float
    usd: float
    demand: Demand
    stretch: float = 1

    @property
    def interval_s(self) -> float:
        return max(self.demand.interval_s, self.demand.busy_s) * (self.stretch if self.demand.elastic else 1)

    @property
    def rounds_a_day(self) -> float:
        return DAY / self.interval_s


def forecast(plan: Plan, speeds: Mapping[str, Speed]) -> list[Forecast]:
    """A ladder is counted as if every item climbed all of it."""
    config, by_machine = plan.config, defaultdict[str, list[Forecast]](list)
    for name, schedule in config.schedules.items():
        if not plan.workloads[name].calls_models:
            continue
        load = plan.workloads[name].load()
        for tier in schedule.tiers:
            settings = config.tiers[tier]
            speed = speeds.get(tier, Speed()).or_else(guess_speed(settings))
            busy_s = speed.seconds(load.prompt_tokens, load.output_tokens)
            demand = Demand(
                busy_s, schedule.interval_s, not schedule.cron, plan.workloads[name].traits.control
            )
            sent_tokens = load.prompt_tokens + load.cached_tokens
            usd = tokens_usd(settings.price, sent_tokens, load.output_tokens) if settings.price else 0
            by_machine[settings.machine_name(tier)].append(Forecast(tier, load.tasks, usd, demand))
    for lanes in by_machine.values():
        for lane in lanes:
            factor = stretch((each.demand for each in lanes), config.max_busy, control=lane.demand.control)
            lane.stretch = factor if config.tiers[lane.tier].private else 1
    return [lane for lanes in by_machine.values() for lane in lanes]


async def impact(plan: Plan, speeds: Mapping[str, Speed]) -> list[str]:
    speeds = {
        name: speeds.get(name, Speed()).or_else(remembered_speed(settings))
        for name, settings in plan.config.tiers.items()
    }
    if not (lanes := forecast(plan, speeds)):
        return [
            "No model is called: soakd only samples the host and the watches, and runs any searches.",
            *await owner_lines(plan, speeds),
        ]
    lines = [_pace_line(plan, lanes, speeds)]
    for name in (name for name in plan.scheduled_tiers if any(lane.tier == name for lane in lanes)):
        settings, own = plan.config.tiers[name], [lane for lane in lanes if lane.tier == name]
        if settings.billed:
            lines.append(_spend_line(name, settings, sum(lane.usd * lane.rounds_a_day for lane in own)))
        elif settings.private:
            loading = _loading(settings, min(lane.interval_s for lane in own))
            lines.append(f"  {name}: {settings.model} {loading}. {await _cache(plan, name)}")
        busy_s = sum(lane.demand.busy_s * lane.rounds_a_day for lane in own)
        if settings.price and (energy := energy_cost(settings.price, busy_s, None)):
            lines.append(f"  {name}: at the watts you state, its energy costs {_usd(energy.usd)} a day.")
    lines += [*await owner_lines(plan, speeds), *_burst_lines(plan, lanes)]
    if not any(plan.config.tiers[name].billed for name in plan.scheduled_tiers):
        lines.append("  No scheduled tier is paid for by the token, so the expected spend is $0.")
    return lines


def _pace_line(plan: Plan, lanes: list[Forecast], speeds: Mapping[str, Speed]) -> str:
    local = [lane for lane in lanes if plan.config.tiers[lane.tier].machine_name(lane.tier) == THIS_MACHINE]
    busy = min(1, sum(lane.demand.busy_s / lane.interval_s for lane in local))
    tasks = float(f"{sum(lane.tasks * lane.rounds_a_day for lane in lanes):.2g}")
    limit = "no limit" if plan.config.max_busy is None else f"max_busy is {plan.config.max_busy:.0%}"
    measured = all(speeds.get(lane.tier, Speed()).decode_tps for lane in local)
    share = "under 1%" if 0 < busy < 0.01 else f"{busy:.0%}"
    pace = f"about {tasks:,.0f} tasks" if tasks >= 1.5 else "at most one task"
    line = f"Expect {pace} a day, with this machine busy {share} of the time ({limit})."
    if (factor := max(lane.stretch for lane in lanes)) >= 1.1:
        line += f" For that, intervals stretch {factor:.1f}×."
    return line if measured else f"{line} This is a guess from model sizes, until speeds are measured."


def _burst_lines(plan: Plan, lanes: list[Forecast]) -> list[str]:
    config = plan.config
    rounds_s = [
        lane.demand.busy_s
        for lane in lanes
        if lane.demand.control and has_bursts(config.tiers[lane.tier], lane.demand.interval_s)
    ]
    if not config.investigate or not rounds_s:
        return []
    limit = "" if config.max_busy is None else ", within max_busy"
    return [
        f"  At the start and after a change, a burst adds up to {MOST_ROUNDS} canary rounds on a tier "
        f"({format_duration(MOST_ROUNDS * max(rounds_s))} of work{limit}). "
        "`investigate = false` turns that off."
    ]


def _usd(usd: float) -> str:
    return f"about ${usd:,.2f}" if usd >= 0.005 else "under $0.01"


def _spend_line(name: str, settings: TierConfig, usd: float) -> str:
    line = f"  {name}: expected spend is {_usd(usd)} a day"
    if (budget := settings.daily_budget) is None:
        return f"{line}, with no budget."
    if usd > budget:
        return (
            f"{line}. Warning: the budget of ${budget:g} would run out {format_duration(DAY * budget / usd)} "
            "into each day. Raise it, or slow the pace."
        )
    if settings.price and tokens_usd(settings.price, 0, settings.max_output_tokens) > budget:
        return (
            f"{line}. Warning: one reply of `max_output_tokens` could cost more than the budget of "
            f"${budget:g}, so calls that allow one are skipped. Lower that cap."
        )
    return f"{line}, of a budget of ${budget:g}."


def _loading(settings: TierConfig, interval_s: float) -> str:
    if not (keep_alive_s := APIS[settings.api].keep_alive_s):
        return "stays loaded" if settings.embedded else "stays loaded as long as its server keeps it"
    if interval_s < keep_alive_s(settings.keep_alive):
        return f"is kept loaded by this pace (a task every {format_duration(interval_s)})"
    return f"unloads between tasks ({format_duration(interval_s)} apart), so each starts cold"


async def _cache(plan: Plan, name: str) -> str:
    config, settings = plan.config, plan.config.tiers[name]
    cap = settings.prompt_cache if settings.embedded else await _server_cache_bytes(plan, name)
    available = meminfo(config.host.root).get("MemAvailable")
    if cap == 0:
        return "It keeps no old prompts, so its prompt cache cannot outgrow RAM."
    if cap is None or available is None:
        return "Whether its prompt cache could outgrow RAM is not known."
    room = f"the {format_size(available)} of RAM available"
    if 0 < cap < available:
        return f"Its prompt cache stops at {format_size(cap)}, within {room}."
    size = "unlimited" if cap < 0 else f"up to {format_size(cap)}"
    return (
        f"Warning: its prompt cache ({size}) could outgrow {room}. "
        f"Cap it with {APIS[settings.api].cache_setting}."
    )


async def _server_cache_bytes(plan: Plan, name: str) -> int | None:
    config, settings = plan.config, plan.config.tiers[name]
    if settings.machine_name(name) != THIS_MACHINE:
        return None
    members = []
    if tree := config.tree_of(name):
        with suppress(OSError):
            members = await anyio.to_thread.run_sync(
                finder(config.trees[tree]), ProcessTable(config.host.root)
            )
    if caps := [cap for process in members if (cap := process.prompt_cache_bytes()) is not None]:
        return caps[0]
    if len(APIS[settings.api].servers) != 1:
        return None
    view = ServerView(settings.api, None)
    if not (version := (await view.look(settings.target())).version) or not view.kind:
        return None
    return view.kind.default_prompt_cache_bytes(
        version, members[0].variable(CACHE_VARIABLE) if members else None
    )


async def owner_lines(plan: Plan, speeds: Mapping[str, Speed]) -> list[str]:
    config = plan.config
    shared = [name for name in plan.scheduled_tiers if config.tiers[name].is_shared]
    return [
        f"  {name}: {await _may_cost(config, name, speeds[name])} {_did_cost(config, name)}".rstrip()
        for name in shared
    ]


async def _may_cost(config: Config, name: str, speed: Speed) -> str:
    tier = config.tiers[name]
    view = ServerView(tier.api, None)
    facts = await view.look(tier.target())
    return wording.may_cost(
        tier.wait_for_idle,
        tier.visits_a_day,
        reread_s=speed.or_else(guess_speed(tier)).seconds(1000, 0),
        tells_use=view.is_unreachable or facts.use_marks is not None,
    )


def _did_cost(config: Config, name: str) -> str:
    if not stored_revision(config.database):
        return ""
    with reading(config.database) as connection:
        if not queries.state(connection, f"server/{name}"):
            return ""
        return did_cost(owner_cost(connection, name))
