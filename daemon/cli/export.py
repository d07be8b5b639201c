"""`soakd export`: the history for Prometheus, the dashboards, and a copy of the database."""

import math
import sys
import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.units import parse_duration
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path, output_option
from soakd.exporters.backups.archive import copy_database
from soakd.exporters.grafana import write_stack
from soakd.exporters.metrics.backfill import DEFAULT_INSTANCE, DEFAULT_JOB, BackfillSummary, write_openmetrics
from soakd.exporters.output import replacing

STANDARD_OUTPUT = ("-", "/dev/stdout")

group = typer.Typer(
    help="Write the history for Prometheus, the dashboards, or a copy of the database.", no_args_is_help=True
)
app = typer.Typer()
app.add_typer(group, name="export")


@group.command()
def openmetrics(
    output: Annotated[
        Path,
        output_option("The file to write, or - to print."),
    ],
    job: Annotated[str, typer.Option(help="The `job` label that your scrape adds.")] = DEFAULT_JOB,
    instance: Annotated[str, typer.Option(help="The `instance` label that it adds.")] = DEFAULT_INSTANCE,
    until: Annotated[
        str | None, typer.Option(help="Stop at this time (2027-01-14 09:00), or this long ago (3h).")
    ] = None,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write the history for `promtool tsdb create-blocks-from openmetrics`."""
    if not job or not instance:
        raise SoakdError("--job and --instance cannot be empty.")
    end = math.inf if until is None else _moment(until)
    source, target = database_path(config, database), {"job": job, "instance": instance}
    if str(output) in STANDARD_OUTPUT:
        written = write_openmetrics(source, sys.stdout, target, end)
    else:
        with replacing(output, source) as scratch, scratch.open("w", encoding="utf-8") as file:
            written = write_openmetrics(source, file, target, end)
    _advise(written, output, bounded=until is not None, instance=instance)


def _moment(text: str) -> float:
    try:
        return time.time() - parse_duration(text.removesuffix(" ago"))
    except ValueError:
        try:
            return datetime.fromisoformat(text).timestamp()
        except ValueError:
            raise SoakdError(
                f"--until takes a time such as '2027-01-14 09:00' or '3h', not {text!r}."
            ) from None


def _advise(written: BackfillSummary, output: Path, *, bounded: bool, instance: str) -> None:
    first, last = (
        time.strftime("%Y-%m-%d %H:%M", time.localtime(ts)) for ts in (written.first_ts, written.last_ts)
    )
    lines = [
        f"Wrote {written.samples:,} samples, from {first} to {last}. Import them with:",
        f"  promtool tsdb create-blocks-from openmetrics --max-block-duration=162h {output} PROMETHEUS_DATA",
    ]
    if not bounded:
        lines.append(
            "That suits a new Prometheus. For one that already holds data, export again with --until: "
            "at least 3h ago, and before its first scrape of soakd."
        )
    if written.simulated and instance == DEFAULT_INSTANCE:
        lines.append("This data is simulated. Pass --instance demo to keep it apart from a real daemon's.")
    typer.echo("\n".join(lines), err=True)


@group.command()
def grafana(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write the files.")],
    force: Annotated[bool, typer.Option("--force", help="Replace config files that differ, too.")] = False,
) -> None:
    """Write the dashboards, provisioning, Prometheus config, alert rules and compose file."""
    for path in write_stack(folder, force=force):
        typer.echo(f"Kept {path}, which differs from this release's. --force replaces it.", err=True)
    typer.echo(f"Wrote the dashboards and their stack to {folder}. To start it:")
    typer.echo(f"  docker compose -f {folder / 'compose.yaml'} up -d")


@group.command(name="database")
def backup(
    output: Annotated[Path, output_option("The file to write.")],
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write a consistent copy of the database alone, even during a run. See also `soakd backup`."""
    copy_database(database_path(config, database), output)
    typer.echo(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB).")
