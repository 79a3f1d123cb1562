"""`fairmon report`."""

import typer

app = typer.Typer()
