"""How soon after the daemon's start a model with years of loaded history is judged.

    .venv/bin/python -m benchmarks.replay [--years 3]

The model makes 1,000 decisions a day in three groups and four regions, which are also
intersected. With all signals it has scores, a price, versions, reviews and true outcomes too.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np

from monitor.config.durations import DAY
from tests.cases.logs import decisions
from tests.cases.product import command, model_with

GROUPS = {
    "attributes": [{"field": "group", "reference": "r"}, "region"],
    "intersections": [["group", "region"]],
}
MODELS = {
    "Decisions alone": model_with(**GROUPS),
    "All signals": model_with(
        fields={"score": "score", "version": "version"},
        measures=[{"field": "apr", "better": "lower"}],
        truth={"field": "repaid", "favorable": [1]},
        review={"verdict": {"field": "verdict", "favorable": [1]}},
        **GROUPS,
    ),
}


def history(days):
    log, rng = decisions(days, 1000, start=int(time.time()) - days * DAY), np.random.default_rng(0)
    return log.assign(
        region=rng.choice(["north", "south", "east", "west"], len(log)),
        score=rng.random(len(log)),
        apr=rng.normal(9, 2, len(log)),
        version=(log.ts // (90 * DAY)).astype(str),
        repaid=rng.integers(2, size=len(log)),
        verdict=log.approved ^ (rng.random(len(log)) < 0.1),
    )


def seconds_until_judged(folder, model, log):
    with socket.create_server(("127.0.0.1", 0)) as free:
        listen = f"127.0.0.1:{free.getsockname()[1]}"
    config = folder / "fairmon.yaml"
    settings = {"store": f"sqlite:///{folder}/fairmon.db", "listen": listen, "models": [model]}
    config.write_text(json.dumps(settings))
    log.to_parquet(folder / "history.parquet")
    command("backfill", folder / "history.parquet", "-c", config)
    began = time.monotonic()
    run = [sys.executable, "-m", "monitor", "run", "-c", config]
    with subprocess.Popen(run, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL) as daemon:
        try:
            while time.monotonic() < began + 120:
                time.sleep(0.2)
                with suppress(httpx.TransportError):
                    status = httpx.get(f"http://{listen}/v1/status", trust_env=False).json()
                    if any(model["baseline_version"] for model in status["models"]):
                        return time.monotonic() - began
        finally:
            daemon.terminate()
    return float("inf")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=3)
    log = history(365 * parser.parse_args().years)
    for name, model in MODELS.items():
        with tempfile.TemporaryDirectory(prefix="fairmon-benchmark-") as folder:
            print(f"{name}: {seconds_until_judged(Path(folder), model, log):.1f} s")
