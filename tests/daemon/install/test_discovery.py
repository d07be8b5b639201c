"""Discovery on made-up process trees. The only servers that it can reach are the test's own."""

import socket

import pytest

from soakd.daemon.config.model import WatchConfig
from soakd.daemon.execution.tiers.pool import finder
from soakd.daemon.install.discovery import discover, running_servers
from tests.support.scripted_host import Host

GIB = 2**30
SIZES = {"big:70b": 40 * GIB, "mid:8b": 5 * GIB, "small:1b": GIB, "small:copy": GIB, "three:3b": 2 * GIB}
BYSTANDERS = (
    "vim llama-server",
    "tail -f /var/log/llama-server.log",
    "ollama run x",
    "grep ollama serve",
    "",
)


@pytest.fixture
def host(tmp_path):
    host = Host(tmp_path)
    for pid, command in enumerate(BYSTANDERS, 10):
        host.run(pid, command)
    return host


def names(findings):
    return [model.name for model in findings.models]


@pytest.mark.parametrize(
    ("command", "title", "url"),
    [
        ("/usr/local/bin/ollama serve", "Ollama", "http://127.0.0.1:11434"),
        ("./llama-server -m a.gguf", "llama-server", "http://127.0.0.1:8080/v1"),
        ("llama-server --host 0.0.0.0 --port=9931", "llama-server", "http://127.0.0.1:9931/v1"),
        ("/v/bin/python3.12 /v/bin/vllm serve m --host 10.0.0.2", "vLLM", "http://10.0.0.2:8000/v1"),
        ("python -u -m vllm.entrypoints.openai.api_server --port 81", "vLLM", "http://127.0.0.1:81/v1"),
        ("/tmp/.mount_LM/lm-studio --no-sandbox", "LM Studio", "http://127.0.0.1:1234/v1"),
        ("llmster --port 82", "LM Studio", "http://127.0.0.1:82/v1"),
    ],
)
def test_a_server_is_known_by_its_process_and_its_tree_is_watched(host, command, title, url):
    host.run(100, command)
    host.run(101, "/usr/lib/llama-server --port 45871", parent=100)
    (server,) = running_servers(host.table)
    assert (server.kind.title, server.url) == (title, url)
    assert [process.pid for process in finder(WatchConfig(**server.watch))(host.table)] == [100, 101]


def test_a_server_in_a_unit_of_its_own_is_watched_by_that(host):
    host.run(100, "ollama serve", unit="ollama.service")
    host.run(200, "llama-server", unit="cron.service")
    watches = {server.kind.title: server.watch for server in running_servers(host.table)}
    assert watches["Ollama"] == {"unit": "ollama.service"}
    assert "match" in watches["llama-server"]


async def test_with_no_server_process_nothing_is_dialled(host, monkeypatch):
    dialled = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: dialled.append(address))
    assert (await discover(host.table, 8 * GIB)).models == []
    monkeypatch.setenv("OLLAMA_HOST", "https://models.example.invalid")
    assert "picks no remote model" in (await discover(host.table, 8 * GIB)).remarks[0]
    assert dialled == []


@pytest.mark.parametrize(
    ("room", "picked"), [(64 * GIB, ["small:1b", "three:3b"]), (2 * GIB, ["small:1b"]), (GIB, [])]
)
async def test_up_to_two_models_that_fit_small_first(host, scripted, monkeypatch, room, picked):
    server = scripted(models=list(SIZES), sizes=SIZES)
    monkeypatch.setenv("OLLAMA_HOST", f"0.0.0.0:{server.port}")
    findings = await discover(host.table, room)
    assert names(findings) == picked
    assert picked or "fits in memory" in findings.remarks[0]
    assert server.calls == []


async def test_hosted_and_embedding_models_are_never_picked(host, scripted, monkeypatch):
    listed = [
        {"name": "huge:120b-cloud", "size": 1},
        {"name": "renamed:latest", "size": 2, "remote_host": "https://example.invalid"},
        {"name": "nomic-embed-text:latest", "size": 3},
        {"name": "chat:1b", "size": 4},
    ]
    server = scripted(routes={"/api/tags": {"models": listed}, "/api/show": {}})
    monkeypatch.setenv("OLLAMA_HOST", server.url)
    assert names(await discover(host.table, GIB)) == ["chat:1b"]
    server.routes["/api/show"] = {"capabilities": ["embedding"]}
    assert names(await discover(host.table, GIB)) == []


async def test_only_the_loaded_models_of_lm_studio_are_known_to_fit(host, scripted):
    server = scripted("lm-studio", models=["a", "b", "text-embedding"], loaded=["b", "text-embedding"])
    host.run(100, f"llmster --port {server.port}")
    assert names(await discover(host.table, GIB)) == ["b"]


async def test_a_server_that_wants_a_key_is_mentioned_and_passed_over(host, scripted):
    locked, open_to_all = scripted("llama-server", key="k"), scripted("vllm")
    host.run(100, f"llama-server --port {locked.port}")
    host.run(200, f"vllm serve tiny --port {open_to_all.port}")
    findings = await discover(host.table, GIB)
    assert [(model.name, model.server.kind.title) for model in findings.models] == [("tiny", "vLLM")]
    assert "need a key" in findings.remarks[0]
