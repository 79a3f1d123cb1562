"""Times this checkout's evaluation beside another's, in turns, on the same counts.

    .venv/bin/python -m benchmarks.evaluations_beside OTHER_CHECKOUT [--models 100]

The other checkout must be the older, since it writes the store that both start from. Each daemon
evaluates every 15 seconds of a stepped clock. It first gets five decisions a second for each model,
then 300 in many requests, and last a storm: two groups of every model are refused throughout.
"""

import argparse
import gc
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from benchmarks import fleet
from monitor.config.load import load_settings
from monitor.counting.counts import Facet
from monitor.store.store import Store
from tests.cases.product import ClockedDaemon

FLEETS = {
    "decisions alone": (fleet.PLAIN, [Facet.TOTAL]),
    "all signals": (fleet.FULL, fleet.LEVELS),
}
EVERY = 15
PHASES = {
    "warming up": (12, 1, 75, ()),
    "usual": (60, 1, 75, ()),
    "under load": (4, 45, 100, ()),
    "in a storm": (8, 1, 600, (7, 8)),
}
"""The evaluations, the requests before each, a model's decisions in each, and who is refused."""


def serve(folder, name, models, now):
    """Runs on either checkout's code. For each line of files, prints the CPU seconds."""
    gc.set_threshold(200_000)  # as the `fairmon` command does
    model, facets = FLEETS[name]
    folder, now = Path(folder), int(now)
    daemon = ClockedDaemon(folder, fleet.models_like(model, int(models)), now)
    settings, shared = load_settings(daemon.config), folder.with_name("filled.db")
    if not shared.exists():
        fleet.fill(settings, facets, now)
        shutil.copy(folder / "fairmon.db", shared)
    shutil.copy(shared, folder / "fairmon.db")
    with closing(Store(settings.store)) as store:
        fleet.judge_history(store, settings, now)
    evaluate, roll_up = daemon.start()._jobs
    print("ready", flush=True)
    for line in sys.stdin:
        daemon.now += EVERY
        for file in line.split():
            body = fleet.dated(folder.with_name(file).read_bytes(), daemon.now - EVERY / 2)
            daemon.http.post("/v1/decisions", content=body).raise_for_status()
        began = time.process_time()
        evaluate()
        spent = time.process_time() - began
        roll_up()
        print(spent, flush=True)
    daemon.stop()


def timings(checkouts, name, models):
    """For each phase, its seconds, shaped (evaluation, checkout)."""
    code = f"import runpy, sys; runpy.run_path({__file__!r})['serve'](*sys.argv[1:])"
    now, daemons = int(time.time()), []
    with tempfile.TemporaryDirectory() as home, ExitStack() as running:
        for number, checkout in enumerate(checkouts):
            (folder := Path(home, str(number))).mkdir()
            command = [sys.executable, "-c", code, folder, name, str(models), str(now)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            daemons.append(running.enter_context(subprocess.Popen(command, cwd=checkout, **pipes)))
            assert daemons[-1].stdout.readline() == "ready\n"
        for phase, (evaluations, requests, each, refused) in PHASES.items():
            seconds = []
            for _ in range(evaluations):
                for request in range(requests):
                    body = fleet.undated(each * models, models, refused=refused)
                    Path(home, f"body{request}").write_bytes(body)
                for daemon in daemons:
                    print(*(f"body{one}" for one in range(requests)), file=daemon.stdin, flush=True)
                    seconds.append(float(daemon.stdout.readline()))
            yield phase, np.reshape(seconds, (-1, len(checkouts)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--models", type=int, default=100)
    options = parser.parse_args()
    for name in FLEETS:
        checkouts = [options.other, Path(__file__).parents[1]]
        for phase, seconds in timings(checkouts, name, options.models):
            for figure, (theirs, ours) in (("mean", seconds.mean(0)), ("longest", seconds.max(0))):
                print(f"{name}, {phase}, {figure}: {ours:.2f} s beside {theirs:.2f} s", flush=True)
