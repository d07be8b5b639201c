"""The `soakd` command. Each subcommand is a module here with a Typer `app`."""

import io
import os
import sys
from contextlib import nullcontext
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.terminal import printable
from soakd.daemon.support.memory_use import skip_httpx_command, skip_optional_imports, without_collections

COMMANDS = (
    "run",
    "init",
    "check",
    "status",
    "why",
    "report",
    "sql",
    "trace",
    "note",
    "decide",
    "pause",
    "notify",
    "capture",
    "compare",
    "study",
    "forget",
    "demo",
    "backup",
    "restore",
    "export",
    "service",
    "gateway",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"soakd {version('soakd')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """The endurance daemon for local AI agents. Start with `soakd run`."""


def build_app(arguments: list[str]) -> typer.Typer:
    app = typer.Typer(callback=_root, no_args_is_help=True, add_completion=False, rich_markup_mode=None)
    first = arguments[0] if arguments else None
    skip_httpx_command()
    if first == "run":
        skip_optional_imports()
    # Load only the command asked for: `run` must not carry NumPy for a month.
    for name in [first] if first in COMMANDS else [] if first == "--version" else COMMANDS:
        with nullcontext() if (module := f"{__name__}.{name}") in sys.modules else without_collections():
            app.add_typer(import_module(module).app)
    return app


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:]
    if arguments[:1] == ["--config"] and len(arguments) > 2:
        arguments = arguments[2:] + arguments[:2]  # people put it before the command too
    try:
        typer.main.get_command(build_app(arguments))(arguments, prog_name="soakd")
    except BrokenPipeError:
        os._exit(1)
    except (SoakdError, OSError) as error:
        sys.exit(f"soakd: {printable(str(error))}")
