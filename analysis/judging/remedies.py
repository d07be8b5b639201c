"""What to do about a tier that got worse: undo what changed with it, or else act on the cause."""

from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import TierHistory
from soakd.common import formatting as say
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import Event

TRY_A_RESTART = "Restart {server}, and see whether the speed comes back"
COOL = "Check this machine's cooling and its power limit"
COMPACT = "Compact the conversation of {schedule}, or start a new one"
CHECK_THE_CACHE = "Check the prompt cache settings of {server}, and restart it"
_ASK_THE_PROVIDER = "Check the provider's status and your network, or move this work to another tier"
FIND_THE_LOAD = "Find what else is using this machine's CPU, and stop it or lower its priority"
_FREE_MEMORY = "Free memory on this machine, so that {server} is not swapped out"
_BY_CAUSE: dict[str | None, str] = {
    "path": "Turn off response buffering in the proxy before {server} (nginx: proxy_buffering off)",
    "context": COMPACT,
    "workload": "Compare a slow task of {schedule} with an early one, using `soakd trace`",
    "cache": CHECK_THE_CACHE,
    "host": FIND_THE_LOAD,
    "neighbour": FIND_THE_LOAD,
    "swap": _FREE_MEMORY,
    "throttling": "Raise the CPU limit of {server} (CPUQuota, or the container's)",
}
_OF_THE_SERVER = (
    EventKind.SERVER_VERSION_CHANGED,
    EventKind.DIGEST_CHANGED,
    EventKind.FLAGS_CHANGED,
    EventKind.CONTEXT_CHANGED,
)
_ELSEWHERE = ("path", "context", "host", "neighbour", "swap", "throttling", "agent", "model")


def for_tier(finding: Finding, tier: TierHistory) -> str:
    if change := undo_what_coincided(finding, tier):
        return change
    if finding.cause in ("host", None) and finding.signs & {"swapping", "slow_clock"}:
        return finding.worded(_FREE_MEMORY if "swapping" in finding.signs else COOL, tier.watch)
    if finding.cause in _BY_CAUSE:
        return finding.worded(_BY_CAUSE[finding.cause], tier.watch)
    return on_the_server(finding, tier, TRY_A_RESTART if finding.cause == "server" else finding.kind.advice)


def on_the_server(finding: Finding, tier: TierHistory, advice: str) -> str:
    """Nothing can be done to a server that is someone else's."""
    is_out_of_reach = "{server}" in advice and not tier.local
    return _ASK_THE_PROVIDER if is_out_of_reach else finding.worded(advice, tier.watch)


def undo_what_coincided(finding: Finding, tier: TierHistory) -> str | None:
    undoable = (EventKind.KERNEL_CHANGED,) if finding.cause in _ELSEWHERE else _OF_THE_SERVER
    change = next((event for event in finding.coincided if event.kind in undoable), None)
    return undo(change) if change and tier.local else None


def undo(change: Event) -> str:
    when = say.moment(change.ts)
    before = (change.detail or {}).get("before")
    match change.kind:
        case EventKind.SERVER_VERSION_CHANGED:
            old, arrow, _ = change.message.partition(" → ")
            return f"Roll back to {old}" if arrow else f"Roll back the server of {change.subject}"
        case EventKind.FLAGS_CHANGED:
            return f"Restart {change.subject} with the flags that it had before {when}"
        case EventKind.CONTEXT_CHANGED if before:
            return f"Set the context window back to {before} tokens"
        case EventKind.CONTEXT_CHANGED:
            return "Set the context window back to what it was"
        case EventKind.GPU_SHARE_CHANGED:
            return "Free the GPU's memory and reload the model"
        case EventKind.KERNEL_CHANGED:
            return f"Boot {f'kernel {before}' if before else 'the previous kernel'} again"
        case EventKind.SERVED_MODEL_CHANGED if before:
            return f"Serve {before} again"
        case EventKind.FINGERPRINT_CHANGED:
            return f"Restore the weights and the chat template that {change.subject} had before {when}"
        case EventKind.RESTARTED | EventKind.REBOOTED:
            return f"Check what else changed when {change.subject} was restarted on {when}"
        case _:
            return f"Restore the weights that {change.subject} had before {when}"
