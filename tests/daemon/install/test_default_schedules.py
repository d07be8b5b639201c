import re
import tomllib
from pathlib import Path

import pytest

from soakd.daemon.config import Config, load_config
from soakd.daemon.engine.models import DEFAULT_MODELS
from soakd.daemon.execution.tiers.speed import Speed
from soakd.daemon.install.first_config import render

FAST, AN_8B_ON_A_CPU = Speed(2000, 60), Speed(30, 5)


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    monkeypatch.setattr("shutil.which", (installed := {"bwrap": "/usr/bin/bwrap"}).get)
    return installed


def test_without_bubblewrap_no_schedule_would_be_skipped_for_good(programs):
    programs.clear()
    text, tiers = written(a=FAST)
    assert "coding" not in tiers and "bubblewrap is not installed.\n# [schedules.coding]" in text


def written(**speeds):
    text = render(Path("soakd.db"), {name: {"api": "ollama", "model": name} for name in speeds}, {}, speeds)
    schedules = Config.model_validate(tomllib.loads(text)).schedules
    return text, {name: schedule.tiers for name, schedule in schedules.items()}


def test_every_generated_workload_is_scheduled():
    assert list(written(a=FAST)[1]) == ["canary", "recall", "conversation", "triage", "tools", "coding"]


def test_a_slow_tier_is_spared_tools_and_coding_and_told_why():
    text, tiers = written(a=FAST, b=AN_8B_ON_A_CPU)
    assert (tiers["recall"], tiers["tools"], tiers["coding"]) == (["a", "b"], ["a"], ["a"])
    assert text.count("# Left out on b, which is too slow") == 2


def test_with_only_slow_tiers_they_are_commented_out():
    text, tiers = written(b=AN_8B_ON_A_CPU)
    assert not {"tools", "coding"} & tiers.keys()
    assert "# [schedules.tools]" in text and "# [schedules.coding]" in text


def test_only_the_embedded_models_are_held_to_json_tool_calls():
    embedded = {name: {"api": "embedded", "model": model} for name, model in DEFAULT_MODELS.items()}
    text = render(Path("soakd.db"), embedded, {}, dict.fromkeys(embedded, FAST))
    assert tomllib.loads(text)["schedules"]["tools"]["protocol"] == "json"
    assert Config.model_validate(tomllib.loads(text)).schedules["tools"].tiers == list(embedded)
    assert "protocol" not in tomllib.loads(written(a=FAST)[0])["schedules"]["tools"]


def test_the_next_steps_work_once_they_are_uncommented(tmp_path):
    tiers = {"small": {"api": "openai", "url": "http://127.0.0.1:8080/v1", "model": "tiny"}}
    text = render(tmp_path / "soakd.db", tiers, {}, {"small": Speed(1000, 100)})
    keys = r"\[notify|urls|page_url|\[gateways|listen|url"
    (path := tmp_path / "soakd.toml").write_text(re.sub(rf"^# (?={keys})", "", text, flags=re.M))

    config = load_config(path)

    assert config.gateways["to-ollama"].url == "http://127.0.0.1:11434"
    assert config.notify.urls[0] not in render(path, tiers, {}, {"small": Speed(1000, 100)})
    assert re.fullmatch(r"http://[\w.-]+:9730", config.notify.page_url)
