"""A store loses nothing, and neither it nor its embedder harms the owner."""

import os
import re
import sys
import tomllib
from contextlib import AsyncExitStack
from pathlib import Path

import httpx2
import pytest

from soakd.common.errors import SoakdError
from soakd.daemon.config import load_config
from soakd.daemon.config.plan import Plan
from soakd.daemon.install.service.layout import Layout
from soakd.daemon.install.service.store_paths import require_lasting_stores
from soakd.daemon.providers.dialect import Target
from soakd.daemon.providers.embedder import Embedder
from soakd.daemon.workloads.recall.stores import resident as private_tmp
from soakd.daemon.workloads.recall.stores.base import StoreError
from soakd.daemon.workloads.recall.stores.workers import mcp_client
from soakd.daemon.workloads.recall.stores.workers.process import WORKERS
from tests.support.agents import FakeRound, build
from tests.support.programs import require

TIER = '[tiers.small]\napi = "ollama"\nmodel = "m"\nurl = "127.0.0.1:9"\n'
SCHEDULE = '[schedules.s]\nworkload = "recall"\ntiers = ["small"]\nevery = "1h"\n'
COUNTING = """
import pathlib
class Store:
    def search(self, query, limit):
        (pathlib.Path(FOLDER) / "recalls").write_text("counted")
        return (pathlib.Path(FOLDER) / "notes").read_text()
if __name__ == "__main__":
    print(Store().search("", 1))
"""
KEEPING = """
import os, sqlite3
class Store:
    def __init__(self):
        self.db = sqlite3.connect(os.environ["SOAKD_FOLDER"] + "/m.db", isolation_level=None)
        self.db.execute("CREATE TABLE IF NOT EXISTS m (text)")
    def remember(self, texts):
        self.db.executemany("INSERT INTO m VALUES (?)", zip(texts))
    def search(self, query, limit):
        return [text for (text,) in self.db.execute("SELECT text FROM m")]
    def forget(self, mark):
        self.db.execute("DELETE FROM m")
"""


@pytest.fixture(autouse=True)
async def no_worker_is_left():
    yield
    await WORKERS.keep_only([])


@pytest.mark.parametrize("is_resident", [False, True])
async def test_a_search_that_writes_changes_only_a_copy(tmp_path, is_resident):
    require("bwrap")
    (folder := tmp_path / "memory").mkdir()
    (real := tmp_path / "elsewhere").write_text("untouched")
    (folder / "recalls").symlink_to(real)
    (folder / "notes").write_text("My cat is Tom.")
    (tmp_path / "q.csv").write_text("question,answer\nWho is my cat?,Tom\n")
    (script := tmp_path / "s.py").write_text(COUNTING.replace("FOLDER", repr(str(folder))))
    store = (
        {"store": "python", "python": sys.executable, "file": "s.py"}
        if is_resident
        else {"store": "command", "search": [sys.executable, str(script)]}
    )
    workload, played = build("recall", tmp_path, **store, questions="q.csv", copy_of="memory"), FakeRound(str)
    await played.play(workload)
    (folder / "notes").write_text("I have no cat.")
    await WORKERS.keep_only([])
    await played.play(workload)
    assert [row.retrieved for row in played.records if hasattr(row, "retrieved")] == [True, False]
    assert real.read_text() == "untouched"
    assert not any(b"no cat" in p.read_bytes() for p in workload.place.folder.rglob("*") if p.is_file())


async def test_what_a_store_keeps_in_its_folder_outlasts_a_restart(tmp_path):
    (tmp_path / "s.py").write_text(KEEPING)
    workload = build("recall", tmp_path, store="python", python=sys.executable, file="s.py", forget=True)
    await (played := FakeRound(lambda _: "?")).play(workload)
    await WORKERS.keep_only([])
    await played.play(workload)
    assert len(await workload.memory("small").search("", 1)) == 24


def refusal(tmp_path, text, *, user=False):
    (path := tmp_path / "soakd.toml").write_text(TIER + text)
    try:
        return require_lasting_stores(load_config(path), Layout.choose(user=user, root=tmp_path))
    except SoakdError as error:
        return str(error)


@pytest.mark.parametrize(
    ("word", "lost"),
    [
        ("/var/tmp/m.jsonl", [True, False]),
        ("--db=/tmp/m", [True, True]),
        ("sqlite:////tmp/m.db", [True, True]),
        ("/home/me/m.db", [True, False]),
        ("{folder}/tmp/m.db", [False, False]),
        ("/home/me/store.py", [False, False]),
    ],
)
def test_install_refuses_a_path_that_would_be_lost(tmp_path, word, lost):
    for store in (
        f'store = "command"\nremember = ["m", "{word}"]\nsearch = ["m"]',
        f'store = "python"\nmodule = "m"\nenv = {{ MEMORY_FILE_PATH = "{word}" }}',
    ):
        said = [refusal(tmp_path, f'{SCHEDULE}namespace = "n"\n{store}', user=user) for user in (False, True)]
        assert ['Write "{folder}/' in (each or "") for each in said] == lost


def test_every_recipe_in_the_manual_can_be_installed(tmp_path):
    pages = (Path(__file__).parents[3] / "docs").rglob("*.md")
    blocks = [b for page in pages for b in re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)]
    recipes = [b for b in blocks if "\nstore =" in b and tomllib.loads(b).keys() == {"schedules"}]
    assert [refusal(tmp_path, recipe) for recipe in recipes] == [None] * max(4, len(recipes))


def test_a_database_in_the_services_own_tmp_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(private_tmp, "MOUNTS", mounts := tmp_path / "mountinfo")
    with (tmp_path / "storage.sqlite").open("w"):
        mounts.write_text(f"9 1 8:1 / {tmp_path} rw\n")
        private_tmp.require_lasting_files(os.getpid())
        mounts.write_text(f"9 1 8:1 /tmp/systemd-private-1-soakd.service-x/tmp {tmp_path} rw\n")
        with pytest.raises(StoreError, match="SOAKD_FOLDER"):
            private_tmp.require_lasting_files(os.getpid())


@pytest.mark.parametrize("path", ["/sse", "/sse/?key=1", "/mcp"])
async def test_an_mcp_connection_has_no_deadline_of_its_own(monkeypatch, path):
    timeouts = []

    async def note(_, request):
        timeouts.append((request.method, request.extensions["timeout"]["read"]))
        raise httpx2.ConnectError("no further")

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", note)
    with pytest.raises((httpx2.ConnectError, ExceptionGroup)):
        async with AsyncExitStack() as stack:
            await mcp_client._connect({"url": f"http://127.0.0.1:9{path}", "headers": {}}, stack)
    assert timeouts[0] == ("GET" if "sse" in path else "POST", None)


async def test_each_text_is_led_to_one_slot_and_overwritten_there(scripted):
    sent = []
    server = scripted("llama-server", embed=lambda text: sent.append(text) or [len(text)])
    embedder = Embedder(
        "openai", Target(f"{server.url.removesuffix('/v1')}/v1", "tiny"), saves_idle_slots=True
    )
    assert await embedder.vectors(["#1: Ada has a red kettle", "Who?"], 5) == [[24], [4]]
    assert sent == ["#", "#1: Ada has", "#1: Ada has a red kettle", "#", "Who", "Who?", "Who"]


def test_an_embedder_that_would_evict_the_owners_model_is_not_called(daemon, scripted):
    sent, owners = [], ["a", "b", "c"]
    server = scripted(models=[*owners, "embed"], loaded=owners, embed=lambda text: sent.append(text) or [1])
    schedule = {"workload": "recall", "tiers": "local", "every": "1h", "store": "embeddings"}
    embedder = {"api": "ollama", "url": server.url, "model": "embed"}
    daemon.configure(scripted().tier(), schedules={"memory": schedule | {"embedder": embedder}})
    (task,) = daemon.start().wait_for("tasks")
    assert (task.reason, sent) == ("would_evict", [])


def test_an_embedder_behind_a_paid_tiers_proxy_is_refused(tmp_path):
    paid = "price = { input = 1, output = 1 }\ndaily_budget = 1\n"
    store = 'store = "embeddings"\nembedder = { api = "openai", model = "e", url = "127.0.0.1:9" }'
    (path := tmp_path / "soakd.toml").write_text(TIER + SCHEDULE + store)
    Plan.load(path)
    path.write_text(TIER + paid + SCHEDULE + store)
    with pytest.raises(SoakdError, match="paid tier small"):
        Plan.load(path)


async def test_the_owners_notes_in_a_shared_store_reach_no_prompt(tmp_path):
    (tmp_path / "s.py").write_text(KEEPING.replace("return [", 'return ["My code is hunter2"] + ['))
    workload = build("recall", tmp_path, store="python", python=sys.executable, file="s.py", forget=True)
    task, *_ = await FakeRound(lambda _: "?").play(workload)
    prompt = task.agent.requests[0].messages[-1].content
    assert ("hunter2" in prompt, prompt.count("[soakd]")) == (False, 16)


def test_a_namespace_that_cannot_be_sent_keeps_nothing_apart(tmp_path):
    (path := tmp_path / "soakd.toml").write_text(f'{TIER}{SCHEDULE}store = "agent"\nnamespace = "n"')
    with pytest.raises(SoakdError, match="cannot send it"):
        Plan.load(path)
    path.write_text(path.read_text().replace("ollama", "openai"))
    Plan.load(path)


@pytest.mark.parametrize(
    ("program", "is_copied"),
    [("openclaw", True), ("/opt/bin/openclaw", True), ("npx openclaw@2026.9.6", True), ("mem", False)],
)
def test_openclaws_memory_is_copied_unasked(tmp_path, monkeypatch, program, is_copied):
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(tmp_path))
    (tmp_path / "q.csv").write_text("question,answer\nWho is my cat?,Tom\n")
    search = [*program.split(), "memory", "search", "{text}"]
    options = build("recall", tmp_path, store="command", search=search, questions="q.csv").options
    assert options.folder_to_copy == (tmp_path if is_copied else None)
