"""The releases' files, and the model and the machine that their runs were made on."""

import json
import re
import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

from prometheus_client.parser import text_string_to_metric_families

from tests.support import owner, readers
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


def tables(database):
    listed = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
    names = [row["name"] for row in query(database, listed)]
    return {name: query(database, f"SELECT * FROM {name}") for name in names}


def lost(before, after):
    """The rows, by table, of which some value is no longer there."""
    missing = {}
    for name, rows in before.items():
        old, new = (
            Counter(tuple(row[key] for key in rows[0]) for row in each) for each in (rows, after[name])
        )
        if old - new:
            missing[name] = list(old - new)
    return missing


def last_ts(database):
    return query(database, "SELECT max(ts) AS ts FROM events")[0]["ts"]


def answer(asked):
    """A model that is right about all that it is shown."""
    request = SimpleNamespace(messages=[SimpleNamespace(**message) for message in asked.messages])
    if "spare key" in asked.text or "boiler" in asked.text or "the bins" in asked.text:
        return asked.prompt  # which holds the notes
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


def point_gateway(daemon, server):
    """At the server, in the second release's config. Returns the URL that it will listen on."""
    table, url = owner.gateway_table(server)
    config = (SECOND / "soakd.toml").read_text("utf-8")
    daemon.config.write_text(config.replace("GATEWAY", table["listen"]).replace("SERVER", table["url"]))
    return url


def counters(scrape):
    return {
        f"{sample.name}{{{','.join(map('='.join, sorted(sample.labels.items())))}}}": sample.value
        for family in text_string_to_metric_families(scrape)
        for sample in family.samples
        if family.type == "counter"
    }
