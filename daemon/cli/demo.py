"""`soakd demo`."""

import shlex
import socket
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import anyio
import typer
from rich.console import Console
from rich.progress import Progress

from soakd.common.errors import SoakdError
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path
from soakd.daemon.config import find_config
from soakd.daemon.demo import DEFAULT_DATABASE, simulate
from soakd.daemon.demo.story import DemoPace, Story
from soakd.daemon.demo.verdicts import store_verdicts
from soakd.daemon.gateway.settings import listen_on
from soakd.daemon.runtime.web.server import serving, url_of
from soakd.daemon.runtime.web.site import Site

app = typer.Typer()
_PORT = 9731

FEWEST_DAYS, MOST_DAYS = 0.1, 1000


@app.command()
def demo(
    days: Annotated[float, typer.Option(help="How long the simulated run lasted.")] = 30,
    serve: Annotated[bool, typer.Option("--serve", help="Then serve its page, until Ctrl-C.")] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help=f"On 127.0.0.1, for --serve. By default {_PORT}, or a free one."),
    ] = None,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write a simulated run that ends now, to see what soakd finds in one."""
    if not FEWEST_DAYS <= days <= MOST_DAYS:
        raise SoakdError(f"--days must be from {FEWEST_DAYS} to {MOST_DAYS}.")
    if database is None and (serve or find_config(config) is None):
        database = DEFAULT_DATABASE
    path = database_path(config, database)
    listening = _listen(port) if serve else None
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        writing, judging = progress.add_task("Simulating", total=1), progress.add_task("Judging", total=1)
        story = Story(time.time(), days)
        simulate(path, story, DemoPace(), on_progress=lambda done: progress.update(writing, completed=done))
        incidents = store_verdicts(path, on_progress=lambda done: progress.update(judging, completed=done))
    print(f"Simulated {days:g} days; none of it was measured. In them, soakd finds:")
    for incident in sorted(incidents, key=lambda incident: incident.closed_ts is not None):
        if incident.resolution != "merged":
            print(f"  {'over' if incident.closed_ts else 'open'}  {incident.title}")
    if listening:
        with listening, suppress(KeyboardInterrupt):
            anyio.run(_serve, path, listening)
        return
    print(f"See it all with: soakd report --database {shlex.quote(str(path))} --output report.html")
    if database is None:
        print("This is your config's database. Delete it before `soakd run`, which refuses a simulation.")


def _listen(port: int | None) -> socket.socket:
    try:
        return listen_on("127.0.0.1", _PORT if port is None else port)
    except OSError:
        if port is None:  # the first gateway has the same one
            return _listen(0)
        raise SoakdError(f"Cannot listen on port {port}. Choose another with --port.") from None


async def _serve(database: Path, listening: socket.socket) -> None:
    async with serving(Site(database, None), listening):
        print(f"Open {url_of(listening)}/ in a browser. Ctrl-C stops it.", flush=True)
        await anyio.sleep_forever()
