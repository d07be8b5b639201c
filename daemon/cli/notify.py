"""`soakd notify`."""

from typing import Annotated

import anyio
import typer

from soakd.common.errors import SoakdError
from soakd.common.terminal import say
from soakd.daemon.cli.options import ConfigOption, existing_config
from soakd.daemon.runtime.messages import heartbeat
from soakd.daemon.runtime.messages.destinations import destinations, page_url
from soakd.exporters.messages import wording

app = typer.Typer()


@app.command()
def notify(
    test: Annotated[bool, typer.Option("--test", help="Send one message to each destination.")] = False,
    config: ConfigOption = None,
) -> None:
    """List where messages go, or try each destination."""
    path, settings = existing_config(config)
    wanted, heartbeat_url = destinations(settings), settings.notify.read_heartbeat_url()
    if not wanted and not heartbeat_url:
        raise SoakdError(f'{path} names nowhere to send to. Add [notify] with urls = ["ntfy://my-topic"].')
    if not test:
        names = [each.name for each in wanted] + [heartbeat.NAME] * bool(heartbeat_url)
        say(f"Messages go to: {', '.join(names)}. Try them with --test.")
        return
    errors: dict[str, object] = {
        each.name: anyio.run(each.send, wording.trial(), page_url(settings)) for each in wanted
    }
    if heartbeat_url:
        errors[heartbeat.NAME] = anyio.run(heartbeat.beat, heartbeat_url)
    for name, error in errors.items():
        say(f"  FAIL  {name}: {error}" if error else f"  sent  {name}")
    if failed := [name for name, error in errors.items() if error]:
        raise SoakdError(f"Not delivered to {', '.join(failed)}.")
