"""What the findings about the owner's calls share: their names, when they lapse, and their control."""

from collections.abc import Iterator, Sequence

from soakd.analysis.judging import drifting
from soakd.analysis.judging.finding import Finding
from soakd.analysis.judging.like_for_like import baseline_start, control_series
from soakd.analysis.judging.look import Look
from soakd.common.units import DAY, HOUR
from soakd.storage.history import History
from soakd.storage.owner_calls import OwnerCalls

MOST_JUDGED = 6  # of a gateway's models, and of its clients
_STALE_S, OUT_OF_USE_S = 12 * HOUR, 2 * DAY


def named(client: str | None) -> str:
    return client or "your agent"


def series_name(client: str | None, model: str | None) -> str:
    return f"{named(client)} on {model or 'its model'}"


def by_model(history: History) -> Iterator[tuple[str, str | None, OwnerCalls]]:
    """Each gateway's busiest models, with their calls since its baseline began."""
    for gateway, every in history.traffic.by("gateway"):
        models = every.between(baseline_start(history, gateway)).by("model")
        for model, rows in sorted(models, key=lambda each: -len(each[1]))[:MOST_JUDGED]:
            yield gateway, model or None, rows


def still_stands(finding: Finding, last_ts: float, now: float) -> bool:
    """Nothing is claimed for what is out of use, and that is no recovery either."""
    finding.note(drifting.last_measured(last_ts) if now - last_ts > _STALE_S else None)
    return now - last_ts <= OUT_OF_USE_S or finding.state == "degrading"


def tier_of(rows: OwnerCalls) -> str | None:
    """The one on the same server and model."""
    named_rows = rows[~rows.has("tier", "")]
    return named_rows[-1:].tier[0] if len(named_rows) else None


def canaries(look: Look, tier: str | None, signals: Sequence[str]) -> list[Finding]:
    controls = control_series(look.history)
    return [f for f in look.findings if f.subject == tier and f.series in controls and f.signal in signals]


def consult_canary(
    finding: Finding, look: Look, tier: str | None, model: str | None, signals: Sequence[str]
) -> None:
    """Of the owner's calls that the server has slowed."""
    canary = max(canaries(look, tier, signals), key=lambda each: each.state == "degrading", default=None)
    restart = f"Restart the server of {model or 'the model'}"
    if not canary:
        finding.advice = f"{restart}, and schedule a canary on it to find the cause next time"
        finding.note("No canary on this model has a verdict, so what slowed it cannot be named")
    elif canary.state == "degrading":
        finding.cause, finding.advice = canary.cause or finding.cause, canary.advice
        finding.note(f"The canary on {tier} has slowed too")
    elif canary.state == "too_early":
        finding.advice = f"{restart}, and see whether the speed comes back"
        finding.note(f"The canary on {tier} has no verdict yet, so what slowed it cannot be named")
    else:
        state = "is unchanged" if canary.state == "stable" else "has become faster"
        finding.note(f"The canary on {tier} {state}")
