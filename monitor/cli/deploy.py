"""`fairmon deploy`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command()
def deploy(
    folder: Annotated[Path, typer.Argument(help="Where to write the files.")],
    config: Annotated[
        Path | None, typer.Option("--config", "-c", help="Write a route for each of its owners.")
    ] = None,
    url: Annotated[
        str, typer.Option(help="Where a browser reaches fairmon. Alerts link to it.")
    ] = "http://127.0.0.1:11980",
    runbook_url: Annotated[
        str | None, typer.Option(help="Your own copy of the runbook. Default: fairmon's /runbook.")
    ] = None,
    grafana_url: Annotated[
        str | None, typer.Option(help="Where a browser reaches Grafana. Alerts link to it too.")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option(help="Where the manifests will be applied. Their rules watch it alone."),
    ] = None,
    prometheus_release: Annotated[
        str, typer.Option(help="The Helm release of kube-prometheus-stack, which selects by it.")
    ] = "kube-prometheus-stack",
    force: Annotated[bool, typer.Option("--force", help="Replace files that differ.")] = False,
) -> None:
    """Write out alert rules, routes, dashboards, a Helm chart, manifests and a systemd unit."""
    from monitor.config.load import load_settings
    from monitor.export.deployment import deployment_files, write_files

    settings = load_settings(config) if config else None
    owners = list(dict.fromkeys(settings.owners.values())) if settings else None
    grafana_url = grafana_url or (settings.grafana_url if settings else None)
    files = deployment_files(url, runbook_url, namespace, prometheus_release, owners, grafana_url)
    write_files(files, folder, force)
    for name in files:
        print(folder / name)
