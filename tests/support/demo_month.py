"""The demo's month, which is slow to build. The workers of a test run share one."""

import fcntl
import os
import shutil
import subprocess
import sys

END = 1_790_000_000.0  # 21 Sep 2026 14:13 UTC, so that every build has the same rows
_SOAKD_AT_THE_END = f"import time; time.time = lambda: {END}; from soakd.daemon.cli import main; main()"


def demo_month(tmp_path_factory):
    """A copy, in a new folder."""
    own = tmp_path_factory.getbasetemp()
    shared = (own.parent if own.name.startswith("popen-") else own) / "demo-month.db"
    with shared.with_suffix(".turn").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if not (done := shared.with_suffix(".done")).exists():
            command = [sys.executable, "-P", "-c", _SOAKD_AT_THE_END, "demo", "--database", shared]
            subprocess.run(command, env=os.environ | {"TZ": "UTC"}, check=True)
            done.touch()
    return shutil.copyfile(shared, tmp_path_factory.mktemp("month") / "demo.db")
