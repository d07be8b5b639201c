"""Other weights under the same name are an event, and noise is none."""

import json
import random

import pytest

from soakd.daemon.execution.tasks.fingerprint import REQUESTS, KnownModel, distance
from tests.support.daemon_configs import canary, prompts, tier


def take(weights, noise, chance):
    own = random.Random(weights)
    return [
        {f"t{n}": -n / 3 - own.uniform(0, 3) + chance.gauss(0, noise) for n in range(20)} for _ in REQUESTS
    ]


@pytest.mark.parametrize("noise", [0, 0.1, 0.3, 1])
def test_noise_of_any_size_is_never_confirmed(noise):
    chance = random.Random(1)
    known = KnownModel(take("a", noise, chance))
    for _ in range(100):
        known.learn(first := take("a", noise, chance))
        assert not known.confirm(take("a", noise, chance), first)


@pytest.mark.parametrize(("second", "confirmed"), [("b", True), ("a", False), ("c", False)])
def test_a_change_must_be_seen_twice(second, confirmed):
    chance = random.Random(1)
    known = KnownModel(take("a", 0.05, chance))
    known.learn(take("a", 0.05, chance))
    assert known.confirm(take("b", 0.05, chance), take(second, 0.05, chance)) is confirmed


def test_a_token_that_fell_out_counts_as_the_last_one_listed():
    assert distance([{"a": -1}, {}], [{"b": -0.5, "c": -4}, {}]) == 3


def kept(daemon):
    return json.loads(rows[0].value) if (rows := daemon.rows("state", key="fingerprint/small")) else {}


@pytest.mark.parametrize("kind", ["ollama", "llama-server"])
def test_other_weights_are_one_event_even_while_soakd_was_stopped(daemon, scripted, kind):
    server = scripted(kind, weights="old", logprob_noise=0.05)
    schedules = {"canary": canary("small", every="5s", repeat=True)}
    daemon.configure(tiers={"small": tier(server)}, schedules=schedules).start().run_for(70)
    daemon.wait_until(lambda: kept(daemon).get("known") and len(kept(daemon)["known"]["noise"]) > 1)
    daemon.stop()
    assert not daemon.rows("events", kind="fingerprint_changed")

    server.weights = "new"
    daemon.start().run_until("events", kind="fingerprint_changed")
    daemon.run_for(70)
    daemon.stop()
    (event,) = daemon.rows("events", kind="fingerprint_changed")
    assert "Other weights or another template now answer as tiny" in event.message
    assert kept(daemon)["spent"]["calls"] >= len(server.fingerprints)
    assert {task.workload for task in daemon.rows("tasks")} == {"canary"}
    assert len({asked.text for asked in server.fingerprints}) == len(REQUESTS)
    assert {asked.body.get("cache_prompt") for asked in server.fingerprints} == {
        False if kind == "llama-server" else None
    }
    sent = [asked for asked in server.requests if asked.body.get("messages")]
    chats, may_hit = [asked.text for asked in sent], [asked.body.get("cache_prompt", True) for asked in sent]
    repeats = {n for n, text in enumerate(chats) if "Copy" in text and text in chats[:n] and may_hit[n]}
    assert repeats
    assert all(chats[n - 1] == chats[n] for n in repeats)


def test_only_a_tier_with_a_control_is_asked_and_only_once_if_it_gives_none(daemon, scripted):
    plain, uncontrolled = scripted(), scripted(weights="a")
    schedules = {"canary": canary("small", every="5s"), "mine": prompts(daemon, ["a"], "other", every="5s")}
    daemon.configure(tiers={"small": tier(plain), "other": tier(uncontrolled)}, schedules=schedules)
    daemon.start().run_for(70)
    daemon.wait_until(lambda: kept(daemon))
    assert (len(plain.fingerprints), len(uncontrolled.fingerprints)) == (1, 0)
