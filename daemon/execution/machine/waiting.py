"""Words for what a round waits for, as the page, `check`, `compare` and `study` tell it."""

PAUSE = "the end of the daemon's pause. `soakd pause 0` ends it now"
PACE = "room within `max_busy`"
_WORK = {
    "lent": "a `soakd check`",
    "probe": "the daemon's probe of the host",
    "analysis": "the daemon's analysis",
    "counting": "the daemon's count of its history",
    "restart": "the daemon's restart of a server",
}


def other_work(owner: str) -> str:
    """`owner` names a turn's holder, such as "lane/canary/small"."""
    kind, _, rest = owner.partition("/")
    if kind == "lane":
        schedule, _, tiers = rest.rpartition("/")
        return f"a task of the schedule {schedule} on {tiers} to end"
    if kind == "fingerprint":
        return f"the fingerprint of {rest} to be taken"
    return f"{_WORK.get(owner, 'a trial of another study or comparison')} to end"


def owner(tier: str) -> str:
    return f"the server of {tier}, which is busy with other work"


def rest(tier: str) -> str:
    return f"your agent to leave the server of {tier} alone for a moment"


def backing_off(tier: str) -> str:
    return f"{tier}, whose last calls failed or were queued, so that soakd is backing off"


def engine(tier: str) -> str:
    return f"the embedded engine of {tier} to start"
