"""The release's files, and the model and the machine that its run was made on."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from tests.support import readers
from tests.support.daemon import DaemonProcess
from tests.support.scripted_host import Host

RELEASE = Path(__file__).with_name("0.1.0")
SECOND = Path(__file__).with_name("0.1.0-second")


def recorded(name, release=RELEASE):
    return json.loads((release / name).read_text("utf-8"))


def copy(folder, release=RELEASE):
    """Even a reader leaves files beside a database, so the release's own is never opened."""
    shutil.copytree(release, folder, dirs_exist_ok=True)
    return folder


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(sql)]


def last_ts(database):
    return query(database, "SELECT max(ts) AS ts FROM events")[0]["ts"]


def answer(asked):
    """A model that is right about all that it is shown."""
    request = SimpleNamespace(messages=[SimpleNamespace(**message) for message in asked.messages])
    if "from the notes" in asked.text:
        return readers.recall_reader(request)
    if "good memory" in asked.text:
        return readers.conversation_partner(request)
    return readers.triager(request) if re.search(r"my name is", asked.prompt) else asked.prompt


def daemon_in(folder, server):
    """The daemon of a folder that holds the release's config. Nothing of the real host is sampled."""
    host = Host(folder / "host")
    host.write(
        {
            "proc/meminfo": "MemTotal: 8388608 kB\nMemAvailable: 4194304 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB",
            "proc/sys/kernel/osrelease": "6.1.0",
            "proc/sys/kernel/random/boot_id": "boot",
        }
    )
    host.run(100, "ollama serve", unit="ollama.service")
    host.run(101, "ollama runner --model tiny", parent=100, anon=2**20, unit="ollama.service")
    daemon = DaemonProcess(folder)
    daemon.environment["OLLAMA_HOST"] = server.url
    return daemon


def counters(scrape):
    return {
        f"{sample.name}{{{','.join(map('='.join, sorted(sample.labels.items())))}}}": sample.value
        for family in text_string_to_metric_families(scrape)
        for sample in family.samples
        if family.type == "counter"
    }
