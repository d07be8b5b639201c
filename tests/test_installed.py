"""soakd as people install it: outside the checkout, with only the dependencies that it declares."""

import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from soakd.daemon.install.service import environment
from tests.support import daemon as harness
from tests.support.programs import require

CHECKOUT = Path(__file__).resolve().parents[1]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted work is tested too."""
    folder = tmp_path_factory.mktemp("clone")
    git = [require("git"), "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", folder]
    run(*git, "init")
    run(*git, f"--work-tree={CHECKOUT}", "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=all")
    run(*git, "reset", "--hard")
    return folder


def wheel(clone, folder):
    run(sys.executable, "-P", "-m", "build", "--no-isolation", "--outdir", folder, clone)  # from the sdist
    return next(folder.glob("*.whl"))


def git_url(clone, _):
    return f"git+{clone.as_uri()}"


def install(source, prefix):
    """Offline and quick: the dependencies are links to this environment's, and its pip does the work."""
    venv.create(prefix, symlinks=True)
    packages = prefix / "lib" / environment.PYTHON / "site-packages"
    for needed in environment.distributions():
        for top in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
            if needed.name != "soakd" and not (packages / top).exists():
                (packages / top).symlink_to(needed.locate_file(top))
    flags = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    with_tools = os.environ | {"PYTHONPATH": sysconfig.get_path("purelib")}
    run(prefix / "bin/python", "-P", "-m", "pip", "install", *flags, source, env=with_tools)
    return packages / "soakd"


def shipped(root):
    paths = (path for part in environment.PARTS for path in (root / part).rglob("*"))
    return {path.relative_to(root) for path in paths if path.is_file()}


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_runs_when_installed_from(source, clone, tmp_path, scripted, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    installed = install(source(clone, tmp_path / "dist"), tmp_path / "env")
    assert shipped(installed) == shipped(clone)

    monkeypatch.setattr(harness, "SOAKD", tmp_path / "env/bin/soakd")
    with harness.DaemonProcess(tmp_path / "run") as daemon:
        daemon.forks = False  # a fork would run the checkout's code
        canary = {"workload": "canary", "tiers": ["local"], "every": "1s"}
        daemon.configure(scripted("ollama").tier(), schedules={"canary": canary}).spawn(real_clock=True)
        daemon.wait_until(lambda: daemon.logged("started"), "the daemon to start")
        daemon.wait_for("tasks", outcome="pass")
        assert "soakd_tasks_total" in daemon.scrape()
        daemon.stop()
        assert "canary" in daemon.command("report").stdout
    loaded = run(tmp_path / "env/bin/python", "-c", "import soakd; print(*soakd.__path__)")
    assert loaded.strip() == str(installed)
