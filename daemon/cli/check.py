"""`soakd check`."""

import sys
import time
from contextlib import nullcontext
from subprocess import SubprocessError
from typing import Annotated

import anyio
import typer

from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration, format_size
from soakd.common.terminal import one_line, say
from soakd.daemon.cli.options import ConfigOption, existing_config
from soakd.daemon.config import Config
from soakd.daemon.config.model import WatchConfig
from soakd.daemon.config.plan import Plan
from soakd.daemon.execution.tiers.pool import finder
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.install.arrival_check import check_arrivals
from soakd.daemon.install.check_budget import CheckBudget
from soakd.daemon.install.tier_check import SampleCheck, TierCheck, TierTrial
from soakd.daemon.runtime.control.channel import borrowed_lease
from soakd.daemon.runtime.output.console import ConsoleDisplay
from soakd.daemon.runtime.plans.expected_cost import impact
from soakd.daemon.samplers import disk as folders
from soakd.daemon.samplers.processes import ProcessTable, footprint
from soakd.daemon.samplers.table import HostReader, host_readers
from soakd.daemon.support.secrets import scrub, verbatim_errors
from soakd.daemon.workloads.recall.stores.table import STORES
from soakd.daemon.workloads.table import WORKLOADS
from soakd.storage.connection import stored_revision

app = typer.Typer()


@app.command()
def check(
    traces: Annotated[
        bool, typer.Option("--traces", help="Print a server's errors word for word. They may quote a prompt.")
    ] = False,
    config: ConfigOption = None,
) -> None:
    """Validate the config and task files, try each tier and counter, and see if your agent's calls arrive."""
    plan = Plan.load(existing_config(config)[0])
    say(f"Config:   {plan.path} is valid.\nDatabase: {plan.config.database}")
    stored_revision(plan.config.database)
    with verbatim_errors() if traces else nullcontext():
        failed = anyio.run(_check, plan)
    _check_agents(plan.config)
    if failed:
        if not traces:
            say("With --traces, a server's errors are printed word for word.")
        raise SoakdError(f"Not generating: {', '.join(failed)}.")


def _line(mark: str, name: str, text: str) -> None:
    say(f"  {mark:<5} {name:<14} {one_line(scrub(text), 600)}")


def _check_agents(config: Config) -> None:
    if lines := list(check_arrivals(config)):
        say("\nYour agents")
    for mark, name, text in lines:
        first, *others = text.splitlines()
        _line(mark, name, first)
        for line in others:
            say(f"{'':<23}{line}")


async def _check(plan: Plan) -> list[str]:
    config = plan.config
    say("\nTiers")
    speeds = {name: await _check_tier(plan, name) for name in config.tiers}
    say("\nSchedules")
    for name, workload in plan.workloads.items():
        with verbatim_errors():  # of the user's own store, which has been asked nothing private
            problem = await workload.check()
        _line("warn" if problem else "ok", name, problem or f"{config.schedules[name].workload}, ready")
        for text in workload.reading:
            _line("", "", text)
        for text in workload.warnings:
            _line("warn", name, text)
    if plugins := [*WORKLOADS.survey(), *STORES.survey()]:
        say("\nPlug-ins")
    for name, works, text in plugins:
        _line("ok" if works else "warn", name, text)
    say("\nCounters")
    for name, reader in host_readers(config.host.root, config.database).items():
        _check_reader(name, reader)
    for name, watch in config.watch.items():
        _check_watch(name, watch, config)
    say("\n" + "\n".join(await impact(plan, {name: speed for name, speed in speeds.items() if speed})))
    return [name for name, speed in speeds.items() if speed is None]


async def _check_tier(plan: Plan, name: str) -> Speed | None:
    """None if it failed."""
    settings = plan.config.tiers[name]
    if settings.billed and name not in plan.scheduled_tiers:
        _line("skip", name, "It is paid for, and no schedule lists it, so it was not called.")
        return Speed()
    try:
        with borrowed_lease(plan.config.database, name):
            result = await _try(plan, name)
    except SoakdError as error:
        _line("FAIL", name, str(error))
        return None
    if result.is_over_budget:
        _line("skip", name, "What is left of today's budget does not cover a call.")
        return Speed()
    if (fault := result.reply.error) and not (fault.reason == "reasoning_only" and settings.billed):
        _line("FAIL", name, f"{fault.reason}: {fault.message}")
        return None
    if fault:
        _line("ok", name, "It reasons before it answers, so its calls will get all of `max_output_tokens`.")
    elif result.spared:
        _line("skip", name, f"Reachable, but loading it could evict {result.spared}, which is in use.")
    else:
        _line("ok", name, _describe(settings.model, result))
    for sample in result.samples:
        _show_sample(sample)
    return None if any(sample.error for sample in result.samples) else result.speed


async def _try(plan: Plan, name: str) -> TierCheck:
    config, budget = plan.config, None
    settings = config.tiers[name]
    if settings.daily_budget is not None and settings.price and settings.billed:
        budget = CheckBudget(config.database, name, settings.price, settings.daily_budget)
    own = {
        each: plan.workloads[each] for each, schedule in config.schedules.items() if name in schedule.tiers
    }
    on_download = ConsoleDisplay().download if sys.stdout.isatty() else lambda *_: None
    return await TierTrial(name, settings, own, budget).run(on_download)


def _show_sample(sample: SampleCheck) -> None:
    what = f"{sample.schedule}, with {'tools' if sample.with_tools else 'a JSON schema'}"
    if sample.is_over_budget:
        _line("skip", "", f"{what}: what is left of today's budget does not cover a call.")
    elif sample.error:
        _line("FAIL", "", f"{what}: {sample.error.message}")
    else:
        untried = sample.with_tools and not sample.made_a_call
        remarks = [*sample.remarks, *["The model called none, so no result was sent back."] * untried]
        _line("warn" if sample.remarks else "ok", "", " ".join([f"{what}: answered.", *remarks]))


def _describe(model: str, result: TierCheck) -> str:
    reply, speed = result.reply, result.speed
    facts = [
        f"{model} answered {'rightly' if result.right else 'wrongly, which is no fault of the set-up'}",
        reply.ttft_s and f"first token {format_duration(reply.ttft_s)}",
        speed.decode_tps and f"{speed.decode_tps:.0f} tokens/s",
        reply.prompt_tokens is None
        and "no token counts, so decode speed, truncation and exact cost are unknown",
    ]
    return f"{'; '.join(fact for fact in facts if isinstance(fact, str))}."


def _check_reader(name: str, reader: HostReader) -> None:
    try:
        reader.read()
        time.sleep(0.05)  # rates need two readings
        readable = [key for key, value in reader.read().items() if value is not None]
    except (OSError, ValueError, SubprocessError) as error:
        _line("warn", name, str(error))
        return
    _line(
        "ok" if readable else "none", name, ", ".join(readable) or "not readable here, and recorded as NULL"
    )


def _check_watch(name: str, watch: WatchConfig, config: Config) -> None:
    try:
        if watch.path:
            sample = folders.scan(name, watch.path)
            _line("ok", name, f"{sample.files} files, {format_size(sample.size_bytes or 0)}")
        elif members := finder(watch)(ProcessTable(config.host.root)):
            _line("ok", name, f"{len(members)} processes, {format_size(footprint(members).held_bytes or 0)}")
        else:
            _line("warn", name, "No process matches now.")
    except OSError as error:
        _line("warn", name, str(error))
