"""Failures that are the user's to fix."""

from pathlib import Path


class SoakdError(Exception):
    """Shown as one message, with no traceback."""


class DatabaseBusyError(SoakdError):
    """Another process is the database's writer."""


class DatabaseDamagedError(SoakdError):
    """Nothing more may be written to it."""


class DatabaseUnwritableError(SoakdError):
    """For now: the disk is full, say, or another program holds a lock."""

    def __init__(self, path: Path, cause: BaseException | None) -> None:
        super().__init__(f"Cannot write the database {path}: {cause}.")
        self.cause = str(cause)
