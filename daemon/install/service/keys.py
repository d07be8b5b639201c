"""API keys for the service: files that only systemd reads, and hands over as credentials."""

import getpass
import os
import sys
from collections.abc import Set

from soakd.common.errors import SoakdError
from soakd.daemon.install.service.layout import Layout


def gather_keys(needed: Set[str], spare: Set[str], layout: Layout) -> dict[str, str]:
    """From the environment, else as installed before, else asked for. Empty only for --root."""
    keys = {}
    for name in sorted(needed | spare):
        key, installed = os.environ.get(name, "").strip(), layout.on_disk(layout.credentials / name)
        if not key and installed.is_file():
            key = installed.read_text("utf-8-sig").strip()
        if not key and name in needed and not layout.root:
            key = _ask_for(name, layout)
        if key or name in needed:
            keys[name] = key
    return keys


def _ask_for(name: str, layout: Layout) -> str:
    if sys.stdin.isatty() and (key := getpass.getpass(f"The key for {name} (not shown): ").strip()):
        return key
    # Never `sudo --preserve-env`: sudo writes such a variable's value to the system's log.
    raise SoakdError(
        f"The config needs the key {name}. Run this in a terminal, where it is asked for, "
        f"or first put it in the file {layout.credentials / name}."
    )


def write_keys(keys: dict[str, str], layout: Layout) -> None:
    folder = layout.on_disk(layout.credentials)
    for name, key in keys.items():
        if key:
            folder.mkdir(mode=0o700, exist_ok=True)
            folder.chmod(0o700)  # the person may have made both
            (folder / name).touch()
            (folder / name).chmod(0o600)
            (folder / name).write_text(key, "utf-8")
