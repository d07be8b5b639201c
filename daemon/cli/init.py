"""`soakd init`."""

import shutil
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated

import anyio
import typer

from soakd.common.errors import SoakdError
from soakd.common.terminal import say
from soakd.daemon.cli.options import ConfigOption
from soakd.daemon.config import find_config, load_config
from soakd.daemon.config.loading import SERVICE_CONFIG, user_config
from soakd.daemon.config.plan import Plan
from soakd.daemon.install.first_config import write_first_config
from soakd.daemon.install.first_gateways import first_steps
from soakd.daemon.runtime.plans.expected_cost import impact

app = typer.Typer()


@app.command()
def init(
    config: ConfigOption = None,
    embedded: Annotated[
        bool, typer.Option("--embedded", help="Use soakd's own engine, whatever is running.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the config, keeping a copy of the old one.")
    ] = False,
) -> None:
    """Write a commented config for the model servers on this machine."""
    path = find_config(config)
    if path is None or (path == SERVICE_CONFIG and not config):
        path = user_config()
    kept = {}
    if path.exists():
        if not force or not path.is_file():
            raise SoakdError(f"{path} exists already. Edit it, or replace it with --force.")
        copies = (Path(f"{path}.bak{number or ''}") for number in count())
        say(f"Kept the old config as {shutil.copy(path, next(c for c in copies if not c.exists()))}")
        with suppress(SoakdError):
            kept = load_config(path).gateways
    speeds = anyio.run(partial(write_first_config, path, embedded=embedded, say=say, kept=kept))
    say("\n".join(anyio.run(impact, plan := Plan.load(path), speeds)))
    if plan.config.gateways:
        say(first_steps(plan.config.gateways, path if config else None))
    say("To try it in this terminal: `soakd run`.")
