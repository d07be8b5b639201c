"""Paths as people type them where no shell expands them."""

import os
import re
from pathlib import Path

from soakd.common.errors import SoakdError

_VARIABLE = re.compile(r"\$\{?([A-Z_][A-Z0-9_]+)")


def expanded(path: Path, folder: Path | None = None) -> Path:
    """With ~ and $NAME filled in, from `folder` if it is relative."""
    base = folder or Path()
    if _VARIABLE.search(str(path)) and not os.path.lexists(base / path):  # else that is its real name
        if unset := _VARIABLE.search(filled := os.path.expandvars(path)):
            raise SoakdError(f"{path}: {unset[1]} is not set in the environment")
        path = Path(filled)
    try:
        return base / path.expanduser()
    except RuntimeError:
        raise SoakdError(f"{path.parts[0]} is nobody's home folder") from None
