"""The size of the database and of watched folders, and the room left. No file in a folder is opened."""

import os
import time
from contextlib import suppress
from pathlib import Path

import psutil

from soakd.daemon.samplers.files import Reading
from soakd.storage.files import beside
from soakd.storage.records import FolderSample


class Disk:
    def __init__(self, database: Path) -> None:
        self._database = database

    def read(self) -> Reading:
        files = {"database_bytes": self._database, "wal_bytes": beside(self._database, "-wal")}
        folder = next(parent for parent in self._database.parents if parent.exists())
        sizes = {name: path.stat().st_size for name, path in files.items() if path.exists()}
        return {"disk_free_bytes": psutil.disk_usage(str(folder)).free, **sizes}


def scan(name: str, folder: Path) -> FolderSample:
    ts, started = time.time(), time.monotonic()
    count = size = 0
    pending = [str(folder)]
    while pending:
        path = pending.pop()
        # What vanishes meanwhile is simply not there, but a count without a forbidden part would be wrong.
        with suppress(*([] if path == str(folder) else [FileNotFoundError])), os.scandir(path) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    with suppress(FileNotFoundError):
                        size += entry.stat(follow_symlinks=False).st_size
                        count += 1
    sample = FolderSample(ts=ts, name=name, files=count, size_bytes=size, scan_s=time.monotonic() - started)
    with suppress(OSError):
        disk = psutil.disk_usage(str(folder))
        sample.disk_free_bytes = disk.free if disk.total else None  # some mounts give no figures
    return sample
