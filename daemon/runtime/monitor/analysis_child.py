"""Replaces the stored report, and prints an `Assessment` as JSON: `python -m … DATABASE REPORT`."""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from soakd.common.errors import SoakdError
from soakd.daemon.support.children import give_way
from soakd.storage.files import private_mode


def main(database: Path, page: Path) -> None:
    give_way()  # it may outlast its lease, and the owner's work goes first in any case
    from soakd.exporters.report import contents, formats  # once it has given way, since these are large
    from soakd.health.state import Assessment

    report, page_error = contents.build(database, running=True), None
    try:
        _replace(page, formats.as_html(report, is_served=True))
    except OSError as error:  # the verdicts are still worth having
        page_error = f"Cannot write the page {page}: {error.strerror}."
    print(json.dumps(asdict(Assessment(report.ts, report.fresh_verdicts, report.problems, page_error))))


def _replace(page: Path, html: str) -> None:
    draft = page.with_name(f"{page.name}.new")
    draft.touch(private_mode())
    draft.write_text(html, encoding="utf-8")
    draft.replace(page)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except SoakdError as error:
        sys.exit(str(error))
