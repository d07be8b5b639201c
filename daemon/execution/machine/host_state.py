"""How much memory this machine has to spare."""

from dataclasses import dataclass

from soakd.common.formatting import format_size
from soakd.common.units import MIB
from soakd.daemon.config.model import HostConfig
from soakd.daemon.samplers.gpu import Gpu
from soakd.daemon.samplers.memory import meminfo
from soakd.storage.records import HostSample


@dataclass
class HostState:
    config: HostConfig
    latest: HostSample | None = None
    gpu: Gpu | None = None

    def free_ram(self) -> int | None:
        return meminfo(self.config.root).get("MemAvailable")

    def free_vram(self) -> int | None:
        """An integrated GPU draws on the host's RAM. A discrete card that cannot be read is unknown."""
        allowance = self.gpu.ram_allowance_bytes if self.gpu else 0
        shared = int(min(allowance, self.free_ram() or 0)) if allowance > 0 else 0
        if not self.latest or not self.latest.gpu_total_bytes:
            return shared or None
        return self.latest.gpu_total_bytes - (self.latest.gpu_used_bytes or 0) + shared

    def memory_shortage(self) -> str | None:
        memory, floor = meminfo(self.config.root), self.config.min_available
        if floor is None:
            floor = min(512 * MIB, memory.get("MemTotal", 0) // 20)
        if (available := memory.get("MemAvailable")) is None or available >= floor:
            return None
        return (
            f"Only {format_size(available)} of memory is available; soakd works above {format_size(floor)}."
        )
