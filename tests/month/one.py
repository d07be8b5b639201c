"""Plays one month in this process, and writes what came of it to `result.json` in its folder."""

import argparse
import gc
import hashlib
import json
import os
import re
import shutil
import time
from contextlib import closing
from pathlib import Path

from soakd.common.units import DAY, parse_duration
from soakd.storage.connection import connect_as_stored
from tests.month.__main__ import RESULT
from tests.month.faults import FAULTS
from tests.month.plan import plan_of
from tests.month.world import World
from tests.support.agent_months import read_conversations

_cpu_s = time.process_time
_AFTERMATH_S = DAY  # in which an incident may still be a mended fault's


def _outcome(world):
    told, was_open = [], {}
    for at_s, message in world.messages:
        for incident in message["incidents"]:
            is_open, before = incident["closed_ts"] is None, was_open.get(incident["id"])
            if before is None or (is_open and not before):
                told.append((at_s, is_open, f"{incident['title']}. {incident['advice']}"))
            was_open[incident["id"]] = is_open
    faults = []
    for episode in world.episodes:
        own = [
            (at_s, said)
            for at_s, is_open, said in told
            if is_open and episode.began_s <= at_s <= episode.ended_s
        ]
        faults.append(
            {
                "name": episode.fault.name,
                "day": episode.began_s / DAY,
                "after_s": own[0][0] - episode.began_s if own else None,
                "turns": episode.turns,
                "is_right": any(
                    re.search(episode.fault.cause, said) for at_s, said in own if at_s == own[0][0]
                ),
                "said": [said for _, said in own],
            }
        )
    unprovoked = [
        f"day {at_s / DAY:.1f}: {said}"
        for at_s, _, said in told
        if not any(each.began_s <= at_s <= each.ended_s + _AFTERMATH_S for each in world.episodes)
    ]
    return {"faults": faults, "false_alarms": unprovoked}


def _digest(database):
    """Of what was measured and concluded. A replay gives the same."""
    with closing(connect_as_stored(database)) as connection:
        tables = ("tasks", "calls", "traffic", "recalls", "verdicts", "investigations")
        rows = [connection.execute(f"SELECT * FROM {table}").fetchall() for table in tables]
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int)
    parser.add_argument("folder", type=Path, help="is emptied first")
    parser.add_argument(
        "--calls", type=Path, help="real calls' sizes and times. Without it, they are made up"
    )
    parser.add_argument("--faulty", action="store_true")
    parser.add_argument(
        "--only", nargs="*", default=(), help="these faults, by part of their names, and soon"
    )
    parser.add_argument("--days", type=float, default=30)
    parser.add_argument("--analysis-every", type=parse_duration, default="1h")
    options = parser.parse_args()
    assert os.environ.get("PYTHONHASHSEED") == "0", "a replay needs PYTHONHASHSEED=0"
    shutil.rmtree(options.folder, ignore_errors=True)
    options.folder.mkdir(parents=True)
    chosen = [next(fault for fault in FAULTS if part in fault.name) for part in options.only]
    plan = plan_of(
        options.seed,
        is_faulty=options.faulty,
        days=options.days,
        analysis_s=options.analysis_every,
        chosen=chosen,
    )
    world = World(plan, options.folder.resolve(), options.calls and read_conversations(options.calls))
    gc.freeze()
    gc.set_threshold(50_000)
    world.run()
    result = _outcome(world) | {
        "breaches": world.invariants.breaches,
        "checked": world.invariants.checked,
        "rows": {kind.__name__: count for kind, count in world.committed.items()},
        "analyses": world.analyses,
        "digest": _digest(world.database),
        "cpu_s": _cpu_s(),
    }
    text = json.dumps(result, indent=1, ensure_ascii=False).replace(str(world.folder), "FOLDER")
    (options.folder / RESULT).write_text(text)


if __name__ == "__main__":
    main()
    os._exit(0)  # what was killed must not wake to clean up
