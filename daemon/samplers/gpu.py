"""GPU memory, summed over the cards, and their heat."""

import math
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from soakd.common.units import GIB, MIB
from soakd.daemon.samplers import files
from soakd.daemon.samplers.files import Reading

# Newer drivers call these clocks_event_reasons, and take the older name too.
_SLOWED = "clocks_throttle_reasons.sw_thermal_slowdown,clocks_throttle_reasons.hw_thermal_slowdown"
_QUERY = (f"--query-gpu=memory.used,memory.total,temperature.gpu,{_SLOWED}", "--format=csv,noheader,nounits")
_NO_MEMORY_OF_ITS_OWN = re.compile(r"\[?(N/A|Not Supported)")
_CARDS = "sys/class/drm/card[0-9]/device"
_NVIDIA = "0x10de"
_NVIDIA_FIGURES = re.compile(r"^\s*(\d+), *(\d+)", re.M)
_NEAR_THE_LIMIT_CELSIUS = 2
_OF_DISCRETE_CARDS = ("mem_info_vram_vendor", "board_info")  # files that amdgpu gives no integrated GPU
_LARGEST_USUAL_RESERVE_BYTES = 16 * GIB  # that firmware sets aside for an integrated GPU


def _nvidia_smi() -> str:
    if not (program := shutil.which("nvidia-smi")):
        return ""
    done = subprocess.run([program, *_QUERY], capture_output=True, text=True, timeout=5, check=False)
    if done.returncode:
        raise OSError(f"nvidia-smi failed: {done.stdout or done.stderr}")
    return done.stdout


@dataclass(frozen=True)
class _Card:
    used: int | None
    total: int
    is_integrated: bool = False
    gtt_used: int | None = None  # of the host's RAM
    gtt_total: int | None = None


def _amd_card(device: Path) -> _Card | None:
    used, total, gtt_used, gtt_total = (
        files.total(files.numbers(device, f"mem_info_{name}"))
        for name in ("vram_used", "vram_total", "gtt_used", "gtt_total")
    )
    if not total:
        return None
    has_own_board = any((device / name).exists() for name in _OF_DISCRETE_CARDS)
    lives_on_ram = total <= _LARGEST_USUAL_RESERVE_BYTES or (gtt_used or 0) > (used or 0) + GIB
    return _Card(used, total, lives_on_ram and not has_own_board, gtt_used, gtt_total)


def _heat(root: Path, printed: str) -> Reading:
    celsius: list[float] = []
    hot: list[bool] = []  # of each card that tells
    for fields in (line.split(", ")[2:] for line in printed.splitlines()):
        celsius += [int(field) for field in fields[:1] if field.isdecimal()]
        hot += ["Active" in fields] if {"Active", "Not Active"} & set(fields) else []
    for monitor in root.glob(f"{_CARDS}/hwmon/hwmon*"):
        margins = []
        for sensor in monitor.glob("temp*_input"):
            if now := files.number(sensor):
                celsius.append(now / 1000)
                if limit := files.number(sensor.with_name(sensor.name.replace("input", "crit"))):
                    margins.append((limit - now) / 1000)
        hot += [min(margins) <= _NEAR_THE_LIMIT_CELSIUS] if margins else []
    return {"gpu_temperature_celsius": max(celsius, default=None), "hot_gpus": sum(hot) if hot else None}


class Gpu:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._has_given_figures = False
        # How much more of the host's RAM it may take, as of the last reading. A discrete card takes none.
        self.ram_allowance_bytes: float = 0

    def read(self) -> Reading:
        self.ram_allowance_bytes, printed = 0, _nvidia_smi()
        every = [
            *(_Card(int(used) * MIB, int(size) * MIB) for used, size in _NVIDIA_FIGURES.findall(printed)),
            *filter(None, map(_amd_card, self._root.glob(_CARDS))),
        ]
        # Beside a discrete card, servers leave an integrated one alone.
        cards = [card for card in every if not card.is_integrated] or every
        if cards:
            self._has_given_figures = True
            self.ram_allowance_bytes = sum(
                (card.gtt_total or math.inf) - (card.gtt_used or 0) for card in cards if card.is_integrated
            )
        elif _NO_MEMORY_OF_ITS_OWN.match(printed) or not self._should_give_figures():
            # Intel's cards give none to an ordinary user, so the host's RAM is the only bound that is known.
            self.ram_allowance_bytes = math.inf
        return {
            "gpu_used_bytes": files.total([card.used for card in cards]),
            "gpu_total_bytes": files.total([card.total for card in cards]),
            "gpu_shared_bytes": files.total([card.gtt_used for card in every]),
            **_heat(self._root, printed),
        }

    def _should_give_figures(self) -> bool:
        return (
            self._has_given_figures
            or (self._root / "proc/driver/nvidia/gpus").exists()
            or any(files.text(card / "vendor").strip() == _NVIDIA for card in self._root.glob(_CARDS))
        )
