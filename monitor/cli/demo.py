"""`fairmon demo` and `fairmon sample`."""

from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def demo(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 11980,
    fall_after: Annotated[str, typer.Option(help="When the faulty canary starts.")] = "5s",
) -> None:
    """Watch the real daemon catch a faulty release, and close its incident. Nothing is kept."""
    from monitor.config.durations import parse_duration
    from monitor.demo.show import run_demo

    run_demo(port, parse_duration(fall_after))


@app.command()
def sample() -> None:
    """Print a made-up log of lending decisions as CSV, to try the other commands on."""
    from monitor.demo.sample import sample_log

    print(sample_log(), end="")
