"""The owner's agent, turn by turn: each fault beside what only looks like it."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

from soakd.analysis.signals import turns
from soakd.analysis.stats.rise import lasting_rise
from soakd.daemon.demo.owner import Conditions, SimulatedAgent, SimulatedServer, made_up_steps
from soakd.daemon.runtime.monitor.analysis_child import assess
from soakd.daemon.runtime.monitor.tripwire import Tripwire
from soakd.health.facts import hung_calls
from soakd.health.tracker import IncidentTracker
from soakd.storage.records import Decision, Event, HostSample, State, Traffic
from tests.support.agent_months import HEARTBEAT, beats, history_of, incidents, judged
from tests.support.runs import DAY, HOUR, MINUTE, START, Run, times

ONSET = START + 20 * HOUR
QUIET = Conditions(flaw_share=0, failure_share=0, cancel_share=0)


class Scene:
    """Conversations of five turns, one an hour. `fault` begins with the 101st turn."""

    def __init__(self, fault=None, *, healthy=None, gives_timings=True, until=np.inf):
        self.chance, before = random.Random(3), replace(QUIET, **healthy or {})
        after = replace(before, **fault or {})
        self.conditions = lambda ts: after if ONSET <= ts < until else before
        self.server = SimulatedServer(
            gateway="home",
            model="tiny",
            prefill_tps=400,
            decode_tps=30,
            gives_timings=gives_timings,
            conditions=self.conditions,
            chance=self.chance,
        )

    def agent(self, client="butler"):
        return SimulatedAgent(client=client, conditions=self.conditions, chance=self.chance)

    def chats(self, hours=24, later=lambda step: step, turns=5):
        agent = self.agent()
        for ts in times(hours / 24, HOUR):
            steps = [later(step) if ts >= ONSET else step for step in made_up_steps(self.chance, turns)]
            yield from agent.converse(ts, steps, 1500, 3000)

    def rows(self, *agents):
        return list(self.server.play(agents or [self.chats()]))


def verdicts(history):
    return {finding.signal: finding for finding in judged(history, [turns]).findings}


def only_incident(tmp_path, rows, *records):
    (problem,) = incidents(history_of(tmp_path, rows, *records), [turns])
    return problem


def watched(until, every_s=10 * MINUTE, since=START):
    return [HostSample(ts=float(ts)) for ts in np.arange(since, until, every_s)]


@pytest.mark.parametrize("gives_timings", [True, False])
@pytest.mark.parametrize(
    ("fault", "cause", "words", "advice"),
    [
        ({"slowdown": 3}, "server", "the server is slower", "Restart the server"),
        ({"has_clock": True}, "prompt", "system prompt changes about 40 characters in", "Move it to the end"),
        ({"has_cache": False}, "cache", "the server did not reuse it", "Turn on the server's prompt cache"),
    ],
)
def test_a_slower_wait_is_told_with_its_cause(tmp_path, gives_timings, fault, cause, words, advice):
    problem = only_incident(tmp_path, Scene(fault, gives_timings=gives_timings).rows())
    assert (problem.subject, problem.cause) == ("home", cause)
    assert problem.title.startswith("home: butler on tiny waits") and words in problem.title
    assert problem.advice.startswith(advice)
    assert problem.since == pytest.approx(ONSET, abs=10 * MINUTE)


def test_the_size_of_a_slowdown_is_at_equal_work(tmp_path):
    scene = Scene({"slowdown": 4})
    rows = scene.rows(scene.chats(later=lambda step: replace(step, gap_s=0.01, output_tokens=300)))
    assert only_incident(tmp_path, rows).change == pytest.approx(3, rel=0.2)


def test_a_waste_that_replaces_another_counts_only_for_what_it_adds(tmp_path):
    scenes = (Scene(fault, healthy={"makes_titles": True}) for fault in ({"has_clock": True}, {}))
    rows, twin = (scene.rows(scene.chats(50)) for scene in scenes)
    slow, usual = (sum(row.waited_s or 0 for row in each if row.ts >= ONSET) for each in (rows, twin))
    assert 1 + only_incident(tmp_path, rows).change == pytest.approx(slow / usual, rel=0.25)


def test_reloads_name_the_setting_of_their_server(tmp_path):
    rows = Scene({"keep_alive_s": 0}, gives_timings=False).rows()
    problem = only_incident(tmp_path, rows, State(key="gateway_server/home", value={"product": "Ollama"}))
    assert problem.cause == "reloads" and "OLLAMA_KEEP_ALIVE" in problem.advice


def test_reloads_after_longer_pauses_are_no_incident(tmp_path):
    scene = Scene(healthy={"keep_alive_s": 5 * MINUTE}, gives_timings=False)
    slower = scene.chats(later=lambda step: step if step.after_tool else replace(step, gap_s=6 * MINUTE))
    assert verdicts(history_of(tmp_path, scene.rows(slower)))["agent_slow"].state != "degrading"


def test_a_setup_that_has_grown_is_named(tmp_path):
    scene = Scene({"setup_growth": 5}, healthy={"keep_alive_s": MINUTE, "window": 131_072})
    scene.server.load_s, scene.server.gives_timings = 0.5, False
    agent, starts = scene.agent(), times(1, 15 * MINUTE)
    rows = scene.rows(itertools.chain(*(agent.converse(ts, HEARTBEAT, 1500, 3000) for ts in starts)))
    problem = only_incident(tmp_path, rows)
    assert "system prompt and tools have grown from 18,000 to 90,000 characters" in problem.title


def test_longer_tasks_are_described_and_no_incident(tmp_path):
    scene = Scene()
    longer = scene.chats(26, lambda step: replace(step, output_tokens=8 * step.output_tokens, new_tokens=900))
    slow = verdicts(history_of(tmp_path, scene.rows(longer)))["agent_slow"]
    assert slow.state == "stable" and "Its tasks are longer" in slow.notes[1]
    assert "tokens to write" in slow.notes[1] and "calls" not in slow.notes[1]


def test_a_conversation_beside_another_is_more_work(tmp_path):
    scene = Scene()
    agent = scene.agent()
    hasty = [replace(step, gap_s=1) for step in made_up_steps(scene.chance, 400)]
    rows = scene.rows(scene.chats(30), *(agent.converse(ONSET + n, hasty, 1500, 3000) for n in (0, 1)))
    assert verdicts(history_of(tmp_path, rows).until(ONSET + 3 * HOUR))["agent_slow"].state == "stable"


@pytest.mark.parametrize(("gap_s", "suspected"), [(120, []), (20, []), (0.1, ["queue"])])
def test_a_timer_that_waits_for_a_person_at_work_is_no_incident(tmp_path, gap_s, suspected):
    scene = Scene()
    task = [replace(step, gap_s=min(step.gap_s, gap_s)) for step in made_up_steps(scene.chance, 3000)]
    timer = beats(scene.agent("cron"), times(33 / 24, 30 * MINUTE))
    rows = scene.rows(timer, scene.agent().converse(ONSET, task, 1500, 3000))
    history = history_of(tmp_path, rows).until(ONSET + 12 * HOUR)
    slow = [each for each in judged(history, [turns]).findings if each.state == "degrading"]
    assert [each.cause for each in slow] == suspected
    assert not incidents(history, [turns])


def test_waste_from_the_first_day_is_no_incident(tmp_path):
    history = history_of(tmp_path, Scene(healthy={"has_clock": True}).rows())
    assert {finding.state for finding in verdicts(history).values()} == {"stable"}


@pytest.mark.parametrize("fault", [{"has_clock": True}, {"flaw_share": 0.6}, {"failure_share": 0.5}])
def test_a_fault_that_was_mended_is_over(tmp_path, fault):
    scene = Scene(fault, until=ONSET + 4 * HOUR)
    history = history_of(tmp_path, scene.rows(scene.chats(28)))
    assert incidents(history.until(ONSET + 4 * HOUR), [turns]) and not incidents(history, [turns])


def test_a_few_slow_turns_are_no_all_clear(tmp_path):
    scene = Scene({"slowdown": 10})
    assert verdicts(history_of(tmp_path, scene.rows(scene.chats(21))))["agent_slow"].state == "too_early"


def test_no_all_clear_comes_between_the_first_slow_turns_and_their_incident(tmp_path):
    scene = Scene({"has_clock": True})
    history = history_of(tmp_path, scene.rows(scene.chats(hours=36, turns=1)))
    states = [
        verdicts(history.until(ONSET + (turns - 0.1) * HOUR))["agent_slow"].state for turns in range(4, 16)
    ]
    assert set(states) == {"too_early", "degrading"}


def test_broken_tool_calls_name_the_change_that_came_with_them(tmp_path):
    upgrade = Event(ts=ONSET - 60, kind="server_version_changed", subject="home", message="vLLM 1 → 2")
    problem = only_incident(tmp_path, Scene({"flaw_share": 0.5}).rows(), upgrade)
    assert "for butler on tiny, tool calls come back as plain text" in problem.title
    assert "Coincides with vLLM 1 → 2" in problem.explanation and "chat template" in problem.advice


def test_tool_calls_that_never_worked_are_an_incident(tmp_path):
    scene = Scene(healthy={"flaw_share": 1})
    assert "from its first turn" in only_incident(tmp_path, scene.rows(scene.chats(2))).title


@pytest.mark.parametrize(
    ("fault", "words"), [({"failure_share": 0.3}, "fail (server_error)"), ({"cancel_share": 0.3}, "given up")]
)
def test_turns_that_do_not_finish(tmp_path, fault, words):
    assert words in only_incident(tmp_path, Scene(fault).rows()).title


def test_turns_that_stop_at_a_tool_call(tmp_path):
    scene = Scene()
    rows = scene.rows(scene.chats(26, lambda step: replace(step, asks_tool=True)))
    assert "stop at a tool call" in only_incident(tmp_path, rows).title


def test_calls_that_hang_and_their_turns_are_one_incident(tmp_path):
    tracker, hang = IncidentTracker([]), hung_calls(ONSET, "home", "url", "tiny", tier=None, given_up=3)
    tracker.observe_facts(ONSET + 1, [hang], lambda _: True)
    tracker.observe_verdicts(ONSET + 2, [only_incident(tmp_path, Scene({"cancel_share": 1}).rows())], [])
    assert [incident.title for incident in tracker.open] == [hang.title]


def test_a_loop_is_told_and_polling_is_not(tmp_path):
    rows = Scene({"loop_share": 0.8}).rows()
    assert "butler on tiny loops" in only_incident(tmp_path, rows).title
    for row in (row for row in rows if (row.repeats or 0) > 1):
        row.repeats, row.waited_s = min(row.repeats, 20), row.waited_s + 300
        row.waits["tools"] = [300]
    assert verdicts(history_of(tmp_path, rows))["agent_loop"].state == "stable"


def test_a_loop_that_ended_a_day_ago_does_not_return_with_the_next_turn(tmp_path):
    scene = Scene({"loop_share": 0.8}, until=START + DAY + 6 * HOUR)
    rows = scene.rows(scene.chats(), beats(scene.agent(), [START + 3 * DAY]))
    assert verdicts(history_of(tmp_path, rows))["agent_loop"].state == "stable"


def test_a_timer_that_has_to_read_its_prompt_again_is_no_runaway(tmp_path):
    scene = Scene({"has_cache": False})
    agent = scene.agent()
    rows = scene.rows(
        itertools.chain(*(agent.converse(ts, HEARTBEAT, 1500, 3000) for ts in times(1.3, 5 * MINUTE)))
    )
    assert verdicts(history_of(tmp_path, rows))["agent_runaway"].state == "stable"


@pytest.mark.parametrize(("every_s", "state"), [(0.5, "degrading"), (HOUR, "stable")])
def test_the_same_request_is_a_loop_only_without_a_pause(tmp_path, every_s, state):
    scene = Scene()
    rows = scene.rows(beats(scene.agent(), [START + n * every_s for n in range(30)]))
    for number, row in enumerate(rows):
        row.resent = number
    assert verdicts(history_of(tmp_path, rows))["agent_loop"].state == state


@pytest.mark.parametrize("scale", [1, 1 / 1000])
def test_a_steady_client_that_runs_away_gets_the_cost_of_a_day(tmp_path, scale):
    scene = Scene()
    scene.server.prefill_tps, scene.server.decode_tps = 1e9, 1e9
    starts = [*times(20 / 24, 15 * MINUTE), *np.arange(ONSET, ONSET + 8 * HOUR, MINUTE)]
    rows = scene.rows(beats(scene.agent(), [START + (ts - START) * scale for ts in starts]))
    for row in rows:
        row.cost_usd = 0.01 * scale
    runaway = verdicts(history_of(tmp_path, rows))["agent_runaway"]
    assert runaway.state == "degrading" and "an hour since" in runaway.summary
    assert float(runaway.notes[0].split("$")[1].split(",")[0]) == pytest.approx(14.4, rel=0.05)
    assert runaway.drift.since == pytest.approx(START + 20 * HOUR * scale, abs=1.5 * HOUR * scale)


def test_a_lost_cache_that_raises_the_bill_is_told_as_that(tmp_path):
    scene = Scene({"has_clock": True})
    agent = scene.agent()
    rows = scene.rows(
        itertools.chain(*(agent.converse(ts, HEARTBEAT, 1500, 3000) for ts in times(1.3, 5 * MINUTE)))
    )
    for row in rows:
        row.cost_usd = row.total_s / 1e3
    problem = only_incident(tmp_path, rows)
    assert problem.cause == "prompt" and "home/agent_runaway/butler on tiny" in problem.evidence


def test_a_bill_of_under_a_cent_a_day_is_no_runaway(tmp_path):
    scene = Scene()
    rows = scene.rows(beats(scene.agent(), times(1.3, 15 * MINUTE)))
    for row in rows:
        row.cost_usd = 5e-5 if row.ts > ONSET else 1e-6
    assert verdicts(history_of(tmp_path, rows))["agent_runaway"].state == "stable"


def test_a_persons_first_busy_day_is_no_runaway(tmp_path):
    scene = Scene()
    agent = scene.agent()
    days = [
        agent.converse(START + day * DAY, made_up_steps(scene.chance, n), 900, 900)
        for day, n in enumerate((3, 4, 150))
    ]
    assert not incidents(history_of(tmp_path, scene.rows(*days)), [turns])


@pytest.mark.parametrize(("quiet_s", "state"), [(HOUR, "stable"), (3 * HOUR, "degrading")])
def test_a_beat_that_stops(tmp_path, quiet_s, state):
    scene = Scene()
    rows = scene.rows(beats(scene.agent(), times(2, 30 * MINUTE)))
    silent = verdicts(history_of(tmp_path, rows, *watched(rows[-1].ts + quiet_s)))["agent_silent"]
    assert silent.state == state and "every 30 min" in silent.summary


@pytest.mark.parametrize("why", ["a person", "office hours", "machine off", "accepted", "renamed"])
def test_silence_that_is_no_incident(tmp_path, why):
    scene, end = Scene(), START + 3 * DAY + 8 * HOUR
    starts = [ts for ts in times(3, 30 * MINUTE) if why != "office hours" or (ts - START) % DAY > 10 * HOUR]
    rows = scene.rows(scene.chats(48) if why == "a person" else beats(scene.agent(), starts))
    host = [*watched(START + 3 * DAY), HostSample(ts=end)] if why == "machine off" else watched(end)
    if why == "renamed":  # by the upgrade that brought turns
        rows = [replace(row, kind=None, turn=None, step=None) for row in rows]
    accepted = [Decision(ts=end - HOUR, subject="home", decision="Stopped", rebaseline=True)]
    assert not incidents(history_of(tmp_path, rows, *host, *accepted * (why == "accepted")), [turns])


def test_a_script_that_works_through_a_list_has_no_beat(tmp_path):
    scene = Scene()
    steps = [replace(HEARTBEAT[0], asks_tool=True), replace(HEARTBEAT[0], after_tool=True, gap_s=4)]
    rows = scene.rows(beats(scene.agent(), [START + 6 * n for n in range(20)], steps))
    assert "agent_silent" not in verdicts(history_of(tmp_path, rows, *watched(START + HOUR)))


def test_a_timer_that_stops_while_its_owner_chats_on(tmp_path):
    scene = Scene()
    agent = scene.agent()
    chats = (
        agent.converse(ts + 7 * MINUTE, made_up_steps(scene.chance, 3), 300, 200) for ts in times(4, 9 * HOUR)
    )
    rows = scene.rows(beats(agent, times(3, 30 * MINUTE)), *chats)
    assert "has gone silent" in only_incident(tmp_path, rows, *watched(rows[-1].ts)).title


def test_a_silence_does_not_hide_another_fault_of_its_client(tmp_path):
    scene = Scene({"flaw_share": 1})
    agent = scene.agent()
    chat = agent.converse(ONSET + HOUR / 2, made_up_steps(scene.chance, 30), 300, 200)
    rows = scene.rows(beats(agent, times(20 / 24, 4 * MINUTE)), chat)
    assert len(incidents(history_of(tmp_path, rows, *watched(rows[-1].ts)), [turns])) == 2


def test_a_first_prompt_that_is_cut_is_an_incident_until_one_fits(tmp_path):
    scene = Scene({"window": 32_768}, healthy={"window": 4096})
    agent = scene.agent()
    rows = scene.rows(itertools.chain(*(agent.converse(ts, HEARTBEAT, 3000, 4000) for ts in (START, ONSET))))
    problem = only_incident(tmp_path, rows[:1], State(key="gateway_server/home", value={"product": "Ollama"}))
    assert "butler overflows the context window of tiny (4,096 tokens)" in problem.title
    assert "to 16,384 tokens or more (OLLAMA_CONTEXT_LENGTH" in problem.advice
    assert not incidents(history_of(tmp_path, [rows[0]] * 3 + rows[1:]), [turns])


@pytest.mark.parametrize(("step", "count"), [(1, 0), (2, 1)])
def test_a_refusal_counts_only_if_its_turn_ends_there(tmp_path, step, count):
    scene = Scene()
    steps = [replace(HEARTBEAT[0], asks_tool=True), replace(HEARTBEAT[0], after_tool=True)]
    rows = scene.rows(beats(scene.agent(), [START + 2**n for n in range(5, 12)], steps))
    for row in (row for row in rows if row.step == step):
        row.status, row.error, row.history_chars = 400, "context_overflow", 900_000
    assert len(incidents(history_of(tmp_path, rows))) == count


def test_a_slower_server_is_one_incident_across_the_canary_and_the_turns(tmp_path):
    run, scene = Run(tmp_path), Scene({"slowdown": 3})
    run.tier("small")
    run.add(State(key="gateway/home", value={"url": "http://127.0.0.1:1"}))
    run.add(*(replace(row, tier="small") for row in scene.rows(scene.chats(48))))
    for ts in times(2, 10 * MINUTE):
        run.task(ts, call={"ttft_s": 1.5 if ts >= ONSET else 0.5})
    (problem,) = assess(run.write()).problems
    assert problem.subject == "small" and "butler on tiny" in problem.explanation


def test_two_clients_with_faults_of_their_own_are_two_incidents(tmp_path):
    rows = Scene({"has_clock": True}).rows()
    others = [replace(row, client="cook", turn=row.turn + 1) for row in Scene({"flaw_share": 0.6}).rows()]
    assert len(incidents(history_of(tmp_path, rows + others), [turns])) == 2


def test_a_quiet_client_is_read_whole_beside_a_busy_one(tmp_path, monkeypatch):
    monkeypatch.setattr("soakd.storage.owner_calls._SAMPLED_CALLS", 50)
    monkeypatch.setattr("soakd.storage.owner_calls._RECENT_CALLS", 30)
    scene = Scene()
    rows = scene.rows(scene.chats(), beats(scene.agent("timer"), times(1, HOUR)))
    history = history_of(tmp_path, rows)
    assert history.traffic.has("client", "timer").sum() == 24 and len(history.traffic) < len(rows) / 2
    assert history.use.calls.sum() == len(rows)


@pytest.mark.parametrize(
    "fault", [{"slowdown": 3}, {"has_clock": True}, {"flaw_share": 0.5}, {"loop_share": 1}]
)
def test_the_tripwire_asks_for_an_analysis_only_after_a_fault(fault):
    wire = Tripwire()
    trips = [row.ts for row in Scene(fault).rows() if wire.is_tripped_by(row)]
    assert trips and ONSET < min(trips) < ONSET + 2 * HOUR


def test_a_mended_fault_is_looked_at_and_found_stable_within_twenty_turns(tmp_path):
    scene, wire = Scene({"has_clock": True}, until=ONSET + 3 * HOUR), Tripwire()
    rows = scene.rows(scene.chats(hours=27))
    last_look = max(row.ts for row in rows if wire.is_tripped_by(row))
    assert verdicts(history_of(tmp_path, rows).until(last_look + MINUTE))["agent_slow"].state == "stable"


@pytest.mark.parametrize(
    ("trouble", "step"),
    [({"flaw": "tool_as_text"}, 1), ({"error": "cancelled"}, 1), ({"truncated": True}, 2)],
)
def test_the_tripwire_sees_trouble_that_begins_just_after_a_restart(trouble, step):
    wire, call = Tripwire(), Traffic(ts=0, gateway="home", turn=1, step=1)
    calls = [call] * 2 + [replace(call, step=step, **trouble)] * 8
    assert [number for number, each in enumerate(calls) if wire.is_tripped_by(each)] == [4, 9]


@pytest.mark.parametrize(
    ("levels", "onset"),
    [
        ([(0, 50), (1, 10)], 50),
        ([(0, 50), (1, 3)], None),
        ([(0, 50), (1, 20), (0, 15)], None),
        ([(0, 30), (1, 200), (0, 30), (1, 12)], 260),
        ([(1, 30), (0, 200), (1, 12)], 230),
        ([(0, 100), (0.5, 60), (1, 60)], 100),
        ([(0.5, 200)], None),
    ],
)
def test_a_rise_is_found_only_while_it_lasts(levels, onset):
    rise = lasting_rise(np.concatenate([np.full(count, float(level)) for level, count in levels]), 0.25)
    assert (rise and rise.onset) == onset
