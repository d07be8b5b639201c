"""systemd empties the service's own /tmp at each stop. A store that lay there would seem to decay."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from soakd.daemon.workloads.recall.stores.base import StoreError

MOUNTS = Path("/proc/self/mountinfo")
_A_DATABASE = re.compile(r"\.(db|sqlite3?|duckdb|mdb|jsonl)$|/(\.lock|LOCK)$")


def require_lasting_files(pid: int | None) -> None:
    """Goes by the files that the store holds open, since a library's default path is in no config."""
    with suppress(OSError, psutil.Error):
        emptied = re.findall(r"/systemd-private-\S+ (\S+)", MOUNTS.read_text("utf-8", "replace"))
        for file in psutil.Process(pid).open_files() if pid and emptied else ():
            if _A_DATABASE.search(file.path) and any(map(Path(file.path).is_relative_to, emptied)):
                raise StoreError(
                    f"it keeps its data in {Path(file.path).parent}, which is emptied whenever the service "
                    "stops. Have it use the folder in $SOAKD_FOLDER."
                )
