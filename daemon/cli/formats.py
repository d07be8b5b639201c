"""The forms that a report can take, and where it goes."""

import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from soakd.exporters.output import replacing


class Format(StrEnum):
    MD = auto()
    HTML = auto()
    JSON = auto()


FormatOption = Annotated[
    Format | None,
    typer.Option("--format", case_sensitive=False, help="Default: as --output is named, else md."),
]
OutputOption = Annotated[Path | None, typer.Option("--output", "-o", help="Write this file, and not stdout.")]
_BY_SUFFIX = {".html": Format.HTML, ".htm": Format.HTML, ".json": Format.JSON}


def chosen_format(given: Format | None, output: Path | None) -> Format:
    return given or _BY_SUFFIX.get(output.suffix.lower() if output else "", Format.MD)


def deliver(text: str, output: Path | None, database: Path) -> None:
    if output is None or str(output) == "-":
        sys.stdout.buffer.write(text.encode())
        sys.stdout.flush()
    elif output.is_char_device() or output.is_fifo():
        output.write_text(text, "utf-8")
    else:
        with replacing(output.expanduser(), database) as draft:
            draft.write_text(text, "utf-8")
        print(f"Wrote {output}", file=sys.stderr)
