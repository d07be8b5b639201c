"""Whether calls arrive or go around a gateway, and the one next step."""

import pytest

from soakd.daemon.execution.sharing import owner as owners
from soakd.daemon.providers.inspection import Facts
from soakd.daemon.runtime.gateways.bypassing import calls_around
from soakd.health.arrivals import arrivals, owners_next_step
from soakd.storage.connection import reading
from soakd.storage.records import State, Traffic
from tests.support.runs import DAY, START, Run

NOW = START + 2 * DAY


def read(folder, *, passed=(), around=(), lasts=True, shows_use=True, running=True):
    """Times are in seconds ago."""
    use = {"url": "http://s", "address": "http://g", "lasts": lasts, "shows_use": shows_use}
    (run := Run(folder)).add(
        State(key="gateway/home", value={"url": "http://s"}),
        State(key="gateway_use/home", value=use | {"around": [NOW - ago for ago in around]}),
        State(key="gateway_use/removed", value=use | {"around": []}),
        *(Traffic(ts=NOW - ago, gateway="home", client="hermes") for ago in passed),
    )
    with reading(run.write()) as connection:
        (home,) = arrivals(connection, NOW)
    return home, owners_next_step([home], running=running, was_ever_called=bool(passed))


@pytest.mark.parametrize(
    ("story", "step"),
    [
        ({"running": False}, "Start soakd."),
        ({"lasts": False}, "Do not point your agent at http://g yet"),
        ({"lasts": False, "around": [9, 8, 7]}, "Do not point your agent at http://g yet"),
        ({"lasts": False, "passed": [60]}, "Your agent calls http://g, which stops with this run."),
        ({"lasts": None}, None),
        ({}, "Point your agent at http://g, in place of http://s."),
        ({"passed": [60]}, None),
        ({"passed": [60], "around": [90, 80, 70]}, None),
        ({"passed": [60], "around": [9, 8]}, None),
        ({"passed": [60], "around": [9, 8, 7]}, "Point what still calls the server at http://g"),
        ({"passed": [DAY + 60]}, None),
        ({"passed": [DAY + 60], "around": [9, 8, 7]}, "Point your agent at http://g"),
    ],
)
def test_the_next_step(tmp_path, story, step):
    given = read(tmp_path, **story)[1]
    assert given.startswith(step) if step else given is None


def test_the_figures_are_of_a_day(tmp_path):
    home, _ = read(tmp_path, passed=[30], around=[DAY + 1, 50, 20])
    assert home.text == (
        "Calls from hermes arrive at the gateway home (http://g), the last 30 s ago. "
        "At least 2 calls in 24 h went around it, straight to http://s, the last 20 s ago."
    )


def test_a_server_that_hides_its_use_gives_no_zero(tmp_path):
    home, _ = read(tmp_path, shows_use=False)
    assert home.calls_around is None and "cannot tell" in home.text


def test_only_a_call_that_neither_soakd_nor_a_gateway_made_went_around(monkeypatch):
    clock = type("Clock", (), {"now": 0, "monotonic": lambda self: self.now})()
    monkeypatch.setattr(owners, "time", clock)
    owner, proxy = owners.Owner(), owners.Owner()
    use = owners.OwnerUse(owner)

    def look(mark, how=use.see):
        clock.now += 100
        how(Facts(use_marks={"tiny": mark}, own_name="tiny"))
        return calls_around([owner, proxy])[owner]

    assert [look(1), look(1), look(2), look(2), look(3, use.see_own), look(3)] == [0, 0, 1, 0, 0, 0]
    for through, mark in ((owner, 4), (proxy, 7)):
        through.call_began("a")
        assert look(mark) == 0
        through.call_ended("a")
        assert [look(mark + 1), look(mark + 2)] == [0, 1]
