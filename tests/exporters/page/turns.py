"""Turns whose waits are round numbers."""

from soakd.storage.records import Traffic
from tests.support.runs import HOUR, day

SLOW_TURN_TS = day(5) + 19 * HOUR  # 21 Jan 03:00 UTC


def usual_turn(ts, client="assistant"):
    """Of 10 s."""
    return _turn(
        ts, client, [{"reading": [1], "writing": [3]}, {"tools": [2], "reading": [1], "writing": [3]}]
    )


def slow_turn(ts, client="assistant"):
    """Of 140 s. It does not finish, and its last call has no price."""
    waits = [
        {"queue": [8, "title"], "load": [20, "keep_alive"], "reading": [1], "writing": [1]},
        {"tools": [5], "reading": [1], "system_changed": [90, "clock", 1000], "writing": [2]},
        {"tools": [2], "abandoned": [10, "cancelled"]},
    ]
    calls = _turn(ts, client, waits)
    calls[-1].error, calls[-1].cost_usd = "cancelled", None
    return calls


def _turn(ts, client, waits):
    calls, start = [], ts
    for step, own in enumerate(waits, 1):
        waited_s, gap_s = sum(entry[0] for entry in own.values()), own.get("tools", [0])[0]
        calls.append(
            Traffic(
                ts=start + gap_s,
                gateway="home",
                client=client,
                model="model-a",
                id=round(start),
                turn=round(ts * 1e6),
                step=step,
                kind="turn" if step == 1 else "tool",
                tool_calls=int(step < len(waits)),
                total_s=waited_s - gap_s,
                cost_usd=0.01,
                system_chars=4000,
                tools_chars=4000,
                history_chars=2000,
                waited_s=waited_s,
                waits=own,
            )
        )
        start += waited_s
    return calls
