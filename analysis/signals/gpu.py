"""GPU memory that creeps up while the host's stays flat."""

import numpy as np

from soakd.analysis.observations.accumulation import RestartAdvice
from soakd.analysis.signals import accumulation, handles
from soakd.analysis.signals.accumulation import Room, Rule
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.host import SUBJECT
from soakd.analysis.signals.like_for_like import baseline_start
from soakd.analysis.stats.arrays import latest
from soakd.analysis.stats.drift.samples import read_finite
from soakd.common.units import MIB
from soakd.storage.history import History, HostSamples

# A larger model may have been loaded before, so a leak need not set a record.
GROWTH = Rule(
    signal="gpu_growth",
    quantity="gpu_memory",
    smallest=128 * MIB,
    amount=512 * MIB,
    share=0.1,
    needs_record=False,
    follows_load=True,
)
_UNLOADED = 0.8  # a fall to this share, from one sample to the next, is an unload or a restart


def findings(history: History) -> list[Finding]:
    rows = history.host.between(baseline_start(history, SUBJECT))
    rows = rows[np.isfinite(rows.gpu_bytes)]
    if not len(rows):
        return []
    samples = read_finite(rows.ts, rows.gpu_bytes)
    unloads = (np.flatnonzero(samples.values[1:] < _UNLOADED * samples.values[:-1]) + 1).tolist()
    lifetimes = [samples[start:end] for start, end in zip([0, *unloads], [*unloads, len(rows)], strict=True)]
    found = accumulation.finding(GROWTH, SUBJECT, lifetimes, _room(rows[-len(lifetimes[-1]) :]))
    if found.state == "degrading":
        wall = found.wall
        can_wait = wall and wall.earliest - samples.times[-1] >= handles.URGENT_S
        found.advice = RestartAdvice(
            _only_server(history), wall.restart_every_s if wall and can_wait else None
        )
    return [found]


def _room(rows: HostSamples) -> Room | None:
    own, shared = rows.gpu_used_bytes, rows.gpu_bytes - rows.gpu_used_bytes
    # What an integrated GPU takes beyond its own small share comes out of the host's RAM.
    if shared[-1] > own[-1] or shared[-1] - shared[0] > max(own[-1] - own[0], GROWTH.smallest):
        available = latest(rows.available_bytes)
        return None if available is None else Room("host", available)
    return handles.room("gpu", own, rows.gpu_total_bytes)


def _only_server(history: History) -> str | None:
    servers = {facts.get("watch") for facts in history.tiers.values() if facts.get("local")}
    return servers.pop() if len(servers) == 1 else None
