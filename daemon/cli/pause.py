"""`soakd pause`."""

from typing import Annotated

import typer

from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_to_add_to, duration
from soakd.daemon.execution.admission import pause_records
from soakd.daemon.runtime.control import channel as control

app = typer.Typer()


@app.command()
def pause(
    length: Annotated[str, typer.Argument(help="How long. 0 ends a pause.")] = "2h",
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Run no tasks for a while. The host is still sampled."""
    event, state = pause_records(duration(length))
    control.submit(database_to_add_to(config, database), [event, state])
    print(event.message)
