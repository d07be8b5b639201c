"""Replaces the stored report, and prints an `Assessment` as JSON: `python -m … DATABASE REPORT`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.support.children import give_way


def main(database: Path, page: Path) -> None:
    give_way()  # it may outlast its lease, and the owner's work goes first in any case
    from soakd.exporters.report import contents, formats  # once it has given way, since these are large
    from soakd.health.state import Assessment

    report, page_error = contents.build(database, running=True), None
    try:
        formats.store_for_the_page(report, page)
    except OSError as error:  # the verdicts are still worth having
        page_error = f"Cannot write the page {page}: {error.strerror}."
    found = Assessment(report.now.ts, report.fresh_verdicts, report.problems, page_error, report.fresh_advice)
    print(json.dumps(asdict(found)))


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except SoakdError as error:
        sys.exit(str(error))
