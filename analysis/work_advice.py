"""What soakd's own tasks say about which tier should do which work, in words."""

from collections.abc import Collection, Iterator, Sequence

from soakd.analysis.economics import FEWEST_PAIRS, Choice, Comparison, Escalation
from soakd.analysis.judging.like_for_like import series_name
from soakd.common.formatting import count, dollars, figure, percent, sentences
from soakd.storage.tier_advice import WorkAdvice


def title(comparison: Comparison) -> str:
    name = series_name(comparison.schedule, comparison.arm)
    return name if comparison.workload == comparison.schedule else f"{name} ({comparison.workload})"


def on_tasks(comparisons: Sequence[Comparison], controls: Collection[str]) -> Iterator[WorkAdvice]:
    for each in comparisons:
        if each.escalation:
            yield _escalated(title(each), each.escalation)
        elif series_name(each.schedule, each.arm) in controls:
            continue  # no work that the owner could move
        elif each.choice:
            yield _chosen(title(each), each.choice, by_price=each.by_price)
        elif len(each.scores) > 1:
            text = f"No tier can be recommended before two have passes on {FEWEST_PAIRS} shared items."
            yield WorkAdvice(work=title(each), tier=None, brief="too early to tell", text=text)


def _escalated(work: str, climb: Escalation) -> WorkAdvice:
    cost = (
        "" if climb.cost_per_pass_usd is None else f", at {dollars(1000 * climb.cost_per_pass_usd)} for 1,000"
    )
    text = sentences(
        f"Escalation completed {percent(climb.completed_share)} of {count(climb.tasks, 'task')}{cost}, "
        f"and {percent(climb.top_tier_share)} needed the top tier, {climb.top_tier}",
        "This is a best case: the answer key decided when to escalate",
        "Each tier's row covers only the tasks that reached it",
    )
    brief = f"{percent(climb.top_tier_share)} needs {climb.top_tier}, if the others try first"
    return WorkAdvice(work=work, tier=None, brief=brief, text=text)


def _chosen(work: str, choice: Choice, *, by_price: bool) -> WorkAdvice:
    cheapest, cheaper = ("cheapest", "cheaper") if by_price else ("fastest", "faster")
    paired = count(choice.items, "paired item")
    if choice.tier == choice.best:
        brief = f"no {cheaper} tier matches it"
        pick = f"No {cheaper} tier matches {choice.best} on {paired}"
    else:
        brief = f"the {cheapest} with no measurable loss against {choice.best}"
        pick = (
            f"{choice.tier} is the {cheapest} tier with no measurable loss against {choice.best} "
            f"on {paired}, though it could be up to {figure(100 * choice.loss_at_most)} points worse"
        )
    text = sentences(
        pick,
        f"{percent(choice.only_best_share)} of the items needed the top tier, {choice.best}",
        None if by_price else "A tier has no price, so time stands in for cost",
    )
    return WorkAdvice(work=work, tier=choice.tier, brief=brief, text=text)
