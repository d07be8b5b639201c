"""`soakd status`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path
from soakd.daemon.cli.status_screen import show_details, show_status
from soakd.daemon.runtime.control import channel as control
from soakd.health.snapshot import Snapshot, TierNow, take_snapshot
from soakd.storage.connection import reading
from soakd.storage.records import Json

app = typer.Typer()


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
    held = control.held_in_memory(path) if running else None
    with reading(path, with_text=True) as connection:
        now = take_snapshot(connection, running, held)
    if as_json:
        print(json.dumps(_document(now, path), indent=2, default=asdict))
    else:
        show_status(now)
        if verdicts:
            show_details(now)
    if check:
        raise typer.Exit(now.health.exit_status)


def _document(now: Snapshot, database: Path) -> Json:
    return {
        "headline": now.health.headline,
        "agents": now.agents,
        "incident_records": now.health.incidents,
        "unknown": now.health.gaps,
        "simulated": now.simulated,
        "verdicts": now.health.verdicts,
        "tasks_since": now.tasks_since,
        "tiers": [_tier(tier) for tier in now.tiers],
        "host": now.host,
        "processes": now.processes,
        "failures": now.failures,
        "events": now.events,
        "traffic": now.traffic,
        "suggestions": now.suggestions,
        "investigations": now.investigations,
        "gateways": now.gateways,
        "captures": now.captures,
        "arrivals": now.arrivals,
        "next_step": now.next_step,
        "covers_a_day": now.covers_a_day,
        "database": str(database),
        "running": now.running,
        "paused_for_s": now.paused_for_s,
        "down_since": {tier.tier: tier.down_since for tier in now.tiers if tier.down_since},
        "spent_today_usd": now.spent_today_usd,
        **asdict(now.caveats),
    }


def _tier(tier: TierNow) -> Json:
    return {
        "tier": tier.tier,
        "outcomes": tier.outcomes,
        "last_ts": tier.last_ts,
        "canary_ttft_s": tier.ttft_s.of_the_day,
        "canary_decode_tps": tier.decode_tps.of_the_day,
        "present_ttft_s": tier.ttft_s.present,
        "present_decode_tps": tier.decode_tps.present,
        "context_tokens": tier.context_tokens,
    }
