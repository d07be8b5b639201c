"""What a killed export leaves."""

import signal
import subprocess
import sys

import pytest

from soakd.exporters.backups.archive import write_backup
from soakd.exporters.output import replacing
from tests.support.runs import Run

KILLED_MIDWAY = """
import os, pathlib, sys
from soakd.exporters.backups import archive
archive.check_pages = lambda *_, **__: os.kill(os.getpid(), int(sys.argv[3]))
archive.write_backup(*map(pathlib.Path, sys.argv[1:3]))
"""


@pytest.mark.parametrize(("number", "left"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_killed_backup_is_cleared_at_once_or_by_the_next(tmp_path, number, left):
    database, folder = Run(tmp_path).path, tmp_path / "backups"
    folder.mkdir()
    killed = subprocess.run(
        [sys.executable, "-P", "-c", KILLED_MIDWAY, database, folder / "a.zip", f"{number:d}"]
    )
    assert killed.returncode in (-number, 128 + number)
    assert [entry.stat().st_mode & 0o777 for entry in folder.iterdir()] == [0o700] * left
    write_backup(database, folder / "b.zip")
    assert [entry.name for entry in folder.iterdir()] == ["b.zip"]


def test_only_stale_drafts_of_soakds_own_are_removed(tmp_path):
    database, folder = Run(tmp_path).path, tmp_path / "backups"
    (old := folder / ".soakd-20270114-090000.zip.ab_12xyz").mkdir(parents=True)
    for file in (old / "soakd.db", folder / ".soakd-20270114-090000.zip.77.part", folder / ".film.77.part"):
        file.touch()
    with replacing(folder / "under-way", database):
        write_backup(database, folder / "b.zip")
    assert sorted(entry.name for entry in folder.iterdir()) == [".film.77.part", "b.zip", "under-way"]
