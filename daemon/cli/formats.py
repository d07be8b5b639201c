"""The forms that a report can take."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer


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
