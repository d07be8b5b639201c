"""The manual's recipe for OpenClaw's own search, against the real `openclaw`, in a scratch home."""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
import time
import tomllib
from pathlib import Path

import anyio

from soakd.storage.records import Event, NoteSample, Recall
from tests.support.agents import FakeRound, build
from tests.support.notes import write_note, write_notes

MANUAL = Path(__file__).parents[2] / "docs/memory.md"


def recipe():
    (block,) = (b for b in re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.S) if '"openclaw"' in b)
    (table,) = tomllib.loads(block)["schedules"].values()
    return {key: value for key, value in table.items() if key not in ("workload", "tiers", "every")}


def contents(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


async def play(workload, state):
    before = contents(state)
    await (round := FakeRound(None)).play(workload)
    rows = [row for row in round.records if isinstance(row, Recall)]
    print(
        f"Found {sum(bool(row.retrieved) for row in rows)} of {len(rows)}; changed {changed(state, before)}"
    )
    print(*(row for row in round.records if isinstance(row, NoteSample | Event)), sep="\n", flush=True)


def changed(folder, before):
    return sorted({path.name for path, _ in contents(folder).items() ^ before.items()}) or "nothing"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--notes", type=Path, help="a folder to copy, in the place of invented notes")
    source = parser.parse_args().notes
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"], state = home, Path(home, ".openclaw")
        os.environ.pop("OPENCLAW_STATE_DIR", None)
        notes = state / "workspace/memory"
        shutil.copytree(source, notes) if source else write_notes(notes, time.time(), days=20)
        (state / "openclaw.json").write_text(json.dumps({"memory": {"search": {"provider": "none"}}}))
        subprocess.run(["openclaw", "memory", "index"], check=True)
        workload = build("recall", Path(home), **recipe())
        anyio.run(play, workload, state)
        write_note(notes, time.time())
        anyio.run(play, workload, state)
        before = contents(state)
        subprocess.run(
            [word.replace("{text}", "Notes") for word in recipe()["search"]], check=True, capture_output=True
        )
        print(f"One search without soakd changed {changed(state, before)}")


if __name__ == "__main__":
    main()
