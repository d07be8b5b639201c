"""Tells a full disk from a fault of a workload's own."""

import errno
import sqlite3

from soakd.daemon.workloads.base import Grade

DISK_FULL = Grade("skipped", "disk_full", "The disk is full, so the task could not keep its files.")
_DEEPEST_CAUSE = 10


def is_full_disk(error: BaseException | None) -> bool:
    """Also where a workload has put the error in words of its own."""
    for _ in range(_DEEPEST_CAUSE):
        if error is None:
            break
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            return True
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            return True
        error = error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__context__
    return False
