"""A store that loses its files looks like a memory that decays, so the service takes none that would."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.config import Config
from soakd.daemon.install.service.layout import Layout
from soakd.daemon.install.service.units import HIDDEN_FROM_THE_SERVICE
from soakd.daemon.workloads.recall.options import RecallOptions

_LOST_AT_BOOT = ("/tmp", "/dev/shm", "/run")
_PATH = re.compile(r"(?:^|=|:)/*(/.+)")  # by itself, after a flag, or in a database's URL
_HOLDS_NO_DATA = re.compile(r"(PYTHON|NODE_|LD_LIBRARY_)?PATH|TMPDIR|\w*CACHE\w*|\w*(CERT|CA)_\w+")
_CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".sock")
_SETTINGS = (".toml", ".yaml", ".yml", ".ini")


def _named_paths(options: RecallOptions) -> Iterator[tuple[str, Path]]:
    """All that may be where it keeps its data, by the key that names it."""
    words = [
        (f"env.{name}", value)
        for name, value in getattr(options, "env", {}).items()
        if not _HOLDS_NO_DATA.fullmatch(name)
    ]
    for key in ("run", "remember", "search"):
        command = getattr(options, key, None)
        words += [(key, word) for word in command[1:]] if isinstance(command, list) else []
    for key, word in words:
        if found := _PATH.search(word):
            path = Path(os.path.normpath(found[1]))
            if path.suffix not in (*_CODE, *_SETTINGS):
                yield key, path


def require_lasting_stores(config: Config, layout: Layout) -> None:
    lost = _LOST_AT_BOOT if layout.user else (*_LOST_AT_BOOT, *HIDDEN_FROM_THE_SERVICE)
    for name, schedule in config.schedules.items():
        if not isinstance(options := schedule.options, RecallOptions) or options.is_read_only:
            continue
        for key, path in _named_paths(options):
            if place := next(filter(path.is_relative_to, lost), None):
                raise SoakdError(
                    f"schedules.{name}.{key}: the service cannot keep {path}, since what it writes under "
                    f'{place} is lost or refused. Write "{{folder}}/{path.name}" instead.'
                )
