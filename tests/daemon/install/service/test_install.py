"""`--root` and the parts below it. tests/guest/ tries the rest on a real systemd."""

import os
import re
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.config import load_config
from soakd.daemon.config.notify import NotifyConfig
from soakd.daemon.install.service import environment
from soakd.daemon.install.service.carry import carry
from soakd.daemon.install.service.install import install, uninstall
from soakd.daemon.install.service.keys import gather_keys
from soakd.daemon.install.service.layout import Layout
from soakd.daemon.install.service.units import unit_text
from tests.support.programs import require

CONFIG = """\
# my own comment
Database = "trial.db"

[tiers.hub]
api = "embedded"
model = "someone/model"

[tiers.file]
api = "embedded"
model = "~/mine.gguf"

[tiers.cloud]
api = "openai"
model = "large"
price = 0

[tiers.unused]
api = "anthropic"
model = "large"
price = 0

[watch.notes]
path = "~/my notes 100%"

[schedules.mine]
workload = "prompts"
FILE = "../tasks.jsonl"
tiers = ["hub", "file", "cloud"]
every = "30m"
"""


@pytest.fixture
def tried(tmp_path, monkeypatch):
    """The config of a person who has been running soakd from their home folder."""
    home = tmp_path / "home dir"
    contents = {
        "trial/soakd.toml": CONFIG,
        "tasks.jsonl": '{"prompt": "2+2?", "expect": "4"}\n',
        "mine.gguf": "my weights",
        ".cache/soakd/models/someone--model.gguf": "hub weights",
        "my notes 100%/a.md": "",
    }
    for name, text in contents.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    for name in [name for name in os.environ if name.startswith(("XDG_", "SOAKD_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret")
    monkeypatch.chdir(home / "trial")
    return home / "trial/soakd.toml"


@pytest.fixture
def layout(tmp_path, monkeypatch):
    def build_little(folder, final):
        (folder / "bin").mkdir(parents=True)
        for name in (environment.MARKER, "bin/soakd", "bin/python"):
            (folder / name).touch(0o755)

    monkeypatch.setattr(environment, "build", build_little)
    return Layout.choose(user=False, root=tmp_path / "root")


def installed(layout, given=None):
    said = []
    install(layout, given, said.append)
    return "\n".join(said)


def verify(unit, *options):
    command = [require("systemd-analyze"), "verify", "--recursive-errors=no", *options, unit]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_it_carries_over_the_config_task_files_and_models(tried, layout):
    installed(layout)
    text = layout.on_disk(layout.config).read_text()
    assert text.startswith('# my own comment\nDatabase = "/var/lib/soakd/soakd.db"\n')
    assert 'FILE = "files/mine/tasks.jsonl"' in text
    assert 'model = "/var/lib/soakd/models/file/mine.gguf"' in text
    assert "2+2" in (layout.root / "etc/soakd/files/mine/tasks.jsonl").read_text()
    assert (layout.root / "var/lib/soakd/models/file/mine.gguf").read_text() == "my weights"
    assert (layout.root / "var/lib/soakd/models/someone--model.gguf").read_text() == "hub weights"
    assert tried.read_text() == CONFIG


def test_the_files_that_a_task_file_refers_to_go_with_it(tried, layout):
    (Path.home() / "prompts").mkdir()
    (Path.home() / "prompts/one.txt").write_text("Say hi")
    (Path.home() / "tasks.yaml").write_text(
        "prompts: file://prompts/one.txt\ntests: [assert: [type: is-json]]"
    )
    tried.write_text(CONFIG.replace("tasks.jsonl", "tasks.yaml"))
    installed(layout)
    assert (layout.root / "etc/soakd/files/mine/prompts/one.txt").read_text() == "Say hi"


def test_a_python_store_is_left_in_place_with_its_environment(tried, layout):
    for name in ("agent/store.py", "venv/pyvenv.cfg", "venv/bin/python"):
        (path := Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    store = 'store = "python"\npython = "~/venv/bin/python"\nfile = "~/agent/store.py"\nnamespace = "n"\n'
    tried.write_text(
        f'{CONFIG}\n[schedules.memory]\nworkload = "recall"\ntiers = "file"\nevery = "1h"\n{store}'
    )
    carried = carry(tried, layout)
    assert {Path.home() / "agent", Path.home() / "venv"} <= carried.folders
    assert f'python = ["{Path.home()}/venv/bin/python"]' in carried.text


def test_a_key_is_a_credential_and_nowhere_else(tried, layout):
    said = installed(layout)
    holders = [
        path for path in layout.root.rglob("*") if path.is_file() and "very-secret" in path.read_text()
    ]
    assert holders == [layout.root / "etc/soakd/credentials/OPENAI_API_KEY"]
    assert stat.S_IMODE(holders[0].stat().st_mode) == 0o600
    assert "very-secret" not in said
    assert re.findall(r"^LoadCredential=(.*)", layout.on_disk(layout.unit).read_text(), re.MULTILINE) == [
        "OPENAI_API_KEY:/etc/soakd/credentials/OPENAI_API_KEY"
    ]


def test_a_key_that_sudo_dropped_is_explained():
    with pytest.raises(SoakdError, match="/etc/soakd/credentials/SOAKD_TEST_NO_SUCH_KEY"):
        gather_keys({"SOAKD_TEST_NO_SUCH_KEY"}, set(), Layout.choose(user=False, root=None))


def test_a_key_file_made_beforehand_is_trimmed_and_closed_to_others(tried, layout, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    (key := layout.on_disk(layout.credentials / "OPENAI_API_KEY")).parent.mkdir(parents=True)
    key.write_bytes(b"\xef\xbb\xbfsk-typed-by-hand\r\n")
    installed(layout)
    assert key.read_bytes() == b"sk-typed-by-hand"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (key.parent, key)] == [0o700, 0o600]


def test_a_gateway_gets_units_of_its_own_and_leaves_with_a_warning(tried, layout):
    tried.write_text(CONFIG + '[gateways."zu-hause"]\nlisten = 11435\nurl = "localhost:11434"\n')
    installed(layout)
    socket, service = (
        layout.root / f"etc/systemd/system/soakd-gateway-zu-hause.{kind}" for kind in ("socket", "service")
    )
    assert "ListenStream=127.0.0.1:11435" in socket.read_text()
    assert "/var/lib/soakd/soakd.db.gateways" in service.read_text()
    assert 'Environment="SOAKD_GATEWAY_UNITS=zu-hause"' in layout.on_disk(layout.unit).read_text()
    for unit in (service, socket):
        (copy := tried.with_name(unit.name)).write_text(
            unit.read_text().replace('"/opt/', f'"{layout.root}/opt/')
        )
    verify(copy, copy.with_suffix(".service"))
    assert "Warning" not in installed(layout, tried)
    said = []
    uninstall(layout, said.append)
    assert "Point your agent back at http://localhost:11434" in said[0]
    assert not socket.exists() and not service.exists()


def test_the_unit_is_valid_and_hardened(tried, layout, tmp_path):
    installed(layout)
    unit = layout.on_disk(layout.unit)
    exposure = [require("systemd-analyze"), "security", "--offline=true", "--threshold=40", unit]
    assert subprocess.run(exposure, capture_output=True).returncode == 0
    (tmp_path / unit.name).write_text(unit.read_text().replace("=/opt/soakd", f"={layout.root}/opt/soakd"))
    verify(tmp_path / unit.name)


def test_a_watched_folder_under_home_is_let_through_read_only(layout):
    text = unit_text(layout, [], [Path('/home/me/my "notes" 100%'), Path("/srv/notes")])
    assert re.findall(r"^BindReadOnlyPaths=(.*)", text, re.MULTILINE) == [r'"-/home/me/my \"notes\" 100%%"']
    with pytest.raises(SoakdError, match="control character"):
        unit_text(layout, [], [Path("/home/me/a\nUser=root")])


def test_an_upgrade_keeps_config_key_and_data_and_uninstall_does_too(tried, layout, monkeypatch):
    tried.write_text(CONFIG.replace("~/mine.gguf", "someone/model"))
    installed(layout)
    config, database = layout.on_disk(layout.config), layout.on_disk(layout.database)
    config.write_text(edited := config.read_text().replace("30m", "45m"))
    database.write_text("a month of data")
    unit = layout.on_disk(layout.unit).read_text()
    monkeypatch.delenv("OPENAI_API_KEY")
    assert f"add --config {tried}" in installed(layout)
    assert (config.read_text(), layout.on_disk(layout.unit).read_text()) == (edited, unit)

    installed(layout, tried)
    assert load_config(config).schedules["mine"].every == 1800
    assert config.with_suffix(".toml.bak").read_text() == edited

    uninstall(layout, print)
    assert database.read_text() == "a month of data"
    assert config.exists()
    for gone in ("opt/soakd", "etc/systemd/system/soakd.service", "usr/local/bin/soakd"):
        assert not os.path.lexists(layout.root / gone)


def test_a_command_keeps_its_program_and_its_key_across_an_upgrade(tried, layout, monkeypatch):
    (agent := tried.with_name("agent.py")).touch()
    tried.write_text(
        '[tiers.hub]\napi = "embedded"\nmodel = "someone/model"\n'
        '[schedules.own]\nworkload = "command"\ntiers = ["hub"]\nevery = "1h"\n'
        'run = ["python3", "./agent.py"]\ncheck = ["true"]\nkeys = ["AGENT_API_KEY"]\n'
    )
    monkeypatch.setenv("AGENT_API_KEY", "sk-for-the-agent")
    installed(layout)
    monkeypatch.delenv("AGENT_API_KEY")
    installed(layout)
    assert load_config(layout.on_disk(layout.config)).schedules["own"].options.run == ["python3", str(agent)]
    assert layout.on_disk(layout.credentials / "AGENT_API_KEY").read_text() == "sk-for-the-agent"
    unit = layout.on_disk(layout.unit).read_text()
    assert "LoadCredential=AGENT_API_KEY:" in unit
    assert f'BindReadOnlyPaths="-{agent}"' in unit


def test_a_broken_task_file_changes_nothing(tried, layout):
    (Path.home() / "tasks.jsonl").write_text("not JSON")
    with pytest.raises(SoakdError, match=r"tasks\.jsonl"):
        installed(layout)
    assert not layout.root.exists()


def test_someone_elses_folder_is_neither_replaced_nor_removed(tried, layout):
    clone = layout.root / "opt/soakd/README.md"
    clone.parent.mkdir(parents=True)
    clone.touch()
    with pytest.raises(SoakdError, match="did not put there"):
        installed(layout)
    uninstall(layout, print)
    assert clone.exists()


def test_a_user_service_lives_in_a_home_with_a_space_in_its_name(tried, layout, tmp_path):
    layout = Layout.choose(user=True, root=tmp_path / "root")
    installed(layout)
    text = layout.on_disk(Path.home() / ".config/systemd/user/soakd.service").read_text()
    assert load_config(layout.on_disk(layout.config)).database == Path.home() / ".local/share/soakd/soakd.db"
    assert "User=" not in text
    (tmp_path / "soakd.service").write_text(text.replace('ExecStart="', f'ExecStart="{layout.root}'))
    verify(tmp_path / "soakd.service")


def test_the_copied_environment_runs_by_itself(tmp_path):
    previous = os.umask(0o077)
    try:
        environment.build(tmp_path / "staged", tmp_path / "final")
    finally:
        os.umask(previous)
    final = (tmp_path / "staged").rename(tmp_path / "final")
    probe = (
        "import sys, soakd.daemon.runtime.process, soakd.exporters.report.formats, soakd.storage.migrate;"
        "print(*sys.path, *sys.modules.values(), open('/proc/self/maps').read())"
    )
    loaded = subprocess.run([final / "bin/python", "-I", "-c", probe], env={}, capture_output=True, text=True)
    assert loaded.returncode == 0, loaded.stderr
    for origin in {sys.prefix, sys.base_prefix, str(Path(__file__).parents[3])} - {"/usr", "/usr/local"}:
        assert f"{origin}/" not in loaded.stdout
    assert subprocess.run([final / "bin/soakd", "--version"], env={}, capture_output=True).stdout.startswith(
        b"soakd "
    )
    assert not list(final.glob("lib/*/site-packages/pytest"))
    assert all(
        path.stat().st_mode & stat.S_IROTH for path in final.rglob("*") if "__pycache__" not in path.parts
    )
    shutil.rmtree(final)  # it is large, and pytest keeps its last three runs


def with_restart(tried, *command, unit="ollama"):
    tried.write_text(f"{CONFIG}\n[watch.server]\nunit = {unit!r}\nrestart = {list(command)!r}\n")


def test_the_polkit_rule_names_the_one_unit_and_goes_with_the_setting(tried, layout):
    with_restart(tried, "systemctl", "--no-block", "restart", "ollama")
    installed(layout)
    rule = layout.root / "etc/polkit-1/rules.d/50-soakd.rules"
    assert '["ollama.service"].indexOf' in rule.read_text() and '=== "soakd"' in rule.read_text()
    assert "NoNewPrivileges=yes" in layout.on_disk(layout.unit).read_text()

    tried.write_text(CONFIG)
    installed(layout, tried)
    assert not rule.exists()


@pytest.mark.parametrize(
    "command",
    [
        ("sudo", "systemctl", "restart", "ollama"),
        *(("systemctl", "restart", x) for x in ("*", "reboot.target")),
    ],
)
def test_a_restart_that_the_service_should_not_make_is_refused(tried, layout, command):
    with_restart(tried, *command)
    with pytest.raises(SoakdError, match=r"watch\.server\.restart"):
        installed(layout)
    assert not layout.root.exists()


def test_the_urls_of_messages_become_credentials(tried, layout):
    tried.write_text(
        f'{CONFIG}\n[notify]\nurls = ["ntfy://hush-1", "json://127.0.0.1:1/hush-2"]\n'
        'heartbeat_url = "http://127.0.0.1:1/hush-3"\n'
    )
    said = installed(layout)
    holders = [path for path in layout.root.rglob("*") if path.is_file() and "hush" in path.read_text()]
    assert {(path.parent.name, stat.S_IMODE(path.stat().st_mode)) for path in holders} == {
        ("credentials", 0o600)
    }
    notify = NotifyConfig(**tomllib.loads(layout.on_disk(layout.config).read_text())["notify"])
    assert "hush" not in said and len(notify.read_urls()) == 2 and notify.read_heartbeat_url()
