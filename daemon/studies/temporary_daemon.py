"""A daemon with no schedules, for a study to run in when there is no other."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import anyio

from soakd.common.errors import SoakdError
from soakd.daemon.config.plan import Plan
from soakd.daemon.runtime.control import channel as control
from soakd.daemon.runtime.gateways.children import GatewayChildren
from soakd.daemon.runtime.output.display import open_display
from soakd.daemon.runtime.process import Daemon
from soakd.daemon.support.children import python_command
from soakd.storage.writer import Writer


@contextmanager
def some_daemon(config: Path, database: Path) -> Iterator[None]:
    """Some daemon listens for as long as this lasts."""
    if control.is_running(database) is not False:
        yield
        return
    command = python_command(__name__, config)
    # In a session of its own, so that Ctrl-C reaches only the study, which then stops it in good order.
    with (
        TemporaryFile() as errors,
        subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors, start_new_session=True
        ) as child,
    ):
        while not control.is_running(database):
            if child.poll() is not None:
                errors.seek(0)
                raise SoakdError(errors.read().decode(errors="replace").strip().rpartition("\n")[2])
            time.sleep(0.1)
        yield


def _stop_with_parent() -> None:
    """The parent holds the other end of the input, which closes even on kill -9."""
    while os.read(0, 4096):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def _main() -> None:
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        plan = Plan.load(Path(sys.argv[1]))
        with Writer(plan.config.database) as writer:
            daemon = Daemon(plan, writer, open_display(), GatewayChildren())
            anyio.run(partial(daemon.run, None, scheduled=False))
    except (SoakdError, OSError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    _main()
