"""Counts the history for the metrics. Each line of input allows a moment's work, and gets a line back.

That line is empty until the last, which has the totals. The child ends with its input.
"""

import json
import sys
import time
from pathlib import Path

from soakd.daemon.support.children import give_way
from soakd.exporters.metrics import catalog
from soakd.exporters.metrics.totals import HistoryCount
from soakd.storage.connection import keeping_a_reader
from soakd.storage.replay import Position

SLICE_S = 0.5


def main(database: Path, rowids: dict[str, int], names: list[str]) -> None:
    families = [family for family in catalog.FAMILIES if family.name in names]
    with keeping_a_reader(database):
        count = HistoryCount(database, families, Position(rowids))
        while sys.stdin.readline():
            ends = time.monotonic() + SLICE_S
            is_unfinished = any(time.monotonic() > ends for _ in count.steps())
            print("" if is_unfinished else json.dumps(count.finish()), flush=True)


if __name__ == "__main__":
    give_way()
    main(Path(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
