"""`soakd backup`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from soakd.daemon.cli.options import ConfigOption, DatabaseOption, database_path, output_option
from soakd.daemon.runtime.control.channel import borrowed_lease
from soakd.exporters.backups.archive import write_backup

app = typer.Typer()

_OUTPUT_HELP = "The file to write, or a folder for a dated one. Default: this folder."


@app.command()
def backup(
    output: Annotated[Path | None, output_option(_OUTPUT_HELP)] = None,
    config: ConfigOption = None,
    database: DatabaseOption = None,
) -> None:
    """Write the database, memory stores, conversations and studies to one file, even during a run."""
    source, output = database_path(config, database), output or Path()
    if output.is_dir():
        output /= time.strftime("soakd-%Y%m%d-%H%M%S.zip")
    with borrowed_lease(source, ""):  # or the copying would slow a timed call
        write_backup(source, output)
    print(f"Wrote {output} ({output.stat().st_size / 1e6:.1f} MB). `soakd restore` puts it back.")
