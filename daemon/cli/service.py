"""`soakd service`: soakd under systemd."""

import os
import pwd
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from soakd.common.errors import SoakdError
from soakd.common.terminal import printable
from soakd.daemon.cli.options import ConfigOption
from soakd.daemon.config import find_config
from soakd.daemon.install.service import install as installer
from soakd.daemon.install.service.layout import Layout
from soakd.daemon.install.service.manager import Manager
from soakd.daemon.support.paths import expanded

UserOption = Annotated[bool, typer.Option("--user", help="A service of your own, without root.")]
RootOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Only change files, under DIR as if it were /.")
]

group = typer.Typer(help="Install or remove the systemd service.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(group, name="service")


@group.command()
def install(user: UserOption = False, root: RootOption = None, config: ConfigOption = None) -> None:
    """Start soakd as a service, with the config, task files and models that you tried. Again, to upgrade."""
    installer.install(_layout("install", user, root, config), config, _say)


@group.command()
def uninstall(user: UserOption = False, root: RootOption = None) -> None:
    """Stop and remove the service. Its data and config stay."""
    installer.uninstall(_layout("uninstall", user, root), _say)


def _say(line: str) -> None:
    typer.echo(printable(line))


def _layout(action: str, user: bool, root: Path | None, config: Path | None = None) -> Layout:
    person = os.environ.get("SUDO_USER") if os.geteuid() == 0 else None
    if not root:
        if user and person not in (None, "root"):
            raise SoakdError("With --user, leave out sudo.")
        Manager(user).require()
        if not user and os.geteuid() != 0:
            raise SoakdError(f"This needs root. Add --user, or run:\n  {_with_sudo(action, config)}")
    if person and not user:
        # sudo gives root's home, but `~`, the config folder and the models are the person's.
        os.environ["HOME"] = pwd.getpwnam(person).pw_dir
    return Layout.choose(user=user, root=expanded(root).absolute() if root else None)


def _with_sudo(action: str, config: Path | None) -> str:
    """sudo has its own PATH and environment, so the command must name what it would lose."""
    settings = ("SOAKD_CONFIG", "SOAKD_MODELS", "XDG_CONFIG_HOME", "XDG_CACHE_HOME", "OLLAMA_HOST")
    kept = ",".join(name for name in settings if name in os.environ)
    words = ["sudo", *([f"--preserve-env={kept}"] if kept else []), str(Path(sys.argv[0]).absolute())]
    return shlex.join(
        [*words, "service", action, *(["--config", str(find_config(config))] if config else [])]
    )
