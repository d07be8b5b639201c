"""Is the model slower, and is it the server or the host."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from soakd.grafana.generator.frame import frame
from soakd.grafana.generator.panels import Panel, Query, bars, by_schedule_and_tier, chart
from soakd.grafana.generator.promql import (
    TIER,
    as_subjects,
    canary_baseline,
    in_run,
    in_window,
    mean,
    metric,
    quantile,
    sampled,
)

MISS, HIT = 'arm!="hit"', 'arm="hit"'
MATTERS = 0.10  # the smallest change that gets a verdict


def _first_token(rank: float, arm: str = MISS) -> str:
    return quantile(rank, "schedule tier", "canary_ttft_seconds", TIER, arm)


def _decode() -> str:
    return quantile(0.5, "schedule tier", "canary_decode_tokens_per_second", TIER)


def _against_baseline(title: str, bad: str, figure: str, signal: str, worse: int) -> Panel:
    """`worse` is the sign of a change for the worse."""
    low, high = sorted((-worse * MATTERS, 2 * worse * MATTERS))
    return (
        chart(
            f"{title} against its baseline",
            f"The canary's median over the window, against the baseline of the latest verdict. Bad: {bad}",
            "percentunit",
            Query(f"{figure} / {canary_baseline(signal)} - 1", "{{tier}}"),
            marks=((None, "transparent"), (worse * MATTERS, "red")),
        )
        .axis_soft_min(low)
        .axis_soft_max(high)
        .no_value("No baseline yet")
    )


def drift() -> Panel:
    bad = "a line that stays above the dashed +10%. A step points to an event; a slope, to a leak or heat."
    return _against_baseline("First token", bad, _first_token(0.5), "ttft", worse=1)


def page() -> Dashboard:
    calls = metric("calls_total", TIER)
    set_aside = metric("calls_total", TIER, 'condition=~"cold|contended"')
    return frame(
        "latency",
        "Latency drift",
        "The canary, a task of fixed size with a fresh context, against its baseline and the host's control.",
        drift(),
        _against_baseline(
            "Decoding",
            "a line that stays below the dashed −10%, as when a model leaves the GPU or is swapped out.",
            _decode(),
            "decode",
            worse=-1,
        ),
        chart(
            "First token, median",
            "Warm, uncontended canary calls that miss the prompt cache. Bad: a step or a climb.",
            "s",
            Query(_first_token(0.5), "{{tier}}"),
        ),
        chart(
            "Decode speed, median",
            "Tokens a second after the first, on the canary. Bad: a line that sinks.",
            "suffix: tok/s",
            Query(_decode(), "{{tier}}"),
        ),
        chart(
            "First token, p95",
            "The slow end of the same calls; a timeout counts as its wait. "
            "Bad: it rises while the median holds.",
            "s",
            Query(_first_token(0.95), "{{tier}}"),
        ),
        chart(
            "First token, latest canary",
            "No window: zoom in to an hour to see single calls. Bad: a jump that does not come back.",
            "s",
            Query(sampled(metric("canary_last_ttft_seconds", TIER, MISS)), "{{tier}}"),
        ),
        chart(
            "A cache hit's time, as a share of a miss's",
            "How much the prompt cache saves. Bad: a climb towards 100%, which means that reuse was lost.",
            "percentunit",
            Query(f"{_first_token(0.5, HIT)} / {_first_token(0.5)}", "{{tier}}"),
        ),
        by_schedule_and_tier(
            "First token by schedule, mean of the last window",
            "Items differ in size. Bad: one schedule far slower than it was, while the canary is flat. "
            "Conversation and recall grow by design.",
            "s",
            mean("schedule tier", "ttft_seconds", TIER),
        )
        .span(12)
        .height(8),
        chart(
            "Calls left out of drift",
            "The share that loaded the model (cold) or overlapped other work (contended). "
            "Bad: many cold calls, which is reload thrash.",
            "percentunit",
            Query(
                f"{in_window('tier condition', set_aside)} / on (instance, tier) group_left () "
                f"({in_window('tier', calls)} > 0)",
                "{{tier}} {{condition}}",
            ),
        ),
        bars(
            "First token of cold and contended canaries, mean of the run",
            "What a model load, or sharing the server, costs. Bad: longer than your agent would wait.",
            "s",
            Query(
                mean("tier condition", "canary_set_aside_ttft_seconds", TIER, count=in_run),
                "{{tier}} {{condition}}",
            ),
        ).no_value("None so far"),
        chart(
            "Host probe",
            "The time of a fixed piece of CPU work and of memory work: the control. "
            "Bad: it rises with the canary, so the host is the cause. If it is flat, the server is.",
            "s",
            Query(f"quantile_over_time(0.5, {metric('probe_cpu_seconds')}[$window])", "CPU"),
            Query(f"quantile_over_time(0.5, {metric('probe_memory_seconds')}[$window])", "memory"),
            width=8,
        ),
        chart(
            "CPU temperature",
            "The highest in each step. Bad: near 95 °C, with the clock falling and the probe rising.",
            "celsius",
            Query(sampled(metric("host_temperature_celsius"), "max"), ""),
            from_zero=False,
            width=8,
        ).no_value("No sensor"),
        chart(
            "CPU clock",
            "The highest in each step, since an idle CPU slows down. Bad: peaks that get lower.",
            "hertz",
            Query(sampled(metric("host_cpu_hertz"), "max"), ""),
            width=8,
        ).no_value("No sensor"),
        subjects=as_subjects("tier", metric("calls_total", TIER)),
    )
