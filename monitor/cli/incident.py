"""`fairmon incident`."""

import typer

app = typer.Typer()
