"""The files that belong with a database: their names, who may read them, and the lock on them all."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from soakd.common.errors import DatabaseBusyError

STATE_SUFFIX, STUDIES_SUFFIX = ".state", ".studies"
PRIVATE_FOLDER = ".private"  # anywhere in the state folder: it has the owner's text, and is in no backup
SQLITE_SUFFIXES = ("", "-wal", "-shm")
_UMASK = os.umask(0o077)  # it can only be read by setting it
os.umask(_UMASK)


def beside(database: Path, suffix: str) -> Path:
    """A file that belongs with a database, by whichever link the database was named."""
    return Path(f"{database.resolve()}{suffix}")


def private_mode(*, is_folder: bool = False) -> int:
    """For what holds prompts. A umask that shuts others out, as the service's does, decides for the group."""
    hidden = _UMASK if _UMASK & 0o004 else 0o077
    return (0o777 if is_folder else 0o666) & ~hidden


def make_private_folder(folder: Path) -> Path:
    folder.mkdir(private_mode(is_folder=True), exist_ok=True)
    return folder


def hide_from_others(database: Path) -> None:
    for suffix in (*SQLITE_SUFFIXES, STATE_SUFFIX, STUDIES_SUFFIX):
        with suppress(OSError):
            if (path := beside(database, suffix)).stat().st_mode & 0o004:
                path.chmod(private_mode(is_folder=path.is_dir()))


@contextmanager
def locked(database: Path) -> Iterator[None]:
    descriptor = os.open(beside(database, ".lock"), os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DatabaseBusyError(
                f"Another soakd is already running on {database}. "
                "Stop it, or give this one its own `database`."
            ) from None
        yield
    finally:
        os.close(descriptor)


def flush(path: Path) -> None:
    """A file, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
