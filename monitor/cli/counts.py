"""`fairmon counts`."""

import typer

app = typer.Typer()
