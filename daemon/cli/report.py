"""`soakd report`."""

import math
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.daemon.cli.formats import (
    FormatOption,
    OutputOption,
    ReportFormat,
    TracesOption,
    chosen_format,
    deliver,
)
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path, past_moment
from soakd.daemon.config import find_config
from soakd.daemon.demo import DEFAULT_DATABASE
from soakd.daemon.runtime.control import channel as control
from soakd.exporters.report import contents, formats

app = typer.Typer()

_RENDERERS = {
    ReportFormat.MD: formats.as_markdown,
    ReportFormat.HTML: formats.as_html,
    ReportFormat.JSON: formats.as_json,
}


@app.command()
def report(
    format_: FormatOption = None,
    since: Annotated[
        str | None,
        typer.Option(help="Look only at the last 7d, or from 2027-01-14. Baselines start there too."),
    ] = None,
    traces: TracesOption = False,
    output: OutputOption = None,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Judge the run afresh: what is degrading, since when, and why."""
    start = _start(since) if since else -math.inf
    if database is None and DEFAULT_DATABASE.exists() and find_config(config) is None:
        database = DEFAULT_DATABASE
    path = database_path(config, database)
    running = control.is_running(path)
    held = control.held_in_memory(path) if running else None
    built = contents.build(path, start, running=running, unsaved=held, with_traces=traces)
    deliver(_RENDERERS[chosen_format(format_, output)](built), output, path, is_private=traces)


def _start(since: str) -> float:
    if (start := past_moment(since)) is None:
        raise SoakdError(f'--since takes a span such as "7d", or a date such as 2027-01-14, not {since!r}.')
    return start
