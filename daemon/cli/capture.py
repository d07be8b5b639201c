"""`soakd capture`."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.formatting import count, format_duration, format_size, listing
from soakd.common.units import parse_size
from soakd.daemon.cli.long_runs import progress, tell
from soakd.daemon.cli.options import ConfigOption, chosen_gateway, duration, existing_config
from soakd.daemon.studies.capturing.private_file import PrivateFile
from soakd.daemon.studies.capturing.session import CaptureSession
from soakd.daemon.studies.capturing.spread import Spread
from soakd.daemon.studies.stopping import uninterrupted, until_stopped
from soakd.daemon.support.paths import expanded
from soakd.daemon.workloads.task_files.captured import MAX_CAPTURE_BYTES, MAX_CAPTURED_CALLS
from soakd.storage.files import STATE_SUFFIX, STUDIES_SUFFIX, beside
from soakd.storage.tier_advice import KINDS

app = typer.Typer()
_LEFT_OUT = {
    "repeat": "that repeated an earlier one",
    "full": "beyond --calls or --size",
    "failed": "that failed or were given up",
    "too_large": "too large to keep",
    "not_text": "with an image or a file",
    "stored": "whose history only the server holds",
    "providers_tool": "with a tool that the provider runs",
    "unread": "in a form that soakd cannot send",
    "behind": "that came faster than they could be written",
}


@app.command()
def capture(
    output: Annotated[str, typer.Option("--output", "-o", metavar="PATH", help="A new file, for you alone.")],
    gateway: Annotated[str | None, typer.Argument(help="Which, if the config has several.")] = None,
    length: Annotated[str, typer.Option("--for", help="How long to listen.")] = "1d",
    calls: Annotated[int, typer.Option(min=1, max=MAX_CAPTURED_CALLS, help="The most to keep.")] = 200,
    size: Annotated[str, typer.Option(help="The most that the file may take.")] = "16MiB",
    config: ConfigOption = None,
) -> None:
    """Write your agent's next calls, with their text, to a task file for `soakd compare --tasks`."""
    path, settings = existing_config(config)
    name, for_s, most_bytes = chosen_gateway(path, settings, gateway), duration(length), _size(size)
    spread, file = Spread(calls, most_bytes), PrivateFile(_checked(output, settings.database))
    session, failure = CaptureSession(settings.database, name, for_s, spread, file), None
    opening = [
        f"Capturing the calls through {name} for {format_duration(for_s)}, with their text, into "
        f"{file.path}. It keeps a spread of up to {count(calls, 'call')} and {format_size(most_bytes)}. "
        "Ctrl-C ends it sooner."
    ]
    try:
        with progress() as update, until_stopped():

            def show() -> None:
                update(f"{count(len(spread.kept), 'call')} kept", len(spread.kept), calls)

            def joined() -> None:
                tell(opening.pop() if opening else "The capture goes on.")
                show()

            session.run(joined, show, lambda: tell("soakd or its gateway has stopped. Waiting for it."))
        with uninterrupted():
            file.keep_up(spread.kept, is_last=True)
    except OSError as error:
        failure = f"Cannot go on writing {file.path}: {error.strerror}."
    finally:
        file.close()
    _sum_up(file, spread)
    if failure or not file.written:
        raise SoakdError(failure or f"No call was captured, so there is no {file.path}.")
    tell(f"Next: soakd compare OLD NEW --tasks {shlex.quote(str(file.path))}")


def _size(text: str) -> int:
    try:
        size_bytes = parse_size(text)
    except ValueError as error:
        raise SoakdError(f"{error}.") from None
    if not 0 < size_bytes <= MAX_CAPTURE_BYTES:
        raise SoakdError(f"--size must be above 0, and at most {format_size(MAX_CAPTURE_BYTES)}.")
    return size_bytes


def _checked(output: str, database: Path) -> Path:
    if output == "-" or output.endswith("/"):
        raise SoakdError("Give --output the name of a new file.")
    path = expanded(Path(output))
    if any(path.resolve().is_relative_to(beside(database, x)) for x in (STATE_SUFFIX, STUDIES_SUFFIX)):
        raise SoakdError(f"{path} is in a folder that goes into backups. Choose another --output.")
    return path


def _sum_up(file: PrivateFile, spread: Spread) -> None:
    if kept := file.written:
        kinds, conversations = Counter(x.kind for x in kept), len({x.conversation for x in kept})
        what = f"{count(len(kept), 'call')} of {count(conversations, 'conversation')}"
        tell(f"Wrote {what} to {file.path} ({format_size(sum(len(call.line) for call in kept))}).")
        for kind, name in KINDS.items():
            tell(f"{kinds[kind]:>6,}  {name}")
    if reasons := [f"{n:,} {_LEFT_OUT.get(reason, reason)}" for reason, n in spread.left_out.most_common()]:
        tell(f"Calls left out: {listing(reasons)}.")
