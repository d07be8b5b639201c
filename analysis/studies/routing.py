"""Which tier should do which work."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Literal

import numpy as np

from soakd.analysis.stats.shares import Share, share
from soakd.analysis.studies.estimates import Contrast, Estimate
from soakd.analysis.studies.results import ArmSpec, Results
from soakd.analysis.studies.standings import SharedRisk
from soakd.analysis.studies.text import NO_FIGURE, StudyTable, StudyText, format_contrast, format_estimate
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
from soakd.storage.studies import DISTURBANCE_KEY

_FEWEST_PAIRS = 10
REPORTED_TOP_SHARE = 0.10
REPORTED_COST_RATIOS = (30, 56)

RouteGround = Literal["none_passes", "passes_most", "cheaper", "cheaper_trails", "tie", "cannot_tell"]


@dataclass(frozen=True, kw_only=True)
class TierOnArm:
    pass_rate: Estimate | None
    errors: int
    p95_duration_s: float | None
    busy_per_pass_s: float | None
    cost_per_pass_usd: float | None


@dataclass(frozen=True, kw_only=True)
class ArmRoute:
    arm: ArmSpec
    tiers: dict[str, TierOnArm]
    priced: bool  # otherwise busy time stands in for cost
    ground: RouteGround
    use: list[str]  # several where they cannot be told apart
    rival: str | None = None  # the tier that the ground speaks of
    gap: Contrast | None = None  # in pass rate: the one that passes less, beside the other


@dataclass(frozen=True, kw_only=True)
class TopTierNeed:
    """The last tier beside the others, and whether each reported figure holds. None is undecided."""

    top: str
    lowest: str
    items: int
    only_top_passes: Share
    share_holds: bool | None
    cost_ratio: float | None  # of a completed task, beside the lowest
    cost_ratio_holds: bool | None


@dataclass(frozen=True)
class TierRouting:
    routes: list[ArmRoute]
    top_tier: TopTierNeed | None


def judge(results: Results) -> TierRouting:
    design = results.design
    ran = {
        arm.name: {tier: own for tier in design.tiers if (own := results.of(arm.name).on(tier)).tasks}
        for arm in design.arms
    }
    family = SharedRisk.of(
        one.against(other, name)
        for tiers in ran.values()
        for one, other in combinations(tiers.values(), 2)
        for name in ("pass_rate", "duration_s")
    )
    routes = [_route(arm, ran[arm.name], family) for arm in design.arms if ran[arm.name]]
    return TierRouting(routes, _top_tier(results) if design.is_bundled and len(design.tiers) > 1 else None)


def _passes(rows: Results) -> int:
    return sum(row.outcome == "pass" for row in rows.rows)


def _per_pass(rows: Results, name: str) -> float | None:
    """Failed attempts count. A total with a part unknown is unknown."""
    spent = [row.figures.get(name) for row in rows.rows if row.outcome != "skipped"]
    return None if None in spent or not _passes(rows) else sum(filter(None, spent)) / _passes(rows)


def _busy_per_pass_s(rows: Results) -> float | None:
    """A task that ran beside other work counts as long as the others took on average."""
    ran = (row for row in rows.rows if row.outcome != "skipped")
    times = [row.figures.get("busy_s") for row in ran if row.labels.get(DISTURBANCE_KEY) != "contended"]
    if not times or None in times or not _passes(rows):
        return None
    return sum(filter(None, times)) / len(times) * rows.tasks / _passes(rows)


def _figures(rows: Results) -> TierOnArm:
    times = rows.sample("duration_s").values
    return TierOnArm(
        pass_rate=rows.estimate("pass_rate"),
        errors=rows.errors,
        p95_duration_s=float(np.quantile(times, 0.95)) if len(times) else None,
        busy_per_pass_s=_busy_per_pass_s(rows),
        cost_per_pass_usd=_per_pass(rows, "cost_usd"),
    )


def _route(arm: ArmSpec, tiers: dict[str, Results], family: SharedRisk) -> ArmRoute:
    able = {tier: rows for tier, rows in tiers.items() if _passes(rows)}
    prices = [_per_pass(rows, "cost_usd") for rows in able.values()]
    priced = None not in prices and any(prices)
    route = partial(ArmRoute, arm=arm, tiers={t: _figures(rows) for t, rows in tiers.items()}, priced=priced)
    if not able:
        return route(ground="none_passes", use=[])
    best = max(able, key=lambda tier: able[tier].value("pass_rate") or 0)
    gaps = {tier: rows.against(able[best], "pass_rate") for tier, rows in tiers.items() if tier != best}
    if not (peers := [tier for tier, gap in gaps.items() if family.standing(gap) != "worse"]):
        return route(ground="passes_most", use=[best])

    def is_cheaper(tier: str, than: str) -> bool:
        saving = tiers[tier].against(tiers[than], "cost_usd" if priced else "duration_s")
        return family.standing(saving) == "better"

    def trails(tier: str) -> bool:
        return not (gap := gaps.get(tier)) or gap.pairs < _FEWEST_PAIRS or gap.looks_worse

    close = [tier for tier in tiers if tier == best or (tier in peers and not trails(tier))]
    cheapest = [
        tier for tier in close if not any(is_cheaper(other, tier) for other in close if other != tier)
    ]
    if len(cheapest) > 1:
        gap = max(filter(None, map(gaps.get, cheapest)), key=lambda each: each.worst_loss)
        return route(ground="tie" if gap.is_tie else "cannot_tell", use=cheapest, gap=gap)
    chosen = cheapest[0] if cheapest else best
    if chosen != best:
        return route(ground="cheaper", use=[chosen], rival=best, gap=gaps[chosen])
    for rival in filter(trails, peers):
        if is_cheaper(rival, best):
            return route(ground="cheaper_trails", use=[best], rival=rival, gap=gaps[rival])
        if not is_cheaper(best, rival):
            return route(ground="cannot_tell", use=[t for t in tiers if t in (best, rival)], gap=gaps[rival])
    return route(ground="cheaper", use=[best], rival=peers[0])


def _top_tier(results: Results) -> TopTierNeed | None:
    *lower, top = results.design.tiers
    passed = {
        tier: {(r.arm, r.item): r.outcome == "pass" for r in results.on(tier).rows if r.outcome != "skipped"}
        for tier in results.design.tiers
    }
    if not (items := set.intersection(*map(set, passed.values()))):
        return None
    needed = share(np.array([passed[top][i] and not any(passed[tier][i] for tier in lower) for i in items]))
    assert needed
    near = needed.low <= REPORTED_TOP_SHARE <= needed.high
    dear, cheap = (_per_pass(results.on(tier), "cost_usd") for tier in (top, lower[0]))
    ratio, (least, most) = dear / cheap if dear and cheap else None, REPORTED_COST_RATIOS
    return TopTierNeed(
        top=top,
        lowest=lower[0],
        items=len(items),
        only_top_passes=needed,
        share_holds=(needed.high < 2 * REPORTED_TOP_SHARE or None) if near else False,
        cost_ratio=ratio,
        cost_ratio_holds=None if ratio is None else least <= ratio <= most,
    )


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
