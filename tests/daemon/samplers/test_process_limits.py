import pytest

from soakd.common.units import GIB
from soakd.daemon.config.model import HostConfig
from soakd.daemon.execution.machine.host_state import HostState
from soakd.daemon.samplers import gpu
from soakd.daemon.samplers.memory import sandbox_kills
from soakd.daemon.samplers.trees import Tree, differences, in_unit
from soakd.storage.records import HostSample
from tests.support.scripted_host import Host

SLICE, CARD = "sys/fs/cgroup/system.slice", "sys/class/drm/card0/device"


def test_the_tightest_limits_are_read_without_the_page_cache(tmp_path):
    host = Host(tmp_path)
    host.run(100, "server", unit="a.service")
    host.write(
        {
            "proc/100/fd/0": "",
            "proc/100/limits": "Max open files            1024                 524288               files",
            f"{SLICE}/a.service/memory.max": 8 * GIB,
            f"{SLICE}/a.service/memory.current": GIB,
            f"{SLICE}/a.service/pids.max": "max",
            f"{SLICE}/memory.max": 16 * GIB,
            f"{SLICE}/memory.current": 15 * GIB,
            f"{SLICE}/memory.stat": f"inactive_file {2 * GIB}",
        }
    )
    sample = Tree("a", tmp_path, in_unit("a"), {}, lambda: 1).sample(host.table)[0]
    assert (sample.nearest_descriptors, sample.descriptor_limit) == (1, 1024)
    assert (sample.cgroup_bytes, sample.cgroup_limit_bytes) == (13 * GIB, 16 * GIB)
    assert sample.cgroup_task_limit is None


def test_kills_in_the_sandbox_are_told_apart(tmp_path):
    Host(tmp_path).write(
        {
            "proc/self/cgroup": "0::/system.slice/soakd.service/daemon",
            f"{SLICE}/soakd.service/memory.events": "oom_kill 3",
            f"{SLICE}/soakd.service/daemon/memory.events": "oom_kill 1",
        }
    )
    assert sandbox_kills(tmp_path) == 2


def test_only_the_flags_that_differ_are_named():
    before, after = "server -m a -c 512 --mlock -n -1", "server -n -1 -c=4096 -m a -t 2"
    assert differences(before, after) == ["-c 512 → -c 4096", "added -t 2", "removed --mlock"]


RESERVE = {f"{CARD}/mem_info_vram_total": 16 * GIB, f"{CARD}/mem_info_gtt_total": 50 * GIB}


@pytest.mark.parametrize(
    ("printed", "files", "free_gib"),
    [
        ("[N/A], [N/A]", {f"{CARD}/vendor": "0x10de"}, 100),
        ("", {f"{CARD}/vendor": "0x8086"}, 100),
        ("", {f"{CARD}/vendor": "0x10de"}, None),
        ("1024, 8192", {}, 7),
        ("", {f"{CARD}/mem_info_vram_total": GIB, f"{CARD}/mem_info_gtt_total": 50 * GIB}, 51),
        ("", RESERVE, 66),
        ("", RESERVE | {f"{CARD}/board_info": "type : cem"}, 16),
        ("1024, 8192", RESERVE, 7),
    ],
    ids=[
        "unified",
        "Intel",
        "a card that cannot be read",
        "a card",
        "AMD's GTT",
        "a large reserve",
        "AMD's card",
        "both",
    ],
)
def test_room_for_a_model_on_each_kind_of_gpu(tmp_path, monkeypatch, printed, files, free_gib):
    Host(tmp_path).write(files | {"proc/meminfo": f"MemAvailable: {100 * 2**20} kB"})
    monkeypatch.setattr(gpu, "_nvidia_smi", lambda: printed)
    reader = gpu.Gpu(tmp_path)
    state = HostState(HostConfig.model_construct(root=tmp_path), HostSample(ts=0, **reader.read()), reader)
    assert state.free_vram() == (free_gib and free_gib * GIB)
