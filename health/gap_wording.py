"""Words for why something is unknown, and what to do about it. It loads no NumPy."""

from collections import defaultdict
from collections.abc import Iterable

from soakd.common.formatting import listing, moment, sentences
from soakd.storage.gaps import Gap

_TRACE = "`soakd trace {task}` has the details"
_LET_IT_IN = "Leave it idle for `wait_for_idle`, or raise `visits_a_day`"
_REASONS = {
    "stopped": ("soakd is not running", "Start it with `soakd run`, or see `systemctl status soakd`"),
    "paused": ("soakd is paused", "Resume it with `soakd pause 0`"),
    "not_yet": ("its first measurement is still to come", ""),
    "silent": ("soakd has recorded nothing for it", "See the latest events, and restart soakd if it lasts"),
    "not_escalated": ("no task has been escalated to it", "Add it to a canary schedule"),
    "max_busy": ("its tasks are waiting for `max_busy`", "Raise `max_busy`, or slow the heaviest schedule"),
    "giving_way": (
        "soakd is waiting while the server does other work",
        f"{_LET_IT_IN}. If you point your agent at a gateway, its own calls count",
    ),
    "would_reload": (
        "tasks are skipped because soakd's call reloaded the model while its owner had it loaded",
        "Give the tier your agent's `options` in `extra_body`",
    ),
    "contended": (
        "every call was contended: it overlapped other work",
        "Schedule the canary for quieter hours",
    ),
    "errors": ("every task ended in an error", _TRACE),
    "low_memory": ("tasks are skipped for lack of memory", "Free some memory, or lower `host.min_available`"),
    "would_evict": (
        "tasks are skipped because loading the model could evict one that is in use",
        "Point the tier at the loaded model, or make room for both",
    ),
    "budget": ("its daily budget is spent", "Raise `daily_budget`, or slow its schedules"),
    "no_credit": ("its account has no credit", "Add credit, then reload soakd"),
    "no_sandbox": ("tasks are skipped for want of a sandbox", "Install bubblewrap, or remove the schedule"),
    "disk_full": ("tasks are skipped because the disk is full", "Free some space"),
    "no_notes": (
        "its folder is missing or unreadable, or has no notes to ask about",
        "`soakd check` says which",
    ),
    "too_many_notes": ("its folder is over the limit for notes", "Name a smaller folder, or archive some"),
    "search_writes": (
        "its search changes your notes, so soakd has stopped searching",
        "Use a search that soakd starts itself, with bubblewrap installed, or the built-in index",
    ),
    "store_error": ("its memory store fails", "`soakd check` shows the error"),
    "store_timeout": ("its memory store times out", "Prune the store, or raise `timeout`"),
    "no_process": ("no process matches its watch", "Start it, or correct the watch; `soakd check` tries it"),
    "unreadable": ("soakd cannot read it", "Check its path and permissions with `soakd check`"),
    "not_analysed": ("the first analysis is still to come", "`soakd report` judges what there is"),
    "analysis_late": ("the analysis has not run", "`soakd report` judges what there is"),
    "analysis_failed": ("the analysis is failing", "Try `soakd report`, which runs it by itself"),
}


def _is_behind_gateway(gap: Gap) -> bool:
    return gap.reason == "giving_way" and gap.has_gateway


def _words(gap: Gap) -> tuple[str, str]:
    why, advice = _REASONS.get(gap.reason, (f"its tasks are skipped as “{gap.reason}”", _TRACE))
    return why, _LET_IT_IN if _is_behind_gateway(gap) else advice.format(task=gap.task_id or "last")


def advice(gap: Gap) -> str:
    return sentences(_words(gap)[1])


def summary(gaps: list[Gap]) -> str:
    """Of gaps that have one reason. It follows their names."""
    what = "judged" if "analys" in gaps[0].reason else "measured"
    last_ts = max((gap.last_ts for gap in gaps if gap.last_ts), default=None)
    why = _words(gaps[0])[0]
    return f"nothing {what} since {moment(last_ts)}, as {why}" if last_ts else f"not {what}, as {why}"


def _names(gaps: list[Gap]) -> str:
    parts = defaultdict[str, list[str]](list)
    for gap in gaps:
        parts[gap.subject] += [gap.schedule] if gap.schedule and not gap.is_whole else []
    return listing([f"{subject} ({', '.join(own)})" if own else subject for subject, own in parts.items()])


def explanation(gaps: list[Gap]) -> str:
    return sentences(f"{_names(gaps)}: {summary(gaps)}", gaps[0].detail, advice(gaps[0]))


def by_reason(gaps: Iterable[Gap]) -> list[list[Gap]]:
    """What is only still to come goes last."""
    groups = defaultdict[tuple[str, bool], list[Gap]](list)
    for gap in gaps:
        groups[gap.reason, _is_behind_gateway(gap)].append(gap)
    if ("stopped", False) in groups:
        groups.pop(("analysis_late", False), None)  # it goes without saying
    return sorted(groups.values(), key=lambda group: is_pending(group[0]))


def is_pending(gap: Gap) -> bool:
    return gap.reason in ("not_yet", "not_analysed")
