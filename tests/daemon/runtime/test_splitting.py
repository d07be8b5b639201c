"""Each cause of a wait, provoked in turn, beside the same conversation without it."""

from collections import Counter

import pytest

from soakd.common.wait_causes import CAUSES
from tests.support.gateway_rig import SYSTEM, Rig, assistant, tools, user

TOOLS = tools("read", "write", "search", "run")


def converse(rig, provoke=lambda rig, number, request: None):
    """Returns the seconds of each cause, and the whole wait by the clock, in all turns but the first."""
    history, seconds, waited_s = [], Counter(), 0
    for number in range(7):
        rig.now += 30
        history.append(user(f"Question {number}. " * 60))
        request = {"messages": history, "tools": TOOLS}
        if number:
            provoke(rig, number, request)
        began, calls = rig.now, len(rig.rows)
        for before in request.pop("first", ()):
            before()
        row = rig.call(**request)
        for each in (x for x in rig.rows[calls:] if number and x.turn == row.turn):
            seconds.update({cause: entry[0] for cause, entry in each.waits.items()})
        waited_s += (rig.now - began) * bool(number)
        history.append(assistant(f"Answer {number}."))
    return seconds, waited_s, row


def title(rig, **request):
    return rig.begin([user("Name it")], system="You are a title generator.", **request)


def queue(rig, number, request):
    """Behind a call that leaves the cache as it was, as on a server that keeps several prompts."""
    ahead, answer = title(rig), rig.answer

    def in_order(call, **options):
        cache, rig.answer = rig.cache, answer
        answer(ahead)
        rig.cache = cache
        return answer(call, **options)

    rig.answer = in_order


def visit(rig, *_):
    rig.cache = "soakd's"
    rig.visits.append((1.8e9 + rig.now - 10, "tiny"))


def trim(rig, number, request):
    del request["messages"][:-5]


def edit(rig, number, request):
    request["messages"][0] = user("abcdefg"[number] + " asks again. " * 400)


def long_start(rig, number, request):
    request["messages"][0] = user("Someone asks. " * 370)


STORIES = {
    "clock": (
        "system_changed",
        lambda rig, n, request: request.update(system=f"Hi. It is 10:0{n}.\n{SYSTEM}"),
    ),
    "id": ("system_changed", lambda rig, n, request: request.update(system=f"Run a3f9c{n}e77b.\n{SYSTEM}")),
    "reordering": (
        "tools_changed",
        lambda rig, n, request: request.update(tools=TOOLS[n % 4 :] + TOOLS[: n % 4]),
    ),
    "trim": ("history_changed", trim),
    "title": ("displaced", lambda rig, *_: rig.answer(title(rig))),
    "soakd": ("displaced", visit),
    None: ("not_reused", lambda rig, *_: setattr(rig, "cache", "")),
    "model:other": ("load", lambda rig, *_: rig.answer(title(rig, model="other"))),
    "keep_alive": ("load", lambda rig, *_: setattr(rig, "loaded", None)),
    "server_error": (
        "abandoned",
        lambda rig, n, request: request.update(
            first=[lambda: rig.call(request["messages"], tools=TOOLS, status=500)] * 2
        ),
    ),
}


@pytest.mark.parametrize("gives", ["timings", "usage"])
@pytest.mark.parametrize(
    ("detail", "cause", "provoke"), [*((x, *y) for x, y in STORIES.items()), ("title", "queue", queue)]
)
async def test_a_cause_has_the_seconds_that_it_added(monkeypatch, gives, detail, cause, provoke):
    healthy, healthy_s, _ = converse(rig := Rig(monkeypatch, gives))
    assert healthy.keys() == {"reading", "writing"}
    rig = Rig(monkeypatch, gives)
    seconds, waited_s, last = converse(rig, provoke)
    assert max((x for x in seconds if CAUSES[x].advises), key=seconds.get) == cause
    assert seconds[cause] == pytest.approx(waited_s - healthy_s, rel=0.2)
    assert seconds.total() == pytest.approx(waited_s, abs=0.01) and seconds["unexplained"] < 0.01
    if cause != "abandoned":
        assert [*last.waits[cause], None][1] == detail
    assert last.estimated == (gives == "usage" or cause == "load")


async def test_a_change_has_its_place_and_its_price(monkeypatch):
    *_, last = converse(Rig(monkeypatch), STORIES["clock"][1])
    _, looks_like, position, usd = last.waits["system_changed"]
    assert (looks_like, position) == ("clock", len("Hi. It is "))
    assert usd == pytest.approx(last.prompt_tokens / 1000, rel=0.1)


async def test_a_hosted_cache_is_not_displaced_but_expires(monkeypatch):
    def pause(rig, *_):
        rig.answer(title(rig))
        rig.now += 600

    *_, last = converse(Rig(monkeypatch, is_hosted=True), pause)
    assert last.waits["not_reused"][1] == "expired"


@pytest.mark.parametrize("gives", ["timings", "usage"])
async def test_an_edited_message_is_read_again_and_is_not_new(monkeypatch, gives):
    _, healthy_s, _ = converse(Rig(monkeypatch, gives), long_start)
    seconds, waited_s, _ = converse(Rig(monkeypatch, gives), edit)
    assert seconds["history_changed"] == pytest.approx(waited_s - healthy_s, rel=0.2)


async def test_a_dense_new_message_is_no_lost_cache(monkeypatch):
    """Its share of the tokens is larger than its share of the characters."""
    rig = Rig(monkeypatch)
    rig.call([user("Hello.")])
    rig.now += 60
    call = rig.begin([user("1 2 3 4 " * 1000)])
    call.text += "x" * 3000
    assert rig.answer(call).waits.keys() == {"reading", "writing"}
