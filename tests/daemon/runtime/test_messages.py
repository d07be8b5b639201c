"""The real daemon and Apprise, with a receiver on loopback."""

import json
import math
import signal
import time

import pytest

from soakd.common.units import DAY, MINUTE
from tests.support.daemon_configs import canary, tier
from tests.support.receiver import SECRET, SENDING_IS_WORK, Receiver
from tests.support.scripted_cli import soakd


@pytest.fixture
def receiver():
    with Receiver() as running:
        yield running


def configure(daemon, servers, **notify):
    tiers = {name: tier(server) for name, server in servers.items()}
    return daemon.configure(tiers=tiers, schedules={"canary": canary(*tiers, every="30s")}, notify=notify)


def start(daemon):
    daemon.start(prelude=SENDING_IS_WORK).run_until("tasks", outcome="pass")
    return daemon


def run_until(daemon, condition):
    daemon.clock.wind(math.inf)
    daemon.wait_until(condition)
    daemon.clock.wind(0)


def test_an_incident_is_told_once_through_an_outage_of_the_destination_and_a_kill(daemon, scripted, receiver):
    server = scripted()
    start(configure(daemon, {"small": server}, urls=[receiver.apprise_url], page_url="http://minipc:9730/"))
    receiver.status, server.fault = 500, "server_error"

    (failure,) = daemon.run_until("events", kind="message_failed")
    assert "status 500" in failure.message
    daemon.wait_until(lambda: "Nothing has reached json" in daemon.command("status").stdout)
    daemon.kill()
    receiver.status = 200
    daemon.start(prelude=SENDING_IS_WORK)
    run_until(daemon, lambda: receiver.messages)

    (incident,) = daemon.rows("incidents")
    (opening,) = receiver.messages
    assert receiver.titles == [incident.title] and opening["type"] == "failure"
    assert opening["message"].startswith(incident.advice)
    assert opening["message"].endswith("\nhttp://minipc:9730/?incident=1")
    daemon.stop()
    daemon.start(prelude=SENDING_IS_WORK).run_for(MINUTE)
    server.fault = None
    run_until(daemon, lambda: receiver.messages[1:])
    daemon.run_for(MINUTE)
    assert [title.startswith("Over: small") for title in receiver.titles] == [False, True]
    assert "Nothing has reached" not in daemon.command("status").stdout
    stored = b"".join(file.read_bytes() for file in daemon.folder.glob("soakd.db*") if file.is_file())
    assert SECRET not in stored.decode(errors="ignore") + daemon.output + daemon.scrape()


def test_a_storm_is_one_message_without_what_is_muted_and_a_command_gets_json(daemon, scripted):
    servers, log = {name: scripted() for name in "abcd"}, daemon.folder / "told"
    start(configure(daemon, servers, command=["sh", "-c", f"cat >> {log}"]))
    assert daemon.command("decide", "d", "--mute", "2d").returncode == 0
    daemon.wait_for("decisions")

    for server in servers.values():
        server.fault = "server_error"
    run_until(daemon, lambda: log.exists() and len(daemon.rows("incidents")) == 4)
    daemon.run_for(2 * MINUTE)

    (told,) = map(json.loads, log.read_text().splitlines())
    assert told["event"] == "several" and told["message"]["title"].endswith(": 3 incidents open")
    assert sorted(each["subject"] for each in told["incidents"]) == ["a", "b", "c"]


def test_the_heartbeat_stops_with_the_daemon_and_when_trouble_cannot_be_told(daemon, scripted, receiver):
    server = scripted()
    urls = {"urls": receiver.apprise_url, "heartbeat_url": receiver.heartbeat_url, "heartbeat_every": "10s"}
    start(configure(daemon, {"small": server}, **urls))
    run_until(daemon, lambda: len(receiver.beats) >= 2)

    daemon.signal(signal.SIGSTOP)
    time.sleep(0.2)
    beats = len(receiver.beats)
    daemon.clock.skip(30)
    time.sleep(0.2)
    assert len(receiver.beats) == beats
    daemon.signal(signal.SIGCONT)

    receiver.status, server.fault = 500, "server_error"
    daemon.run_until("events", kind="message_failed")
    beats = len(receiver.beats)
    daemon.run_for(40)
    assert len(receiver.beats) <= beats + 1
    receiver.status = 200
    run_until(daemon, lambda: len(receiver.beats) > beats + 1)


def test_a_missed_digest_comes_once_and_a_set_run_sends_its_conclusions(daemon, scripted, receiver):
    server = scripted(reply="a private reply")
    configure(daemon, {"small": server}, urls=receiver.apprise_url, digest="0 8 * * *")
    daemon.start(prelude=SENDING_IS_WORK).run_until("state", key="digest")
    daemon.stop()
    receiver.messages.clear()  # it may be eight o'clock

    daemon.clock.step(3 * DAY)
    daemon.start("--for", "40s", prelude=SENDING_IS_WORK).clock.wind(math.inf)

    assert daemon.wait() == 0
    assert [title.partition(":")[0] for title in receiver.titles] == ["Digest", "The run has ended"]
    assert "small: " in receiver.messages[1]["message"] and "private" not in str(receiver.messages)


def test_a_trial_names_each_destination_and_no_url(daemon, receiver):
    daemon.configure(notify={"urls": [receiver.apprise_url, f"nosuch://{SECRET}"]})

    ran = soakd("notify", "--test", "--config", daemon.config)

    assert receiver.titles == ["A test from soakd"]
    assert "sent  json" in ran.out and "FAIL  nosuch" in ran.out and SECRET not in f"{ran}"


@pytest.mark.parametrize("url", [SECRET, f"http://example.com/{SECRET}"])
def test_a_bad_url_is_refused_and_not_repeated(daemon, url):
    ran = soakd("notify", "--config", daemon.configure(notify={"urls": [url]}).config)
    assert "notify.urls" in ran.failure and SECRET not in ran.failure
