"""Words for what piles up, for the limits that it nears, and for what to do about it."""

from soakd.analysis.observations import accumulation as observed
from soakd.analysis.stats.memory.wall import Limit, Wall
from soakd.common.formatting import (
    Unit,
    date,
    figure,
    format_duration,
    format_size,
    moment,
    seconds,
    since,
    whole,
)
from soakd.common.units import DAY, HOUR, MINUTE
from soakd.exporters.wording.quantities import QUANTITIES
from soakd.exporters.wording.registry import word

_FAR_OFF_S = 365 * DAY
_LIMITS: dict[Limit, tuple[str, Unit]] = {
    "host": ("the end of RAM and swap", format_size),
    "cgroup": ("its cgroup's memory limit", format_size),
    "gpu": ("the GPU's capacity", format_size),
    "descriptors": ("its limit on open files", whole),
    "tasks": ("its cgroup's limit on tasks", whole),
    "disk": ("the end of the disk", format_size),
}
_RUNS_OUT: dict[Limit, str] = {"host": "RAM and swap run out", "disk": "the disk is full"}
_SETTINGS: dict[Limit, str] = {
    "cgroup": "memory limit (MemoryMax, or the container's)",
    "descriptors": "limit on open files (LimitNOFILE)",
    "tasks": "limit on tasks (TasksMax)",
}


def _limit(limit: Limit, size: float | None) -> str:
    name, unit = _LIMITS[limit]
    return f"{name} of {unit(size)}" if size else name


def runs_out(wall: Wall, now: float) -> str:
    """A clause that names the limit, and says when it is reached."""
    what = _RUNS_OUT.get(wall.limit) or f"it reaches {_limit(wall.limit, wall.limit_size)}"
    if wall.earliest > now + _FAR_OFF_S:
        return f"it is over a year until {what}"
    if wall.latest < now + HOUR:
        return f"{what} within {format_duration(max(1.0, wall.latest - now))} of {moment(now)}"
    say = moment if wall.expected < now + 3 * DAY else date
    latest = say(wall.latest) if wall.latest < now + _FAR_OFF_S else "a year or more from now"
    return f"{what} between {say(wall.earliest)} and {latest}"


@word.register
def _amount(seen: observed.Amount) -> str:
    quantity = QUANTITIES[seen.quantity]
    limit = f" of {quantity.unit(seen.limit)}" if seen.limit else ""
    return f"{quantity.name(seen.series)} is {quantity.unit(seen.current)}{limit}"


@word.register
def _climbing(seen: observed.Climbing) -> str:
    quantity, climb = QUANTITIES[seen.quantity], seen.climb
    periods = ((DAY, "a day"), (HOUR, "an hour"), (MINUTE, "a minute"))
    period_s, period = next((each for each in periods if climb.span_s >= each[0]), periods[-1])
    unit = figure if quantity.unit is whole else quantity.unit
    rate = f"{unit(climb.per_hour * period_s / HOUR)} {period}"
    name, current = quantity.name(seen.series), quantity.unit(seen.current)
    is_rising = seen.current > seen.baseline
    if not seen.is_fault:
        return f"{name} is {current}, and {'grows' if is_rising else 'falls'} by {rate}"
    moved = "grown" if is_rising else "fallen"
    return (
        f"{name} has {moved} by {rate}{since(climb.since)}, from {quantity.unit(seen.baseline)} to {current}"
    )


@word.register
def _limit_ahead(seen: observed.LimitAhead) -> str:
    return f"At this rate {runs_out(seen.wall, seen.now)}"


@word.register
def _at_limit(seen: observed.AtLimit) -> str:
    if seen.limit == "disk":
        return "The disk is all but full"
    return f"That is within {_LIMITS[seen.limit][1](max(0.0, seen.left))} of {_limit(seen.limit, seen.size)}"


@word.register
def _restart_advice(seen: observed.RestartAdvice) -> str:
    name = seen.name or "the model server"
    if seen.every_s:
        return f"Restart {name} every {format_duration(seen.every_s)} until the leak is fixed"
    if seen.limit and seen.limit in _SETTINGS:
        return f"Restart {name} now, and raise its {_SETTINGS[seen.limit]} to gain time"
    return f"Restart {name} now"


@word.register
def _raise_limit(seen: observed.RaiseLimit) -> str:
    return f"Raise {seen.name}'s {_SETTINGS[seen.limit]}"


@word.register
def _find_the_leak(seen: observed.FindTheLeak) -> str:
    noun = QUANTITIES[seen.quantity].noun
    return f"Restart {seen.name} from time to time, until you find why {noun} keeps growing"


@word.register
def _tidy_advice(seen: observed.TidyAdvice) -> str:
    holder = f"the folder {seen.name}" if seen.name else "soakd's database"
    return {
        "bytes": f"Rotate or delete what is growing in {holder}",
        "files": f"Archive or delete old files in {holder}",
        "disk": f"Free space on the disk that holds {holder}",
        "access": f"Check that {holder} still exists, and that soakd may read it",
    }[seen.what]


@word.register
def _scan_time(seen: observed.ScanTime) -> str:
    takes = f"a scan of the folder takes {seconds(seen.current_s)}"
    if seen.slow_since is None:
        return takes
    return f"{takes}, up from {seconds(seen.baseline_s)}, and has been slow{since(seen.slow_since)}"


@word.register
def _folder_unreadable(seen: observed.FolderUnreadable) -> str:
    if seen.since is None:
        return "the folder has never been read: it is missing, or forbidden to soakd"
    return f"the folder has been missing or unreadable{since(seen.since)}"
