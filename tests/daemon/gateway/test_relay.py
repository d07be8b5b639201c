"""A relay between two made-up connections, so that a test decides when each end falls behind."""

import asyncio
import gzip
import itertools
import json
from unittest import mock

import pytest

from soakd.daemon.gateway.exchange import Watch
from soakd.daemon.gateway.model_call import CallsInFlight, ModelCall
from soakd.daemon.gateway.relay import Relay
from soakd.daemon.gateway.routes import route_of
from soakd.daemon.gateway.upstream import Upstream

BODY = json.dumps({"model": "tiny", "messages": [], "stream": True, "options": {"num_ctx": 512}}).encode()
PIECE = b'{"message": {"content": "word "}, "done": false}\n'
LAST = b'{"message": {"content": ""}, "done": true, "prompt_eval_count": 30, "eval_count": 20}\n'


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def wire():
    """A transport that knows whether it is being read."""
    transport = mock.Mock(is_read=True)
    transport.pause_reading = lambda: setattr(transport, "is_read", False)
    transport.resume_reading = lambda: setattr(transport, "is_read", True)
    return transport


class Connection:
    """In the listener's place, and in the server's."""

    draining = False

    def __init__(self, flight=None):
        self.flight, self.client, self.server = flight or CallsInFlight("home"), wire(), wire()
        self.upstream = Upstream("http://127.0.0.1")
        self.upstream.connect = self._connect
        self.relay = Relay(self)
        self.relay.connection_made(self.client)

    async def _connect(self, protocol):
        self.server_end = protocol()
        self.server_end.connection_made(self.server)

    def watch(self, request):
        listeners = dict.fromkeys(("on_began", "on_read", "on_ended"), mock.Mock())
        call = ModelCall(route_of(request.method, request.target), self.flight, **listeners)
        self.row = call.row
        return Watch(call)

    def opened(self, relay):
        pass

    def changed(self, relay, *, closed):
        pass

    async def ask(self, body=BODY, header=b""):
        framing = b"" if b"chunked" in header else b"Content-Length: %d\r\n" % len(body)
        self.relay.data_received(
            b"POST /api/chat HTTP/1.1\r\nHost: a\r\n%s%s\r\n%s" % (header, framing, body)
        )
        await asyncio.sleep(0)
        return self

    def answer(self, *pieces, header=b""):
        self.server_end.data_received(b"HTTP/1.1 200 OK\r\n%sTransfer-Encoding: chunked\r\n\r\n" % header)
        for piece in (*pieces, b""):
            self.server_end.data_received(chunk(piece))
        return self.row


@pytest.mark.parametrize(
    ("header", "body"),
    [
        (b"Transfer-Encoding: chunked\r\n", b"".join(map(chunk, [BODY[:14], BODY[14:40], BODY[40:], b""]))),
        (b"Content-Encoding: gzip\r\n", gzip.compress(BODY)),
    ],
    ids=["chunked", "gzip"],
)
async def test_a_request_is_read_however_it_is_packed(header, body):
    row = (await Connection().ask(body, header)).answer(LAST)
    assert (row.model, row.context_tokens) == ("tiny", 512)


async def test_a_compressed_reply_is_read():
    row = (await Connection().ask()).answer(gzip.compress(PIECE + LAST), header=b"Content-Encoding: gzip\r\n")
    assert (row.prompt_tokens, row.output_tokens, row.error) == (30, 20, None)


async def test_neither_end_is_read_while_the_other_is_behind():
    joined = await Connection().ask()
    for behind, sender in ((joined.relay, joined.server), (joined.server_end, joined.client)):
        behind.pause_writing()
        assert not sender.is_read
        behind.resume_writing()
        assert sender.is_read


@pytest.mark.parametrize("is_slow", [False, True])
async def test_a_slow_client_is_not_taken_for_a_slow_server(is_slow):
    joined = await Connection().ask()
    if is_slow:
        joined.relay.pause_writing()
    with mock.patch("time.monotonic", side_effect=itertools.count(joined.relay.last_active, 0.1)):
        row = joined.answer(*[PIECE] * 20, LAST)
    assert row.decode_tps == (None if is_slow else pytest.approx(10))


async def test_calls_that_overlap_are_all_contended_and_those_before_and_after_are_not():
    flight = CallsInFlight("home")
    before = (await Connection(flight).ask()).answer(LAST)
    together = [await Connection(flight).ask() for _ in range(3)]
    rows = [each.answer(LAST) for each in together]
    after = (await Connection(flight).ask()).answer(LAST)
    assert [row.contended for row in (before, *rows, after)] == [False, True, True, True, False]
