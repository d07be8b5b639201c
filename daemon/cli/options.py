"""The options that commands share, and what they resolve to."""

import os
import re
import sys
import time
from contextlib import suppress
from datetime import datetime
from datetime import time as time_of_day
from pathlib import Path
from typing import Annotated, Any

import typer

from soakd.common.errors import SoakdError
from soakd.common.units import DAY, parse_duration
from soakd.daemon.config import Config, find_config, load_config
from soakd.daemon.config.loading import SERVICE_CONFIG
from soakd.daemon.support.fields import suggestion
from soakd.daemon.support.paths import expanded

_ONLY_READ = (".toml", ".jsonl", ".ndjson", ".csv", ".tsv", ".yaml", ".yml", ".gguf")

ConfigOption = Annotated[
    Path | None,
    typer.Option(
        "--config",
        "-c",
        help="Default: $SOAKD_CONFIG, ./soakd.toml, your config folder, then /etc/soakd/soakd.toml.",
        is_eager=True,  # `_checked_output` reads it
    ),
]
DatabaseOption = Annotated[
    Path | None, typer.Option("--database", help="Use this file, and not the config's.")
]


def duration(text: str) -> float:
    try:
        return parse_duration(text)
    except ValueError as error:
        raise SoakdError(f"{error}.") from None


def past_moment(text: str) -> float | None:
    """From a span ago, a date or a time, or Unix seconds."""
    with suppress(ValueError):
        return time.time() - parse_duration(text.strip().removesuffix("ago").strip())
    if re.fullmatch(r"\d{9,11}(\.\d+)?", text.strip()):
        return float(text)
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).timestamp()
    with suppress(ValueError):
        now = datetime.now().astimezone()
        today = datetime.combine(now, time_of_day.fromisoformat(text.strip()), now.tzinfo).timestamp()
        return today - DAY * (today > time.time()) if ":" in text else None
    return None


def existing_config(given: Path | None) -> tuple[Path, Config]:
    if (path := find_config(given)) is None:
        raise SoakdError("There is no config yet. `soakd init` writes one; `soakd run` does too, and starts.")
    return path, load_config(path)


def chosen_gateway(path: Path, settings: Config, name: str | None) -> str:
    if not settings.gateways:
        raise SoakdError(f"{path} has no [gateways.NAME] table. Add one, with `listen` and `url`.")
    if name is None and len(settings.gateways) == 1:
        (name,) = settings.gateways
    if name not in settings.gateways:
        problem = f"There is no gateway {name!r}." if name else "Name the gateway."
        raise SoakdError(f"{problem} {suggestion(name or '', settings.gateways)}")
    return name


def output_option(help_text: str) -> Any:
    return typer.Option(
        "--output", "-o", help=help_text, metavar="PATH", parser=_output_path, callback=_checked_output
    )


def _output_path(text: str) -> Path:
    """A Path forgets its trailing slash, and a missing folder would become the name of a file."""
    if str(text).endswith(os.sep) and not expanded(Path(text)).is_dir():
        raise SoakdError(f"There is no folder {text}. Make it first, or give --output the name of a file.")
    return Path(text)


def _checked_output(context: typer.Context, output: Path | None) -> Path | None:
    """Before any work is done, so that a slip in --output costs neither an input nor an hour."""
    if output is None or not (output := expanded(output)).is_file():
        return output
    inputs: list[object] = []
    with suppress(SoakdError):
        given = context.params.get("config")
        if path := find_config(Path(given) if given else None):
            inputs.append(path)
            inputs += (value for each in load_config(path).schedules.values() for _, value in each.options)
    is_input = any(isinstance(each, Path) and each.resolve() == output.resolve() for each in inputs)
    if is_input or output.suffix.lower() in _ONLY_READ:
        raise SoakdError(f"{output} is a config, a task file or a model. Choose another --output.")
    return output


def database_to_add_to(config: Path | None, database: Path | None) -> Path:
    """A config's database may be yet to come, but a missing one named by hand is a typing mistake."""
    path = database_path(config, database)
    if database and not path.exists():
        raise SoakdError(f"There is no database at {path}.")
    return path


def database_path(config: Path | None, database: Path | None = None) -> Path:
    """Also says which it is, on stderr, so that nobody reads yesterday's test run for the service's run."""
    path = expanded(database).absolute() if database else existing_config(config)[1].database
    print(f"Database: {path}", file=sys.stderr)
    if not database and os.access(SERVICE_CONFIG, os.R_OK):
        with suppress(SoakdError):
            if (other := load_config(SERVICE_CONFIG).database).resolve() != path.resolve():
                print(
                    f"The installed service uses {other}. For that, add --config {SERVICE_CONFIG}.",
                    file=sys.stderr,
                )
    return path
