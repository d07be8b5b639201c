"""What happens in the simulated run, and when. Each story keeps its place in a run of any length."""

import math
import random
from dataclasses import dataclass

from soakd.common.units import DAY, GIB, HOUR

OLD_OLLAMA, NEW_OLLAMA = "0.24.0", "0.31.7"
UPGRADE_SLOWDOWN = 1.38

RAM_BYTES = 16 * GIB
ZRAM_BYTES = 8 * GIB
ZRAM_RATIO = 3.0
FRESH_HEADROOM_BYTES = 7.3 * GIB
SWAP_STARTS_AT_BYTES = 0.7 * GIB  # of available memory


@dataclass(frozen=True, kw_only=True)
class SimulatedTier:
    name: str
    api: str
    url: str
    model: str
    watch: str | None
    prefill_tps: float
    decode_tps: float
    skill: float  # the level at which it passes half of the items
    overhead_s: float
    price: dict[str, float]
    daily_budget: float | None = None


UPGRADED = SimulatedTier(
    name="triage",
    api="ollama",
    url="http://127.0.0.1:11434",
    model="llama3.2:1b",
    watch="ollama",
    prefill_tps=900,
    decode_tps=70,
    skill=2.4,
    overhead_s=0.04,
    price={"watts": 45, "per_kwh": 0.25},
)
LEAKING = SimulatedTier(
    name="coder",
    api="openai",
    url="http://127.0.0.1:8080/v1",
    model="qwen2.5-coder-7b",
    watch="llama-server",
    prefill_tps=380,
    decode_tps=26,
    skill=3.9,
    overhead_s=0.03,
    price={"watts": 65, "per_kwh": 0.25},
)
HEALTHY = SimulatedTier(
    name="cloud",
    api="openai",
    url="https://api.example.com/v1",
    model="example-large",
    watch=None,
    prefill_tps=6000,
    decode_tps=110,
    skill=6.0,
    overhead_s=0.32,
    price={"input": 0.4, "output": 1.6},
    daily_budget=1.0,
)
TIERS = (UPGRADED, LEAKING, HEALTHY)


@dataclass(frozen=True, kw_only=True)
class DemoPace:
    """Seconds between samples and between tasks."""

    host_s: float = 30
    process_s: float = 120
    probe_s: float = 300
    canary_s: float = 360
    tiers: tuple[SimulatedTier, ...] = TIERS


class Story:
    def __init__(self, end: float, days: float) -> None:
        self.end = end
        self.span_s = days * DAY
        self.start = end - self.span_s
        self.restart = self.at(0.25)  # of the leaking server
        self.outage = self.at(0.40)
        self.recovery = self.outage + min(5 * HOUR, self.span_s / 20)
        self.clock_added, self.clock_moved = self.at(0.46), self.at(0.54)  # in the agent's system prompt
        self.template_changed = self.at(0.94)
        self.upgrade = self.at(0.60)
        self.swapping = self.at(0.83)
        self.random = random.Random(0)
        hours = range(int(self.span_s / HOUR) + 2)
        self._wander = {name: self._correlated(len(hours)) for name in ("host", *(t.name for t in TIERS))}
        self._busy_hours = {hour + i for hour in hours if self.random.random() < 0.012 for i in range(3)}

    def at(self, share: float) -> float:
        return self.start + share * self.span_s

    def progress(self, ts: float) -> float:
        return (ts - self.start) / self.span_s

    def is_down(self, tier: SimulatedTier, ts: float) -> bool:
        return tier is UPGRADED and self.outage <= ts < self.recovery

    def owner_is_busy(self, ts: float) -> bool:
        return int((ts - self.start) / HOUR) in self._busy_hours

    def loaded_at(self, tier: SimulatedTier, ts: float) -> float:
        """When the tier's present runner began."""
        restarts = [self.recovery, self.upgrade] if tier is UPGRADED else [self.restart]
        return max([self.start, *(restart for restart in restarts if restart <= ts)])

    def leaked_bytes(self, ts: float) -> float:
        rate = (FRESH_HEADROOM_BYTES - SWAP_STARTS_AT_BYTES) / (self.swapping - self.restart)
        return rate * (ts - self.loaded_at(LEAKING, ts))

    def swapped_bytes(self, ts: float) -> float:
        """zram keeps a third of what it takes, so it must take more than was leaked."""
        excess = self.leaked_bytes(ts) - (FRESH_HEADROOM_BYTES - SWAP_STARTS_AT_BYTES)
        return max(0.0, excess) / (1 - 1 / ZRAM_RATIO)

    def pressure(self, ts: float) -> float:
        """0 until swapping begins, and 1 at the end."""
        return math.sqrt(max(0.0, ts - self.swapping) / (self.end - self.swapping))

    def weather(self, name: str, ts: float) -> float:
        """A healthy machine's own ups and downs: a daily cycle, and noise that lingers for hours."""
        cycle = 0.07 * math.sin(2 * math.pi * (ts - self.start) / DAY)
        return math.exp(cycle + self._wander[name][int((ts - self.start) / HOUR)])

    def slowdown(self, tier: SimulatedTier, ts: float) -> float:
        return self.weather(tier.name, ts) * (1 + 0.7 * self.pressure(ts) if tier is LEAKING else 1)

    def jitter(self, spread: float) -> float:
        return math.exp(self.random.gauss(0, spread))

    def _correlated(self, count: int) -> list[float]:
        values = [0.0]
        for _ in range(count):
            values.append(0.7 * values[-1] + self.random.gauss(0, 0.018))
        return values


def ticks(first: float, every_s: float, start: float, end: float) -> list[float]:
    """The times from `start` up to `end` of a timer that first fired at `first`."""
    numbers = range(max(0, math.ceil((start - first) / every_s)), math.ceil((end - first) / every_s))
    return [first + number * every_s for number in numbers]
