"""A mini PC as /proc and /sys show it. The files are empty, and their text is made when they are read."""

import itertools
import shutil
import time
from types import SimpleNamespace

from soakd.common.units import DAY, GIB, HOUR, MIB
from soakd.storage.records import ProbeSample
from tests.month.conditions import RAM_BYTES, SWAP_BYTES, VRAM_BYTES

CORES = 4
_DISK_BYTES, _TICKS = 200 * GIB, 100
_RESERVE_BYTES = GIB  # below which the kernel swaps


class Tally:
    """A counter that grows at a rate."""

    def __init__(self, clock):
        self._clock, self._value, self._rate, self._at = clock, 0.0, 0.0, clock.now

    @property
    def value(self):
        return self._value + self._rate * (self._clock.now - self._at)

    def grow_at(self, rate):
        self._value, self._rate, self._at = self.value, rate, self._clock.now
        return self._value


class Program:
    def __init__(self, host, command, *, parent=1, held=lambda _: 40 * MIB, unit="user.slice"):
        self.pid, self.started = next(host.pids), host.clock.now
        self.running, self.waiting = Tally(host.clock), Tally(host.clock)
        self.threads, self.descriptors = lambda: 12, lambda: 20
        self._host, self._command, self._parent, self._held = host, command, parent, held
        self.folder = f"proc/{self.pid}"
        host.programs.append(self)
        host.add(
            {
                f"{self.folder}/cmdline": lambda: command.replace(" ", "\0"),
                f"{self.folder}/stat": self._stat,
                f"{self.folder}/status": self._status,
                f"{self.folder}/cgroup": lambda: f"0::/system.slice/{unit}",
                f"{self.folder}/limits": lambda: "Max open files 1024 4096 files",
                f"{self.folder}/task/{self.pid}/schedstat": lambda: (
                    f"{1 + int(self.running.value * 1e9)} {int(self.waiting.value * 1e9)} 1"
                ),
            }
        )

    @property
    def held_bytes(self):
        return self._held(self._host.clock.now - self.started)

    def _stat(self):
        name, ticks = self._command.split()[0].rpartition("/")[2], int(self.running.value * _TICKS)
        return (
            f"{self.pid} ({name}) S {self._parent} {'0 ' * 9}{ticks} {'0 ' * 7}{int(self.started * _TICKS)} 0"
        )

    def _status(self):
        return (
            f"PPid:\t{self._parent}\nRssAnon:\t{int(self.held_bytes) >> 10} kB\nRssFile:\t20000 kB\n"
            f"RssShmem:\t0 kB\nVmSwap:\t0 kB\nThreads:\t{int(self.threads())}\n"
            f"Cpus_allowed_list:\t0-{CORES - 1}"
        )

    def end(self):
        self._host.programs.remove(self)
        self._host.remove(self.folder)


class Host:
    def __init__(self, root, now, chance, *, has_gpu):
        self.root, self.now, self.clock, self._chance, self.has_gpu = root, now, now.clock, chance, has_gpu
        self.pids, self.programs, self.boots = itertools.count(300), [], 1
        self.vram_bytes = 0  # the server's
        self._files, self._neighbour = {}, None
        self._desktop = [chance.uniform(2, 4) * GIB]  # by the hour
        self._swapped, self._stalled, self._throttles = (Tally(self.clock) for _ in range(3))
        cpu = "sys/devices/system/cpu/cpu0"
        self.add(
            {
                "proc/sys/kernel/random/boot_id": lambda: f"{self.boots:08}",
                "proc/meminfo": self._meminfo,
                "proc/vmstat": self._vmstat,
                "proc/stat": self._stat,
                "proc/pressure/memory": self._pressure,
                f"{cpu}/cpufreq/scaling_cur_freq": lambda: "1400000" if now.is_hot else "3400000",
                f"{cpu}/thermal_throttle/package_throttle_count": lambda: (
                    f"{self._throttles.grow_at(now.is_hot / 2):.0f}"
                ),
                "sys/class/hwmon/hwmon0/name": lambda: "coretemp",
                "sys/class/hwmon/hwmon0/temp1_input": lambda: (
                    f"{1000 * (99 if now.is_hot else chance.randint(45, 78))}"
                ),
            }
        )
        if has_gpu:
            card = "sys/class/drm/card0/device"
            self.add(
                {
                    f"{card}/board_info": str,
                    f"{card}/mem_info_vram_total": lambda: f"{VRAM_BYTES}",
                    f"{card}/mem_info_vram_used": lambda: (
                        f"{min(VRAM_BYTES, 300 * MIB + self.vram_bytes + now.gpu_leak_bytes * now.days):.0f}"
                    ),
                }
            )

    def add(self, files):
        for name, content in files.items():
            (path := self.root / name).parent.mkdir(parents=True, exist_ok=True)
            path.touch()
            self._files[str(path)] = content

    def remove(self, folder):
        shutil.rmtree(self.root / folder)
        self._files = {
            name: f for name, f in self._files.items() if not name.startswith(f"{self.root}/{folder}/")
        }

    def text(self, path):
        return content() if (content := self._files.get(str(path))) else ""

    def descriptors(self, pid):
        return next((int(each.descriptors()) for each in self.programs if each.pid == pid), None)

    def follow_conditions(self):
        if self.now.has_neighbour and not self._neighbour:
            self._neighbour = Program(self, "/usr/bin/ffmpeg -i film.mkv")
            self._neighbour.running.grow_at(CORES * 0.6)
        elif self._neighbour and not self.now.has_neighbour:
            self._neighbour = self._neighbour.end()

    def _spare_bytes(self):
        """Below the reserve, what is missing is swapped out."""
        while len(self._desktop) <= self.clock.elapsed_s / HOUR:
            drawn_back = 0.9 * self._desktop[-1] + 0.1 * self._desktop[0]
            self._desktop.append(drawn_back + self._chance.gauss(0, 120 * MIB))
        return (
            RAM_BYTES - self._desktop[-1] - self.now.others_bytes - sum(p.held_bytes for p in self.programs)
        )

    @property
    def is_swapping(self):
        return self._spare_bytes() < _RESERVE_BYTES

    def _meminfo(self):
        swapped = min(SWAP_BYTES, max(0, _RESERVE_BYTES - (spare := self._spare_bytes())))
        sizes = {
            "MemTotal": RAM_BYTES,
            "MemAvailable": max(60 * MIB, spare + swapped),
            "SwapTotal": SWAP_BYTES,
            "SwapFree": SWAP_BYTES - swapped,
        }
        return "\n".join(f"{name}: {int(size) >> 10} kB" for name, size in sizes.items())

    def _vmstat(self):
        pages = self._swapped.grow_at(self.is_swapping * self._chance.uniform(500, 3000))
        return f"pswpin {pages:.0f}\npswpout {pages:.0f}\noom_kill 0"

    def _pressure(self):
        microseconds = self._stalled.grow_at(self._chance.uniform(0, 3e5 if self.is_swapping else 300))
        return f"some avg10=0 total={microseconds:.0f}\nfull avg10=0 total={microseconds / 2:.0f}"

    def _stat(self):
        busy = int(_TICKS * (0.05 * self.clock.now + sum(each.running.value for each in self.programs)))
        return f"cpu {busy} 0 0 {int(_TICKS * CORES * self.clock.now) - busy} 0 0 0 0"

    @property
    def slowdown(self):
        return self.now.host_slowdown * (1.8 if self.now.is_hot else 1) * (1.6 if self.is_swapping else 1)

    def probe(self):
        cpu_s, memory_s = (s * self.slowdown * self._chance.lognormvariate(0, 0.04) for s in (0.012, 0.005))
        return ProbeSample(ts=time.time(), cpu_s=cpu_s, memory_s=memory_s)

    def disk_usage(self, _):
        used = 30 * MIB * self.clock.elapsed_s / DAY + self.now.disk_use_bytes * self.now.days
        free = 0 if self.now.is_disk_full else max(0, int(_DISK_BYTES / 3 - used))
        return SimpleNamespace(total=_DISK_BYTES, free=free)
