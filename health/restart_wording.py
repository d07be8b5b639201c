"""Words for the restarts that soakd makes. It loads no NumPy."""

from soakd.common.formatting import Unit, format_size, percent, seconds, sentences, speed, whole
from soakd.storage.records import Restart

_REASONS = {
    "wall": "it is near a limit",
    "uptime": "it has slowed with uptime",
    "hang": "it is hung",
    "garbage": "its replies are garbage",
}
_MEASURES: dict[str, tuple[str, Unit]] = {
    "held_bytes": ("memory", format_size),
    "descriptors": ("open descriptors", whole),
    "threads": ("threads", whole),
    "processes": ("processes", whole),
    "ttft_s": ("the first token", seconds),
    "decode_tps": ("decoding", speed),
    "finished_ratio": ("the share of calls that finish", percent),
    "pass_ratio": ("the pass rate", percent),
}


def ordered(restart: Restart) -> str:
    verb = "Dry run: soakd would restart" if restart.dry_run else "Restarting"
    return f"{verb} {restart.watch}, since {_REASONS[restart.reason]} (incident {restart.incident_id})."


def outcome(restart: Restart) -> str:
    if restart.error:
        return f"Restarting {restart.watch} failed"
    verdicts = {True: "helped", False: "did not help", None: "could not be judged"}
    return f"Restarting {restart.watch} {verdicts[restart.helped]}"


def evidence(restart: Restart) -> str:
    name, unit = _MEASURES[restart.measure]
    if restart.error:
        return sentences(restart.error)
    if restart.before is None or restart.after is None:
        return f"Too little ran around it to measure {name}."
    return sentences(
        f"Across the restart, {name} went from {unit(restart.before)} to {unit(restart.after)}",
        f"The cause of incident {restart.incident_id} is still there, so it may come back"
        if restart.helped
        else None,
    )


def account(restart: Restart) -> str:
    is_judged = restart.ended_ts is not None and not restart.dry_run
    return sentences(outcome(restart), evidence(restart)) if is_judged else ordered(restart)


def giving_up(watch: str) -> str:
    return (
        f"Two restarts of {watch} did not help, so soakd has stopped restarting it. "
        f'To let it try again: `soakd decide {watch} "try again"`'
    )
