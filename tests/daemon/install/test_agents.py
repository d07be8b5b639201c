"""Agents' configs as people keep them, and the lines that soakd prints for them."""

import re
import socket

import pytest

from soakd.daemon.config import load_config
from soakd.daemon.config.gateway import GatewayConfig
from soakd.daemon.config.loading import user_config
from soakd.daemon.install import first_config
from soakd.daemon.install.agents.installed import installed_agents
from soakd.daemon.install.first_gateways import choose_gateways, lines_to_change
from tests.support.scripted_cli import soakd
from tests.support.scripted_host import Host

KEY = "sk-live-4f9d2c7b1a"
GATEWAYS = {"home": GatewayConfig.model_validate({"listen": 9731, "url": "http://127.0.0.1:11434"})}
HERMES, OPENCLAW, OPENCODE = "hermes/config.yaml", "openclaw/openclaw.json", "config/opencode/opencode.jsonc"
CONFIGS = {
    HERMES: f"""# base_url: http://localhost:11434/v1
model:
  api_key: {KEY}
  base_url: http://localhost:11434/v1/  # {KEY}
tts: {{base_url: "http://localhost:11434"}}
""",
    OPENCLAW: f"""{{ // it's JSON5: baseUrl: "http://127.0.0.1:11434"
  /* "http://127.0.0.1:11434" */ gateway: {{port: 0x10, ratio: .5, auth: {{token: 'a "b" \\' //'}}}},
  models: {{providers: {{cloud: {{baseUrl: "https://api.example.org/v1"}},
    ollama: {{apiKey: "{KEY}", baseUrl: 'http://127.0.0.1:11434', models: [],}},}}}},
}}""",
    OPENCODE: f"""{{"$schema": "https://opencode.ai/config.json",
// mine

"provider": {{"a": {{"options": {{"apiKey": "{KEY}", "baseURL":"HTTP://LOCALHOST:11434/v1"}}}}}}}}""",
}


@pytest.fixture
def write(home):
    def write(name, text):
        (path := home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        return path

    return write


def changes(text):
    return re.findall(r"In line (\d+) of (.*), change\n +(.*)\n +to\n +(.*)", text)


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        (HERMES, "base_url: http://127.0.0.1:9731/v1/"),
        (OPENCLAW, "baseUrl: 'http://127.0.0.1:9731'"),
        (OPENCODE, '"baseURL":"http://127.0.0.1:9731/v1"'),
    ],
)
def test_the_printed_change_is_exact_and_enough(write, name, wanted, saved):
    path = write(name, text := saved(CONFIGS[name]))
    printed = lines_to_change(GATEWAYS)
    ((number, file, old, new),) = changes(printed)
    assert (number, file, new) == ("4", str(path), wanted)
    assert KEY not in printed and path.read_bytes() == text.encode()
    lines = text.split("\n")
    lines[3] = lines[3].replace(old, new)
    write(name, "\n".join(lines))
    assert "points at the gateway home already" in (again := lines_to_change(GATEWAYS)) and not changes(again)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"model: {{base_url: 'http://me:{KEY}@localhost:11434/v1'}}", "127.0.0.1:9731\n"),
        (f"model: {{base_url: 'http://localhost:11434/v1?key={KEY}'}}", "http://127.0.0.1:9731\n"),
        (f"model: {{base_url: 'http://localhost:11434/{KEY}/v1'}}", "http://127.0.0.1:9731\n"),
        (f"model: {{base_url: 'https://api.example.org/{KEY}'}}", "calls https://api.example.org, for"),
        (f"model: {{base_url: 'http://me:{KEY}/a@localhost:11434'}}", "names no server"),
        (f"model: {{api_key: {KEY}: [", "syntax error"),
        (f"model: !{KEY} a", "syntax error"),
        (f"model: {{api_key: !!int {KEY}}}", "syntax error"),
        (f"model: {{api_key: !!bool {KEY}}}", "syntax error"),
        ("[" * 600, "syntax error"),
        ("#" * 2**21, "larger than the limit"),
        ("", "set `model.base_url`"),
        ("model: {base_url: 'http://host.docker.internal:11434'}", "no gateway"),
    ],
    ids=range(13),
)
def test_an_odd_config_gets_an_answer_without_its_key(write, text, said):
    write(HERMES, text)
    assert said in (printed := lines_to_change(GATEWAYS)) and KEY not in printed


def test_an_openclaw_that_finds_ollama_by_itself_gets_a_command(write):
    write(OPENCLAW, '{agents: {defaults: {model: "ollama/tiny"}}}')
    assert "config set models.providers.ollama.baseUrl http://127.0.0.1:9731\n" in lines_to_change(GATEWAYS)


def test_an_address_is_followed_into_included_files_and_variables(write, monkeypatch):
    write(OPENCLAW, '{models: {$include: ["./parts/m.json5"]}}')
    providers = '{a: {baseUrl: "http://localhost:11434"}, b: {baseUrl: "${MINE}"}}'
    part = write("openclaw/parts/m.json5", f'{{$include: "m.json5",\nproviders: {providers}}}')
    variables = write("openclaw/.env", f'KEY={KEY}\n\nexport MINE="http://localhost:11434/v1"\n')
    write(OPENCODE, '{"provider": {"a": {"options": {"baseURL": "{env:THEIRS}"}}}}')
    monkeypatch.setenv("THEIRS", "http://localhost:11434/v1")
    printed = lines_to_change(GATEWAYS)
    assert [(number, file, new) for number, file, _, new in changes(printed)] == [
        ("2", str(part), 'baseUrl: "http://127.0.0.1:9731"'),
        ("3", str(variables), 'MINE="http://127.0.0.1:9731/v1"'),
    ]
    assert "THEIRS=http://127.0.0.1:9731/v1" in printed


def test_a_private_server_that_an_agent_names_gets_a_gateway_and_is_not_dialled(write, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("It was dialled"))
    urls = [
        "box.lan:11434/v1",
        "box.lan:11434",
        "api.example.org",
        "host.docker.internal:1",
        "localhost:9740",
    ]
    write(HERMES, "custom_providers:\n" + "".join(f"- base_url: http://{url}\n" for url in urls))
    chosen = choose_gateways([], installed_agents(), {})
    assert {name: each.url for name, each in chosen.items()} == {"for-hermes": "http://box.lan:11434"}


def test_init_gives_each_server_a_gateway_and_keeps_their_addresses(write, scripted, tmp_path, monkeypatch):
    ollama, locked, host = scripted(), scripted("llama-server", key="k"), Host(tmp_path / "root")
    host.run(100, f"llama-server --port {locked.port}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(first_config, "ProcessTable", lambda _: host.table)
    monkeypatch.setenv("OLLAMA_HOST", ollama.url)
    write(HERMES, f"model:\n  base_url: http://localhost:{ollama.port}/v1\n")

    printed = soakd("init").out

    gateways = load_config(user_config()).gateways
    assert {name: each.url for name, each in gateways.items()} == {
        "to-ollama": ollama.url,
        "to-llama-server": f"http://127.0.0.1:{locked.port}",
    }
    address = "{}:{}".format(*gateways["to-ollama"].listen)
    assert printed.index("service install") < printed.index(f"base_url: http://{address}/v1")
    checked = soakd("check").out
    assert "Start soakd" in checked and "Once its gateway is kept up: In line 2" in checked

    monkeypatch.setenv("OLLAMA_HOST", address)
    assert not soakd("init", "--force").failure
    again = load_config(user_config())
    assert again.gateways == gateways and again.tiers["small"].base_url == ollama.url


def test_init_offers_the_notes_that_it_finds_and_the_offer_works(write, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(HERMES, "")
    write(OPENCLAW, f"{{agents: {{defaults: {{workspace: '{home}/my work'}}}}}}")
    note = write("my work/memory/2026-01-01.md", "The boiler was serviced.")

    printed = soakd("init", "--embedded").out

    assert "uncomment [schedules.openclaw-notes]" in printed and "hermes-notes" not in printed
    assert "openclaw-notes" not in load_config(user_config()).schedules
    offer = re.compile(r"# \[schedules.openclaw-notes]\n(# .*\n)+")
    user_config().write_text(offer.sub(lambda found: found[0].replace("# ", ""), user_config().read_text()))
    assert load_config(user_config()).schedules["openclaw-notes"].options.notes == note.parent
