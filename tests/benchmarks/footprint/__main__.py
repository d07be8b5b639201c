"""What soakd costs the machine, and how true its timings are. Exits non-zero if a target is missed."""

import argparse
import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.benchmarks.footprint import cpu, decode, first_token, growth, history

LONG = {"growth": growth, "cpu": cpu}  # side by side: neither is a timing, and one mostly waits
TIMED = {"history": history, "first_token": first_token, "decode": decode}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(LONG | TIMED)}; all by default")
    parser.add_argument("--tasks", type=int, default=60_000, help="in the compressed month")
    parser.add_argument("--minutes", type=float, default=30, help="at the default pace")
    parser.add_argument("--guidellm", default="guidellm", help="its program")
    parser.add_argument("--keep", type=Path, help="a folder in which the simulated histories are kept")
    options = parser.parse_args()
    if unknown := set(options.parts) - {*LONG, *TIMED}:
        parser.error(f"no such part: {', '.join(unknown)}")

    with tempfile.TemporaryDirectory() as scratch:
        options.keep = options.keep or Path(scratch)

        def measure(name):
            if options.parts and name not in options.parts:
                return []
            figures = (LONG | TIMED)[name].measure(Path(scratch, name), options)
            print(f"\n{name} (load average {os.getloadavg()[0]:.1f})", *figures, sep="\n", flush=True)
            return figures

        with ThreadPoolExecutor() as pool:
            parts = [*pool.map(measure, LONG), *map(measure, TIMED)]
    sys.exit(any(figure.holds is False for part in parts for figure in part))


main()
