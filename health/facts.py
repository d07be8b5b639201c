"""Words for the problems that the daemon sees for itself. It loads no NumPy."""

from pathlib import Path

from soakd.common.formatting import count, moment, sentences
from soakd.health import gap_wording as gaps
from soakd.health.tracker import DIRECT_HOLD_S, Problem, evidence_key
from soakd.health.unknown import COVERAGE
from soakd.storage.gaps import Gap
from soakd.storage.records import Json

_RESTART = "Read the server's log, and restart it."
_OUTAGES = {
    "unreachable": ("cannot be reached", "Start the server, or correct the tier's `url`."),
    "timeout": ("is reachable but not generating", "Restart the server now."),
    "server_error": ("answers only with errors", "Read the server's log for their cause, and restart it."),
    "unauthorized": ("refuses the key", "Renew the key that `api_key_env` names, and reload soakd."),
    "model_not_found": ("does not have the model", "Pull the model, or correct the tier's `model`."),
    "rate_limited": ("is limiting the rate of calls", "Slow the tier's schedules."),
    "bad_request": ("refuses every request", "Run `soakd check`, and correct the setting that it names."),
}

KEEP_IT_UP = "To keep it up, install the service with `soakd service install`, or run `soakd gateway {name}`."
WILL_END_WITH_THE_RUN = f"Your agent calls {{address}}, which will stop when this run stops. {KEEP_IT_UP}"
ENDS_WITH_THE_RUN = (
    "The gateway at {address} stops with this run, and your agent has been using it. Calls in flight will "
    "finish, and new ones will fail. Run `soakd gateway {name}` now, or point your agent back at {url}."
)


def _evidence(subject: str, signal: str, joins: str | None = None) -> dict[str, Json]:
    return {
        evidence_key(subject, signal): {"hold_s": DIRECT_HOLD_S}
        | ({"joins": [evidence_key(subject, joins)]} if joins else {})
    }


def outage(since: float, tier: str, url: str | None, reason: str | None) -> Problem:
    state, advice = _OUTAGES.get(reason or "", ("finishes no generation", _RESTART))
    return Problem(
        subject=tier,
        title=f"{tier}: an outage since {moment(since)}: {url or 'its embedded engine'} {state}",
        advice=advice if url else "Read why the engine failed among the events of `soakd status --verdicts`.",
        explanation="Every call since then has failed. soakd keeps trying, less often.",
        evidence=_evidence(tier, "availability"),
        cause="server",
        since=since,
    )


def dead_gateway(
    since: float,
    name: str,
    address: str,
    url: str,
    *,
    problem: str | None,
    is_outdated: bool,
    unit: str | None,
) -> Problem:
    if is_outdated:
        state = "still runs with its earlier settings"
        advice = "Run `soakd service install` again." if unit else f"Restart `soakd gateway {name}`."
    else:
        state = "does not answer"
        remedy = f"Run `systemctl restart {unit}`" if unit else "Free its port and restart soakd"
        advice = f"{remedy}, or point your agent back at {url}."
    return Problem(
        subject=name,
        title=f"{name}: the gateway for {address} {state}, since {moment(since)}",
        advice=advice,
        explanation=sentences(problem, "An agent that calls that address may not reach the server"),
        evidence=_evidence(name, "gateway"),
        since=since,
    )


def hung_calls(
    since: float, gateway: str, url: str, model: str, *, tier: str | None, given_up: int
) -> Problem:
    joins = [evidence_key(gateway, "traffic_errors", model)]
    joins += [evidence_key(tier, "availability")] if tier else []
    waited = f"Your agent gave up on {count(given_up, 'call')}" if given_up else "Your agent is still waiting"
    return Problem(
        subject=gateway,
        title=f"{gateway}: calls to {model or 'the model'} hang: none has finished since {moment(since)}",
        advice=f"Restart the server at {url}. If it is only slow, raise your agent's timeout.",
        explanation=f"{waited}. The server has been silent for far longer than the prompts take to read.",
        evidence={evidence_key(gateway, "hung", model): {"hold_s": DIRECT_HOLD_S, "joins": joins}},
        cause="server",
        since=since,
    )


def low_memory(since: float, shortage: str) -> Problem:
    return Problem(
        subject="host",
        title=f"host: running out of memory since {moment(since)}",
        advice="Restart or stop the program that holds the most memory now.",
        explanation=f"{shortage} Local tasks and the analysis are skipped until there is more.",
        evidence=_evidence("host", "low_memory", joins="pressure"),
        cause="host",
        since=since,
    )


def unwritable(since: float, database: Path, cause: str | None) -> Problem:
    is_full = cause is None or "full" in cause or "No space" in cause
    state = "the disk is full" if is_full else "the database cannot be written"
    return Problem(
        subject="host",
        title=f"host: {state} since {moment(since)}",
        advice=f"Free some space on the disk of {database.parent} now."
        if is_full
        else f"Check the disk and the permissions of {database}.",
        explanation=sentences(
            cause and f"SQLite says: {cause}", "Results wait in memory, and a restart would lose them"
        ),
        evidence=_evidence("host", "disk_full", joins="disk"),
        cause="host",
        since=since,
    )


def unmeasured(since: float, gap: Gap) -> Problem:
    return Problem(
        subject=gap.subject,
        title=f"{gap.subject}: {gaps.summary([gap])}",
        advice=gaps.advice(gap),
        explanation="Until it is measured, soakd cannot tell whether it is degrading.",
        evidence=_evidence(gap.subject, COVERAGE),
        since=since,
    )
