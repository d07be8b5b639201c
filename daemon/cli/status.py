"""`soakd status`."""

import json
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path
from soakd.daemon.cli.status_screen import show_details, show_status
from soakd.daemon.execution.admission import paused_for_s
from soakd.daemon.runtime.control import channel as control
from soakd.exporters.caveats import caveats
from soakd.health.state import present_time, stored_health
from soakd.storage import queries
from soakd.storage.connection import reading
from soakd.storage.gaps import PAUSE_KEY
from soakd.storage.overview import overview
from soakd.storage.records import HostSample, Incident, Json
from soakd.storage.scope import SERVER_PREFIX
from soakd.storage.spending import spent_by_tier

app = typer.Typer()

_ANSWER_LIMIT_S = 3


@app.command()
def status(
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    verdicts: Annotated[
        bool, typer.Option("--verdicts", help="Add every verdict, and the latest failures and events.")
    ] = False,
    check: Annotated[
        bool,
        typer.Option(
            "--check",
            help="Exit 0 when all is clear, 1 with an open incident, and 3 when something is unknown.",
        ),
    ] = False,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Show the open incidents, and the state of the run now."""
    path = database_path(config, database)
    running = control.is_running(path)
    held = _from_daemon(path) if running else {}
    with reading(path, with_text=True) as connection:
        now, ts = overview(connection), present_time(connection)
        health = stored_health(connection, running, [Incident(**each) for each in held.get("incidents", ())])
        held_back = caveats(connection, ts)
        servers = queries.states(connection, SERVER_PREFIX)
        live: Json = {
            "database": str(path),
            "running": running,
            "paused_for_s": paused_for_s(queries.state(connection, PAUSE_KEY)),
            "down_since": {
                tier: state["down_since"] for tier, state in servers.items() if state.get("down_since")
            },
            "spent_today_usd": spent_by_tier(connection),
        }
    now = replace(
        now, verdicts=health.verdicts, host=HostSample(**held["host"]) if held.get("host") else now.host
    )
    if as_json:
        found = {"headline": health.headline, "incident_records": health.incidents, "unknown": health.gaps}
        print(json.dumps(found | asdict(now) | live | asdict(held_back), indent=2, default=asdict))
    else:
        show_status(health, now, live, ts, held_back.lines)
        if verdicts:
            show_details(health, now)
    if check:
        raise typer.Exit(health.exit_status)


def _from_daemon(database: Path) -> Json:
    """It knows more than the database while that cannot be written. One of an older release refuses."""
    with suppress(SoakdError, OSError):
        if connection := control.connect(database):
            connection.settimeout(_ANSWER_LIMIT_S)
            return next(control.exchange(connection, {"command": "health"}), {})
    return {}
