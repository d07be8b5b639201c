"""Writing an export so that a failure, a kill or a slip in its name loses nothing and leaves nothing."""

import fcntl
import os
import re
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.storage.files import STATE_SUFFIX, beside

_DRAFTS = ".soakd-draft-"


@contextmanager
def replacing(output: Path, database: Path) -> Iterator[Path]:
    """A scratch file that becomes `output` once it is complete. Its folder is private, and goes with it."""
    output = output.resolve()
    if output in {beside(database, suffix) for suffix in ("", "-wal", "-shm", ".lock")}:
        raise SoakdError(f"{output} is the database itself. Choose another --output.")
    if output.is_relative_to(beside(database, STATE_SUFFIX)):
        raise SoakdError(f"{output} is in the database's state folder. Choose another --output.")
    # A log left beside a new file would be applied to it.
    if beside(output, "-wal").exists():
        raise SoakdError(f"{output} is a database that soakd has run on. Choose another --output.")
    if output.exists() and not output.is_file():
        raise SoakdError(f"{output} is not a file. Give --output the name of a file.")
    if not output.parent.is_dir():
        raise SoakdError(f"There is no folder {output.parent} to write {output.name} in.")
    _remove_stale_drafts(output)
    with (
        _unwinding_on_signals(),
        tempfile.TemporaryDirectory(dir=output.parent, prefix=_DRAFTS) as folder,
        _held(Path(folder)),
    ):
        (scratch := Path(folder, "draft")).touch()
        yield scratch
        scratch.replace(output)


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            is_fatal = signal.getsignal(number) == signal.SIG_DFL
            if is_fatal and threading.current_thread() is threading.main_thread():
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield


@contextmanager
def _held(path: Path) -> Iterator[None]:
    """Raises `BlockingIOError` while another process holds it."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise
        except OSError:  # a file system without locks
            pass
        yield
    finally:
        os.close(descriptor)


def _remove_stale_drafts(output: Path) -> None:
    """What a killed export left. Earlier releases named drafts after their output."""
    named = rf"\.(soakd-\d{{8}}-\d{{6}}\.zip|{re.escape(output.name)})"
    for entry in output.parent.glob(".*"):
        with suppress(OSError):
            if re.fullmatch(rf"{named}\.\d+\.part", entry.name):
                entry.unlink()
            elif entry.name.startswith(_DRAFTS) or (
                re.fullmatch(rf"{named}\.\w{{8}}", entry.name) and (entry / "soakd.db").exists()
            ):
                with _held(entry):
                    shutil.rmtree(entry)
