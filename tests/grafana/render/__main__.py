"""Draws the dashboards with Grafana's own libraries, in Chromium, and fails on any error.

With no arguments it backfills the demo month into Prometheus, and draws it on day one, at its end, and
five days after. The pictures go to build/dashboards/.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from soakd.common.units import DAY
from soakd.exporters.metrics.backfill import DEFAULT_INSTANCE
from tests.grafana.render.drawing import build, draw
from tests.support.browser import chromium
from tests.support.daemon import SOAKD
from tests.support.prometheus import DASHBOARDS, Server, import_blocks, prometheus

PICTURES = Path("build/dashboards")
MOMENTS = ("day-one", "end", "dead")


def backfilled(stack, database):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    if not database:
        subprocess.run([SOAKD, "demo", "--database", database := folder / "demo.db"], check=True)
    export = ["export", "openmetrics", "--database", database, "--instance", DEFAULT_INSTANCE]
    subprocess.run([SOAKD, *export, "--output", history := folder / "history.om"], check=True)
    import_blocks(history, folder)
    return stack.enter_context(prometheus(folder))


def time_ranges(server, days):
    first, last = (
        server.query(f"last_over_time(soakd_{end}_sample_timestamp_seconds[90d])")[0].last
        for end in ("first", "last")
    )
    ends = dict(zip(MOMENTS, (min(first + DAY / 2, last), last + 60, last + 5 * DAY), strict=True))
    return {moment: (end - days * DAY, end) for moment, end in ends.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--database", type=Path, help="draw this one")
    source.add_argument("--prometheus", metavar="URL", help="draw what this one holds")
    parser.add_argument("--only", nargs="+", choices=DASHBOARDS, default=DASHBOARDS)
    parser.add_argument("--at", nargs="+", choices=MOMENTS, default=MOMENTS)
    parser.add_argument("--days", type=float, default=14)
    parser.add_argument("--width", type=int, default=1366)
    parser.add_argument("--tier", default="$__all")
    options = parser.parse_args()
    PICTURES.mkdir(parents=True, exist_ok=True)
    build()
    failures = []
    with ExitStack() as stack:
        server = Server(options.prometheus) if options.prometheus else backfilled(stack, options.database)
        browser, ranges = stack.enter_context(chromium()), time_ranges(server, options.days)
        for name in options.only:
            for moment in options.at:
                path = PICTURES / f"{name}-{moment}.png"
                errors = draw(browser, server, name, ranges[moment], path, options.width, options.tier)
                print(path, *errors, sep="\n  ", flush=True)
                failures += errors
    sys.exit(f"{len(failures)} errors." if failures else 0)


if __name__ == "__main__":
    main()
