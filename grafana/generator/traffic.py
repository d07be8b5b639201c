"""The agent's dashboard: its turns, and then the calls in them, as the gateways saw them."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.grafana.generator import agent
from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import Query, bars, chart
from soakd.grafana.generator.promql import (
    as_subjects,
    by,
    held,
    in_run,
    in_window,
    mean,
    metric,
    quantile,
    ratio,
)

_THROUGH, _LEGEND = "gateway model", "{{model}} via {{gateway}}"
_NO_GATEWAY = "Too few calls have passed a gateway"


def _tokens(kind: str) -> str:
    return in_window(_THROUGH, metric("traffic_tokens_total", f'kind="{kind}"'))


def _change(signal: str) -> str:
    changes = held(metric("verdict_change_ratio", f'signal="traffic_{signal}"'))
    return by("subject model", f'label_replace({changes}, "model", "$1", "series", "(.*)")', "max")


def page() -> Dashboard:
    calls = in_window(_THROUGH, metric("traffic_calls_total"))
    failed = in_window(_THROUGH, metric("traffic_calls_total", 'result="failed"'))
    cost, unpriced = (in_run(_THROUGH, metric(f"traffic_{x}_total")) for x in ("cost_usd", "unpriced_calls"))
    panels = (
        chart(
            "Speed against its baseline, like for like",
            "From the verdicts, which compare calls of equal size. "
            "Bad: the first token above zero, or decoding below it.",
            "percentunit",
            Query(_change("ttft"), "{{model}} via {{subject}}, first token"),
            Query(_change("decode"), "{{model}} via {{subject}}, decoding"),
        ),
        chart(
            "Prompt size, mean",
            "Tokens in each prompt, cached ones included. Bad: a climb day after day, toward the window.",
            "short",
            Query(mean(_THROUGH, "traffic_prompt_tokens"), _LEGEND),
        ),
        chart(
            "Your agent's first token",
            "As the calls came, whatever their size. Bad: a rise that the size of prompts does not explain.",
            "s",
            Query(quantile(0.5, _THROUGH, "traffic_ttft_seconds"), f"{_LEGEND}, median"),
            Query(quantile(0.95, _THROUGH, "traffic_ttft_seconds"), f"{_LEGEND}, p95", is_reference=True),
        ),
        chart(
            "Your agent's decoding, mean",
            "Tokens a second. Longer prompts lower it. Bad: a fall with prompts of the same size.",
            "suffix: tok/s",
            Query(mean(_THROUGH, "traffic_decode_tokens_per_second"), _LEGEND),
        ),
        chart(
            "Calls in the window",
            "By client. Bad: none, while your agent is at work.",
            "short",
            Query(in_window("gateway client", metric("traffic_calls_total")), "{{client}} via {{gateway}}"),
            width=8,
        ),
        chart(
            "Failed calls and cut prompts",
            "Of all calls. A cut prompt lost text, with no error. Bad: either above zero for long.",
            "percentunit",
            Query(ratio(failed, calls), f"{_LEGEND}, failed"),
            Query(ratio(in_window(_THROUGH, metric("traffic_truncated_total")), calls), f"{_LEGEND}, cut"),
            width=8,
        ),
        chart(
            "Prompt tokens that were cached",
            "Where the server reports them. Bad: a fall, which makes each call read more.",
            "percentunit",
            Query(ratio(_tokens("cached"), _tokens("prompt")), _LEGEND),
            width=8,
        ),
        bars(
            "Your agent's cost, whole run",
            "For a model that a tier gives a price. Bad: more than you planned for.",
            "currencyUSD",
            Query(f"{cost} unless {unpriced} > 0", _LEGEND),
            Query(f"{cost} and {unpriced} > 0", f"{_LEGEND}, without the calls that have no price"),
            width=24,
        ),
    )
    return frame(
        "traffic",
        "Your agent",
        "Its turns: the wait and where it went, flaws, spend and suggestions. Then its calls.",
        *agent.headline(),
        *agent.turns(),
        panels[0].no_value("No verdict yet"),
        *(panel.no_value(_NO_GATEWAY) for panel in panels[1:-2]),
        panels[-2].no_value("Not reported"),
        panels[-1].no_value("No price").height(4),
        subjects=as_subjects("gateway", metric("traffic_calls_total")),
    )
