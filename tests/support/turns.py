"""Turns of two calls, whose figures are easy to work out."""

from soakd.storage.records import Traffic
from soakd.storage.writer import Writer
from tests.support.daemon import empty_database

NOW = 1_800_000_000.0


def turn(ts, waited_s, usd=None, client="opencode", model="tiny", **last):
    half = waited_s / 2
    both = {"gateway": "home", "client": client, "model": model, "turn": round(ts * 1e6)}
    both |= {"waited_s": half, "waits": {"writing": [half]}, "cost_usd": usd}
    return [
        Traffic(ts=ts, step=1, kind="turn", tool_calls=1, **both),
        Traffic(ts=ts + half, step=2, kind="tool", **both | {"tool_calls": 0} | last),
    ]


def stored(folder, rows, whole_rows=10**6):
    (database := folder / "soakd.db").write_bytes(empty_database())
    with Writer(database) as writer:
        writer.write(sorted(rows, key=lambda row: getattr(row, "ts", 0)))
        writer.age_traffic(whole_rows)
    return database
