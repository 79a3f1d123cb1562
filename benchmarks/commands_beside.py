"""Times requests, an audit and backtests beside another checkout's, in turns, in CPU seconds.

    .venv/bin/python -m benchmarks.commands_beside OTHER_CHECKOUT LOGS

LOGS is a folder as for `benchmarks.field`. Each of its logs of three years or more is backtested
whole, with default settings. Start-up is the backtest of twenty rows.
"""

import argparse
import asyncio
import compileall
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import MODEL, as_messages, cost_so_far, decisions, run
from benchmarks.posts import post_all
from tests.services.daemon import Fairmon

ROUNDS = 3
OF_LOGS = {
    "name": "log",
    "fields": {"time": "time", "count": "n"},
    "outcome": {"field": "outcome", "favorable": [1]},
    "attributes": ["group"],
}


def in_turns(checkouts, work):
    """The least of some rounds, for each checkout."""
    seconds = []
    for checkout in checkouts * ROUNDS:
        os.environ["PYTHONPATH"] = str(checkout)
        seconds.append(work())
    return np.reshape(seconds, (ROUNDS, -1)).min(0)


def command(*arguments):
    return run(sys.executable, "-P", "-m", "monitor", *arguments).cpu_seconds


def requests(folder):
    bodies = as_messages(decisions(2000, seconds=60))
    settings = {"models": [MODEL], "evaluate_every": "1h"}
    with Fairmon(Path(tempfile.mkdtemp(dir=folder)), settings, cwd=folder) as daemon:
        asyncio.run(post_all(daemon.address, bodies[:1000], 1))
        before = cost_so_far(daemon.process.pid).cpu_seconds
        asyncio.run(post_all(daemon.address, bodies[1000:], 1))
        return cost_so_far(daemon.process.pid).cpu_seconds - before


def long_logs(folder):
    for path in sorted(folder.glob("*.csv.gz")):
        log = pd.read_csv(path, parse_dates=["time"])
        if log.time.max() - log.time.min() >= pd.Timedelta(days=3 * 365 - 1):
            refused = log.assign(outcome=0, n=log.n - log.favorable)
            rows = pd.concat([log.assign(outcome=1, n=log.favorable), refused]).query("n > 0")
            yield path.name, rows.sort_values("time").drop(columns="favorable")


def timings(timed, folder, logs):
    yield "1,000 requests of one decision", timed(partial(requests, folder))
    data, settings = folder / "log.csv", folder / "fairmon.yaml"
    decisions(5_000_000).to_csv(data, index=False)
    question = "--group", "race", "--outcome", "decision", "--favorable", "approved"
    yield "an audit of 5 million rows", timed(partial(command, "audit", data, *question))

    settings.write_text(json.dumps({"models": [OF_LOGS]}))
    backtest, start_up = partial(command, "backtest", data, "-c", settings), None
    for name, rows in long_logs(logs):
        if start_up is None:
            rows[:20].to_csv(data, index=False)
            yield "a backtest's start-up", (start_up := timed(backtest))
        rows.to_csv(data, index=False)
        yield f"a backtest of {name}, less start-up", timed(backtest) - start_up


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("logs", type=Path)
    options = parser.parse_args()
    checkouts = [options.other.resolve(), Path(__file__).parents[1]]
    for checkout in checkouts:  # as an installation does
        compileall.compile_dir(checkout / "monitor", quiet=1)
    with tempfile.TemporaryDirectory(prefix="fairmon-benchmark-") as home:
        for work, (theirs, ours) in timings(partial(in_turns, checkouts), Path(home), options.logs):
            print(
                f"{work}: {ours:.2f} s beside {theirs:.2f} s: {theirs / ours:.2f} times", flush=True
            )
