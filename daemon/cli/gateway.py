"""`soakd gateway`."""

import os
from dataclasses import replace
from typing import Annotated

import typer

from soakd.common.terminal import say
from soakd.daemon.cli.options import ConfigOption, chosen_gateway, existing_config
from soakd.daemon.gateway.settings import MODULE
from soakd.daemon.install.agents.installed import installed_agents
from soakd.daemon.install.agents.pointing import pointing
from soakd.daemon.runtime.gateways.ports import take_port
from soakd.daemon.runtime.gateways.settings import gateway_settings
from soakd.daemon.support.children import python_command

app = typer.Typer()


@app.command()
def gateway(
    name: Annotated[str | None, typer.Argument(help="Which, if the config has several.")] = None,
    config: ConfigOption = None,
) -> None:
    """Run a gateway by itself, so that it outlasts `soakd run` and the terminal."""
    path, settings = existing_config(config)
    name = chosen_gateway(path, settings, name)
    listening = take_port(own := gateway_settings(settings, name))
    listening.set_inheritable(True)
    for agent in installed_agents():
        for change in pointing(agent, {name: settings.gateways[name]}).changes:
            say(f"{agent.known.name}: {change}")
    # A fresh interpreter, without all that reading a config has loaded.
    command = python_command(MODULE, replace(own, given_socket=listening.fileno()).as_argument())
    os.execv(command[0], command)
