"""The simulated host and its processes."""

from collections.abc import Iterator

from soakd.common.units import DAY, GIB, MIB
from soakd.daemon.demo.story import (
    FRESH_HEADROOM_BYTES,
    LEAKING,
    NEW_OLLAMA,
    OLD_OLLAMA,
    RAM_BYTES,
    SWAP_STARTS_AT_BYTES,
    UPGRADED,
    ZRAM_BYTES,
    ZRAM_RATIO,
    DemoPace,
    SimulatedTier,
    Story,
    ticks,
)
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import (
    Decision,
    Event,
    FolderSample,
    HostSample,
    ProbeSample,
    ProcessSample,
    Record,
    Runner,
    RunnerSample,
)

PAGE_BYTES = 4096
_COMMANDS = {
    UPGRADED.name: "ollama runner --model /var/lib/ollama/llama3.2-1b.gguf --ctx-size 8192 --threads 8",
    LEAKING.name: "llama-server -m qwen2.5-coder-7b-q4_k_m.gguf -c 8192 -t 8 --no-mmap --cache-ram 512",
}


def fresh_runner_bytes(tier: SimulatedTier) -> float:
    return 4.9 * GIB if tier is LEAKING else 1.6 * GIB


def runner_bytes(story: Story, tier: SimulatedTier, ts: float) -> int:
    return _pages(fresh_runner_bytes(tier) + (story.leaked_bytes(ts) if tier is LEAKING else 0))


def _pages(size: float) -> int:
    return int(size / PAGE_BYTES) * PAGE_BYTES


def happenings(story: Story) -> list[Event | Decision]:
    upgrade = {"before": OLD_OLLAMA, "after": NEW_OLLAMA}
    triage, coder = UPGRADED.name, LEAKING.name
    noticed = story.at(0.68)
    decision = "Keep for now; roll Ollama back if the next release is no faster"

    def event(ts: float, kind: EventKind, subject: str, message: str) -> Event:
        detail = upgrade if kind is EventKind.SERVER_VERSION_CHANGED else None
        return Event(ts=ts, kind=kind, subject=subject, message=message, detail=detail)

    return [
        event(story.start, EventKind.STARTED, "soakd", "A simulated run began"),
        event(story.restart - 60, EventKind.NOTE, "soakd", "Restarting llama-server to change its log file"),
        event(story.restart, EventKind.RESTARTED, "llama-server", "llama-server restarted"),
        event(story.outage, EventKind.TIER_DOWN, triage, "triage is unreachable: connection refused"),
        event(story.recovery, EventKind.RESTARTED, "ollama", "ollama restarted"),
        event(story.recovery, EventKind.TIER_UP, triage, "triage is generating again"),
        event(story.clock_added, EventKind.NOTE, "soakd", "Updated the agent"),
        event(story.clock_moved, EventKind.NOTE, "soakd", "Moved the time to the end of the agent's prompt"),
        event(story.upgrade, EventKind.RESTARTED, "ollama", "ollama restarted"),
        event(story.upgrade, EventKind.SERVER_VERSION_CHANGED, triage, f"Ollama {OLD_OLLAMA} → {NEW_OLLAMA}"),
        event(noticed, EventKind.DECISION, triage, decision),
        event(story.template_changed, EventKind.NOTE, "soakd", "Gave coder another chat template"),
        Decision(ts=noticed, subject=triage, decision=decision, owner="platform", retest_ts=story.at(0.92)),
        Decision(
            ts=noticed,
            subject=coder,
            decision="Keep for coding tasks",
            owner="platform",
            retest_ts=story.end + 14 * DAY,
        ),
    ]


class SimulatedHost:
    def __init__(self, story: Story, pace: DemoPace) -> None:
        self.story = story
        self.pace = pace
        self._runner_ids: dict[tuple[str, float], int] = {}

    def samples(self, start: float, end: float) -> Iterator[Record]:
        story, pace = self.story, self.pace
        yield from map(self._host, ticks(story.start, pace.host_s, start, end))
        yield from map(self._probe, ticks(story.start, pace.probe_s, start, end))
        yield from map(self._folder, ticks(story.start, 900, start, end))
        for ts in ticks(story.start, pace.process_s, start, end):
            yield from self._server(UPGRADED, ts)
            yield from self._server(LEAKING, ts)
            yield self._daemon(ts)

    def _host(self, ts: float) -> HostSample:
        story, jitter = self.story, self.story.jitter
        pressure, swapped = story.pressure(ts), story.swapped_bytes(ts)
        available = max(FRESH_HEADROOM_BYTES - story.leaked_bytes(ts), SWAP_STARTS_AT_BYTES)
        if story.is_down(UPGRADED, ts):
            available += fresh_runner_bytes(UPGRADED)
        cpu = min(1.0, (0.7 if story.owner_is_busy(ts) else 0.1) * jitter(0.3))
        return HostSample(
            ts=ts,
            mem_total_bytes=RAM_BYTES,
            mem_available_bytes=_pages(available - 150 * MIB * (story.weather("host", ts) * jitter(0.1) - 1)),
            swap_total_bytes=ZRAM_BYTES,
            swap_used_bytes=_pages(swapped),
            swap_in_bytes_per_s=int(6 * MIB * pressure * jitter(0.6)),
            swap_out_bytes_per_s=int(6 * MIB * pressure * jitter(0.6)),
            zram_size_bytes=ZRAM_BYTES,
            zram_stored_bytes=_pages(swapped),
            zram_compressed_bytes=int(0.96 * swapped / ZRAM_RATIO),
            zram_ram_bytes=_pages(swapped / ZRAM_RATIO),
            memory_stall_ratio=0.09 * pressure * jitter(0.4),
            memory_full_stall_ratio=0.04 * pressure * jitter(0.4),
            cpu_stall_ratio=0.05 * cpu,
            io_stall_ratio=0.002 * jitter(0.5),
            oom_kills=0,
            cpu_ratio=cpu,
            cpu_mhz=round(1400 + 2600 * cpu),
            temperature_celsius=round(44 * story.weather("host", ts) + 28 * cpu),
            throttles=0,
            power_watts=7 + 45 * cpu,
            disk_free_bytes=_pages(310 * GIB - 3 * GIB * story.progress(ts)),
            database_bytes=_pages(2.2 * MIB * (ts - story.start) / DAY),
            wal_bytes=_pages(2 * MIB * story.random.random()),
            busy_ratio=0.085 * jitter(0.04),
        )

    def _probe(self, ts: float) -> ProbeSample:
        weather, jitter = self.story.weather("host", ts), self.story.jitter
        return ProbeSample(
            ts=ts, cpu_s=0.021 * weather * jitter(0.03), memory_s=0.012 * weather * jitter(0.05)
        )

    def _folder(self, ts: float) -> FolderSample:
        files = int(300 + 1500 * self.story.progress(ts))
        scan_s = 9e-6 * files * self.story.jitter(0.15)
        return FolderSample(ts=ts, name="agent-memory", files=files, size_bytes=files * 5200, scan_s=scan_s)

    def _server(self, tier: SimulatedTier, ts: float) -> Iterator[Record]:
        story, name = self.story, str(tier.watch)
        if story.is_down(tier, ts):
            yield ProcessSample(ts=ts, name=name, processes=0, restarts=0)
            return
        born = story.loaded_at(tier, ts)
        is_new = (name, born) not in self._runner_ids
        runner_id = self._runner_ids.setdefault((name, born), len(self._runner_ids) + 1)
        if is_new:
            yield Runner(
                id=runner_id,
                ts=ts,
                name=name,
                identity=f"simulated/{runner_id}",
                pid=1000 + 731 * runner_id,
                model=tier.model,
                command=_COMMANDS[tier.name],
                prompt_cache_bytes=512 * MIB if tier is LEAKING else None,
            )
        swapped = _pages(story.swapped_bytes(ts)) if tier is LEAKING else 0
        anon = runner_bytes(story, tier, ts) - swapped + _pages(12 * MIB * story.jitter(0.3))
        mapped = 60 * MIB
        yield RunnerSample(ts=ts, runner_id=runner_id, anon_bytes=anon, swap_bytes=swapped, file_bytes=mapped)
        is_ollama = tier is UPGRADED
        yield ProcessSample(
            ts=ts,
            name=name,
            anon_bytes=anon + (48 * MIB if is_ollama else 0),
            swap_bytes=swapped,
            file_bytes=mapped,
            processes=2 if is_ollama else 1,
            threads=31 if is_ollama else 18,
            descriptors=14,
            restarts=int(is_new and born > story.start),
            runners=1 if is_ollama else None,
            loaded_models=1 if is_ollama else None,
        )

    def _daemon(self, ts: float) -> ProcessSample:
        return ProcessSample(
            ts=ts,
            name="soakd",
            anon_bytes=_pages(52 * MIB * self.story.jitter(0.004)),
            swap_bytes=0,
            file_bytes=17 * MIB,
            processes=1,
            threads=3,
            descriptors=12,
            restarts=0,
        )
