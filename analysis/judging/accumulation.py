"""The verdict on anything that can pile up: open files, threads, GPU memory, a folder, a disk's contents."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.signal import Signal
from soakd.analysis.stats.arrays import latest, trailing
from soakd.analysis.stats.drift.robust import median
from soakd.analysis.stats.drift.samples import Samples
from soakd.analysis.stats.drift.verdict import Drift
from soakd.analysis.stats.memory.climb import FEWEST_SAMPLES, Climb, climbs, level
from soakd.analysis.stats.memory.lifetime import EDGE_SAMPLES
from soakd.analysis.stats.memory.wall import Limit, Wall
from soakd.common import formatting as say
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.storage.columns import Floats

LASTING_S = 2 * HOUR  # a shorter climb is a busy spell or a download, unless it is about to hit its limit
PROVEN_S = 2 * DAY  # no daily rhythm climbs for this long
FORESIGHT = 3  # a climb is trusted to go on for this many times as long as it has lasted
HORIZON_S = 30 * DAY
FAR_OFF_S = 365 * DAY
_PLAINLY = 3  # times the growth that alarms, with a doubling, needs no second look
_EARLIER_LIFETIMES = 3
_NEARLY_FULL = 0.95
URGENT_S = 7 * DAY  # with less left, no schedule of restarts is advice enough
_LATEST_SAMPLES = 5

_LIMITS: dict[Limit, tuple[str, say.Unit]] = {
    "host": ("the end of RAM and swap", say.format_size),
    "cgroup": ("its cgroup's memory limit", say.format_size),
    "gpu": ("the GPU's capacity", say.format_size),
    "descriptors": ("its limit on open files", say.whole),
    "tasks": ("its cgroup's limit on tasks", say.whole),
    "disk": ("the end of the disk", say.format_size),
    "timeout": ("its `timeout`", say.format_duration),
}
_RUNS_OUT: dict[Limit, str] = {"host": "RAM and swap run out", "disk": "the disk is full"}
_SETTINGS: dict[Limit, str] = {
    "cgroup": "memory limit (MemoryMax, or the container's)",
    "descriptors": "limit on open files (LimitNOFILE)",
    "tasks": "limit on tasks (TasksMax)",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    """When growth is a fault even with no limit in sight: by `amount`, and by `share` of where it began."""

    kind: Signal
    smallest: float  # less than this is no climb at all
    amount: float = math.inf
    share: float = 0.5
    per_day: float = 0.0  # what is meant to grow must also be this fast,
    at_any_pace: float = math.inf  # or have grown by this much
    full: float = math.inf  # the share of its limit that is a fault in itself
    needs_record: bool = True
    follows_load: bool = False
    horizon_s: float = HORIZON_S  # a limit that is further off is no fault yet
    is_room: bool = False  # the values are what is left, negated, so that they too climb

    def is_excessive(self, climb: Climb) -> bool:
        is_fast = climb.per_hour * DAY / HOUR >= self.per_day or climb.growth >= self.at_any_pace
        # A warm-up that runs into a busy spell climbs evenly too, but not for a day.
        caution = 2 if self.follows_load and LASTING_S <= climb.span_s < DAY else 1
        return (
            is_fast
            and climb.growth >= caution * max(self.amount, self.share * climb.baseline)
            and (climb.is_record or not self.needs_record)
        )


@dataclass(frozen=True, slots=True)
class Room:
    """What is left before a limit, in the unit of what is growing."""

    limit: Limit
    left: float
    size: float | None = None


@dataclass(frozen=True, slots=True)
class Outlook:
    climb: Climb
    wall: Wall | None
    is_fault: bool
    is_confirmed: bool


def room_under(limit: Limit, used: Floats, sizes: Floats) -> Room | None:
    """None if no limit was read lately: it may have been lifted."""
    size, now = latest(sizes[-_LATEST_SAMPLES:]), latest(used[-_LATEST_SAMPLES:])
    return Room(limit, max(0.0, size - now), size) if size and now is not None else None


def is_near(wall: Wall, now: float, span_s: float) -> bool:
    return wall.expected - now <= min(FORESIGHT * span_s, HORIZON_S)


def outlook(rule: Rule, samples: Samples, room: Room | None) -> Outlook | None:
    """The longest climb that is a fault, or else one that has lasted for days."""
    harmless = None
    for climb in climbs(samples, rule.smallest):
        wall = climb.wall(room.left, room.limit, room.size) if room else None
        left_s = wall.expected - climb.until if wall else math.inf
        is_imminent = left_s <= min(climb.span_s, rule.horizon_s)
        is_lasting = climb.span_s >= min(LASTING_S, samples.span_s / 4)
        is_headed = left_s <= min(FORESIGHT * climb.span_s, rule.horizon_s)
        if is_imminent or (is_lasting and (is_headed or rule.is_excessive(climb))):
            is_plain = climb.growth >= max(_PLAINLY * rule.amount, climb.baseline)
            return Outlook(climb, wall, True, is_imminent or is_plain or climb.span_s >= PROVEN_S)
        if harmless is None and climb.span_s >= PROVEN_S:
            is_in_sight = wall is not None and wall.earliest < climb.until + FAR_OFF_S
            harmless = Outlook(climb, wall if is_in_sight else None, False, False)
    return harmless


def _before_it_filled(rule: Rule, samples: Samples, room: Room | None) -> Outlook | None:
    """What has crept up to its limit stops growing, and is no better for it."""
    if not room or not room.size or room.left > (1 - _NEARLY_FULL) * room.size:
        return None
    full = trailing(samples.values >= level(samples) - rule.smallest / 4)
    before = outlook(rule, samples[: len(samples) - full], room) if 0 < full < len(samples) else None
    return before if before and before.is_fault else None


def _before_a_restart(rule: Rule, lifetimes: Sequence[Samples], room: Room | None) -> Outlook | None:
    """A restart hides a leak for a while, so a lifetime that leaked speaks for a young one."""
    current = lifetimes[-1]
    earlier = [life for life in lifetimes[:-1] if len(life) >= FEWEST_SAMPLES][-_EARLIER_LIFETIMES:]
    for life in reversed(earlier):
        if current.times[-1] - life.times[-1] < min(DAY, life.span_s):
            then = room and Room(room.limit, room.left + level(current) - level(life), room.size)
            if (found := outlook(rule, life, then)) and found.is_fault:
                return Outlook(found.climb, None, True, found.is_confirmed)
    return None


def finding(
    rule: Rule, subject: str, lifetimes: Sequence[Samples], room: Room | None, series: str | None = None
) -> Finding:
    """`lifetimes` are in order, and none is empty. `room` is as of the end of the last."""
    samples, sign = lifetimes[-1], -1 if rule.is_room else 1
    now, current, count = float(samples.times[-1]), level(samples), sum(map(len, lifetimes))
    seen = outlook(rule, samples, room)
    if not seen or not seen.is_fault:
        seen = _before_it_filled(rule, samples, room) or _before_a_restart(rule, lifetimes, room) or seen
    size = room.size if room else None
    kind = rule.kind
    found = Finding(
        kind=kind,
        subject=subject,
        series=series,
        drift=Drift(
            state="stable" if count >= FEWEST_SAMPLES else "too_early",
            samples=count,
            provisional=now - lifetimes[0].times[0] < 3 * DAY,
            expected_by=_expected_by(samples, count),
            baseline=sign * median(samples.values[:EDGE_SAMPLES]),
            current=sign * current,
        ),
        summary=f"{kind.on(series)} is {kind.unit(sign * current)}{f' of {kind.unit(size)}' if size else ''}",
    )
    if seen:
        _describe_climb(found, rule, seen, samples, room)
    if room and size and current >= rule.full * size and len(samples) >= EDGE_SAMPLES:
        mark_full(found, samples, trailing(samples.values >= rule.full * size), room)
    return found


def _expected_by(samples: Samples, count: int) -> float | None:
    if count >= FEWEST_SAMPLES or not samples.span_s:
        return None
    return float(samples.times[-1]) + (FEWEST_SAMPLES - count) * samples.span_s / len(samples)


def _describe_climb(found: Finding, rule: Rule, seen: Outlook, samples: Samples, room: Room | None) -> None:
    climb, sign = seen.climb, -1 if rule.is_room else 1
    baseline, current = sign * climb.baseline, sign * climb.current
    rates = (climb.per_hour, climb.per_hour_low, climb.per_hour_high)
    low, slope, high = sorted(sign * rate * DAY / HOUR / (baseline or math.inf) for rate in rates)
    found.drift = Drift(
        state="degrading" if seen.is_fault else "stable",
        samples=found.drift.samples,
        provisional=found.drift.provisional,
        baseline=baseline,
        current=current,
        change=current / baseline - 1 if baseline else None,
        slope_per_day=slope if baseline else None,
        slope_low=low if baseline else None,
        slope_high=high if baseline else None,
        shape="creep" if seen.is_fault else None,
        since=climb.since if seen.is_fault else None,
    )
    found.summary = _climbing(found, seen, baseline, current)
    found.detail["per_hour"] = sign * climb.per_hour
    found.is_confirmed, found.wall = seen.is_confirmed, seen.wall
    if climb.until < samples.times[0]:
        found.note(process_ended(climb.until))
    elif room and climb.until < samples.times[-1]:
        found.note(_at_limit(room))
    elif seen.wall:
        found.note(f"At this rate {runs_out(seen.wall, climb.until)}")


def mark_full(found: Finding, samples: Samples, full_samples: int, room: Room) -> None:
    """A limit that has been reached needs no trend."""
    if found.state != "degrading":
        found.drift = Drift(
            state="degrading",
            samples=found.drift.samples,
            provisional=False,
            baseline=found.drift.baseline,
            current=found.drift.current,
            since=float(samples.times[-max(1, full_samples)]),
        )
        found.note(_at_limit(room))
    found.is_confirmed = True


def _climbing(found: Finding, seen: Outlook, baseline: float, current: float) -> str:
    name, unit, climb = found.kind.on(found.series), found.kind.unit, seen.climb
    periods = ((DAY, "a day"), (HOUR, "an hour"), (MINUTE, "a minute"))
    period_s, period = next((each for each in periods if climb.span_s >= each[0]), periods[-1])
    rate = f"{(say.figure if unit is say.whole else unit)(climb.per_hour * period_s / HOUR)} {period}"
    if not seen.is_fault:
        return f"{name} is {unit(current)}, and {'grows' if current > baseline else 'falls'} by {rate}"
    moved = "grown" if current > baseline else "fallen"
    return f"{name} has {moved} by {rate}{say.since(climb.since)}, from {unit(baseline)} to {unit(current)}"


def _limit(limit: Limit, size: float | None) -> str:
    name, unit = _LIMITS[limit]
    return f"{name} of {unit(size)}" if size else name


def runs_out(wall: Wall, now: float) -> str:
    """A clause that names the limit, and says when it is reached."""
    what = _RUNS_OUT.get(wall.limit) or f"it reaches {_limit(wall.limit, wall.limit_size)}"
    if wall.earliest > now + FAR_OFF_S:
        return f"it is over a year until {what}"
    if wall.latest < now + HOUR:
        return f"{what} within {say.format_duration(max(1.0, wall.latest - now))} of {say.moment(now)}"
    when = say.moment if wall.expected < now + 3 * DAY else say.date
    latest = when(wall.latest) if wall.latest < now + FAR_OFF_S else "a year or more from now"
    return f"{what} between {when(wall.earliest)} and {latest}"


def _at_limit(room: Room) -> str:
    if room.limit == "disk":
        return "The disk is all but full"
    return f"That is within {_LIMITS[room.limit][1](max(0.0, room.left))} of {_limit(room.limit, room.size)}"


def process_ended(ts: float) -> str:
    return f"That process ended on {say.moment(ts)}"


def restart_for(found: Finding, now: float) -> str:
    """What to do about a process that leaks, by how near its wall is."""
    wall = found.wall
    if wall and wall.earliest - now < URGENT_S and not wall.cache_fills_first:
        setting = _SETTINGS.get(wall.limit)
        return f"Restart {found.subject} now" + (f", and raise its {setting} to gain time" if setting else "")
    if wall and wall.earliest - now < FAR_OFF_S:
        return restart_regularly(found.subject, wall)
    return found.usual_advice()


def restart_regularly(name: str, wall: Wall) -> str:
    if not wall.restart_every_s:
        return f"Restart {name} now"
    return f"Restart {name} every {say.format_duration(wall.restart_every_s)} until the leak is fixed"


def raise_limit(name: str, limit: Limit) -> str:
    return f"Raise {name}'s {_SETTINGS[limit]}"
