"""What the benchmarks share: made-up decisions, and the cost of a call or a process."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

FAIRMON = [str(Path(sys.executable).with_name("fairmon"))]
ATTRIBUTES = ["gender", "race", "tier"]
MODEL = {
    "name": "credit",
    "fields": {"time": "ts", "id": "id", "score": "score"},
    "outcome": {"field": "decision", "favorable": ["approved"]},
    "attributes": ATTRIBUTES,
}


def decisions(size, first=0, seconds=1800):
    """Drawn afresh each time. As JSON, each takes about 200 bytes."""
    rng = np.random.default_rng()

    def one_of(*names):
        return pd.Categorical.from_codes(rng.integers(len(names), size=size), names)

    score = rng.beta(5, 4, size).round(4)
    return pd.DataFrame(
        {
            "id": "req-2f1c9a7e-55d0-4b1e-"
            + pd.Series(np.arange(first, first + size) + 10**11).astype(str),
            "ts": (time.time() - seconds + np.sort(rng.random(size)) * seconds).round(3),
            "model": one_of("credit_score_v2"),
            "gender": one_of("female", "male"),
            "race": one_of("asian", "black", "hispanic", "white", "other"),
            "tier": one_of("tier_1", "tier_2", "tier_3"),
            "score": score,
            "decision": pd.Categorical.from_codes((score >= 0.5) * 1, ["declined", "approved"]),
            "amount": rng.integers(500, 50_000, size),
        }
    )


def as_messages(frame):
    return frame.to_json(orient="records", lines=True).encode().splitlines()


def recount(frame):
    """(n, favourable) by attribute and group."""
    approved = frame.decision == "approved"
    return {
        (name, group): (len(rows), int(rows.sum()))
        for name in ATTRIBUTES
        for group, rows in approved.groupby(frame[name], observed=True)
    }


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    output: str = ""


def cost_so_far(pid):
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return Cost(0, sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak[1]) / 1000)


def run(*command, **options):
    """GNU time gives the peak, since a child's own account starts at its parent's size."""
    with tempfile.NamedTemporaryFile("r") as report:
        timed = ["/usr/bin/time", "--output", report.name, "--format", "%e %U %S %M", *command]
        done = subprocess.run(timed, capture_output=True, text=True, **options)
        if done.returncode:
            raise RuntimeError(f"{command[:3]} failed:\n{done.stderr[-2000:]}")
        seconds, user, system, kilobytes = map(float, report.read().split())
    return Cost(seconds, user + system, kilobytes / 1000, done.stdout)


def best_run(*command, times=3):
    return min(run(*command) for _ in range(times))


def median_seconds(work, repeats):
    """After a first call that loads what is needed."""
    work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def median_and_range(ratios, form):
    low, middle, high = np.quantile(ratios, [0, 0.5, 1])
    return f"{middle:{form}} ({low:{form}} to {high:{form}})"
