"""`soakd compare`."""

import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from soakd.analysis.studies.upgrade import UpgradeResult, compare_sides
from soakd.common.errors import SoakdError
from soakd.common.formatting import count, dollars, format_duration, listing, moment
from soakd.daemon.cli.formats import FormatOption, OutputOption, TracesOption, chosen_format, deliver
from soakd.daemon.cli.long_runs import in_each_format, keep_copies, progress, tell
from soakd.daemon.cli.options import ConfigOption, duration, existing_config, past_moment
from soakd.daemon.config import Config
from soakd.daemon.config.plan import Plan
from soakd.daemon.studies.comparing.before_and_after import TierPast
from soakd.daemon.studies.comparing.replay import Replay
from soakd.daemon.studies.comparing.replay_report import report_of
from soakd.daemon.studies.comparing.two_tiers import TwoTiers
from soakd.daemon.studies.stopping import until_stopped
from soakd.daemon.studies.temporary_daemon import some_daemon
from soakd.daemon.support.fields import suggestion
from soakd.daemon.support.paths import expanded
from soakd.daemon.workloads.task_files import summary
from soakd.daemon.workloads.task_files.captured import CaptureFile, read_capture
from soakd.daemon.workloads.task_files.loading import TaskFile, read_task_file
from soakd.exporters.comparison import ComparisonReport
from soakd.exporters.comparison.replay_report import ReplayReport
from soakd.exporters.comparison.report import MOST_TRACED_FLIPS
from soakd.storage import queries, traces
from soakd.storage.connection import reading
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Passage
from soakd.storage.tier_advice import advice_record

app = typer.Typer()
_EXIT_STATUSES = {"take": 0, "no_difference": 0, "dont": 1, "cannot_tell": 3}
_COULD_NOT_RUN = 2  # not 1, which says "worse"
_USUAL_LENGTH = "30m"


@app.command()
def compare(
    old: Annotated[str, typer.Argument(help="The tier that you have now.")],
    new: Annotated[str | None, typer.Argument(help="The tier that you might take.")] = None,
    at: Annotated[
        str | None,
        typer.Option(
            help='For one tier: a time, a span ago, "last", or words from a recorded change or a note.'
        ),
    ] = None,
    length: Annotated[
        str | None,
        typer.Option(
            "--for",
            help="The most time to take: 30m, or for a capture as long as it needs. "
            "With --at, how much after it counts (3d).",
        ),
    ] = None,
    tasks: Annotated[
        Path | None,
        typer.Option(help="A file of `soakd capture`, or any task file, in place of the schedules' tasks."),
    ] = None,
    send_to_remote: Annotated[
        bool,
        typer.Option("--send-to-remote", help="Let captured calls go to a tier that is remote or paid for."),
    ] = False,
    format_: FormatOption = None,
    traces: TracesOption = False,
    output: OutputOption = None,
    config: ConfigOption = None,
) -> None:
    """Should I take this upgrade? Exits 0 for not worse, 1 for worse, and 3 for cannot tell."""
    try:
        path, settings = existing_config(config)
        for tier in filter(None, (old, new)):
            if tier not in settings.tiers:
                raise SoakdError(f"There is no tier {tier!r}. {suggestion(tier, settings.tiers)}")
        if (new is None) == (at is None) or old == new:
            raise SoakdError("Name two different tiers, or one tier and --at WHEN.")
        if (tasks := tasks and expanded(tasks)) and not new:
            raise SoakdError("--tasks takes two tiers, and no --at.")
        if tasks and output and output.resolve() == tasks.resolve():
            raise SoakdError(f"{output} is the task file. Choose another --output.")
        tell(f"Database: {settings.database}")
        report: ComparisonReport | ReplayReport
        if new and tasks and (capture := read_capture(tasks)):
            for_s = duration(length) if length else None
            report = _replay(path, (old, new), capture, for_s, traces=traces, may_leave=send_to_remote)
        elif new:
            file = read_task_file(tasks) if tasks else None
            report = _two_tiers(path, old, new, duration(length or _USUAL_LENGTH), traces, file)
        else:
            report = _before_and_after(
                settings, old, at or "", duration(length) if length else math.inf, traces
            )
        deliver(
            in_each_format(report)[chosen_format(format_, output)],
            output,
            settings.database,
            is_private=traces,
        )
    except (SoakdError, OSError) as error:
        tell(f"soakd: {error}")
        raise typer.Exit(_COULD_NOT_RUN) from None
    if output:
        tell(report.decision)
    raise typer.Exit(_EXIT_STATUSES[report.found.answer])


def _two_tiers(
    path: Path, old: str, new: str, for_s: float, with_traces: bool, file: TaskFile | None
) -> ComparisonReport:
    plan = Plan.load(path)
    plan.require_keys([old, new])
    database = plan.config.database
    with some_daemon(path, database):
        run = TwoTiers(plan, old, new, for_s, file)
        for warning in summary.warnings(file) if file else ():
            tell(warning)
        work = listing(
            [*(f"{count(len(own.places), 'task')} of {own.name}" for own in run.own), "the canary"]
        )
        tell(
            f"It runs {work} on both tiers in turn, until the answer is clear, "
            f"for at most {format_duration(for_s)}."
        )
        for name in (old, new):
            if (tier := plan.config.tiers[name]).billed:
                limit = (
                    f"at most {dollars(tier.daily_budget)} a day"
                    if tier.daily_budget is not None
                    else "with no budget"
                )
                tell(f"{name} is paid for: {limit}.")
        with progress() as update:
            found = run.complete(
                lambda rounds: update(
                    f"round {rounds + 1}, at most {format_duration(round(run.log.left_s()))} left",
                    for_s - run.log.left_s(),
                    for_s,
                )
            )
    sides = [run.servers[name].side() for name in (old, new)]
    report = ComparisonReport(
        found=found,
        old=sides[0],
        new=sides[1],
        subject=f"{old} beside {new}",
        remarks=run.remarks,
        traces=_traces(database, found) if with_traces else None,
    )
    tell(f"Saved {keep_copies(in_each_format(report), f'compare-{run.run}', database)}.md, .html and .json.")
    return report


def _replay(
    path: Path,
    tiers: tuple[str, str],
    file: CaptureFile,
    for_s: float | None,
    *,
    traces: bool,
    may_leave: bool,
) -> ReplayReport:
    plan = Plan.load(path)
    config = plan.config
    if not may_leave and (remote := [name for name in tiers if config.tiers[name].may_be_remote]):
        raise SoakdError(
            f"{remote[0]} is remote or paid for, and {file.path.name} holds your agent's own calls. "
            "To send them there, add --send-to-remote."
        )
    plan.require_keys([*tiers])
    for sentence in file.left_out.sentences():
        tell(sentence)
    with some_daemon(path, config.database):
        run = Replay(plan, *tiers, file, may_leave=may_leave)
        with progress() as update, until_stopped():
            run.complete(
                for_s,
                tell,
                lambda done, calls, left_s: update(
                    f"call {done + 1} of {calls}, about {format_duration(math.ceil(left_s))} left",
                    done,
                    calls,
                ),
            )
        report = report_of(run, config, with_traces=traces)
        # Copies go into backups, so they never hold the calls' text.
        stem = keep_copies(in_each_format(replace(report, texts=None)), f"compare-{run.run}", config.database)
        if advice := report.advice():
            with suppress(SoakdError):
                run.log.note(f"A replay of captured calls ended. {report.decision}", [advice_record(advice)])
    tell(f"Saved {stem}.md, .html and .json{', without the text of any call' * traces}.")
    return report


def _before_and_after(
    config: Config, tier: str, at: str, for_s: float, with_traces: bool
) -> ComparisonReport:
    with reading(config.database, with_text=True) as connection:
        past = TierPast(connection, config, tier)
        ts, named = past_moment(at), ""
        if ts is None:
            change = past.change_called(at)
            is_hidden = change.kind == EventKind.NOTE and not with_traces
            ts, named = change.ts, f" ({'a note' if is_hidden else change.message.rstrip('.')})"
        sides = past.sides(ts, for_s)
        old, new = past.side("before", sides.old), past.side("after", sides.new)
        is_simulated = bool(queries.state(connection, queries.SIMULATED_KEY))
    found = compare_sides(sides)
    remarks = ["The two sides ran at different times, so anything else that changed then counts too."]
    if found.answer == "cannot_tell":
        remarks.append("It reads stored tasks and calls only. Leave soakd running, and ask again later.")
    return ComparisonReport(
        found=found,
        old=old,
        new=new,
        subject=f"{tier} before and after {moment(ts)}{named}",
        remarks=remarks,
        traces=_traces(config.database, found) if with_traces else None,
        is_simulated=is_simulated,
    )


def _traces(database: Path, found: UpgradeResult) -> dict[int, list[Passage]]:
    with reading(database, with_text=True) as connection:
        ids = (task_id for flip in found.flips[:MOST_TRACED_FLIPS] for task_id in flip.task_ids)
        return {task_id: traces.read(connection, task_id) for task_id in ids}
