import mmap
import multiprocessing
import os
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from pathlib import Path
from types import SimpleNamespace

import pytest

from soakd.daemon.samplers import cpu, files
from soakd.daemon.samplers import disk as folders
from soakd.daemon.samplers.cpu import Cpu, Energy
from soakd.daemon.samplers.files import REAL_ROOT
from soakd.daemon.samplers.gpu import Gpu
from soakd.daemon.samplers.probe import probe
from soakd.daemon.samplers.processes import ProcessTable
from soakd.daemon.samplers.table import host_readers
from soakd.daemon.samplers.trees import Tree, alone, in_unit
from soakd.storage.records import HostSample
from tests.support.daemon import DaemonProcess
from tests.support.scripted_host import Host

CAPTURES = Path(__file__).with_name("captures")
KIB, MIB, NOBODY = 1024, 2**20, 65534
RAPL = "sys/class/powercap/intel-rapl:0"


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path / "root")


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    for module in (files, cpu):
        monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    """Takes the script that stands in for it. Until then there is none."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


def read_all(readers):
    return {name: value for reader in readers.values() for name, value in reader.read().items()}


def test_a_host_that_begins_to_swap(host, clock, tmp_path):
    shutil.copytree(CAPTURES / "idle", host.root, dirs_exist_ok=True)
    readers = host_readers(host.root, tmp_path / "soakd.db")
    first = read_all(readers)
    assert first["swap_used_bytes"] == 0
    assert first["swap_out_bytes_per_s"] is first["memory_stall_ratio"] is first["oom_kills"] is None

    shutil.copytree(CAPTURES / "swapping", host.root, dirs_exist_ok=True)
    clock.now += 40
    expected = {
        "mem_total_bytes": 468396 * KIB,
        "mem_available_bytes": 15668 * KIB,
        "swap_used_bytes": (524284 - 372732) * KIB,
        "swap_in_bytes_per_s": 66561 * mmap.PAGESIZE / 40,
        "swap_out_bytes_per_s": 104381 * mmap.PAGESIZE / 40,
        "zram_size_bytes": 512 * MIB,
        "zram_stored_bytes": 154976256,
        "zram_compressed_bytes": 38965123,
        "zram_ram_bytes": 41222144,
        "zswap_ram_bytes": 0,
        "memory_stall_ratio": 31.349735 / 40,
        "memory_full_stall_ratio": 14.606822 / 40,
        "oom_kills": 0,
        "cpu_ratio": 3908 / 3955,
    }
    second = read_all(readers)
    assert {name: second[name] for name in expected} == pytest.approx(expected)
    assert second.keys() <= {field.name for field in fields(HostSample)}

    shutil.copytree(CAPTURES / "idle", host.root, dirs_exist_ok=True)
    clock.now += 40
    assert read_all(readers)["swap_out_bytes_per_s"] is None  # a counter went back: no negative traffic


def test_a_captured_process_is_found_by_its_unit():
    root = CAPTURES / "swapping"
    sample = Tree("hog", root, in_unit("hog"), {}, lambda: 1).sample(ProcessTable(root))[0]
    assert (sample.anon_bytes, sample.swap_bytes, sample.file_bytes) == (
        350696 * KIB,
        144752 * KIB,
        1164 * KIB,
    )
    assert (sample.processes, sample.threads, sample.descriptors) == (1, 1, None)


def test_what_cannot_be_read_is_unknown_and_not_zero(host, tmp_path, nvidia_smi):
    readers = host_readers(host.root, tmp_path / "not/yet/soakd.db")
    read_all(readers)
    assert {name for name, value in read_all(readers).items() if value is not None} == {"disk_free_bytes"}


def test_clock_temperature_and_throttling(host):
    cores = [f"sys/devices/system/cpu/cpu{number}" for number in (0, 1)]
    counts = [
        f"{core}/thermal_throttle/{kind}_throttle_count" for core in cores for kind in ("core", "package")
    ]
    host.write(
        {
            f"{cores[0]}/cpufreq/scaling_cur_freq": 400_000,
            f"{cores[1]}/cpufreq/scaling_cur_freq": 3_400_000,
            "sys/class/thermal/thermal_zone0/temp": 55_000,
            "sys/class/thermal/thermal_zone1/temp": -273_200,
            "sys/class/hwmon/hwmon0/name": "nvme",
            "sys/class/hwmon/hwmon0/temp1_input": 99_000,
            **dict.fromkeys(counts, 10),
        }
    )
    reader = Cpu(host.root)
    assert reader.read() == {"cpu_ratio": None, "cpu_mhz": 3400, "temperature_celsius": 55, "throttles": None}
    host.write({"sys/class/hwmon/hwmon1/name": "k10temp", "sys/class/hwmon/hwmon1/temp1_input": 81_500})
    host.write(dict.fromkeys(counts, 11))
    second = reader.read()
    assert (second["temperature_celsius"], second["throttles"]) == (81.5, 3)  # two cores and one package


def test_energy_across_a_wrap_without_counting_a_part_twice(host, clock):
    counters = [f"{zone}/energy_uj" for zone in (RAPL, f"{RAPL}:0", RAPL.replace(":0", ":1"))]
    host.write({f"{RAPL}/max_energy_range_uj": 10**9, RAPL.replace(":0", ":1/name"): "psys"})
    host.write(dict.fromkeys(counters, 900 * 10**6))
    reader = Energy(host.root)
    clock.now += 10
    assert reader.read() == {"power_watts": None}
    host.write(dict.fromkeys(counters, 50 * 10**6))
    clock.now += 10
    assert reader.read() == {"power_watts": 15}


def test_gpu_memory_of_both_makers(host, nvidia_smi):
    card = "sys/class/drm/card0/device/mem_info"
    host.write({f"{card}_vram_used": MIB, f"{card}_vram_total": 512 * MIB, f"{card}_gtt_used": 7 * MIB})
    nvidia_smi("echo '169, 8192'; echo '[N/A], [N/A]'")
    beside_a_card = {"gpu_used_bytes": 169 * MIB, "gpu_total_bytes": 8192 * MIB, "gpu_shared_bytes": 7 * MIB}
    assert Gpu(host.root).read() == beside_a_card | (
        no_heat := {"gpu_temperature_celsius": None, "hot_gpus": None}
    )
    host.write({f"{card}_vram_vendor": "samsung"})
    expected = {"gpu_used_bytes": 170 * MIB, "gpu_total_bytes": 8704 * MIB, "gpu_shared_bytes": 7 * MIB}
    assert Gpu(host.root).read() == expected | no_heat


def test_a_failing_sampler_sinks_no_other(host, tmp_path, nvidia_smi):
    shutil.copytree(CAPTURES / "idle", host.root, dirs_exist_ok=True)
    nvidia_smi("echo 'Driver/library version mismatch'; exit 18")
    watch = {"hog": {"unit": "hog.service"}, "gone": {"path": "gone"}}
    with DaemonProcess(tmp_path) as daemon:
        daemon.configure(host={"every": "50ms", "root": "root"}, watch=watch).start()
        sample = daemon.wait_for("host_samples", 3)[-1]
        assert daemon.wait_for("process_samples", name="hog")[0].anon_bytes == 34448 * KIB
        assert daemon.wait_for("folder_samples", 2)[0].files is None
        problems = sorted(event.message for event in daemon.rows("events", kind="sampler_failed"))
    assert (sample.mem_available_bytes, sample.gpu_total_bytes) == (365104 * KIB, None)
    assert len(problems) == 2
    assert "folder gone" in problems[0]
    assert "version mismatch" in problems[1]


def test_a_folder_is_counted_without_following_links(host):
    host.write({"notes/a.md": "1234", "notes/old/b.md": "12", "elsewhere/c.md": "x" * 1000})
    (host.root / "notes/link").symlink_to("..")
    sample = folders.scan("notes", host.root / "notes")
    assert (sample.files, sample.size_bytes) == (3, 5 + 3 + len(".."))


def test_the_probe_times_both_kinds_of_work():
    sample = probe()
    assert sample.cpu_s > 0 < sample.memory_s


def _as_nobody():
    if os.getuid() == 0:
        os.setuid(NOBODY)


def _sample_unprivileged(root):
    readers = host_readers(REAL_ROOT, root / "soakd.db") | {"energy": Energy(root)}
    read_all(readers)
    first_process = Tree("init", REAL_ROOT, alone(lambda: 1), {}, lambda: 1).sample(ProcessTable(REAL_ROOT))
    with pytest.raises(PermissionError):
        folders.scan("notes", root)
    return read_all(readers), first_process[0], os.stat("/proc/1").st_uid == os.getuid()  # noqa: PTH116


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_without_root():
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("fork"), _as_nobody) as other_user,
    ):
        Host(root := Path(folder)).write({f"{RAPL}/energy_uj": 5, "private/note": ""})
        for path, mode in {root: 0o755, root / RAPL / "energy_uj": 0, root / "private": 0}.items():
            path.chmod(mode)
        reading, first_process, is_own = other_user.submit(_sample_unprivileged, root).result()
    assert reading["mem_available_bytes"] > 0
    assert reading["power_watts"] is None
    assert first_process.anon_bytes > 0
    assert is_own or first_process.descriptors is None
