"""Times this checkout's evaluation beside another's, in turns, on the same counts.

    .venv/bin/python -m benchmarks.evaluations_beside OTHER_CHECKOUT [--models 100]

The other checkout must be the older, since it writes the store that both start from. Each daemon
gets five decisions a second for each model, and evaluates every 15 seconds of a stepped clock.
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
EVERY, EACH = 15, 75
WARM_UP, TIMED = 12, 60


def serve(folder, name, models, now):
    """Runs on either checkout's code. For each file that it is told, prints the CPU seconds."""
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
        body = fleet.dated(Path(line.strip()).read_bytes(), daemon.now + EVERY / 2)
        daemon.now += EVERY
        daemon.http.post("/v1/decisions", content=body).raise_for_status()
        began = time.process_time()
        evaluate()
        spent = time.process_time() - began
        roll_up()
        print(spent, flush=True)
    daemon.stop()


def timings(checkouts, name, models):
    """Shaped (evaluation, checkout)."""
    code = f"import runpy, sys; runpy.run_path({__file__!r})['serve'](*sys.argv[1:])"
    now, daemons, seconds = int(time.time()), [], []
    with tempfile.TemporaryDirectory() as home, ExitStack() as running:
        for number, checkout in enumerate(checkouts):
            (folder := Path(home, str(number))).mkdir()
            command = [sys.executable, "-c", code, folder, name, str(models), str(now)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            daemons.append(running.enter_context(subprocess.Popen(command, cwd=checkout, **pipes)))
            assert daemons[-1].stdout.readline() == "ready\n"
        for _ in range(WARM_UP + TIMED):
            (body := Path(home, "body")).write_bytes(fleet.undated(EACH * models, models))
            for daemon in daemons:
                print(body, file=daemon.stdin, flush=True)
                seconds.append(float(daemon.stdout.readline()))
    return np.reshape(seconds, (-1, len(checkouts)))[WARM_UP:]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("--models", type=int, default=100)
    options = parser.parse_args()
    for name in FLEETS:
        seconds = timings([options.other, Path(__file__).parents[1]], name, options.models)
        theirs, ours = 1000 * seconds.mean(0) / options.models
        print(f"{name}: {ours:.2f} ms a model, beside {theirs:.2f}: {theirs / ours:.2f} times")
