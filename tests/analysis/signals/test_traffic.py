"""The owner's own calls, each fault beside a healthy twin."""

import numpy as np
import pytest

from soakd.daemon.runtime.monitor.analysis_child import assess
from soakd.exporters.report.contents import build
from soakd.storage.records import State, Traffic
from tests.support.runs import DAY, START, Run, times

DAYS, ONSET = 12, START + 7 * DAY


def agent(ts, rng, *, system=500, fresh=60, slower=1.0, cache="reported", **columns):
    repeated = int(system + rng.uniform(0, 400))
    prompt = repeated + int(fresh * rng.lognormal(0, 0.6))
    cached = 0 if cache == "lost" else repeated
    depth = slower * (1 + prompt / 20_000)
    figures = {
        "model": "tiny",
        "tier": "small",
        "status": 200,
        "truncated": False,
        "context_tokens": 8192,
        "prompt_tokens": prompt,
        "repeated_tokens": repeated,
        "cached_tokens": None if cache == "unreported" else cached,
        "ttft_s": (0.03 + (prompt - cached) / 300) * depth * rng.lognormal(0, 0.05),
        "decode_tps": 30 / depth * rng.lognormal(0, 0.03),
    }
    return Traffic(ts=ts, gateway="home", **figures | columns)


def assessed(tmp_path, change, *, canary_slower=1.0, until=np.inf, **always):
    run, rng = Run(tmp_path), np.random.default_rng(0)
    run.tier("small")
    run.add(State(key="gateway/home", value={"url": "http://127.0.0.1:1"}))
    for ts in times(DAYS, 1800):
        slower = canary_slower if ts >= ONSET else 1
        run.task(ts, tier="small", call={"ttft_s": 0.5 * slower * rng.lognormal(0, 0.03)})
    for ts in times(DAYS, 600):
        if ts < until:
            run.add(agent(ts, rng, **always | (change((ts - ONSET) / DAY) if ts >= ONSET else {})))
    run.history()
    return assess(run.path)


def own(assessment, state=None):
    return {v.signal: v for v in assessment.verdicts if v.subject == "home" and state in (None, v.state)}


@pytest.mark.parametrize("cache", ["reported", "unreported"])
def test_a_new_mix_of_prompts_is_no_slowdown(tmp_path, cache):
    assessment = assessed(tmp_path, lambda _: {"system": 1900, "fresh": 250}, cache=cache)
    assert not own(assessment, "degrading") and own(assessment)["traffic_ttft"].state == "stable"
    (quiet,) = (each for each in build(tmp_path / "run.db").summary.quiet if each.subject == "home")
    assert quiet.text.startswith("Your prompts to tiny have grown 3")
    assert "the server is as fast as ever" in quiet.text


@pytest.mark.parametrize("cache", ["reported", "unreported"])
def test_a_slower_server_is_one_incident_with_its_canary(tmp_path, cache):
    assessment = assessed(tmp_path, lambda _: {"slower": 1.7}, canary_slower=1.7, cache=cache)
    found = own(assessment, "degrading")
    assert found.keys() == {"traffic_ttft", "traffic_decode"}
    assert found["traffic_ttft"].change == pytest.approx(0.7, abs=0.1)
    assert [problem.subject for problem in assessment.problems] == ["small"]


@pytest.mark.parametrize(("cache", "is_incident"), [("reported", True), ("unreported", False)])
def test_an_estimate_alone_opens_no_incident_that_the_agent_does_not_feel(tmp_path, cache, is_incident):
    def in_a_turn(days):
        return {
            "slower": 1.7,
            "turn": round(1e6 + days * 1e4),
            "step": 1,
            "waits": {"tools": [60]},
            "waited_s": 60,
        }

    (problem,) = assessed(tmp_path, in_a_turn, cache=cache, decode_tps=30).problems
    assert problem.is_confirmed == is_incident


def test_a_slowdown_that_the_canary_lacks_gets_no_cause(tmp_path):
    (problem,) = assessed(tmp_path, lambda _: {"slower": 1.7}).problems
    assert (problem.subject, problem.cause) == ("home", None)
    assert "The canary on small is unchanged" in problem.explanation


def test_a_lost_cache_is_not_a_slower_server(tmp_path):
    assert own(assessed(tmp_path, lambda _: {"cache": "lost"}))["traffic_ttft"].state == "stable"


def test_context_that_grows_day_by_day_gets_a_date_for_the_window(tmp_path):
    assessment = assessed(tmp_path, lambda days: {"system": 500 + 600 * days})
    (verdict,) = own(assessment, "degrading").values()
    assert verdict.signal == "traffic_context"
    assert (verdict.detail["window_full_ts"] - ONSET) / DAY == pytest.approx(12.2, abs=1.5)


@pytest.mark.parametrize(
    ("columns", "signal", "advice"),
    [
        ({"status": 400, "error": "bad_request"}, "traffic_errors", "Read your agent's log"),
        ({"status": None, "error": "unreachable"}, "traffic_errors", "Check that the server"),
        ({"status": None, "error": "abandoned"}, "traffic_errors", "Check that the server"),
        ({"truncated": True}, "traffic_truncation", "Raise the context window"),
    ],
)
def test_what_is_seen_directly_needs_no_second_look(tmp_path, columns, signal, advice):
    assessment = assessed(tmp_path, lambda days: columns if days > 4.9 else {})
    (problem,) = assessment.problems
    assert own(assessment, "degrading").keys() == {signal}
    assert problem.is_confirmed and problem.advice.startswith(advice)


def test_calls_that_the_agent_cancels_are_no_errors(tmp_path):
    assert not assessed(tmp_path, lambda days: {"error": "cancelled"} if days > 4 else {}).problems


def test_nothing_is_claimed_for_a_model_that_is_out_of_use(tmp_path):
    assert not own(assessed(tmp_path, dict, until=ONSET))


def test_a_long_run_of_cancelled_calls_that_got_no_token_has_failed(tmp_path):
    hung = {"error": "cancelled", "ttft_s": None, "total_s": 60}
    assessment = assessed(tmp_path, lambda days: hung if days > 4.8 else {})
    assert (
        "the last 28 calls to tiny have failed" in own(assessment, "degrading")["traffic_errors"].explanation
    )


def test_a_tool_call_that_cannot_be_parsed_is_no_failure_of_the_server(tmp_path):
    assert not assessed(tmp_path, lambda days: {"error": "bad_tool_call"} if days > 4 else {}).problems


@pytest.mark.parametrize("every_s", [10, 600])
@pytest.mark.parametrize(("slower", "longer", "state"), [(5, 1, "degrading"), (1, 3, "stable")])
def test_calls_that_are_not_streamed_are_judged_at_equal_tokens(tmp_path, every_s, slower, longer, state):
    rng = np.random.default_rng(1)

    def whole(slower=1, longer=1):
        tokens = int(longer * rng.uniform(20, 200))
        seconds = slower * (0.3 + tokens / 30) * rng.lognormal(0, 0.05)
        return {"ttft_s": None, "decode_tps": None, "output_tokens": tokens, "total_s": seconds}

    run = Run(tmp_path)
    run.add(State(key="gateway/home", value={"url": "http://127.0.0.1:1"}))
    for number in range(700):
        figures = whole(slower, longer) if number >= 500 else whole()
        model = "tiny:latest" if number < 500 else "tiny"
        run.add(agent(START + every_s * number, rng, cache="unreported", model=model, **figures))
    run.history()
    assert own(assess(run.path))["traffic_duration"].state == state
