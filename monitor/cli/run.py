"""`fairmon run`."""

import typer

from monitor.cli.options import ConfigOption

app = typer.Typer()


@app.command()
def run(config: ConfigOption) -> None:
    """Run the daemon. SIGTERM stops it, and SIGHUP reloads the settings."""
    from monitor.daemon.process import serve

    serve(config)
