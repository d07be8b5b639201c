"""Every test gets its own user folders and an environment without the developer's settings or keys."""

import gc
import os
import re

import hypothesis
import platformdirs
import psutil
import pytest

from soakd.daemon.sandbox import bubblewrap
from tests.support.daemon import DaemonProcess
from tests.support.scripted import ScriptedServer

REAL_MODELS = os.environ.get("SOAKD_MODELS") or str(platformdirs.user_cache_path("soakd") / "models")
_FOREIGN = re.compile(
    r"(SOAKD|OLLAMA|LLAMA_ARG|WATCHDOG|SUDO|OPENCLAW|OPENCODE)_.*|.*_(API_KEY|BASE_URL)|"
    r".*_DIRECTORY|NOTIFY_SOCKET|(FORCE|NO)_COLOR"
)
_LONGEST_FIRST = (
    "/test_backfilled_month.py",
    "/test_gateways.py",
    "/test_browser.py",
    "/test_install",
    "/test_privacy.py",
    "tests/daemon/",
    "tests/release/",
    "tests/grafana/",
    "tests/snapshots/",
)

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=50,
    deadline=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow, hypothesis.HealthCheck.function_scoped_fixture],
)
hypothesis.settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--refresh-snapshots", action="store_true", help="rewrite the files in tests/snapshots")


def pytest_collection_modifyitems(items):
    """The long files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: [part not in item.nodeid for part in _LONGEST_FIRST])


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through every module


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """More workers than cores, since a test of the daemon spends much of its time waiting."""
    usable = getattr(psutil.Process(), "cpu_affinity", None)
    return 2 + (len(usable()) if usable else psutil.cpu_count())


def _isolate(patch, home):
    for name in filter(_FOREIGN.fullmatch, list(os.environ)):
        patch.delenv(name)
    for kind in ("CONFIG", "DATA", "STATE", "CACHE"):
        patch.setenv(f"XDG_{kind}_HOME", str(home / kind.lower()))
    patch.setenv("HERMES_HOME", str(home / "hermes"))
    patch.setenv("OPENCLAW_STATE_DIR", str(home / "openclaw"))


@pytest.fixture(scope="session", autouse=True)
def _isolated_session(tmp_path_factory):
    """For fixtures that outlive one test."""
    with pytest.MonkeyPatch.context() as patch:
        # Playwright finds its browser through the cache folder.
        browsers = os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or platformdirs.user_cache_dir("ms-playwright")
        patch.setenv("PLAYWRIGHT_BROWSERS_PATH", browsers)
        patch.setenv("OPENBLAS_NUM_THREADS", "1")
        patch.setattr(DaemonProcess, "forks", True)
        # As root, all sandboxes of one user share the process limit, so each worker takes its own user.
        patch.setattr(bubblewrap, "_SPARE_USER", 61_000 + os.getpid() % 4000)
        _isolate(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def home(_isolated_session, tmp_path_factory, monkeypatch):
    """Holds this test's `config`, `data`, `state` and `cache` folders."""
    folder = tmp_path_factory.mktemp("home")
    _isolate(monkeypatch, folder)
    return folder


@pytest.fixture
def real_models(home, monkeypatch):
    """Uses the developer's model folder, so that a model is downloaded once."""
    monkeypatch.setenv("SOAKD_MODELS", REAL_MODELS)


@pytest.fixture
def scripted():
    """Starts a `ScriptedServer` from the same arguments, and stops it after the test."""
    servers = []

    def start(*args, **settings):
        servers.append(ScriptedServer(*args, **settings).start())
        return servers[-1]

    yield start
    for server in servers:
        server.stop()
