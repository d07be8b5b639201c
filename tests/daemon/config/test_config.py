import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import tomlkit
from hypothesis import given, settings
from hypothesis import strategies as st

from soakd.common.errors import SoakdError
from soakd.daemon.config import find_config, load_config, loading
from soakd.daemon.config.model import Config, HostConfig, ScheduleConfig, WatchConfig
from soakd.daemon.config.tier import TierConfig
from soakd.daemon.workloads.task_files.prompt import Prompt

MANUAL = Path(__file__).parents[3] / "docs/reference/config.md"
TIER = '[tiers.local]\napi = "ollama"\nmodel = "tiny"\n'
SCHEDULE = '[schedules.c]\nworkload = "canary"\ntiers = ["local"]\n'
GOOD = f'max_busy = 0.1\n{TIER}url = "box:9000"\n{SCHEDULE}every = "2m"\n'
CLOUD = '[tiers.cloud]\napi = "openai"\nmodel = "m"\n'


@pytest.fixture
def load(tmp_path):
    def read(text):
        (tmp_path / "soakd.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_config(tmp_path / "soakd.toml")

    return read


def test_defaults_and_paths_relative_to_the_file(load, tmp_path):
    config = load(f'{TIER}[watch.notes]\npath = "notes/"')
    assert (config.database, config.watch["notes"].path) == (tmp_path / "soakd.db", tmp_path / "notes")
    assert (config.listen, config.max_busy, config.host.every) == (("127.0.0.1", 9730), None, 30)
    assert config.tiers["local"].base_url == "http://127.0.0.1:11434"


def test_ollama_host_is_the_default_url(load, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", "0.0.0.0:9000")
    assert load(TIER).tiers["local"].base_url == "http://127.0.0.1:9000"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + GOOD,
        GOOD.replace("\n", "\r\n"),
        GOOD.replace("\n", "  \n\n\t"),
        GOOD.replace("max_busy = 0.1", 'Max-Busy = "10%"'),
        GOOD.replace('"ollama"', '"Ollama"').replace('"canary"', '"Canary"').replace("[tiers", "[Tiers"),
        GOOD.replace('["local"]', '"local"').replace('"2m"', '"120 Seconds"'),
    ],
)
def test_a_file_as_people_save_it_means_the_same(load, text):
    assert load(text).model_dump() == load(GOOD).model_dump()


@pytest.mark.parametrize(
    ("typed", "address"),
    {
        "9000": ("127.0.0.1", 9000),
        '":9000"': ("127.0.0.1", 9000),
        '"http://0.0.0.0:9000/metrics"': ("0.0.0.0", 9000),
        '"[::1]:9000"': ("::1", 9000),
    }.items(),
)
def test_listen(load, typed, address):
    assert load(f"listen = {typed}").listen == address


@pytest.mark.parametrize(
    ("text", "key", "fix"),
    [
        ('databse = "x"', "databse", "Did you mean `database`?"),
        ("database = 3", "database", "a path"),
        ('database = "a\\u0000b"', "database", "NUL"),
        ("max_busy = 10", "max_busy", "write 0.1"),
        ("max_busy = true", "max_busy", "share"),
        ('listen = "localhost"', "listen", "127.0.0.1:9730"),
        (TIER.replace("[tiers", "[tier"), "tier", "`tiers`"),
        (TIER.replace("[tiers.local]", "[[tiers]]"), "tiers", "table"),
        (TIER.replace("ollama", "olama"), "tiers.local.api", "`ollama`"),
        (TIER.replace("ollama", "vllm"), "tiers.local.api", '"openai"'),
        (TIER.replace('model = "tiny"', ""), "tiers.local.model", "is missing"),
        (TIER + 'url = "ftp://box"', "tiers.local.url", "http://"),
        (TIER + "timeout = 300", "tiers.local.timeout", '"90s"'),
        (TIER + "threads = 2", "tiers.local.threads", '"embedded"'),
        (TIER + 'watch = "x"', "tiers.local.watch", "no process tree"),
        (TIER + "price = { input = 2 }", "tiers.local.price", "output = 8.0"),
        (TIER.replace("ollama", "embedded"), "tiers.local.model", "owner/name"),
        (TIER.replace("local", '"a b"'), "tiers.a b", "letters"),
        (CLOUD, "tiers.cloud.price", "daily_budget"),
        (CLOUD + "price = { input = 2, output = 8 }", "tiers.cloud.daily_budget", "0.50"),
        (TIER + SCHEDULE, "schedules.c.every", '"10m"'),
        (GOOD + 'cron = "@daily"', "schedules.c.every", "one of"),
        (GOOD + 'Every = "1h"', "schedules.c.Every", "twice"),
        (GOOD + "sead = 2", "schedules.c.sead", "`seed`"),
        (GOOD + 'route = "escalte"', "schedules.c.route", "`escalate`"),
        (GOOD.replace('"2m"', '"0s"'), "schedules.c.every", "1ms"),
        (GOOD.replace('["local"]', '["locl"]'), "schedules.c.tiers", "`local`"),
        (GOOD.replace('"canary"', '"prompts"'), "schedules.c.file", "is missing"),
        (GOOD.replace('"canary"', '"canery"'), "schedules.c.workload", "`canary`"),
        ('[watch.w]\nmatch = "("', "watch.w.match", "regular expression"),
        ('[watch.w]\nmatch = "a"\nunit = "b"', "watch.w", "exactly one"),
        ('[watch.host]\nmatch = "a"', "watch.host", "another name"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(load, tmp_path, text, key, fix):
    with pytest.raises(SoakdError, match=re.escape(f"{tmp_path / 'soakd.toml'}: {key}: ")) as mistake:
        load(text)
    assert fix in str(mistake.value)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (GOOD.replace('"2m"', "2m"), "line 9"),
        (GOOD.replace('"2m"', "“2m”"), "straight quotes"),
        (GOOD.replace("= ", "=\xa0"), "no-break spaces"),
        (GOOD.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_file_that_is_not_toml(load, text, words):
    with pytest.raises(SoakdError, match=words):
        load(text)


@pytest.mark.parametrize("key", ["api_key", "api_key_env", "url"])
def test_a_key_pasted_into_the_config_is_not_repeated(load, key):
    with pytest.raises(SoakdError) as mistake:
        load(f'{TIER}{key} = "http://me:sk-pasted-123@box"')
    assert "sk-pasted" not in str(mistake.value)


@pytest.mark.parametrize("rest", ["price = 0", 'url = "10.0.0.2:8000"\napi_key_env = "KEY"'])
def test_a_tier_that_is_free_or_private_needs_no_budget(load, rest):
    assert not load(CLOUD + rest).tiers["cloud"].billed


_KEYS = {
    ("",): Config,
    ("host",): HostConfig,
    ("tiers", "local"): TierConfig,
    ("schedules", "c"): ScheduleConfig,
    ("watch", "w"): WatchConfig,
}
_ODD = [0, -1, 2**62, float("nan"), True, "", " ", "~nobody/x", "x" * 5000, [], [[]], {}, {"a": {"b": 1}}]


@settings(max_examples=300)
@given(
    st.sampled_from([(*place, key) for place, shape in _KEYS.items() for key in shape.model_fields]),
    st.sampled_from(_ODD) | st.text(max_size=8) | st.dates(),
)
def test_no_value_of_any_key_raises_more_than_a_message(load, place, value):
    table = config = tomllib.loads(GOOD)
    for name in filter(None, place[:-1]):
        table = table.setdefault(name, {})
    table[place[-1]] = value
    with suppress(SoakdError):
        assert isinstance(load(tomlkit.dumps(config)), Config)


def test_where_the_config_is_looked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loading, "SERVICE_CONFIG", tmp_path / "etc.toml")
    assert find_config(None) is None
    for stronger in (loading.SERVICE_CONFIG, loading.user_config(), tmp_path / "soakd.toml"):
        stronger.parent.mkdir(parents=True, exist_ok=True)
        stronger.touch()
        assert find_config(None) == stronger
    monkeypatch.setenv("SOAKD_CONFIG", "named.toml")
    assert find_config(None) == tmp_path / "named.toml"
    assert find_config(Path("given.toml")) == tmp_path / "given.toml"


def test_the_manual_names_every_key_of_a_task():
    named = set(re.findall(r"`(\w+)", MANUAL.with_name("task-files.md").read_text()))
    assert Prompt.model_fields.keys() - named == {"assertions"}  # it is made from `assert`


def test_the_manuals_examples_are_valid(load):
    examples = re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.S)
    assert load("\n".join(examples)).schedules
