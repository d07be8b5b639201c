"""Which tier should do which work, in words."""

from collections import defaultdict

from soakd.analysis.studies.routing import (
    REPORTED_COST_RATIOS,
    REPORTED_TOP_SHARE,
    ArmRoute,
    TierOnArm,
    TierRouting,
    TopTierNeed,
)
from soakd.common.formatting import (
    capitalised,
    count,
    dollars,
    figure,
    listing,
    multiple,
    percent,
    seconds,
    sentences,
)
from soakd.common.units import HOUR
from soakd.exporters.study.figures import NO_FIGURE, format_contrast, format_estimate
from soakd.exporters.study.text import StudyTable, StudyText


def describe(found: TierRouting) -> StudyText:
    heads = ["arm", "as", "tier", "pass rate", "pace", "cost per completed task"]
    rows = [
        [route.arm.name, route.arm.use or "batch", tier, *_cells(figures, route.arm.use)]
        for route in found.routes
        for tier, figures in route.tiers.items()
    ]
    advice = [sentences(f"{route.arm.name}: {_advice(route)}", _errors(route)) for route in found.routes]
    text = StudyText(_decision(found.routes), advice, tables=[StudyTable("Routing", heads, rows)])
    if found.top_tier:
        _add_hypotheses(text, found.top_tier)
    return text


def _decision(routes: list[ArmRoute]) -> str | None:
    work = defaultdict[str, list[str]](list)
    for route in routes:
        work[_verdict(route)].append(route.arm.name)
    return (
        sentences(*(capitalised(f"{verdict} for {listing(arms)}") for verdict, arms in work.items())) or None
    )


def _verdict(route: ArmRoute) -> str:
    match route.ground:
        case "none_passes":
            return "no tier will do"
        case "tie":
            return f"a tie between {listing(route.use)}"
        case "cannot_tell":
            return f"cannot tell {listing(route.use)} apart"
        case _:
            return f"use {route.use[0]}"


def _advice(route: ArmRoute) -> str:
    if not route.use:
        return "no tier passed anything"
    cheaper, cost = ("cheaper", "cost") if route.priced else ("quicker", "time")
    gap = f"by {format_contrast(route.gap)}" if route.gap else "on too few pairs"
    use = f"use {route.use[0]}, which passes {format_estimate(route.tiers[route.use[0]].pass_rate)}"
    match route.ground:
        case "cheaper" if route.gap:
            return f"{use} and is {cheaper} than {route.rival}. Their pass rates differ {gap}"
        case "cheaper":
            return f"{use} and is {cheaper} than {route.rival}"
        case "cheaper_trails":
            return f"for now, {use}. The {cheaper} {route.rival} may pass less: they differ {gap}"
        case "tie" | "cannot_tell":
            return f"{_verdict(route)}. Their pass rates differ {gap}, and no difference in {cost} is shown"
        case _:
            return use


def _errors(route: ArmRoute) -> str | None:
    counts = [f"{own.errors} on {tier}" for tier, own in route.tiers.items() if own.errors]
    return f"Errors, which count as failures: {listing(counts)}" if counts else None


def _cells(figures: TierOnArm, use: str | None) -> list[str]:
    cost = figures.cost_per_pass_usd
    return [
        format_estimate(figures.pass_rate),
        _pace(figures, use),
        NO_FIGURE if cost is None else dollars(cost),
    ]


def _pace(figures: TierOnArm, use: str | None) -> str:
    if use == "chat":
        return NO_FIGURE if figures.p95_duration_s is None else f"p95 {seconds(figures.p95_duration_s)}"
    if not (busy_s := figures.busy_per_pass_s):
        return NO_FIGURE
    return f"{seconds(busy_s)} to a pass" if use == "loop" else f"{figure(HOUR / busy_s)} valid an hour"


def _add_hypotheses(text: StudyText, need: TopTierNeed) -> None:
    share = need.only_top_passes
    interval = f"{percent(share.low)} to {percent(share.high)}"
    here = f"only {need.top} passes {percent(share.rate)} ({interval}) of {count(need.items, 'item')}"
    text.add_hypothesis(f"{percent(REPORTED_TOP_SHARE)} of tasks need the top tier", here, need.share_holds)
    here = "a price is missing"
    if need.cost_ratio:
        here = f"a completed task costs {multiple(need.cost_ratio)} as much on {need.top} as on {need.lowest}"
    least, most = map(multiple, REPORTED_COST_RATIOS)
    text.add_hypothesis(f"The top tier costs {least} to {most} as much", here, need.cost_ratio_holds)
