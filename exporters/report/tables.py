"""The report's tables and cards as plain text, for the HTML page and Markdown alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from soakd.analysis.cards import Card, Failure, WorkloadVersion
from soakd.analysis.economics import REPEATS, Comparison, Score
from soakd.analysis.retrieval import FEWEST_PROBES, POSITIONS, AgeBand, SizeBand, StoreSummary
from soakd.analysis.signals.stores import owner_of
from soakd.analysis.stats.shares import Share
from soakd.analysis.work_advice import title
from soakd.common import formatting
from soakd.common.formatting import (
    count,
    date,
    dollars,
    figure,
    format_duration,
    format_size,
    percent,
    seconds,
    sentences,
)
from soakd.exporters.owner_cost import did_cost, rereading
from soakd.exporters.report.contents import Report
from soakd.storage.owner_cost import OwnerCost
from soakd.storage.records import Decision, Verdict

BLANK = "–"
SCORES_KEY = (
    "Pass rates have Wilson intervals. "
    "Repeating a question adds little evidence, so the interval is wider. "
    f"pass^{REPEATS} is the chance that an item passes {REPEATS} tries in a row. "
    "Hours are the tier's busy time, and costs include failures; ≈ marks an estimate. "
    "★ marks the Pareto front: no tier passes as often for less. With no ★, all are on it."
)
READERS_KEY = (
    "Right answers: overall, when the search was not at fault, and by the fact's place in the prompt."
)

_API_TITLES = {
    "ollama": "Ollama",
    "openai": "OpenAI-compatible API",
    "anthropic": "Anthropic API",
    "embedded": "llama.cpp, embedded",
}


@dataclass(frozen=True, slots=True)
class ReportTable:
    heads: list[str]
    rows: list[list[str]]


@dataclass(frozen=True, slots=True)
class CardRow:
    name: str
    text: str = ""
    failures: list[Failure] = field(default_factory=list)
    is_code: bool = False
    is_alert: bool = False


def or_blank(value: float | None, unit: Callable[[float], str], missing: str = BLANK) -> str:
    return missing if value is None else unit(value)


def _joined(*parts: str | int | None) -> str:
    return ", ".join(str(part) for part in parts if part) or formatting.UNKNOWN


def interval(share: Share | None) -> str:
    return BLANK if share is None else f"{percent(share.rate)} ({100 * share.low:.0f}–{100 * share.high:.0f})"


def decided(report: Report, decision: Decision) -> str:
    owner = f"Owner: {decision.owner}" if decision.owner else None
    retest = None
    if decision.retest_ts is not None:
        retest = (
            f"Retest {'overdue since' if report.is_overdue(decision) else 'on'} {date(decision.retest_ts)}"
        )
    reset = "The baseline was reset" if decision.rebaseline else None
    return sentences(f"{decision.decision} ({date(decision.ts)})", reset, owner, retest)


def card_rows(report: Report, card: Card) -> list[CardRow]:
    def failures(name: str, outcome: str) -> CardRow:
        own = [failure for failure in card.failures if failure.outcome == outcome]
        return CardRow(name, "" if own else "none", own)

    passed = card.pass_rate
    decision = CardRow("Decision", f"None yet. Record one with: soakd decide {card.tier} …")
    if card.decision:
        decision = CardRow(
            "Decision", decided(report, card.decision), is_alert=report.is_overdue(card.decision)
        )
    runtime = " ".join(filter(None, [_API_TITLES.get(card.api or "", card.api), card.server_version]))
    return [
        CardRow("Model", _joined(card.model, card.digest and f"digest {card.digest}")),
        CardRow(
            "Runtime", _joined(runtime, card.context_tokens and f"{card.context_tokens:,}-token context")
        ),
        CardRow("Launch flags", card.launch_flags or "not visible to soakd", is_code=bool(card.launch_flags)),
        CardRow("Workloads", "; ".join(map(_workload, card.workloads)) or "none run yet"),
        *_present(report, card),
        *_speeds(card),
        CardRow("Peak memory", or_blank(card.peak_memory_bytes, _held, formatting.UNKNOWN)),
        CardRow(
            "Peak power", or_blank(card.peak_watts, lambda watts: f"{watts:.0f} W at the CPU", "not measured")
        ),
        CardRow(
            "Spent",
            cost_of(card.cost_usd, card.priced_tasks, card.tasks, "task") or "unknown: the tier has no price",
        ),
        CardRow("Passed", f"{percent(passed.rate)} of {count(passed.n, 'graded task')}" if passed else BLANK),
        failures("Quality failures", "fail"),
        failures("Abstentions", "abstain"),
        failures("Server errors", "error"),
        *([CardRow("Skipped by soakd", count(card.skipped, "task"))] if card.skipped else []),
        *(
            [CardRow("Cost to its owner", _owner_cost(cost))]
            if (cost := report.owner_costs.get(card.tier))
            else []
        ),
        decision,
    ]


def cost_of(usd: float | None, priced: int, whole: int, noun: str) -> str | None:
    return None if usd is None else formatting.covering(usd, priced, whole, noun)


def _owner_cost(cost: OwnerCost) -> str:
    return sentences(rereading(1000 / cost.prefill_tps) if cost.prefill_tps else None, did_cost(cost))


def _held(peak_bytes: float) -> str:
    return f"{format_size(peak_bytes)}, not counting mapped files or the GPU"


def _workload(run: WorkloadVersion) -> str:
    name = run.workload if run.schedule == run.workload else f"{run.schedule}: {run.workload}"
    version = f" v{run.version}" if run.version else ""
    return f"{name}{version} (input {run.input_hash})" if run.input_hash else name + version


def since_notice(report: Report) -> str:
    return (
        f"With --since, baselines start on {formatting.moment(report.since or 0)}. "
        "A change from before then counts as normal in these verdicts."
    )


def sample_notice(report: Report) -> str:
    return (
        f"Verdicts, speeds, the comparison of tiers and retrieval are of a sample of {report.days.read:,} "
        f"of the {report.days.stored:,} days: the first, the latest, those around each change, and an even "
        "share of the rest. Each tier's counts and cost, and your agent's totals, cover every day."
    )


def _present(report: Report, card: Card) -> list[CardRow]:
    if not (tier := next((each for each in report.now.tiers if each.tier == card.tier), None)):
        return []
    speeds = (("first token", tier.ttft_s, seconds), ("decoding", tier.decode_tps, formatting.speed))
    parts = [
        f"{name} {unit(speed.present)} (baseline {unit(speed.baseline)})"
        for name, speed, unit in speeds
        if speed.present is not None and speed.baseline is not None and speed.state != "unknown"
    ]
    is_worse = any(speed.state == "degrading" for _, speed, _ in speeds)
    return [CardRow("Now", ", ".join(parts), is_alert=is_worse)] if parts else []


def _speeds(card: Card) -> list[CardRow]:
    cold = "no load was seen"
    if card.cold_start_s is not None:
        cold = f"{seconds(card.cold_start_s)} to the first token, over {count(card.cold_starts, 'load')}"
    warm = formatting.UNKNOWN
    if card.p50_ttft_s is not None and card.p95_ttft_s is not None:
        warm = f"p50 {seconds(card.p50_ttft_s)}, p95 {seconds(card.p95_ttft_s)} on {card.timed_on}"
        warm += f", counting {count(card.timeouts, 'timeout')}" if card.timeouts else ""
    decoding = or_blank(card.decode_tps, lambda tps: f"p50 {formatting.speed(tps)}", formatting.UNKNOWN)
    return [
        CardRow("Cold start", cold),
        CardRow("Warm start, whole run", warm),
        CardRow("Decoding, whole run", decoding),
    ]


def scores(comparison: Comparison) -> ReportTable:
    is_telling = not all(score.on_front for score in comparison.scores)

    def row(score: Score) -> list[str]:
        cost = or_blank(score.cost_per_pass_usd, lambda usd: dollars(1000 * usd))
        return [
            f"{score.tier} ★" if score.on_front and is_telling else score.tier,
            interval(score.pass_rate),
            f"{score.pass_rate.n if score.pass_rate else 0:,}",
            f"{score.errors:,}",
            or_blank(score.repeatability, percent),
            or_blank(score.p95_s, seconds),
            or_blank(score.passes_per_hour, figure),
            f"≈ {cost}" if score.cost_is_estimated and cost != BLANK else cost,
        ]

    heads = [
        "Tier",
        "Pass rate",
        "Graded",
        "Errors",
        f"pass^{REPEATS}",
        "p95",
        "Passes an hour",
        "1,000 passes",
    ]
    return ReportTable(heads, [row(score) for score in comparison.scores])


def advice(report: Report, comparison: Comparison) -> str:
    return next((each.text for each in report.advice if each.work == title(comparison)), "")


def store_summary(store: StoreSummary) -> str:
    is_known = len(store.by_age) > 1 and sum(band.share.n for band in store.by_age) >= FEWEST_PROBES
    life = "No decay with age is measurable" if is_known else "It is too early to measure decay with age"
    if half := store.half_life:
        middle, low, high = map(format_duration, (half.seconds, half.low_s, half.high_s))
        life = f"Half-life {middle} ({low} to {high})"
        life += ", extrapolated beyond the oldest fact" if half.seconds > half.oldest_s else ""
    return sentences(
        "The questions are made from your notes, so they show change, and not true recall"
        if store.is_notes
        else life,
        None
        if store.items is None
        else f"It holds {count(store.items, 'note' if store.is_notes else 'item')}",
        f"{count(store.errors, 'search', 'searches')} failed or timed out" if store.errors else None,
        "It shows only its answers, so store and reader cannot be told apart" if store.is_opaque else None,
        owner_of(store),
    )


def bands(head: str, every: Sequence[AgeBand | SizeBand]) -> ReportTable:
    return ReportTable(
        [head, "Found", "Searches"], [[b.name, interval(b.share), f"{b.share.n:,}"] for b in every]
    )


def readers(store: StoreSummary) -> ReportTable:
    heads = ["Reader", "End to end", "Fact found", "Fact handed over", "Never told"]
    rows = []
    for reader in store.readers:
        positions = {band.name: band.share for band in reader.by_position}
        shares = [
            reader.overall,
            reader.found,
            reader.control,
            reader.absent,
            *map(positions.get, POSITIONS),
        ]
        rows.append([reader.tier, *map(interval, shares)])
    heads += [f"Prompt's {name}" for name in POSITIONS]
    filled = [column for column in range(len(heads)) if any(row[column] != BLANK for row in rows)]
    return ReportTable(
        [heads[column] for column in filled], [[row[column] for column in filled] for row in rows]
    )


def failed(failure: Failure) -> str:
    silent = " (silent)" if failure.reason == "empty" else ""
    return f"{failure.count:,} {failure.reason}{silent}"


def margins(verdict: Verdict) -> str:
    """The intervals behind a verdict's size and slope."""
    detail = verdict.detail or {}
    parts = []
    if verdict.change_low is not None and verdict.change_high is not None:
        parts.append(f"change {verdict.change_low:+z.0%} to {verdict.change_high:+z.0%}")
    if verdict.shape in ("creep", "plateau") and {"slope_low", "slope_high"} <= detail.keys():
        days, period = formatting.period_for(verdict.slope_per_day or 0)
        low, high = days * detail["slope_low"], days * detail["slope_high"]
        parts.append(f"slope {low:+z,.1%} to {high:+z,.1%} {period}")
    if {"since_earliest", "since_latest"} <= detail.keys():
        earliest, latest = (formatting.moment(detail[name]) for name in ("since_earliest", "since_latest"))
        parts.append(f"onset {earliest} to {latest}")
    return f"(95%: {'; '.join(parts)})" if parts else ""
