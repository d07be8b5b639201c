"""Runs the owner's restart command. What it leaves running stays, since that may be the server."""

import os
import subprocess
import tempfile
from collections.abc import Sequence

import anyio

from soakd.common.formatting import format_duration
from soakd.common.units import MINUTE
from soakd.daemon.support.secrets import diagnosis, environment_without_secrets

LIMIT_S = 5 * MINUTE  # systemd gives a hung server 90 s to stop, and then it has to start
_READ_BYTES = 2000


async def run_restart(arguments: Sequence[str]) -> str | None:
    """Why it failed, if it did. A stop of soakd does not end it, which could leave the server down."""
    with tempfile.TemporaryFile() as errors:
        try:
            child = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=environment_without_secrets(),
                start_new_session=True,
            )
        except OSError as error:
            return f"Cannot run {arguments[0]}: {error.strerror}"
        with anyio.move_on_after(LIMIT_S):
            while child.poll() is None:
                await anyio.sleep(0.2)
        if child.returncode is None:
            child.kill()
            return f"The command did not finish within {format_duration(LIMIT_S)}"
        said = diagnosis(os.pread(errors.fileno(), _READ_BYTES, 0).decode(errors="replace"))
    return f"The command exited with status {child.returncode}. {said}".strip() if child.returncode else None
