"""What to do about a tier that got worse: undo what changed with it, or else act on the cause."""

from soakd.analysis.observations.cause import ClockDrop, Coincidence, Swapping
from soakd.analysis.observations.remedies import Action, TierRemedy, UndoChange
from soakd.analysis.signals.finding import Finding
from soakd.analysis.signals.like_for_like import TierHistory
from soakd.storage.event_kinds import EventKind

_OF_THE_SERVER = (
    EventKind.SERVER_VERSION_CHANGED,
    EventKind.DIGEST_CHANGED,
    EventKind.FLAGS_CHANGED,
    EventKind.CONTEXT_CHANGED,
)
_BY_CAUSE: dict[str | None, Action] = {
    "path": "stop_buffering",
    "context": "compact",
    "workload": "look_at_tasks",
    "cache": "check_cache",
    "host": "find_host_load",
    "neighbour": "find_host_load",
    "swap": "free_memory",
    "throttling": "raise_cpu_limit",
}
_BY_SIGNAL: dict[str, Action] = {
    "gpu_share": "reload_on_gpu",
    "under_load": "cool",
    "context": "compact",
    "pass_rate": "read_failures",
    "availability": "read_log",
}
_ELSEWHERE = ("path", "context", "host", "neighbour", "swap", "throttling", "agent", "model")


def advise(finding: Finding, tier: TierHistory) -> None:
    """Advice that its judge gave stands, unless that is only where to look and a change can be undone."""
    events = [e for n in finding.notes if isinstance(n, Coincidence) and not n.at_end for e in n.events]
    undoable = (EventKind.KERNEL_CHANGED,) if finding.cause in _ELSEWHERE else _OF_THE_SERVER
    change = next((event for event in events if event.kind in undoable), None)
    is_outage = finding.signal == "availability" and finding.is_confirmed and finding.series is None
    if change and tier.local and not is_outage and (finding.advice is None or finding.signal == "tail"):
        finding.advice = UndoChange(change)
    elif finding.advice is None:
        action = _action(finding, tier, is_outage=is_outage)
        is_about_series = action in ("compact", "look_at_tasks", "read_failures")
        name = (finding.series or "").partition("/")[0] if is_about_series else tier.watch
        finding.advice = TierRemedy(action, name or f"the server of {tier.name}")


def _action(finding: Finding, tier: TierHistory, *, is_outage: bool) -> Action:
    if finding.cause in ("host", None):
        if any(isinstance(note, Swapping) for note in finding.notes):
            return "free_memory"
        if finding.signal == "under_load" or any(isinstance(note, ClockDrop) for note in finding.notes):
            return "cool"
    if finding.cause in _BY_CAUSE:
        return _BY_CAUSE[finding.cause]
    if finding.signal == "duration" and finding.cause is None:
        return "add_canary"
    if not tier.local and finding.signal not in ("pass_rate", "context"):
        return "ask_provider"
    return (
        "restart"
        if is_outage or finding.signal == "streak"
        else _BY_SIGNAL.get(finding.signal, "try_restart")
    )
