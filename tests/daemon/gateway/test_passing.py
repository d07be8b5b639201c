"""Every byte passes as it is."""

import json
import socket
import threading
import time

import h11
import httpx
import pytest

from soakd.daemon.config import load_config
from soakd.daemon.gateway.upstream import Upstream
from soakd.daemon.runtime.gateways.settings import gateway_settings
from tests.support import owner
from tests.support.scripted import Raw

ODD_RESPONSE = (
    b"HTTP/1.1 307 Go There\r\nLocation: http://127.0.0.1:1/x\r\nset-cookie: a\r\nSet-Cookie: b\r\n"
    b"Transfer-Encoding: chunked\r\n\r\n3\r\n\xff\x00{\r\n0\r\nX-Sum: 1\r\n\r\n"
)


def read(connection, length):
    with connection.makefile("rb", buffering=0) as file:
        data = b""
        while len(data) < length and (more := file.read(length - len(data))):
            data += more
    return data


@pytest.fixture
def bare(gateway_to):
    """A socket in the server's place, and a gateway to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30)
        host = b"127.0.0.1:%d" % server.getsockname()[1]
        yield server, host, gateway_to(f"http://{host.decode()}")


@pytest.mark.parametrize(
    "start", [b"PATCH /odd/../path?a=%%20&b", b"POST /api/chat", b"POST /v1/messages?beta=1"]
)
def test_only_the_host_changes_and_a_connection_serves_again(bare, start):
    server, host, gateway = bare
    request = (
        start
        + b" HTTP/1.1\r\nHost: %s\r\nx-API-key: k\r\nX: 1\r\nX: 2\r\nContent-Length: 4\r\n\r\n{\xfe\x00\n"
    )
    with gateway.connect() as client:
        client.sendall(request % b"localhost:1")
        with server.accept()[0] as upstream:
            for _ in range(2):
                assert read(upstream, len(request % host)) == request % host
                upstream.sendall(ODD_RESPONSE)
                assert read(client, len(ODD_RESPONSE)) == ODD_RESPONSE
                client.sendall(request % b"localhost:1")


def test_an_upgraded_connection_becomes_a_tunnel(bare):
    server, _, gateway = bare
    switched = b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n\x81\x00"
    with gateway.connect() as client:
        client.sendall(
            b"GET /ws HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
        )
        with server.accept()[0] as upstream:
            upstream.recv(4096)
            upstream.sendall(switched)
            assert read(client, len(switched)) == switched
            client.sendall(b"\x88\x00")
            assert read(upstream, 2) == b"\x88\x00"


def test_a_piece_arrives_before_the_next_is_written_and_a_hang_up_cancels_the_call(gateway_to, scripted):
    server = scripted(reply=Raw(['{"message": {"content": "a"}}\n'], then="hang"))
    gateway = gateway_to(server.url)
    with (
        owner.client() as http,
        http.stream("POST", f"{gateway.url}/api/chat", json=owner.request()) as reply,
    ):
        assert json.loads(next(reply.iter_lines()))["message"]["content"] == "a"
    assert gateway.row().error == "cancelled"
    deadline = time.monotonic() + 30
    while not server.calls[0].hung_up and time.monotonic() < deadline:
        time.sleep(0.02)
    assert server.calls[0].hung_up and len(server.calls) == 1


def test_a_stream_that_breaks_looks_broken(gateway_to, scripted):
    server = scripted(fault="drop")
    gateway = gateway_to(server.url)
    with pytest.raises(httpx.RemoteProtocolError):
        owner.chat(gateway.url)
    assert (gateway.row().error, len(server.calls)) == ("cut_stream", 1)


def test_a_large_request_passes_whole(gateway_to, scripted):
    server = scripted(reply="seen")
    gateway, image = gateway_to(server.url), "A" * 20 * 2**20
    assert owner.chat(gateway.url, images=[image]).is_success
    assert server.calls[0].body["images"] == [image]
    assert (gateway.row().model, "authorization" in server.calls[0].headers) == ("tiny", False)


def test_a_server_that_is_down_is_named(gateway_to):
    gateway = gateway_to(url := f"http://127.0.0.1:{owner.free_port()}")
    reply = owner.chat(gateway.url)
    assert reply.status_code == 502 and url in reply.json()["error"]
    row = gateway.row()
    assert (row.error, row.status, row.model, row.prompt_tokens) == ("unreachable", None, "tiny", None)


@pytest.mark.parametrize(
    ("host", "status"),
    [("evil.example.com", 403), ("[::1", 403), ("minipc.local:1", 200), ("Box.example.org:1", 200)],
)
def test_the_host_is_checked_before_it_is_rewritten(gateway_to, scripted, host, status):
    server = scripted()
    gateway = gateway_to(server.url, page_url="http://box.example.org")
    assert owner.chat(gateway.url, headers={"host": host}).status_code == status
    assert len(server.calls) == (status == 200)


def test_a_call_in_flight_finishes_when_it_is_stopped(gateway_to, scripted):
    began = threading.Event()
    server = scripted(reply=lambda _: began.set() or "one two three four", decode_tps=4)
    gateway = gateway_to(server.url)
    threading.Thread(target=lambda: began.wait(30) and gateway.process.terminate()).start()
    assert json.loads(owner.chat(gateway.url).text.splitlines()[-1])["done"]
    assert (gateway.row().error, gateway.process.wait(30)) == (None, 0)


def test_a_client_that_gives_up_on_a_server_that_takes_no_notice_has_cancelled(bare):
    server, _, gateway = bare
    with gateway.connect() as client:
        client.sendall(b"POST /api/chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}")
        upstream = server.accept()[0]
        time.sleep(0.3)
    with upstream:
        row = gateway.row()
    assert (row.error, row.silent_s) == ("cancelled", pytest.approx(row.total_s, abs=1e-3))


@pytest.mark.parametrize(("leave", "error"), [("close", "cancelled"), ("shutdown", None)])
def test_a_whole_reply_has_finished_only_if_its_client_is_still_there(bare, leave, error):
    server, _, gateway = bare
    with gateway.connect() as client:
        client.sendall(b"POST /api/chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}")
        client.close() if leave == "close" else client.shutdown(socket.SHUT_WR)
        with server.accept()[0] as upstream:
            assert read(upstream, 4096).endswith(b"{}")
            upstream.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 14\r\n\r\n{"done": true}')
            assert gateway.row().error == error


@pytest.mark.parametrize(
    ("sent", "passed"),
    [
        (
            "Connection: X-Hop, keep-alive|X-Hop: 1|Keep-Alive: max=5|X-End: 1",
            "X-End: 1|Connection: keep-alive",
        ),
        ("Proxy-Authorization: Basic c2VjcmV0|Proxy-Connection: close|Authorization: k", "Authorization: k"),
        ("Connection: content-length|Content-Length: 0", "Content-Length: 0"),
        (
            "Connection: Upgrade, HTTP2-Settings|Upgrade: h2c|HTTP2-Settings: A",
            "Upgrade: h2c|HTTP2-Settings: A|Connection: Upgrade, HTTP2-Settings",
        ),
    ],
)
def test_headers_for_the_gateway_go_no_further(sent, passed):
    headers = [("Host", "a"), *(line.split(": ") for line in sent.split("|"))]
    head = Upstream("http://server").head(h11.Request(method="GET", target="/", headers=headers))
    assert head.decode().strip().split("\r\n")[2:] == passed.split("|")


@pytest.mark.parametrize(
    ("url", "target", "reached"),
    [
        ("http://box/team/api", "/echo", "/team/api/echo"),
        ("http://box/team/api/", "/api/chat", "/team/api/chat"),
        ("http://openrouter.ai/api", "/v1/messages", "/api/v1/messages"),
        ("http://openrouter.ai/api/v1", "/api/v1/messages", "/api/v1/messages"),
        ("localhost:11434/api", "/v1/models", "/v1/models"),
        ("localhost:1/api/chat", "/v1/models", "/v1/models"),
        ("localhost:2/api", "/v1/models", "/v1/models"),  # a tier says that it is Ollama
    ],
)
def test_a_path_is_taken_from_the_servers_root(tmp_path, url, target, reached):
    tier = '[tiers.t]\napi = "ollama"\nurl = "localhost:2"\nmodel = "m"\n'
    (path := tmp_path / "soakd.toml").write_text(
        f'{tier}[gateways.g]\nlisten = "127.0.0.1:3"\nurl = "{url}"\n'
    )
    upstream = Upstream(gateway_settings(load_config(path), "g").url)
    head = upstream.head(h11.Request(method="GET", target=target, headers=[("Host", "a")]))
    assert head.split()[1].decode() == reached
