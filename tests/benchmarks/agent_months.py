"""How often healthy months of an agent open an incident, and how soon and how rightly a fault is told.

The months are simulated, from the sizes and times of real calls: FILE is a gzipped CSV with the columns
trace, t, system_tokens, tool_tokens, prompt_tokens, repeated_tokens, output_tokens, after_tool, stop and
api_s. Each is judged when the daemon would judge it: hourly, and when its tripwire asks.
"""

import argparse
import itertools
import math
import random
import statistics
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from soakd.analysis.signals import traffic, turns
from soakd.daemon.demo.owner import UsualCall
from soakd.daemon.runtime.monitor.tripwire import Tripwire
from tests.support.agent_months import Month, beats, history_of, incidents, read_conversations
from tests.support.runs import DAY, HOUR, START

TOLD_WITHIN, TRIPLED = 30, 3
# Each fault's conditions, and the words that name its cause.
FAULTS = {
    "A slower server": (lambda chance: {"slowdown": chance.uniform(3, 8)}, "the server is slower"),
    "A clock in the prompt": (lambda _: {"has_clock": True}, "system prompt changes"),
    "No prompt cache": (lambda _: {"has_cache": False}, "did not reuse"),
    "A keep-alive of 0": (lambda _: {"keep_alive_s": 0}, "loading tiny"),
    "A client that hogs the server": (lambda _: {}, "a call by hog"),
    "A third of the tool calls break": (lambda _: {"flaw_share": 1 / 3}, "plain text"),
}


def looks(rows, start, end):
    """When the analysis runs, leaving out the hours with no call."""
    wire, times = Tripwire(), set()
    for row in rows:
        ended = row.ts + row.total_s
        times |= {START + math.ceil((ended - START) / HOUR) * HOUR, *[ended + 5] * wire.is_tripped_by(row)}
    return sorted(ts for ts in times if start <= ts < end)


def stored(rows):
    with tempfile.TemporaryDirectory() as folder:
        return history_of(Path(folder), rows)


def false_alarm(seed, conversations):
    """The signals on single calls move by the day, so they are judged twice a day."""
    rows = Month(seed, conversations).rows()
    history, daily = stored(rows), 0
    for ts in (times := looks(rows, START, math.inf)):
        daily, families = (ts, (turns, traffic)) if ts > daily + DAY / 2 else (daily, (turns,))
        if found := incidents(history.until(ts), families):
            return rows, len(times), f"day {(ts - START) / DAY:.1f}: {found[0].title}. {found[0].explanation}"
    return rows, len(times), None


def faulty_month(seed, conversations, name):
    chance = random.Random(seed)
    month = Month(seed, conversations, onset=chance.uniform(4, 18), fault=FAULTS[name][0](chance))
    if "hogs" in name:
        step = UsualCall(
            gap_s=1,
            after_tool=False,
            new_tokens=4000,
            output_tokens=chance.randint(1000, 3000),
            asks_tool=False,
        )
        healthy = replace(month.healthy, makes_titles=False, flaw_share=0)
        hog = replace(month.new_agent("hog"), conditions=lambda _: healthy)
        month.others.append(_without_rest(hog, month.onset_ts, step))
    return month


def _without_rest(agent, ts, step):
    while True:
        for call in beats(agent, [ts], [step]):
            yield call
            ts = call.ts + call.total_s


def first_turns(rows, since):
    own = [row for row in rows if row.client == "butler" and row.turn]
    chosen = set(sorted({row.turn for row in own if row.turn >= since * 1e6})[: TOLD_WITHIN + 1])
    return [row for row in own if row.turn in chosen]


def wait_for_a_call(rows):
    return sum(row.waited_s for row in rows) / len(rows)


def telling(seed, conversations, name):
    """The turns until it is told, and whether rightly. None if the fault does not triple the wait."""
    month = faulty_month(seed, conversations, name)
    month.days = min(30, (month.onset_ts - START) / DAY + 8)
    rows = month.rows()
    after = first_turns(rows, month.onset_ts)
    starts = sorted({row.turn / 1e6 for row in after})
    if len(starts) <= TOLD_WITHIN:
        return None
    if "break" not in name:
        twin = Month(seed, conversations)
        twin.days = month.days
        if wait_for_a_call(after) < TRIPLED * wait_for_a_call(
            first_turns(twin.rows(), month.onset_ts) or after
        ):
            return None
    history = stored(rows)
    for ts in looks(rows, month.onset_ts, starts[-1]):
        found = [each for each in incidents(history.until(ts), (turns,)) if "butler on" in each.title]
        if found:
            return (
                int(np.searchsorted(starts, ts)),
                len(found) == 1 and FAULTS[name][1] in found[0].title,
                found[0].title,
            )
    return math.inf, False, "not told"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--healthy", type=int, default=100, help="months")
    parser.add_argument("--faulty", type=int, default=20, help="months for each fault")
    parser.add_argument("--seed", type=int, default=100_000, help="the first")
    parser.add_argument("--only", default="", help="the faults with this in their name")
    options = parser.parse_args()
    conversations, counts = read_conversations(options.file), Counter()
    for seed in range(options.seed, options.seed + options.healthy):
        rows, looked, alarm = false_alarm(seed, conversations)
        counts.update(alarms=bool(alarm), looks=looked, turns=sum(row.step == 1 for row in rows))
        if alarm:
            print(f"seed {seed}, {alarm}", flush=True)
    if options.healthy:
        means = (
            f"{counts['turns'] / options.healthy:.0f} turns and {counts['looks'] / options.healthy:.0f} looks"
        )
        print(
            f"{counts['alarms']} of {options.healthy} healthy months opened an incident; each had {means}.\n"
        )
    print(f"| Fault | Months | Told within {TOLD_WITHIN} turns | With the right cause | Median turns |")
    print("|---|--:|--:|--:|--:|")
    for name in filter(lambda name: options.only in name, FAULTS):
        seeds = range(options.seed, options.seed + 6 * options.faulty)
        tried = ((seed, found) for seed in seeds if (found := telling(seed, conversations, name)))
        months = dict(itertools.islice(tried, options.faulty))
        told, right, _ = zip(*months.values(), strict=True) if months else ([math.nan], [], [])
        cells = len(months), sum(map(math.isfinite, told)), sum(right), statistics.median(told)
        print(f"| {name} | {' | '.join(f'{each:g}' for each in cells)} |", flush=True)
        for seed, (_, is_right, title) in months.items():
            if not is_right:
                print(f"  seed {seed}: {title}")


if __name__ == "__main__":
    main()
