"""The rules of measurement: what stays out of a series, what stays in, and what moves a baseline."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.exporters.report import contents, formats
from soakd.storage.event_kinds import EventKind
from soakd.storage.records import OUTCOMES, Call, Decision, ProcessSample, Recall, Task
from tests.support.runs import START, Run, day, times


@pytest.mark.parametrize(
    "odd",
    [
        {"call": {"cold": True}},
        {"call": {"contended": True}},
        {"study": "a-study"},
        {"outcome": "fail", "reason": "degenerate"},
        {"outcome": "error", "reason": "truncated"},
        {"outcome": "skipped", "reason": "suspended"},
    ],
    ids=str,
)
def test_disturbed_calls_stay_out_of_latency(run, odd):
    for ts in times(8):
        run.task(ts)
        for offset in (60, 120) if ts >= day(5) else ():
            run.task(ts + offset, **odd | {"call": {"ttft_s": 9} | odd.get("call", {})})
    ttft = run.judge().one("ttft")
    assert (ttft.state, ttft.samples) == ("stable", len(times(8)))


def test_timeouts_stay_in_latency(run):
    for n, ts in enumerate(times(8)):
        if ts >= day(5) and n % 3:
            run.task(ts, outcome="error", reason="timeout", call={"total_s": 60})
        else:
            run.task(ts)
    ttft = run.judge().one("ttft")
    assert ttft.state == "degrading"
    assert "timed out" in ttft.explanation


def test_only_the_first_call_of_a_task_is_timed(run):
    for ts in times(8):
        task = run.task(ts, schedule="tools", workload="tools", item="a")
        if ts >= day(5):
            run.add(*(Call(task_id=task.id, ts=ts + n, tier="small", ttft_s=9) for n in (1, 2)))
    assert run.judge().one("ttft").state == "stable"


def test_a_pool_that_enters_the_prompt_cache_has_not_improved(run):
    for n, ts in enumerate(times(12)):
        is_cached = ts >= day(4)
        call = {"ttft_s": 0.05 if is_cached else 2, "cached_tokens": 199 * is_cached}
        run.task(ts, schedule="mine", workload="prompts", item=f"p{n % 12}", call=call)
    assert not run.judge().alarms


def test_a_command_is_judged_by_its_duration(run):
    for n, ts in enumerate(times(8)):
        took = run.noisy(20 if ts < day(5) else 30)
        fields = {"schedule": "agent", "workload": "command", "tier": "small", "outcome": "pass"}
        run.add(Task(id=n + 1, ts=ts, item="a", duration_s=took, **fields))
    assert run.judge().alarms == {("duration", "agent")}


def doubled(run, **later):
    for ts in times(12):
        run.task(ts, **({"call": {"ttft_s": 1.0}} | later if ts >= day(5) else {}))


@pytest.mark.parametrize(
    ("decision", "state"),
    [
        ({"ts": day(6), "subject": "small", "rebaseline": True}, "stable"),
        ({"ts": day(6), "subject": "canary", "rebaseline": True}, "stable"),
        ({"ts": day(13), "subject": "small", "rebaseline": True}, "too_early"),
        ({"ts": day(6), "subject": "other", "rebaseline": True}, "degrading"),
        ({"ts": day(6), "subject": "small"}, "degrading"),
    ],
    ids=str,
)
def test_only_a_rebaseline_of_its_own_subject_resets_a_baseline(run, decision, state):
    doubled(run)
    run.event(day(5), EventKind.SERVER_VERSION_CHANGED, "small", "1 → 2")
    run.event(day(5), EventKind.REBOOTED, "host", "rebooted")
    run.add(Decision(decision="fine", **decision))
    assert run.judge().one("ttft").state == state


def test_a_new_workload_version_is_a_new_series(run):
    doubled(run, workload_version=2)
    ttft = run.judge().one("ttft")
    assert (ttft.state, ttft.baseline) == ("stable", pytest.approx(1, rel=0.03))


def test_new_input_is_a_new_series(run):
    doubled(run)
    run.event(day(5), EventKind.WORKLOAD_CHANGED, "canary", "other tasks")
    assert run.judge().one("ttft").state == "stable"


@pytest.mark.parametrize("is_mended", [False, True])
def test_a_mended_grader_starts_a_baseline_for_pass_rates_and_not_for_speed(run, is_mended):
    for number, ts in enumerate(times(12)):
        is_later = ts >= day(5)
        outcome = "fail" if is_later and number % 8 < 4 else "pass"
        run.task(ts, item=f"item-{number % 8}", outcome=outcome, call={"ttft_s": 1.0} if is_later else {})
    if is_mended:
        run.event(day(5), EventKind.GRADER_CHANGED, "canary", "mended")
    judged = run.judge()
    assert judged.one("ttft").state == "degrading"
    assert judged.one("pass_rate").state == ("stable" if is_mended else "degrading")


def test_too_early_says_when_it_expects_to_know(run):
    for ts in times(0.1):
        run.task(ts)
    ttft = run.judge().one("ttft")
    assert ttft.state == "too_early"
    assert ttft.detail["expected_by"] > day(0.1)
    assert "expect a verdict by" in ttft.explanation


def test_a_verdict_is_never_expected_in_the_past(run):
    for second in range(4):
        run.task(day(0) + second, item=str(max(1, second)))
    run.host(day(0.1))
    verdicts = run.judge()
    assert verdicts.one("pass_rate").samples == 4
    for verdict in (verdicts.one("ttft"), verdicts.one("pass_rate")):
        assert (verdict.detail, "too little yet to say when" in verdict.explanation) == (None, True)


def test_a_series_that_fell_silent_says_so(run):
    doubled(run)
    run.host(day(20))
    assert "This was last measured on" in run.judge().one("ttft").explanation


number = st.sampled_from([None, None, 0, 0.001, 1, 500])
row = st.fixed_dictionaries(
    {
        "workload": st.sampled_from(["canary", "prompts", "recall", "conversation", "command"]),
        "arm": st.sampled_from([None, "hit", "control"]),
        "tier": st.sampled_from(["a", "b"]),
        "item": st.sampled_from([None, "x", "y"]),
        "outcome": st.sampled_from(OUTCOMES),
        "reason": st.sampled_from([None, "timeout", "degenerate", "truncated"]),
        "duration_s": number,
        "cost_usd": number,
        "escalated_from": st.sampled_from([None, None, 1]),
        "call": st.fixed_dictionaries(
            dict.fromkeys(["ttft_s", "decode_tps", "prompt_tokens", "cached_tokens", "gpu_ratio"], number)
            | {"cold": st.sampled_from([None, True])}
        ),
    }
)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(row, max_size=5), st.sampled_from([1, 60]), st.sampled_from([0, 0.01, 7200]), number)
def test_any_rows_give_a_report(tmp_path_factory, rows, repeats, gap_s, value):
    run = Run(tmp_path_factory.mktemp("any"))
    for n, fields in enumerate(rows * repeats):
        ts = START + n * gap_s
        task = run.task(ts, schedule=fields["workload"], **fields)
        run.add(Recall(task_id=task.id, store="s", fact_age_s=value, retrieved=[None, True, False][n % 3]))
        run.add(ProcessSample(ts=ts, name="server", anon_bytes=value))
        run.host(ts, mem_available_bytes=value, mem_total_bytes=None)
    report = contents.build(run.write())
    keys = [(each.subject, each.signal, each.series) for each in report.judgement.findings]
    assert len(set(keys)) == len(keys)
    for text in (formats.as_html(report), formats.as_markdown(report), formats.as_json(report)):
        assert not {"nan", "NaN", "inf", "Infinity"} & set(text.replace(",", " ").replace("%", " ").split())
