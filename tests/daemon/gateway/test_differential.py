"""Seeded exchanges of every shape, made directly and through a gateway. Both ends must see the same bytes."""

import gzip
import random
import socket
import struct
import threading
import time
from dataclasses import dataclass
from itertools import pairwise

import brotli

TARGETS = [
    b"/api/chat",
    b"/v1/chat/completions?a=%20",
    b"/v1/embeddings/",
    b"/a/../b//",
    "/é?name=héron".encode(),
]
BODIES = [
    b"",
    b'{"model": "tiny", "stream": true}',
    b'data: {"choices": []}\r\n\r\n',
    b"\xff\x00\r\n0\r\n\r\n",
]
ENCODINGS = {
    b"gzip": gzip.compress,
    b"br": brotli.compress,
    b"zstd": bytes,
    b"identity": bytes,
}  # one is a lie


@dataclass
class Script:
    requests: list  # each with a place for the host
    responses: list
    is_pipelined: bool
    half_closes: bool
    server_ends: str
    seed: int


def framed(rng, framing):
    encoding = rng.choice(list(ENCODINGS))
    body = ENCODINGS[encoding](
        rng.choice([*BODIES, rng.randbytes(300_000)])[: 300_000 if encoding != b"br" else 999]
    )
    head = b"x-ODD: \xc3\xa9\r\nX-Twice: 1\r\nX-Twice: 2\r\nContent-Encoding: %s\r\n" % encoding
    if framing == "length":
        return head + b"Content-Length: %d\r\n\r\n" % len(body), body
    if framing == "close":
        return head + b"\r\n", body
    chunks = (b"%03X%s\r\n%s\r\n" % (len(x), rng.choice([b"", b";a=b"]), x) for x in pieces(rng, body))
    trailer = rng.choice([b"", b"X-Sum: 1\r\n"])
    return head + b"Transfer-Encoding: chunked\r\n\r\n", b"".join(chunks) + b"0\r\n%s\r\n" % trailer


def pieces(rng, data):
    cuts = sorted(
        {0, len(data), *(rng.randint(0, min(len(data), 10 ** rng.randint(1, 6))) for _ in range(3))}
    )
    return [data[start:end] for start, end in pairwise(cuts)]


def script(seed):
    rng, requests, responses = random.Random(seed), [], []
    ending = rng.choice(["close", "close", "cut", "reset"])
    for left in reversed(range(rng.randint(1, 3))):
        method, version = (
            rng.choice([b"POST", b"POST", b"GET", b"HEAD", b"PUT"]),
            rng.choice([b"1.1", b"1.0"]),
        )
        body = b"".join(framed(rng, rng.choice(["length", "chunked"]))) if method[:1] == b"P" else b"\r\n"
        requests.append((b"%s %s HTTP/%s\r\nHost: " % (method, rng.choice(TARGETS), version), b"\r\n" + body))
        status = rng.choice([b"200 OK", b"200 OK", b"204 ", b"307 Go", b"500 Oh"])
        head, body = framed(rng, rng.choice(["length", "chunked", "length" if left else "close"]))
        early = rng.choice([b"", b"", b"HTTP/1.1 100 Continue\r\n\r\n"])
        has_body = method != b"HEAD" and status != b"204 "
        responses.append(b"%sHTTP/1.1 %s\r\n%s%s" % (early, status, head, body * has_body))
    if ending != "close":
        responses[-1] = responses[-1][: rng.randrange(min(len(responses[-1]), 2000))]
    return Script(requests, responses, rng.random() < 0.3, rng.random() < 0.4, ending, seed)


def send(connection, data, rng):
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for piece in pieces(rng, data):
        connection.sendall(piece)
        time.sleep(0.001)


def receive(connection, length):
    data = b""
    while len(data) < length and (more := connection.recv(length - len(data))):
        data += more
    return data


def serve(listener, plan, requests, heard, delivered):
    rng = random.Random(plan.seed)
    with listener.accept()[0] as connection:
        connection.settimeout(10)
        for request, response in zip(requests, plan.responses, strict=True):
            heard.append(receive(connection, len(request)))
            if plan.half_closes and len(heard) == len(requests):
                heard.append(connection.recv(1))
            send(connection, response, rng)
        if plan.server_ends == "reset":
            delivered.wait(10)  # a reset may overtake bytes that are not read yet
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def play(listener, port, plan):
    """What the server heard, and what the client got and how that ended."""
    rng, heard, got, delivered = random.Random(plan.seed), [], [], threading.Event()
    hosts = (b"127.0.0.1:%d" % each for each in (port, listener.getsockname()[1]))
    sent, expected = ([host.join(request) for request in plan.requests] for host in hosts)
    (server := threading.Thread(target=serve, args=(listener, plan, expected, heard, delivered))).start()
    with socket.create_connection(("127.0.0.1", port), timeout=10) as client:

        def ask(data, is_last):
            send(client, data, rng)
            if is_last and plan.half_closes:
                client.shutdown(socket.SHUT_WR)

        if plan.is_pipelined:
            (asking := threading.Thread(target=ask, args=(b"".join(sent), True))).start()
        for number, response in enumerate(plan.responses, 1):
            if not plan.is_pipelined:
                ask(sent[number - 1], number == len(sent))
            got.append(receive(client, len(response)))
        if plan.is_pipelined:
            asking.join()
        delivered.set()
        try:
            got.append(client.recv(1))
        except ConnectionResetError:
            got.append("reset")
    server.join()
    assert heard[: len(expected)] == expected
    return heard, got


def test_both_ends_see_what_they_see_without_a_gateway(gateway_to):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        gateway = gateway_to(f"http://127.0.0.1:{(port := listener.getsockname()[1])}")
        for plan in map(script, range(120)):
            assert play(listener, gateway.port, plan) == play(listener, port, plan), plan.seed
