"""The forms that a report can take, and where it goes."""

import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from soakd.daemon.cli.options import output_option
from soakd.exporters.output import replacing
from soakd.storage.files import private_mode


class ReportFormat(StrEnum):
    MD = auto()
    HTML = auto()
    JSON = auto()


FormatOption = Annotated[
    ReportFormat | None,
    typer.Option("--format", case_sensitive=False, help="Default: as --output is named, else md."),
]
OutputOption = Annotated[
    Path | None,
    output_option("Write this file, and not stdout."),
]
TracesOption = Annotated[
    bool,
    typer.Option(
        "--traces", help="Include prompts, replies and the text of notes. The file is then private."
    ),
]
_BY_SUFFIX = {".html": ReportFormat.HTML, ".htm": ReportFormat.HTML, ".json": ReportFormat.JSON}


def chosen_format(given: ReportFormat | None, output: Path | None) -> ReportFormat:
    return given or _BY_SUFFIX.get(output.suffix.lower() if output else "", ReportFormat.MD)


def deliver(text: str, output: Path | None, database: Path, *, is_private: bool = False) -> None:
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    elif output.is_char_device() or output.is_fifo():
        output.write_text(text, "utf-8")
    else:
        with replacing(output, database) as draft:
            if is_private:
                draft.chmod(private_mode())
            draft.write_text(text, "utf-8")
        print(f"Wrote {output}", file=sys.stderr)
