"""To open a pipe or a device can block for good, so soakd reads neither."""

from contextlib import suppress
from pathlib import Path

from soakd.common.errors import SoakdError


def require_a_file(path: Path) -> None:
    """One that is missing, hidden or a folder is left for its reader to report."""
    with suppress(OSError):
        if path.exists() and not path.is_file() and not path.is_dir():
            raise SoakdError(f"{path} is a pipe, a socket or a device. soakd reads only regular files.")
