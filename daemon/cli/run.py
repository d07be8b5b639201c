"""`soakd run`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import anyio
import typer

from soakd.common.errors import SoakdError
from soakd.daemon.cli.options import ConfigOption, duration
from soakd.daemon.config import find_config, load_config
from soakd.daemon.config.loading import user_config
from soakd.daemon.config.plan import Plan
from soakd.daemon.runtime.gateways.children import GatewayChildren
from soakd.daemon.runtime.output.display import open_display
from soakd.daemon.runtime.process import Daemon
from soakd.storage.writer import Writer

app = typer.Typer()


@app.command()
def run(
    config: ConfigOption = None,
    length: Annotated[str | None, typer.Option("--for", help="Stop after this long, such as 10d.")] = None,
) -> None:
    """Run the daemon. With no config, write one first."""
    for_s = None if length is None else duration(length)
    display = open_display()
    path = find_config(config) or user_config()
    if config and not path.exists():
        raise SoakdError(f"There is no config at {path}. `soakd init --config {config}` writes one.")
    if not path.exists():
        _first_run(path, partial(display.say, "init"))
    plan = Plan.load(path)
    plan.require_secrets()
    database = plan.config.database
    with GatewayChildren() as gateways:
        gateways.match(plan.config)  # before a migration or a recount can keep the owner's agent waiting
        with Writer(database) as writer:
            files = {"config": str(path), "database": str(database)}
            display.say("files", f"Config:   {path}\nDatabase: {database}", **files)
            anyio.run(Daemon(plan, writer, display, gateways).run, for_s)


def _first_run(path: Path, say: Callable[[str], None]) -> None:
    # Most runs never need their memory.
    from soakd.daemon.install.first_config import write_first_config
    from soakd.daemon.install.first_gateways import first_steps

    anyio.run(partial(write_first_config, path, embedded=False, say=say))
    if gateways := load_config(path).gateways:
        say(first_steps(gateways, None))
