import os
import subprocess
import sys

import anyio
import pytest

from soakd.daemon.sandbox.commands import CannotStart, run_command
from tests.support.processes_left import ORPHAN, named, naming, new_mark, wait_for_count


async def python(source, **options):
    return await run_command(
        [sys.executable, "-S", "-c", source], **{"timeout_s": 60, "environment": {}} | options
    )


async def test_input_output_errors_and_status():
    finished = await python("import sys; print(sys.stdin.read().upper()); sys.exit('no')", text="abc")
    assert (finished.status, finished.output, finished.errors, finished.clipped) == (
        1,
        "ABC\n",
        "no\n",
        False,
    )


async def test_only_the_end_of_a_long_output_is_kept_and_unread_input_is_no_fault():
    finished = await python("print('x' * 999_999 + 'end')", kept_bytes=6, text="y" * 999_999)
    assert (finished.status, finished.output, finished.clipped) == (0, "xxend\n", True)


async def test_a_signal_shows_in_the_status_and_a_group_kill_stays_within_the_command():
    assert (await python("import os; os.killpg(0, 9)")).status == -9


async def test_a_missing_program_is_told_from_one_that_fails(tmp_path):
    with pytest.raises(CannotStart, match="No such file"):
        await run_command([str(tmp_path / "none")], timeout_s=60, environment=os.environ)
    assert (await python("raise SystemExit(127)")).status == 127


async def test_an_orphan_ends_with_the_command():
    mark = new_mark()
    assert (await python(naming(mark) + ORPHAN)).status == 0
    assert named(mark) == []


async def test_the_whole_tree_ends_at_the_deadline():
    mark = new_mark()
    for timeout_s in (0.5, 3, 20):  # longer only if the machine was too busy to start it
        finished = await python(
            f"{naming(mark)}{ORPHAN}print('up', flush=True); time.sleep(99)", timeout_s=timeout_s
        )
        if finished.output:
            break
    assert (finished.status, finished.output, named(mark)) == (None, "up\n", [])


async def test_the_whole_tree_ends_on_cancellation():
    mark = new_mark()
    async with anyio.create_task_group() as group:
        group.start_soon(python, f"{naming(mark)}{ORPHAN}time.sleep(99)")
        await anyio.to_thread.run_sync(wait_for_count, mark, 2)
        group.cancel_scope.cancel()
    assert named(mark) == []


def test_the_whole_tree_ends_with_a_killed_daemon():
    mark = new_mark()
    command = [sys.executable, "-c", f"{naming(mark)}{ORPHAN}time.sleep(99)"]
    script = (
        "import asyncio; from soakd.daemon.sandbox.commands import run_command\n"
        f"asyncio.run(run_command({command}, timeout_s=99, environment={{}}))"
    )
    with subprocess.Popen([sys.executable, "-P", "-c", script]) as daemon:
        try:
            wait_for_count(mark, 2)
        finally:
            daemon.kill()
    wait_for_count(mark, 0)


async def test_peak_memory_is_the_sum_over_the_tree():
    finished = await python("import os, time; os.fork(); x = b'x' * (30 << 20); time.sleep(1.5)")
    assert 60 << 20 < finished.usage.peak_bytes < 85 << 20
    assert finished.usage.peak_processes == 2
