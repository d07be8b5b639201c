"""Why: the controls that did or did not move, and the events around an onset."""

import math
from dataclasses import dataclass

from soakd.analysis.judging import buffering, time_spent
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.analysis.stats.arrays import median
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MIB
from soakd.storage.columns import Floats
from soakd.storage.event_kinds import EventKind
from soakd.storage.history import Attempts, History
from soakd.storage.private_text.hiding import HIDDEN_NOTE
from soakd.storage.records import Event

HOT_CELSIUS = 85
CLOCK_DROP = 0.10
_MOST_EVENTS = 3
_PROBE_SHARE = 1 / 3  # of a slowdown, that the probe must show for the host to be blamed
_SWAPPING_BYTES_PER_S = MIB / 2
_STALLING_RATIO = 0.01
_MESSAGE_CHARACTERS = 140

REMOTE_TIER = "The tier is remote, so the cause is its provider or the network"
PROBE_UNCHANGED = "The host probe is unchanged. That points to the model server"
CACHE_LOST = "A repeated prompt is being read again from the start"
_PROBE_TOO_EARLY = "The host probe has too few samples to tell the host from the server"
_PROBE_TOO_LITTLE = "The host probe has slowed too, but too little or too late to account for it"
_OF_THE_PROBE = (PROBE_UNCHANGED, _PROBE_TOO_EARLY, _PROBE_TOO_LITTLE)
_BUFFERED = "Replies are now held back and arrive all at once"

# The likeliest causes first. Kinds that are in neither list, as other programs may write, come after.
_LIKELY_CAUSES = (
    EventKind.SERVER_VERSION_CHANGED,
    EventKind.DIGEST_CHANGED,
    EventKind.SERVED_MODEL_CHANGED,
    EventKind.GPU_SHARE_CHANGED,
    EventKind.FLAGS_CHANGED,
    EventKind.CONTEXT_CHANGED,
    EventKind.KERNEL_CHANGED,
    EventKind.OOM_KILL,
    EventKind.REBOOTED,
    EventKind.SUSPENDED,
    EventKind.GPU_TELEMETRY_LOST,
    EventKind.THROTTLED,
    EventKind.ENGINE_FAILED,
    EventKind.NOTE,
    EventKind.CONFIG_CHANGED,
    EventKind.SOAKD_VERSION_CHANGED,
    EventKind.STALLED,
    EventKind.RESTARTED,
)
_ROUTINE = frozenset(EventKind) - frozenset(_LIKELY_CAUSES)


def events_between(history: History, subjects: set[str | None], start: float, end: float) -> list[Event]:
    """One of each kind that could be a cause, the likeliest first."""
    nearest: dict[str, Event] = {}
    nearby = [e for e in history.events if start <= e.ts <= end and e.kind not in _ROUTINE]
    for event in sorted(nearby, key=lambda event: -abs(event.ts - (start + end) / 2)):
        if event.subject in subjects or event.kind == EventKind.NOTE:
            nearest[event.kind] = event
    if EventKind.SERVER_VERSION_CHANGED in nearest or EventKind.REBOOTED in nearest:
        nearest.pop(EventKind.RESTARTED, None)  # it goes without saying
    rank = {str(kind): place for place, kind in enumerate(_LIKELY_CAUSES)}
    return sorted(nearest.values(), key=lambda event: rank.get(event.kind, len(rank)))[:_MOST_EVENTS]


def note_coincidences(finding: Finding, history: History, subjects: set[str | None], times: Floats) -> None:
    """`times` are the series' own: a change may have come at any time in the silence before its onset."""
    drift = finding.drift
    if drift.since is None or not len(times):
        return
    earliest = max(drift.since_earliest or drift.since, drift.since - DAY)
    latest = min(drift.since_latest or drift.since, drift.since + DAY)
    before, after = times[times < earliest][-2:], times[times > latest][:1]
    slack_s = min(HOUR, (times[-1] - times[0]) / 50)
    start, end = min([earliest, *before]) - slack_s, max([latest, *after]) + slack_s
    finding.coincided = events_between(history, subjects, start, end)
    finding.note(coincides(finding.coincided))


def coincides(events: list[Event], lead: str = "Coincides") -> str | None:
    return f"{lead} with {'; '.join(map(_quote, events))}" if events else None


def _quote(event: Event) -> str:
    if event.message == HIDDEN_NOTE:
        return f"a note of {say.moment(event.ts)}"
    message = " ".join(event.message.split()).rstrip(".")
    message = message if len(message) <= _MESSAGE_CHARACTERS else f"{message[:_MESSAGE_CHARACTERS]}…"
    if event.kind == EventKind.NOTE:
        return f"the note “{message}”"
    return message if "→" in message else f"“{message}”"  # a change reads as a noun, and the rest do not


def subjects_of(history: History, tier: TierHistory) -> set[str | None]:
    """Whose events can bear on a tier."""
    if not tier.local:
        return {tier.name, "soakd"}
    if tier.name in history.tiers:
        return {tier.name, tier.watch, "host", "soakd"}
    # Nothing says which server is this tier's, so any may be.
    return {tier.name} | {event.subject for event in history.events} - set(history.attempts.labels["tier"])


@dataclass(frozen=True, slots=True)
class Controls:
    history: History
    probes: list[Finding]

    def explain_speed(
        self, finding: Finding, tier: TierHistory, rows: Attempts, canary: Finding | None
    ) -> None:
        """`canary` is the canary's verdict that bears on it, unless the finding is the canary's own."""
        since = finding.drift.since
        if not finding.moved or since is None:
            return
        if finding.state == "degrading":
            buffered = buffering.began(rows, since) if finding.signal == "ttft" else None
            if buffered == "adds":
                finding.note(f"{_BUFFERED}, but that explains only part of the delay")
            if buffered == "explains":
                finding.note(f"{_BUFFERED}, so the path changed and not the server")
                finding.cause, finding.is_confirmed = "path", True
            else:
                self._blame(finding, tier, since, canary)
                _consult_server_time(finding, rows, since)
        note_coincidences(finding, self.history, subjects_of(self.history, tier), rows.ts)
        if finding.state == "degrading" and tier.local:
            note_swapping(finding, self.history, since)
            note_slow_clock(finding, rows.between(0, since), rows.between(since))

    def _blame(self, finding: Finding, tier: TierHistory, since: float, canary: Finding | None) -> None:
        if canary and canary.state == "stable":
            if abs(canary.drift.change or 0) < abs(finding.drift.change or 1) / 2:
                finding.cause = "workload"
                finding.note("The canary is unchanged, so this is particular to these tasks")
            return
        # A command's time is also its agent's, which only a canary can rule out.
        is_the_tiers = finding.signal != "duration" or bool(canary and canary.state == "degrading")
        if finding.signal == "duration":
            finding.note(
                "The canary has slowed too, so this is not particular to these tasks"
                if is_the_tiers
                else "There is no verdict on a canary to tell a slower agent from a slower server"
            )
            if canary and is_the_tiers and canary.cause:
                finding.cause, finding.advice = canary.cause, canary.advice
                return
        if not tier.local and not is_the_tiers:
            return
        if not tier.local:
            finding.cause = "server"
            finding.note(REMOTE_TIER)
            return
        states = {probe.state for probe in self.probes}
        slower = self._probe_slowdown(since)
        if slower >= _PROBE_SHARE * abs(math.log1p(max(finding.drift.change or 0, -0.99))) and slower:
            finding.cause = "host"
            finding.note(probe_slowed(math.expm1(slower)))
        elif not is_the_tiers:
            return
        elif "degrading" in states:
            finding.note(_PROBE_TOO_LITTLE)
        elif states and "too_early" not in states:
            finding.cause = "server"
            finding.note(PROBE_UNCHANGED)
        else:
            finding.note(_PROBE_TOO_EARLY)

    def _probe_slowdown(self, since: float) -> float:
        """Across an onset, as a logarithm. Zero unless the probe's own verdict says that it slowed."""
        slowdowns = [0.0]
        probes = self.history.probes
        before, after = probes.between(since - 3 * DAY, since), probes.between(since, since + 7 * DAY)
        for probe in self.probes:
            column = f"{probe.series}_s"
            old, new = median(getattr(before, column)), median(getattr(after[len(after) // 2 :], column))
            if probe.state == "degrading" and old and new:
                slowdowns.append(math.log(new / old))
        return max(slowdowns)


def probe_slowed(change: float) -> str:
    return f"The host probe is {say.percent(change)} slower too, so the cause is the host"


def _consult_server_time(finding: Finding, rows: Attempts, since: float) -> None:
    """A wait that was measured on the server itself outranks the probe, which may run on another core."""
    if finding.cause == "workload" or finding.signal == "duration":
        return
    after = rows.between(since, since + 7 * DAY)
    spent = time_spent.explain(rows.between(since - 3 * DAY, since), after[len(after) // 2 :])
    if spent.cause == "server" and finding.cause == "host":
        return
    if spent.cause and spent.cause != finding.cause:
        finding.notes = [note for note in finding.notes if note not in _OF_THE_PROBE]
        finding.cause, finding.advice = spent.cause, spent.advice
    spent.tell(finding)


def note_swapping(finding: Finding, history: History, since: float) -> None:
    before, after = history.host.between(since - 3 * DAY, since), history.host.between(since, since + 3 * DAY)

    def rose(old: Floats, new: Floats, floor: float) -> float | None:
        level = median(new[len(new) // 2 :])
        return level if level and level >= max(floor, 4 * (median(old) or 0)) else None

    traffic = rose(before.swap_bytes_per_s, after.swap_bytes_per_s, _SWAPPING_BYTES_PER_S)
    stalls = rose(before.stall_ratio, after.stall_ratio, _STALLING_RATIO)
    signs = [f"swap traffic of {say.format_size(traffic)}/s"] if traffic else []
    signs += [f"memory stalls {say.percent(stalls)} of the time"] if stalls else []
    if signs:
        finding.note(f"Coincides with {say.listing(signs)}")
        finding.signs.add("swapping")


def note_slow_clock(finding: Finding, fast: Attempts, slow: Attempts) -> None:
    """Heat needs evidence of its own: a power cap lowers the clock too."""
    old, new = median(fast.cpu_mhz), median(slow.cpu_mhz)
    if not old or not new or new > old * (1 - CLOCK_DROP):
        return
    drop = f"The CPU clock during these calls is down {say.percent(1 - new / old)}"
    celsius = median(slow.temperature_celsius)
    if celsius is None:
        finding.note(f"{drop}; temperature is unavailable")
    elif celsius >= HOT_CELSIUS:
        finding.note(f"{drop} at {celsius:.0f} °C, which looks thermal")
    else:
        finding.note(f"{drop}, at a normal {celsius:.0f} °C")
    finding.signs.add("slow_clock")


def last_wake(history: History, before: float) -> str | None:
    kinds = (EventKind.SUSPENDED, EventKind.REBOOTED)
    wakes = [event for event in history.events if event.kind in kinds and event.ts <= before]
    if not wakes:
        return None
    wake = "reboot" if wakes[-1].kind == EventKind.REBOOTED else "resume"
    return f"The nearest {wake} was {say.format_duration(before - wakes[-1].ts)} earlier"
