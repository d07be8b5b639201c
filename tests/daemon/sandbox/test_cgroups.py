"""On a fixture tree. The kernel's side is tried in the guest."""

import os

import pytest

from soakd.daemon.sandbox import cgroups
from soakd.daemon.sandbox import run as sandbox
from soakd.daemon.sandbox.limits import Limits
from tests.support.programs import require

ME, ENGINE, STRANGER = os.getpid(), 4_000_001, 4_000_002


def host(root, *, unit="soakd.service", controllers="cpu memory pids", members=(ME, ENGINE), line="0::/"):
    for pid, parent in {ME: 1, ENGINE: ME, STRANGER: 1}.items():
        (root / f"proc/{pid}").mkdir(parents=True)
        (root / f"proc/{pid}/stat").write_text(f"{pid} (python) S {parent}")
    (root / "proc/self").mkdir()
    (root / "proc/self/cgroup").write_text(f"{line}system.slice/{unit}\n")
    (folder := root / "sys/fs/cgroup/system.slice" / unit).mkdir(parents=True)
    (folder / "cgroup.controllers").write_text(controllers)
    (folder / "cgroup.procs").write_text("\n".join(map(str, members)))
    return folder


def test_the_daemon_and_its_children_move_into_a_leaf(tmp_path):
    folder = host(tmp_path)
    assert cgroups.delegated(tmp_path) == folder
    assert set(map(int, (folder / "daemon/cgroup.procs").read_text().split())) == {ME, ENGINE}
    assert (folder / "cgroup.subtree_control").read_text() == "+memory +pids"


def test_from_its_leaf_the_daemon_finds_the_same_cgroup(tmp_path):
    folder = host(tmp_path, members=())
    (tmp_path / "proc/self/cgroup").write_text("0::/system.slice/soakd.service/daemon\n")
    assert cgroups.delegated(tmp_path) == folder


@pytest.mark.parametrize(
    "difference",
    [
        {"unit": "terminal.scope"},
        {"controllers": "pids"},
        {"members": (ME, STRANGER)},
        {"line": "4:memory:/"},
    ],
)
def test_a_cgroup_that_is_not_soakds_own_is_left_alone(tmp_path, difference):
    folder = host(tmp_path, **difference)
    assert cgroups.delegated(tmp_path) is None
    assert sorted(path.name for path in folder.iterdir()) == ["cgroup.controllers", "cgroup.procs"]


def test_a_cgroup_that_cannot_be_written_is_not_used(tmp_path):
    (host(tmp_path) / "cgroup.subtree_control").mkdir()
    assert cgroups.delegated(tmp_path) is None


async def test_a_run_is_confined_before_it_starts_and_an_oom_kill_is_its_result(tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setattr(cgroups, "delegated", lambda: tmp_path)
    found = {}

    def as_the_kernel(_):
        [folder] = tmp_path.glob("sandbox-*")
        found.update({path.name: path.read_text() for path in folder.iterdir()})
        (folder / "memory.events").write_text("oom 1\noom_kill 3\n")
        (folder / "memory.peak").write_text("67108864\n")

    ran = await sandbox.run({"main.py": "ask_soakd(0)"}, Limits(memory="64MiB", processes=5), as_the_kernel)
    assert len(found.pop("cgroup.procs").split()) == 3
    assert found == {
        "memory.max": "67108864",
        "memory.swap.max": "0",
        "memory.oom.group": "1",
        "pids.max": "7",
    }
    assert (ran.enforced_by, ran.stopped_by, ran.usage.peak_bytes) == ("cgroup", "memory", 67108864)


async def test_nothing_runs_when_its_cgroup_cannot_be_made(tmp_path, monkeypatch):
    require("bwrap")
    monkeypatch.setattr(cgroups, "delegated", lambda: tmp_path / "gone")
    assert "cgroup could not be set up" in await sandbox.problem(Limits())
