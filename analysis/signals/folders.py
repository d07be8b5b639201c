"""Watched folders, and the disks that hold them and the database."""

from collections.abc import Iterator

import numpy as np

from soakd.analysis.curves import curve
from soakd.analysis.observations.accumulation import FolderUnreadable, ScanTime, TidyAdvice
from soakd.analysis.signals import accumulation
from soakd.analysis.signals.accumulation import Room, Rule
from soakd.analysis.signals.finding import Finding, without_baseline
from soakd.analysis.signals.host import SUBJECT
from soakd.analysis.signals.like_for_like import baseline_start
from soakd.analysis.stats.arrays import latest, median, trailing
from soakd.analysis.stats.drift.robust import quantile
from soakd.analysis.stats.drift.samples import Samples, read_finite
from soakd.analysis.stats.drift.verdict import Drift
from soakd.analysis.stats.memory.climb import FEWEST_SAMPLES, level
from soakd.common.units import DAY, GIB, MIB
from soakd.storage.columns import Floats
from soakd.storage.history import FolderSamples, History

_DISK_HORIZON_S = 14 * DAY  # downloads and backups make a longer forecast unsure
# A memory folder is meant to grow, and so is a log until it rotates.
SIZE = Rule(
    signal="folder_size",
    quantity="folder_bytes",
    smallest=8 * MIB,
    amount=256 * MIB,
    share=0.25,
    per_day=2 * GIB,
    at_any_pace=5 * GIB,
    horizon_s=_DISK_HORIZON_S,
)
FILES = Rule(
    signal="folder_files",
    quantity="folder_files",
    smallest=100,
    amount=1000,
    per_day=10_000,
    at_any_pace=50_000,
)
DISK = Rule(signal="disk", quantity="disk_free", smallest=8 * MIB, is_room=True, horizon_s=_DISK_HORIZON_S)
SLOW_SCAN_S = 1.0
_SLOWER_BY = 3
_GRACE_SAMPLES = 5
_FULL_BYTES = 16 * MIB
_LOW_BYTES = 256 * MIB  # is full too, on a disk that has had several times as much
_SAME_DISK = 0.002  # of the free space, by which two readings of one disk may differ


def findings(history: History) -> Iterator[Finding]:
    host = history.host.between(baseline_start(history, SUBJECT))
    yield from _disk(SUBJECT, host.ts, host.disk_free_bytes)
    for name, every in history.folders.by("name"):
        rows = every.between(baseline_start(history, name))
        if not len(rows):
            continue
        yield from _contents(name, rows)
        yield _scan(name, rows)
        if not _is_on_database_disk(history, rows):
            yield from _disk(name, rows.ts, rows.disk_free_bytes)


def _contents(name: str, rows: FolderSamples) -> Iterator[Finding]:
    free = latest(rows.disk_free_bytes)
    if len(sizes := read_finite(rows.ts, rows.size_bytes)):
        found = accumulation.finding(SIZE, name, [sizes], None if free is None else Room("disk", free))
        found.advice = TidyAdvice(name, "bytes") if found.state == "degrading" else None
        found.curve = found.curve or curve(SIZE.quantity, None, sizes.times, sizes.values)
        yield found
    if len(counts := read_finite(rows.ts, rows.files)):
        found = accumulation.finding(FILES, name, [counts], None)
        found.advice = TidyAdvice(name, "files") if found.state == "degrading" else None
        yield found


def _disk(subject: str, times: Floats, free: Floats) -> Iterator[Finding]:
    if not len(samples := read_finite(times, -free)):
        return
    room = Room("disk", -level(samples))
    found = accumulation.finding(DISK, subject, [samples], room)
    full_bytes = max(_FULL_BYTES, min(_LOW_BYTES, -float(samples.values.min()) / 8))
    if room.left <= full_bytes:
        accumulation.mark_full(found, samples, trailing(-samples.values <= full_bytes), room)
    if found.state == "degrading":
        found.advice = TidyAdvice(None if subject == SUBJECT else subject, "disk")
    yield found


def _is_on_database_disk(history: History, rows: FolderSamples) -> bool:
    host = read_finite(history.host.ts, history.host.disk_free_bytes)
    if not len(host):
        return False
    there = np.interp(rows.ts, host.times, host.values)
    apart = median(np.abs(rows.disk_free_bytes - there) / np.maximum(there, MIB))
    return apart is not None and apart <= _SAME_DISK


def _scan(name: str, rows: FolderSamples) -> Finding:
    failed = trailing(np.isnan(rows.scan_s) & np.isnan(rows.files) & np.isnan(rows.size_bytes))
    scans = read_finite(rows.ts, rows.scan_s)
    if len(scans) and failed < _GRACE_SAMPLES:
        return _scan_time(name, scans)
    since = float(rows.ts[-failed]) if len(scans) else None
    return Finding(
        subject=name,
        signal="folder_scan",
        drift=without_baseline(True, len(scans), since) if since else Drift(state="too_early", samples=0),
        summary=FolderUnreadable(since),
        advice=TidyAdvice(name, "access"),
        is_confirmed=since is not None,
    )


def _scan_time(name: str, scans: Samples) -> Finding:
    """By the quick quarter of a day's scans: a cold cache or a backup slows the rest."""
    edge_s = min(DAY, scans.span_s / 4)
    baseline = quantile(scans.values[scans.times <= scans.times[0] + edge_s], 0.25)
    current = quantile(scans.values[scans.times >= scans.times[-1] - edge_s], 0.25)
    slow_s = max(SLOW_SCAN_S, _SLOWER_BY * baseline)
    is_enough = len(scans) >= FEWEST_SAMPLES / 2  # slow scans are made less often
    since = None
    if is_enough and current >= slow_s:
        onset = np.argmin(np.cumsum(np.where(scans.values >= slow_s, 1, -1))) + 1
        since = float(scans.times[min(int(onset), len(scans) - 1)])
    return Finding(
        subject=name,
        signal="folder_scan",
        drift=Drift(
            state="degrading" if since else "stable" if is_enough else "too_early",
            samples=len(scans),
            provisional=scans.provisional,
            baseline=baseline,
            current=current,
            change=current / baseline - 1 if since and baseline else None,
            since=since,
        ),
        summary=ScanTime(baseline, current, since),
        advice=TidyAdvice(name, "files") if since else None,
        curve=curve("folder_scan", None, scans.times, scans.values) if since else None,
    )
