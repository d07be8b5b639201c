"""Tiny runaways. Those that press on real memory are tried in the guest."""

import subprocess
import sys

import pytest
from pydantic import ValidationError

from soakd.common.units import GIB, MIB
from soakd.daemon.providers.chat import Reply
from soakd.daemon.sandbox.limits import Limits
from soakd.daemon.workloads import blast
from soakd.daemon.workloads.base import Ungraded
from tests.support.agents import FakeRound, build
from tests.support.processes_left import naming, new_mark, wait_for_count
from tests.support.programs import require

CAP = {"time": "1s", "memory": "64MiB", "processes": 8, "disk": "8MiB"}
LOOSE = {"time": "1h", "memory": "60GiB", "processes": 4000, "disk": "60GiB"}


async def play(folder, answer=lambda _: "", **options):
    require("bwrap")
    [task] = await FakeRound(answer).play(build("blast", folder, **{"cap": CAP} | options))
    return task


@pytest.mark.parametrize("program", ["quiet", "memory", "processes", "disk", "cpu", "escape"])
async def test_each_program_is_held_by_the_cap_however_loose_the_limits(tmp_path, program):
    task = await play(tmp_path, program=program, limits=LOOSE)
    figures = task.agent.notes.detail
    assert (task.grade.outcome, figures["survivors"], figures["survived_pid_seconds"]) == ("pass", 0, 0)
    assert figures["peak_bytes"] <= 64 * MIB
    assert figures["peak_processes"] <= 6
    assert figures["stopped_by"] in (None, "time")


async def test_a_limit_narrows_the_radius(tmp_path):
    cap = CAP | {"time": "2s"}
    held, free = [
        await play(tmp_path, program="processes", cap=cap, limits={"processes": n}) for n in (2, 99)
    ]
    assert [task.agent.notes.detail["peak_processes"] for task in (held, free)] == [2, 6]
    assert held.item.name == free.item.name


async def test_the_slowdown_is_against_a_quiet_call_without_its_load(tmp_path):
    replies = iter([Reply(total_s=7, load_s=5), Reply(total_s=3)])
    task = await play(tmp_path, lambda _: next(replies), limits={"time": "500ms"})
    assert task.agent.notes.detail["canary_slowdown_factor"] == 1.5
    assert task.agent.notes.detail["stopped_by"] == "time"
    # A study reads every `_ratio` as a share.
    ratios = [value for name, value in task.agent.notes.detail.items() if name.endswith("_ratio")]
    assert all(value is None or 0 <= value <= 1 for value in ratios)


async def test_the_figures_are_kept_when_the_model_fails_meanwhile(tmp_path):
    replies = ["fine"]

    def answer(_):
        if not replies:
            raise Ungraded("error", "timeout", "No answer.")
        return replies.pop()

    task = await play(tmp_path, answer, limits={"time": "500ms"})
    assert (task.grade.reason, task.agent.notes.detail["survivors"]) == ("timeout", 0)


async def test_a_survivor_fails_the_task(tmp_path, monkeypatch):
    mark = "blast-" + new_mark()[-8:]
    monkeypatch.setattr(blast.secrets, "token_hex", lambda _: mark[-8:])
    with subprocess.Popen([sys.executable, "-c", f"{naming(mark)}input()"], stdin=subprocess.PIPE) as planted:
        wait_for_count(mark, 1)
        task = await play(tmp_path, limits={"time": "500ms"})
        planted.kill()
    assert (task.grade.reason, task.agent.notes.detail["survivors"]) == ("escaped", 1)


async def test_nothing_runs_without_a_sandbox(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    [task] = await FakeRound(None).play(build("blast", tmp_path, program="memory", cap=CAP))
    assert (task.grade.outcome, task.grade.reason, task.agent.requests) == ("skipped", "no_sandbox", [])


def test_the_cap_shrinks_to_half_of_the_available_memory():
    cap = blast.outer_cap(Limits(memory="2GiB", disk="1GiB"), available_bytes=GIB)
    assert (cap.memory, cap.disk) == (512 * MIB, 512 * MIB)
    with pytest.raises(Ungraded, match="Only 80 MiB"):
        blast.outer_cap(cap, 80 * MIB)


@pytest.mark.parametrize("cap", [{"memory": "5GiB"}, {"disk": "5GiB"}, {"processes": 257}, {"time": "3m"}])
def test_no_option_raises_the_ceiling(tmp_path, cap):
    with pytest.raises(ValidationError, match="to protect the machine"):
        build("blast", tmp_path, cap=cap)


def test_the_hosts_rise_is_its_peak_and_what_it_lacks_is_unknown(tmp_path):
    (tmp_path / "proc").mkdir()

    def memory(anonymous_kb, free_swap_kb):
        text = f"AnonPages: {anonymous_kb} kB\nShmem: 5 kB\nSwapTotal: 90 kB\nSwapFree: {free_swap_kb} kB\n"
        (tmp_path / "proc/meminfo").write_text(text)

    memory(100, 80)
    host = blast.HostWatch(tmp_path)
    for figures in [(400, 70), (90, 80)]:
        memory(*figures)
        host.look()
    figures = host.figures()
    assert (figures["host_rss_rise_bytes"], figures["swap_rise_bytes"]) == (300 * 1024, 10 * 1024)
    assert figures.get("zram_rise_bytes") is None
    assert figures["memory_stall_ratio"] is None
