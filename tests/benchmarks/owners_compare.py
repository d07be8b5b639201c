"""How often `compare --at` finds the owner's calls better or worse, in simulated weeks of real work."""

import argparse
from collections import Counter
from pathlib import Path

from soakd.analysis.studies.owners_side import client_changes
from soakd.analysis.studies.upgrade import Sides, compare_sides
from tests.support.agent_months import Month, read_conversations

CHANGES = {
    "None": {},
    "The server is 1.5 times as slow": {"slowdown": 1.5},
    "The cache is lost": {"has_cache": False},
    "A third of the tool calls break": {"flaw_share": 1 / 3},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="calls.csv.gz, as for bench-agent_months")
    parser.add_argument("--weeks", type=int, default=60)
    options = parser.parse_args()
    conversations = read_conversations(options.file)
    print("| Change | Weeks with figures | Worse | Better | In doubt |\n|---|--:|--:|--:|--:|")
    for name, fault in CHANGES.items():
        counts = Counter()
        for seed in range(options.weeks):
            week = Month(seed, conversations, days=6, onset=3, fault=fault)
            calls = [call for call in week.rows() if call.turn]
            before = [call for call in calls if call.ts < week.onset_ts]
            clients = client_changes(before[-2000:], calls[len(before) :][:2000])
            found = compare_sides(Sides(old=[], new=[], controls=frozenset(), clients=clients))
            if any(each.contrast for each in found.figures):
                worse, better = (bool(found.standing(word)) for word in ("worse", "better"))
                doubt = any(each.client and each.is_in_doubt for each in found.figures)
                counts.update(weeks=1, worse=worse, better=better and not worse, doubt=doubt and not worse)
        print(f"| {name} | {' | '.join(str(int(count)) for count in counts.values())} |", flush=True)


if __name__ == "__main__":
    main()
