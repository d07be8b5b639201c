"""What Apprise and the heartbeat hand over, with no daemon."""

import apprise
import pytest

from soakd.daemon.execution.recorder import Recorder
from soakd.daemon.runtime.messages import heartbeat
from soakd.daemon.runtime.messages.apprise_child import fitted
from soakd.daemon.runtime.messages.destinations import Destination
from soakd.daemon.runtime.messages.outbox import Outbox, Situation, post_notice
from soakd.exporters.messages.wording import Notification
from soakd.exporters.metrics import LiveMetrics
from soakd.health.caveats import deliveries
from soakd.storage.writer import Writer
from tests.support.runs import Run
from tests.support.scripted import Raw

LINK = "http://box.lan:9730/?incident=7"


@pytest.mark.parametrize(
    ("url", "limit", "counts_the_title"),
    [
        (f"pover://{'a' * 30}@{'b' * 30}", 1024, False),
        (f"discord://{'1' * 24}/{'t' * 64}", 2000, True),
        (f"twilio://AC{'a' * 32}:{'b' * 32}@15551230000/15551230001", 160, True),
    ],
)
def test_a_long_message_fits_its_service_and_keeps_its_link(url, limit, counts_the_title):
    service = apprise.Apprise.instantiate(url)
    assert fitted(service, "Slow", "Look.", LINK) == ("Slow", f"Look.\n{LINK}")
    title, body = fitted(service, "Slow " * 48, "Déjà vu. " * 500, LINK)
    assert 0.8 * limit < len((f"{title}\r\n{body}" if counts_the_title else body).encode()) <= limit
    assert title.startswith("Slow") and body.endswith(LINK)


@pytest.mark.anyio
async def test_one_bad_target_neither_repeats_nor_holds_up_the_others(scripted, tmp_path):
    server = scripted()
    server.respond = lambda asked: Raw([{}], 403 if asked.body["topic"] == "bad" else 200)
    with Writer(Run(tmp_path).path) as writer:
        recorder = Recorder(writer, LiveMetrics(writer.path), lambda _: None)
        destination = Destination("ntfy", f"ntfy://127.0.0.1:{server.port}/good/bad?mode=private")
        outbox = Outbox(destination, recorder, lambda: Situation([], (), "http://box.lan"))
        for title in ("first", "second"):
            post_notice(recorder, Notification("restart", title, "text"))
        await outbox.deliver()
        await outbox.deliver()
    told = [each.body["title"].rpartition(" ")[2] for each in server.requests if each.body["topic"] == "good"]
    assert told == ["first", "second"]
    (delivery,) = deliveries({"": recorder.state(f"notify/{destination.key}")})
    assert "some targets of ntfy" in delivery.problem and "403" in delivery.problem


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("to_post", "to_get", "methods", "error"),
    [
        (200, 200, ["POST"], None),
        (404, 200, ["POST", "GET"], None),
        (404, 404, ["POST", "GET"], "it answered with status 404"),
        (503, 200, ["POST"], "it answered with status 503"),  # a GET might be ignored, and hide the failure
    ],
)
async def test_the_heartbeat_is_a_post_unless_that_is_refused(scripted, to_post, to_get, methods, error):
    server, seen = scripted(), []

    def respond(asked):
        seen.append("POST" if "content-length" in asked.headers else "GET")
        return Raw([{}], to_post if seen[-1] == "POST" else to_get)

    server.respond = respond
    assert (await heartbeat.beat(f"{server.url}/ping"), seen) == (error, methods)
