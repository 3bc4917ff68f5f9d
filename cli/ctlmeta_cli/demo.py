"""`ctlmeta demo`."""

import typer

app = typer.Typer()
