"""CPU use, clock, temperature, throttling and energy."""

import re
import time
from pathlib import Path

from soakd.daemon.samplers import files
from soakd.daemon.samplers.files import Counter, Reading

_CPUS = "sys/devices/system/cpu/cpu[0-9]*"
_CPU_SENSORS = ("coretemp", "k10temp", "zenpower", "cpu_thermal")


def clock_mhz(root: Path) -> float | None:
    """Of the fastest core: idle ones rest at a low clock, and that is no throttling."""
    if scaled := files.numbers(root, f"{_CPUS}/cpufreq/scaling_cur_freq"):
        return max(scaled) / 1000
    return max(
        map(float, re.findall(r"^cpu MHz\s*: (\d+\.?\d*)", files.text(root / "proc/cpuinfo"), re.M)),
        default=None,
    )


def temperature_celsius(root: Path) -> float | None:
    monitors = [
        p.parent for p in root.glob("sys/class/hwmon/*/name") if files.text(p).strip() in _CPU_SENSORS
    ]
    readings = [value for monitor in monitors for value in files.numbers(monitor, "temp*_input")]
    readings = readings or files.numbers(root, "sys/class/thermal/thermal_zone*/temp")
    return max((value / 1000 for value in readings if 0 < value < 150_000), default=None)


class Cpu:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._all_ticks, self._busy_ticks, self._throttles = Counter(), Counter(), Counter()

    def read(self) -> Reading:
        cores = files.numbers(self._root, f"{_CPUS}/thermal_throttle/core_throttle_count")
        # The package's count is repeated on each of its cores.
        package = max(
            files.numbers(self._root, f"{_CPUS}/thermal_throttle/package_throttle_count"), default=None
        )
        return {
            "cpu_ratio": self._use(),
            "cpu_mhz": clock_mhz(self._root),
            "temperature_celsius": temperature_celsius(self._root),
            "throttles": self._throttles.growth(files.total([*cores, package])),
        }

    def _use(self) -> float | None:
        ticks = [int(field) for field in files.text(self._root / "proc/stat").partition("\n")[0].split()[1:9]]
        if len(ticks) < 5:
            return None
        elapsed = self._all_ticks.growth(sum(ticks))
        busy = self._busy_ticks.growth(sum(ticks) - ticks[3] - ticks[4])  # less idle and iowait
        return min(busy / elapsed, 1) if elapsed and busy is not None else None


class Energy:
    """RAPL's package counters, which only root can read on most kernels."""

    def __init__(self, root: Path) -> None:
        zones = root.glob("sys/class/powercap/intel-rapl:[0-9]")
        self._zones = [zone for zone in zones if files.text(zone / "name").strip() != "psys"]
        self._last: dict[Path, int | None] = {}
        self._read_at = time.monotonic()

    def joules(self) -> float | None:
        """Since the last reading."""
        before, self._last = self._last, {zone: files.number(zone / "energy_uj") for zone in self._zones}
        microjoules = 0
        for zone, now in self._last.items():
            if now is None or (then := before.get(zone)) is None:
                return None
            if now < then:
                if not (wrap := files.number(zone / "max_energy_range_uj")):
                    return None
                now += wrap
            microjoules += now - then
        return microjoules / 1e6 if microjoules else None  # a counter that stands still is not counting

    def read(self) -> Reading:
        joules, then, self._read_at = self.joules(), self._read_at, time.monotonic()
        return {"power_watts": joules and joules / (self._read_at - then)}
