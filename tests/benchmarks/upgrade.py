"""A month that the first release stored: how soon do tasks start after the upgrade, and is it all there?

The month is that release's simulated demo, with the totals that its daemon would have saved.
"""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.guest.run import FIRST_RELEASE
from tests.release.released import lost, tables
from tests.support.daemon import DaemonProcess
from tests.support.daemon_configs import one_canary
from tests.support.scripted import ScriptedServer

WRITE_A_MONTH = """
import sys, time
from pathlib import Path
from soakd.daemon.cli import main
from soakd.exporters.metrics import LiveMetrics
from soakd.storage.records import State
from soakd.storage.writer import Writer

path, sys.argv[1:] = Path(sys.argv[1]), ["demo", "--database", sys.argv[1]]
try:
    main()
except SystemExit:
    pass
with Writer(path) as writer:
    writer.write([State(key="simulated", value={})])
    writer.write([LiveMetrics(path).snapshot()])
"""


def store_a_month(folder):
    (source := folder / "first").mkdir()
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x", "-C", source], input=archive, check=True)
    environment = os.environ | {"PYTHONPATH": str(source / ".dev")}
    command = [sys.executable, "-P", "-c", WRITE_A_MONTH, month := folder / "month.db"]
    subprocess.run(command, env=environment, check=True, capture_output=True)
    with closing(sqlite3.connect(month)) as connection:
        assert connection.execute("SELECT * FROM alembic_version").fetchone() == ("0001",)
    return month


def seconds_to_a_task(daemon):
    started, since = time.monotonic(), time.time()
    daemon.spawn(real_clock=True).wait_until(lambda: daemon.logged("started"))
    daemon.wait_until(lambda: daemon.sql("SELECT 1 FROM tasks WHERE ts > ? AND tier = 'small'", since))
    took_s = time.monotonic() - started
    daemon.stop()
    return took_s


def main():
    with tempfile.TemporaryDirectory() as scratch, ScriptedServer() as server:
        before = tables(month := store_a_month(Path(scratch)))
        with one_canary(DaemonProcess(Path(scratch) / "run"), server, every="1s") as daemon:
            shutil.copy(month, daemon.database)
            upgrade_s, plain_s = seconds_to_a_task(daemon), seconds_to_a_task(daemon)
            kept = {name: rows for name, rows in before.items() if rows and name not in ("state", "verdicts")}
            missing = lost(kept, tables(daemon.database))
        rows = sum(map(len, kept.values()))
        print(f"{month.stat().st_size / 1e6:.0f} MB, {rows:,} rows; tables with a loss: {list(missing)}")
    print(f"First task after {upgrade_s:.1f} s, {upgrade_s / plain_s:.1f}× the next start's {plain_s:.1f} s")


if __name__ == "__main__":
    main()
