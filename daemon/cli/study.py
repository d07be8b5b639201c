"""`soakd study`."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from soakd.analysis.studies.baseline import baseline_decision, changes_since, describe_changes
from soakd.analysis.studies.judges import JUDGES
from soakd.common.errors import SoakdError
from soakd.common.formatting import format_duration
from soakd.daemon.cli.formats import FormatOption, OutputOption, chosen_format, deliver
from soakd.daemon.cli.long_runs import in_each_format, keep_copies, progress, tell
from soakd.daemon.cli.options import ConfigOption, duration, existing_config
from soakd.daemon.studies.file import bundled, load_study
from soakd.daemon.studies.provenance import provenance
from soakd.daemon.studies.request import statement, study_request
from soakd.daemon.studies.runner import StudyRunner
from soakd.daemon.studies.sizing import Step
from soakd.daemon.studies.temporary_daemon import some_daemon
from soakd.exporters.study import StudyReport, read_baseline

app = typer.Typer()


@app.command()
def study(
    name: Annotated[str | None, typer.Argument(help="A bundled study, or the path of your own file.")] = None,
    list_: Annotated[bool, typer.Option("--list", help="Name the bundled studies.")] = False,
    length: Annotated[str, typer.Option("--for", help="The most time that it may take.")] = "2h",
    quick: Annotated[bool, typer.Option("--quick", help="Every arm, once for each seed.")] = False,
    tier: Annotated[list[str] | None, typer.Option(help="Repeat for several. Default: the first.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(help="An earlier run's JSON report. Fail if a figure has moved.")
    ] = None,
    fresh: Annotated[bool, typer.Option("--fresh", help="Do not resume an interrupted run.")] = False,
    format_: FormatOption = None,
    output: OutputOption = None,
    config: ConfigOption = None,
) -> None:
    """Sweep one variable now, and end in a decision."""
    if list_ or not name:
        for each, path in bundled().items():
            print(f"{each:14}{load_study(path).question}")
        return
    config_path, settings = existing_config(config)
    asked = study_request(name, settings, tiers=tier or [], for_s=duration(length), quick=quick)
    earlier = read_baseline(baseline, asked.name) if baseline else None
    tell(f"Database: {settings.database}")
    with some_daemon(config_path, settings.database):
        runner = StudyRunner(asked, settings, fresh=fresh)
        if runner.resumed:
            tell(f"Resuming, with {len(runner.agenda.done)} trials done. --fresh starts again.")
        for line in [*asked.remarks, *statement(asked, settings, runner.agenda, runner.left_s())]:
            tell(line)
        try:
            with _progress(runner) as show:
                runner.complete(show)
        except KeyboardInterrupt:
            raise SoakdError("Interrupted. The same command resumes the study.") from None
    options = ["--for", length, *["--quick"] * quick, *(f"--tier={each}" for each in asked.tiers)]
    results = runner.results
    since = None if earlier is None else changes_since(results, earlier)
    changes = describe_changes(since)
    report = StudyReport(
        name=asked.name,
        question=asked.study.question,
        results=results,
        findings=JUDGES[asked.study.judge].findings(results),
        remarks=runner.remarks,
        moved=changes,
        models={each: settings.tiers[each].model for each in asked.tiers},
        baseline_decision=None if earlier is None else baseline_decision(since),
        receipt=provenance(runner, settings, shlex.join(["soakd", "study", name, *options])),
    )
    texts = in_each_format(report)
    stem = keep_copies(texts, f"{asked.name}-{runner.run}", settings.database)
    tell(f"Saved {stem}.md, .html (with plots) and .json (for --baseline).")
    deliver(texts[chosen_format(format_, output)], output, settings.database)
    if not any(row.figures.get("reliability") for row in results.rows):
        raise SoakdError("No task of the study was graded.")
    if earlier is not None and changes != []:
        nothing = f"{baseline} has no tier, arm and items in common with this run."
        raise SoakdError("\n".join(["Moved since the baseline:", *changes]) if changes else nothing)


@contextmanager
def _progress(runner: StudyRunner) -> Iterator[Callable[[Step], None]]:
    agenda = runner.agenda
    with progress() as update:

        def show(step: Step) -> None:
            ahead = agenda.forecast(runner.left_s())
            done, left = len(agenda.done), format_duration(round(min(agenda.cost_s(ahead), runner.left_s())))
            text = f"trial {done + 1} of about {done + max(1, len(ahead))}, {left} left: {step.arm.name}"
            update(text, done, done + len(ahead))

        yield show
