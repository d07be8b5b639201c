"""`soakd gateway`."""

import os
from dataclasses import replace
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.terminal import say
from soakd.daemon.cli.options import ConfigOption, existing_config
from soakd.daemon.gateway.settings import MODULE
from soakd.daemon.install.agents.installed import installed_agents
from soakd.daemon.install.agents.pointing import pointing
from soakd.daemon.runtime.gateways.ports import take_port
from soakd.daemon.runtime.gateways.settings import gateway_settings
from soakd.daemon.support.children import python_command
from soakd.daemon.support.fields import suggestion

app = typer.Typer()


@app.command()
def gateway(
    name: Annotated[str | None, typer.Argument(help="Which, if the config has several.")] = None,
    config: ConfigOption = None,
) -> None:
    """Run a gateway by itself, so that it outlasts `soakd run` and the terminal."""
    path, settings = existing_config(config)
    if not settings.gateways:
        raise SoakdError(f"{path} has no [gateways.NAME] table. Add one, with `listen` and `url`.")
    if name is None and len(settings.gateways) == 1:
        (name,) = settings.gateways
    if name not in settings.gateways:
        problem = f"There is no gateway {name!r}." if name else "Name the gateway."
        raise SoakdError(f"{problem} {suggestion(name or '', settings.gateways)}")
    listening = take_port(own := gateway_settings(settings, name))
    listening.set_inheritable(True)
    for agent in installed_agents():
        for change in pointing(agent, {name: settings.gateways[name]}).changes:
            say(f"{agent.known.name}: {change}")
    # A fresh interpreter, without all that reading a config has loaded.
    command = python_command(MODULE, replace(own, given_socket=listening.fileno()).as_argument())
    os.execv(command[0], command)
