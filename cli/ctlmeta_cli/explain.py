"""`ctlmeta explain`."""

import typer

app = typer.Typer()
