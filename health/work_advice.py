"""Which tier should do which work: the one answer that the page and the report show."""

from dataclasses import replace

from soakd.common.formatting import count, date, long_duration, sentences
from soakd.health.state import HealthNow
from soakd.storage import queries
from soakd.storage.connection import Connection
from soakd.storage.records import plain_model
from soakd.storage.tier_advice import KINDS, KindAdvice, WorkAdvice, advice_on_tasks, tier_advice


def work_advice(connection: Connection, health: HealthNow) -> list[WorkAdvice]:
    """From replays of the owner's own calls first, and then from soakd's tasks at the last analysis."""
    return with_health([*advice_on_own_calls(connection), *advice_on_tasks(connection)], health)


def advice_on_own_calls(connection: Connection) -> list[WorkAdvice]:
    """A replay says nothing about a tier that has since been given another model."""
    models = {
        name: plain_model(facts.get("model") or "")
        for name, facts in queries.states(connection, "tier/").items()
        if facts
    }

    def is_unchanged(tier: str, model: str) -> bool:
        return tier not in models or models[tier] == plain_model(model)

    return [
        _of_kind(each)
        for each in tier_advice(connection)
        if is_unchanged(each.old, each.old_model) and is_unchanged(each.new, each.new_model)
    ]


def _of_kind(advice: KindAdvice) -> WorkAdvice:
    old, new, saved_s = advice.old, advice.new, advice.saved_s_a_month or 0
    saving = f", to wait about {long_duration(saved_s)} less a month" if saved_s > 0 else ""
    tier, brief = {
        "move": (new, f"move them from {old}{saving}"),
        "keep": (old, f"do not move them to {new}"),
        "either": (old, f"{new} does as well, but gains nothing"),
        "cannot_tell": (None, f"cannot tell between {old} and {new}"),
    }[advice.step]
    basis = f"That is from {count(advice.calls, 'call')} of yours, replayed on {date(advice.ts)}"
    return WorkAdvice(
        work=KINDS.get(advice.kind, advice.kind),
        tier=tier,
        brief=brief,
        text=sentences(advice.text, basis),
        is_on_own_calls=True,
    )


def with_health(advice: list[WorkAdvice], health: HealthNow) -> list[WorkAdvice]:
    return [
        replace(
            each,
            brief=f"{each.brief}, but it is degrading now",
            text=sentences(each.text, f"But {each.tier} is degrading now, which these figures do not show"),
        )
        if each.tier and health.state_of(each.tier) == "degrading"
        else each
        for each in advice
    ]
