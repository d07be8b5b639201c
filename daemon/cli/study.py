"""`soakd study`."""

import typer

app = typer.Typer()
