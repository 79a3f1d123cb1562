"""`fairmon demo`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 11980,
    fall_after: Annotated[str, typer.Option(help="When the faulty version goes live.")] = "5s",
) -> None:
    """Watch the real daemon catch an incident in simulated traffic. Nothing is kept."""
    from monitor.config.durations import parse_duration
    from monitor.demo.show import run_demo

    run_demo(port, parse_duration(fall_after))
