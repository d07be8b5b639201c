"""The report's tables about the owner's agent."""

from soakd.common import formatting as say
from soakd.exporters import agent_wording
from soakd.exporters.report.contents import Report
from soakd.exporters.report.tables import BLANK, ReportTable, cost_of, or_blank
from soakd.health.agent_figures import AgentFigures

_MOST_AGENTS = 6
_WORTH_A_ROW = 0.01  # of the wait


def agents(report: Report) -> dict[str, ReportTable]:
    """For each of the busiest clients and models, by name."""
    day, tables = report.now.agents, {}
    for whole in [agent for agent in report.whole_run.each if agent.latest.turns][:_MOST_AGENTS]:
        periods = {"Whole run": whole.latest}
        lately = next((x for x in day.each if (x.client, x.model) == (whole.client, whole.model)), None)
        if lately and report.whole_run.since < day.since:
            periods["Last 24 h"] = lately.latest
            if lately.usual:
                periods[say.capitalised(agent_wording.time_before(day).removeprefix("the "))] = lately.usual
        columns = [_column(figures) for figures in periods.values()]
        rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
        tables[whole.name] = ReportTable(
            ["Figure", *periods], [row for row in rows if set(row[1:]) != {BLANK}]
        )
    return tables


def _column(figures: AgentFigures) -> dict[str, str]:
    return {
        "Turns": f"{figures.turns:,}",
        "Median wait": or_blank(figures.p50_wait_s, say.long_duration),
        "p95 wait": or_blank(figures.p95_wait_s, say.long_duration),
        "Finished": or_blank(figures.finished_ratio, say.percent),
        "Left at a tool call": or_blank(figures.open_turns or None, say.whole),
        "Flawed replies": or_blank(figures.flawed_ratio, say.percent),
        "Cost": figures.cost_text or BLANK,
    }


def causes(report: Report) -> list[tuple[float, str, str]]:
    """Each one's share of the whole run's wait, its time, and its words."""
    wait = report.wait
    return [
        (share, say.long_duration(cause.seconds), say.capitalised(cause.text.partition(". ")[0]))
        for cause in wait.causes
        if wait.waited_s and (share := cause.seconds / wait.waited_s) >= _WORTH_A_ROW
    ]


def traffic(report: Report) -> ReportTable:
    heads = ["Gateway", "Model", "Calls", "Errors", "Cut", "First token", "Decoding", "Prompt tokens", "Cost"]
    rows = [
        [
            day.gateway,
            day.model or BLANK,
            f"{day.calls:,}",
            f"{day.errors:,}",
            or_blank(day.truncated, say.whole),
            or_blank(day.ttft_s, say.seconds),
            or_blank(day.decode_tps, say.speed),
            or_blank(day.prompt_tokens, say.whole),
            cost_of(day.cost_usd, day.priced_calls, day.calls, "call") or BLANK,
        ]
        for day in report.now.traffic
    ]
    return ReportTable(heads, rows)


def traffic_key(report: Report) -> str:
    until = say.moment(max(day.last_ts for day in report.now.traffic))
    return f"The 24 hours up to {until}. Speeds and sizes are medians. Cut prompts were silently truncated."
