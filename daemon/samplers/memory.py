"""Memory, swap, zram and zswap, and the time lost waiting for them."""

import mmap
import re
from collections import defaultdict
from pathlib import Path

from soakd.daemon.samplers import files, portable
from soakd.daemon.samplers.files import Counter, Reading


def meminfo(root: Path) -> dict[str, int]:
    return portable.meminfo() if files.lacks_proc(root) else files.table(root / "proc/meminfo")


def sandbox_kills(root: Path) -> int:
    """OOM kills of programs that reached their sandbox's limit. The host's count includes them."""
    own = re.search(r"^0::/(.+)/daemon$", files.text(root / "proc/self/cgroup"), re.M)
    if not own:
        return 0
    folder = root / "sys/fs/cgroup" / own[1]
    every, daemon = (files.table(f / "memory.events").get("oom_kill", 0) for f in (folder, folder / "daemon"))
    return every - daemon


class HostMemory:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._swapped_in, self._swapped_out, self._oom_kills = Counter(), Counter(), Counter()

    def read(self) -> Reading:
        memory = meminfo(self._root)
        events = files.table(self._root / "proc/vmstat", "pswpin", "pswpout", "oom_kill")
        swap, free = memory.get("SwapTotal"), memory.get("SwapFree")
        return {
            "mem_total_bytes": memory.get("MemTotal"),
            "mem_available_bytes": memory.get("MemAvailable"),
            "swap_total_bytes": swap,
            "swap_used_bytes": None if swap is None or free is None else swap - free,
            "zswap_stored_bytes": memory.get("Zswapped"),
            "zswap_ram_bytes": memory.get("Zswap"),
            "swap_in_bytes_per_s": self._swapped_in.rate(events.get("pswpin"), mmap.PAGESIZE),
            "swap_out_bytes_per_s": self._swapped_out.rate(events.get("pswpout"), mmap.PAGESIZE),
            "oom_kills": self._oom_kills.growth(events.get("oom_kill")),
        }


class Zram:
    def __init__(self, root: Path) -> None:
        self._root = root

    def read(self) -> Reading:
        devices = [files.text(path).split() for path in self._root.glob("sys/block/zram*/mm_stat")]
        stats = [[int(field) for field in fields[:3]] for fields in devices if len(fields) >= 3]
        return {
            "zram_size_bytes": files.total(files.numbers(self._root, "sys/block/zram*/disksize")),
            "zram_stored_bytes": files.total(stored for stored, _, _ in stats),
            "zram_compressed_bytes": files.total(compressed for _, compressed, _ in stats),
            "zram_ram_bytes": files.total(cost for _, _, cost in stats),
        }


class Stalls:
    _LINES = (
        ("memory_stall_ratio", "memory", "some"),
        ("memory_full_stall_ratio", "memory", "full"),
        ("cpu_stall_ratio", "cpu", "some"),
        ("io_stall_ratio", "io", "some"),
    )

    def __init__(self, root: Path) -> None:
        self._root = root
        self._counters = defaultdict[str, Counter](Counter)

    def read(self) -> Reading:
        reading: Reading = {}
        for name, resource, line in self._LINES:
            found = re.search(
                rf"^{line} .*total=(\d+)", files.text(self._root / "proc/pressure" / resource), re.M
            )
            ratio = self._counters[name].rate(int(found[1]) if found else None, 1e-6)
            reading[name] = ratio and min(ratio, 1)
        return reading
