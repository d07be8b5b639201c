import json
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

from soakd.daemon.sandbox import run as sandbox
from soakd.daemon.sandbox.limits import Limits
from tests.support.processes_left import ORPHAN, named, naming, new_mark, wait_for_count
from tests.support.programs import require


@pytest.fixture(autouse=True)
def _bubblewrap():
    require("bwrap")


async def run(source, answer=lambda _: None, **limits):
    return await sandbox.run({"main.py": source}, Limits(**{"time": "60s"} | limits), answer)


async def test_a_program_gets_its_files_and_gives_its_output_and_status():
    files = {
        "main.py": "import sys, box.part; print(box.part.NAME); sys.exit(3)",
        "box/part.py": "NAME = 'é'",
    }
    ran = await sandbox.run(files, Limits(time="60s"))
    assert (ran.status, ran.output, ran.stopped_by) == (3, "é\n", None)


async def test_what_a_program_prints_or_reads_cannot_disturb_its_questions():
    ran = await run("import sys; print(7, repr(sys.stdin.read())); print(ask_soakd(20))", lambda n: n + 1)
    assert ran.output == "7 ''\n21\n"


async def test_a_server_on_this_machine_cannot_be_reached():
    with socket.create_server(("127.0.0.1", 0)) as server:
        ran = await run(f"import socket; socket.create_connection({server.getsockname()}, 5)")
    assert "ConnectionRefusedError" in ran.output


async def test_files_keys_and_privileges_stay_outside(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-for-a-test")
    (secret := tmp_path / "secret.txt").write_text("x")
    paths = [str(secret), __file__, "/etc/passwd", "/proc", "/sys", "/bin/sh"]
    ran = await run(
        f"import json, os; found = list(filter(os.path.exists, {paths}))\n"
        "print(json.dumps([found, dict(os.environ), os.getuid()]))"
    )
    visible, environment, user = json.loads(ran.output)
    assert visible == []
    assert not {"OPENAI_API_KEY", "HOME"} & environment.keys()
    assert user != 0


async def test_only_the_work_folder_is_writable():
    ran = await run(
        "import os\nfor folder in ['/', '/dev', '/dev/shm', os.path.dirname(os.__file__), '/work']:\n"
        "    if os.access(folder, os.W_OK): print(folder)"
    )
    assert ran.output == "/work\n"


@pytest.mark.parametrize(
    "source", ["while True: pass", "import os, time; os.closerange(0, 64); time.sleep(99)"]
)
async def test_time_is_limited(source):
    ran = await run(source, time="200ms")
    assert (ran.stopped_by, ran.status) == ("time", None)


async def test_memory_is_limited():
    assert (await run("x = b'x' * (20 << 20)", memory="64MiB")).status == 0
    ran = await run("x = b'x' * (100 << 20)", memory="64MiB")
    assert ran.stopped_by == "memory" or "MemoryError" in ran.output


async def test_memory_is_limited_over_all_processes_together():
    ran = await run(
        "import os, time; os.fork(); os.fork(); x = b'x' * (25 << 20); time.sleep(99)", memory="64MiB"
    )
    assert ran.stopped_by == "memory"


async def test_processes_are_limited():
    ran = await run(
        "import os, time\nfor n in range(2, 12):\n    if not os.fork(): time.sleep(99)\n    print(n)",
        processes=4,
    )
    assert ran.output.startswith("2\n3\n4\nTraceback")


async def test_disk_is_limited_over_all_files_together():
    ran = await run(
        "for n in range(9):\n    with open(str(n), 'wb') as f: f.write(bytes(1 << 20))\n    print(n)",
        disk="3MiB",
    )
    assert ran.output.startswith("0\n1\nTraceback")
    assert "No space left" in ran.output


@pytest.mark.parametrize(
    "source",
    ["while True: print('x' * 99)", "ask_soakd('x' * (2 << 20))", "while True: ask_soakd('x' * 50_000)"],
)
async def test_output_is_limited(source):
    ran = await run(source, output="2KiB")
    assert ran.stopped_by == "output"
    assert len(ran.output) <= 2048


async def test_an_orphan_ends_with_the_program():
    mark, seen = new_mark(), []
    ran = await run(f"{naming(mark)}{ORPHAN}ask_soakd(0)", lambda _: seen.extend(named(mark)))
    assert (ran.status, len(seen), named(mark)) == (0, 2, [])


async def test_nothing_outlives_a_cancelled_run():
    mark = new_mark()
    with anyio.CancelScope() as scope:
        await run(f"{naming(mark)}{ORPHAN}ask_soakd(0); time.sleep(99)", lambda _: scope.cancel())
    assert scope.cancelled_caught
    assert named(mark) == []


def test_nothing_outlives_a_killed_daemon():
    mark = new_mark()
    files = {"main.py": f"{naming(mark)}{ORPHAN}time.sleep(99)"}
    script = (
        f"import anyio; from soakd.daemon.sandbox.run import *; anyio.run(run, {files}, Limits(time='99s'))"
    )
    with subprocess.Popen([sys.executable, "-P", "-c", script]) as daemon:
        try:
            wait_for_count(mark, 2)
        finally:
            daemon.kill()
    wait_for_count(mark, 0)


async def test_runs_leak_no_descriptors():
    await run("pass")
    before = len(list(Path("/proc/self/fd").iterdir()))
    await run("pass")
    await run("while True: print('x' * 999)")
    await run("while True: pass", time="20ms")
    await anyio.sleep(0.3)  # a look at /proc may still be under way in its thread
    assert len(list(Path("/proc/self/fd").iterdir())) <= before


async def test_a_working_sandbox_has_no_problem():
    assert await sandbox.problem(Limits(time="60s")) is None


@pytest.mark.parametrize(
    ("complaint", "advice"),
    [
        (None, "sudo apt install bubblewrap"),
        ("bwrap: setting up uid map: Permission denied", "AppArmor"),
        ("bwrap: Unknown option --size", "0.8 or later"),
    ],
)
async def test_a_missing_or_broken_sandbox_says_how_to_get_one(tmp_path, monkeypatch, complaint, advice):
    if complaint:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\necho '{complaint}' >&2; exit 1")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    problem = await sandbox.problem(Limits())
    assert advice in problem
    assert (complaint or "") in problem
