"""`init`, `check` and the start of `run`, as a new user meets them."""

import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from soakd.daemon.config import load_config
from soakd.daemon.config.loading import user_config
from soakd.daemon.install import first_config
from tests.support.daemon import SOAKD
from tests.support.scripted import Answer, Raw
from tests.support.scripted_cli import soakd
from tests.support.scripted_host import Host

CANARY = '[schedules.canary]\nworkload = "canary"\ntiers = "local"\nevery = "1h"\n'
KEY = "sk-live-4f9d2c7b1a"
PAID = 'api_key_env = "PAID_KEY"\nprice = { input = 10, output = 10 }\nmax_output_tokens = 64\n'


@pytest.fixture(autouse=True)
def host(tmp_path, monkeypatch):
    """Discovery sees only the processes that a test makes up."""
    host = Host(tmp_path / "root")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(first_config, "ProcessTable", lambda _: host.table)
    for module in ("config.loading", "cli.options"):
        monkeypatch.setattr(f"soakd.daemon.{module}.SERVICE_CONFIG", tmp_path / "none.toml")
    return host


@pytest.fixture
def daemon(daemon):
    daemon.environment["PAID_KEY"] = KEY
    return daemon


def test_version_and_help():
    assert re.fullmatch(r"soakd \d+\.\d+\.\d+\n", soakd("--version").out)
    assert "--for" in soakd("run", "--help").out


@pytest.mark.parametrize("command", ["check", "status", "sql 1", "trace 1", "note hello", "pause"])
def test_with_no_config_a_command_says_how_to_get_one(command):
    assert "`soakd init`" in soakd(*command.split()).failure


def test_a_mistyped_config_starts_no_new_run(tmp_path):
    assert "There is no config at" in soakd("run", "--config", "sokad.toml").failure
    assert not (tmp_path / "sokad.toml").exists()


def test_with_no_server_init_chooses_the_embedded_engine_and_downloads_nothing(home):
    ran = soakd("init")
    assert not ran.failure
    for words in (str(user_config()), "tasks a day", "stays loaded", "prompt cache", "expected spend is $0"):
        assert words in ran.out
    config = load_config(user_config())
    assert [tier.api for tier in config.tiers.values()] == ["embedded", "embedded"]
    assert (config.database, config.max_busy) == (home / "data/soakd/soakd.db", 0.1)
    assert not (home / "cache").exists()


def test_init_never_loses_a_config(tmp_path):
    (tmp_path / "soakd.toml").write_text("# mine")
    assert "--force" in soakd("init").failure
    assert not soakd("init", "--force").failure
    assert not soakd("init", "--force").failure
    assert (tmp_path / "soakd.toml.bak").read_text() == "# mine"


def test_init_takes_the_running_server_and_run_knows_its_speed(host, scripted, daemon):
    server = scripted("llama-server", decode_tps=500, models=['o"dd\\name'])
    host.run(100, f"llama-server --port {server.port}")
    assert "guess" not in soakd("init", "--config", daemon.config).out
    config = load_config(daemon.config)
    (name,) = config.tiers
    assert (config.tiers[name].model, config.tree_of(name)) == ('o"dd\\name', "llama-server")

    daemon.config.write_text(daemon.config.read_text().replace(":9730", ":0"))
    daemon.start().wait_for("tasks", workload="canary", outcome="pass")
    assert "guess" not in daemon.wait_until(lambda: daemon.logged("impact"))[0]["message"]
    assert all(json.loads(line)["timestamp"] for line in daemon.output.splitlines())


def test_init_embedded_asks_no_server(host, scripted):
    server = scripted("llama-server")
    host.run(100, f"llama-server --port {server.port}")
    assert not soakd("init", "--embedded").failure
    assert server.requests == []


def test_check_passes_a_wrong_answer_and_writes_nothing(scripted, daemon):
    daemon.configure(scripted(reply="Bananas.").tier(), CANARY, watch={"gone": {"match": "^no such thing"}})
    ran = soakd("check")
    assert not ran.failure
    for line in (r"ok +local +tiny answered wrongly", r"ok +memory +.*mem_available_bytes", r"warn +gone"):
        assert re.search(line, ran.out)
    assert not daemon.database.exists()


def test_check_fails_and_says_why_for_each_tier(scripted, daemon):
    (gone := scripted()).stop()
    thinker = scripted(reply=Answer(reasoning="Hm, " * 2000))
    tiers = [gone.tier("gone"), thinker.tier("thinker"), thinker.tier("typo", "tinny"), scripted().tier()]
    daemon.configure(*tiers, scripted().tier("keyless") + 'api_key_env = "PAID_KEY"')
    ran = soakd("check")
    assert ran.failure == "soakd: Not generating: gone, thinker, typo, keyless."
    for line in (
        "gone +unreachable",
        "thinker .*`think = false`",
        "typo +model_not_found",
        "keyless .*PAID_KEY",
    ):
        assert re.search(f"FAIL +{line}", ran.out)


def test_check_reads_task_files(scripted, daemon, tmp_path):
    (tmp_path / "tasks.jsonl").write_text('{"prompt": "Hi"}')
    daemon.configure(scripted().tier(), CANARY.replace('= "canary"', '= "prompts"\nfile = "tasks.jsonl"'))
    assert "tasks.jsonl, line 1: expect" in soakd("check").failure


def test_check_does_not_evict_a_model_in_use(scripted, daemon):
    server = scripted(models=["tiny", "theirs"], loaded=["theirs"], gpu_ratio=1)
    daemon.configure(server.tier(), CANARY)
    assert "could evict theirs" in soakd("check").out
    assert server.calls == []


def test_check_spends_only_on_scheduled_tiers_and_within_the_budget(scripted, daemon, monkeypatch):
    monkeypatch.setenv("PAID_KEY", KEY)
    usage = {"prompt_tokens": 400, "completion_tokens": 20}
    frame = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}
    server = scripted("openai", key=KEY, reply=Raw([frame]))
    daemon.configure(tier := f"{server.tier()}{PAID}daily_budget = 0.014")
    assert "was not called" in soakd("check").out
    assert server.calls == []

    daemon.configure(tier, CANARY)
    outputs = [soakd("check").out for _ in range(3)]
    assert "Warning: the budget of $0.014 would run out" in outputs[0]
    assert ["does not cover a call" in output for output in outputs] == [False, False, True]
    assert json.loads(soakd("status", "--json").out)["spent_today_usd"] == {"local": pytest.approx(0.0084)}
    assert daemon.start().wait_for("tasks")[0].reason == "budget"
    assert len(server.calls) == 2


def test_a_key_reaches_the_server_and_nothing_that_is_written(scripted, daemon, tmp_path, home):
    answers = [
        Answer(f"Your key is {KEY}", KEY, [(KEY, {KEY: KEY})]),
        Raw([{"error": f"Bad key {KEY}"}], 401),
    ]
    server = scripted("anthropic", key=KEY, served_model=KEY, reply=lambda asked: answers[asked.number > 1])
    credentials = tmp_path / "credentials"
    Host(credentials).write({"PAID_KEY": KEY})
    daemon.environment = {"CREDENTIALS_DIRECTORY": str(credentials)}
    daemon.configure(f"{server.tier()}{PAID}daily_budget = 1", CANARY).start().wait_for("tasks", 2)
    shown = [daemon.scrape(), daemon.command("check").stdout, soakd("trace", 1).out, soakd("trace", 2).out]
    daemon.stop()
    (credentials / "PAID_KEY").unlink()

    assert server.calls[0].headers["x-api-key"] == KEY
    assert all("[redacted]" in text for text in [*shown[1:], daemon.output])
    written = [path.read_bytes() for top in (tmp_path, home) for path in top.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in [*written, *map(str.encode, shown)])


def test_run_refuses_to_start_without_a_key(scripted, daemon):
    daemon.configure(f"{scripted().tier()}{PAID}", CANARY)
    assert "tiers.local.api_key_env: The key PAID_KEY is not set" in soakd("run").failure


def test_in_a_terminal_each_task_is_a_readable_line(scripted, daemon):
    hostile = Raw([{"error": "\x1b]0;retitled\x07 [red]text"}], 500)
    server = scripted(reply=lambda asked: asked.prompt if asked.number == 1 else hostile)
    daemon.configure(server.tier(), CANARY)
    screen, terminal = pty.openpty()
    daemon.process = subprocess.Popen([SOAKD, "run"], stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = ""
    with open(screen, encoding="utf-8") as lines, suppress(OSError):  # noqa: PTH123
        for line in lines:
            shown += re.sub(r"\x1b\[[\d;]*m", "", line)
            if "#2" in shown and "/metrics" in shown:
                break
        daemon.process.terminate()
        assert daemon.wait() == 0
    assert f"Database: {daemon.database}" in shown
    assert re.search(r"#1 +local +canary/miss +pass .*first token", shown)
    assert (
        re.search(r"#2 +local +canary/hit +error server_error +HTTP 500: …", shown)
        and "retitled" not in shown
    )
