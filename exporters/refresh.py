"""The daemon's analysis child: `python -m soakd.exporters.refresh DATABASE PAGE`.

It replaces the page, and prints an `Assessment` as JSON.
"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.exporters.report import contents, formats
from soakd.health.assessment import Assessment
from soakd.storage.files import private_mode


def write_report(report: contents.Report, page: Path) -> None:
    draft = page.with_name(f"{page.name}.new")
    draft.touch(private_mode())
    draft.write_text(formats.as_html(report, is_served=True), encoding="utf-8")
    draft.replace(page)


def refresh(database: Path, page: Path) -> None:
    report, page_error = contents.build(database, running=True), None
    try:
        write_report(report, page)
    except OSError as error:  # the verdicts are still worth having
        page_error = f"Cannot write the page {page}: {error.strerror}."
    print(json.dumps(asdict(Assessment(report.ts, report.fresh_verdicts, report.problems, page_error))))


if __name__ == "__main__":
    os.nice(10)  # it may outlast its lease, and the owner's work goes first in any case
    try:
        refresh(*map(Path, sys.argv[1:]))
    except SoakdError as error:
        sys.exit(str(error))
