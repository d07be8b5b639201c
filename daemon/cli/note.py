"""`soakd note`."""

import time
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_to_add_to
from soakd.daemon.runtime.control import channel as control
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event

MAX_NOTE_CHARACTERS = 10_000

app = typer.Typer()


@app.command()
def note(
    text: Annotated[list[str], typer.Argument(help="What happened, such as 'moved to a warmer room'.")],
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Put an annotation on the timeline."""
    message = " ".join(text).strip()
    if not 0 < len(message) <= MAX_NOTE_CHARACTERS:
        raise SoakdError(f"A note is 1 to {MAX_NOTE_CHARACTERS:,} characters long.")
    event = Event(ts=time.time(), kind=EventKind.NOTE, subject="soakd", message=message)
    control.submit(database_to_add_to(config, database), [event])
    print("Noted.")
