"""Does an alert last as long as its fault, and end soon after the fault is mended?

    .venv/bin/python -m benchmarks.recoveries [--falls 200] [--every 3000] [--seed 0]

Each model makes 1 to 10 decisions a minute, and has two weeks of history. One group of 40% then
loses 40% to 70% of its approvals for a day, and gets them back for another. The decisions are
posted to a daemon with default settings, which after each post judges every minute since the last.
"""

import argparse
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config.durations import HOUR
from tests.cases.logs import day, decisions, during, fallen, hourly
from tests.cases.product import ClockedDaemon, models_for, pages

ONSET, MENDED, END = day(14), day(15), day(16)
_MODELS_AT_ONCE = 50


class Fall(NamedTuple):
    """In hours. Infinity is never."""

    paged_after: float
    ended_early: bool
    ended_after: float
    """From the mending to the end of the last alert."""


def faulty_log(seed):
    rng = np.random.default_rng([seed, 3])
    per_day = 1440 * 10 ** rng.random()
    log = decisions(16, per_day, {"r": (0.6, 0.6), "a": (0.4, 0.6)}, seed)
    return fallen(log, during(log, ONSET, MENDED, group="a"), rng.uniform(0.4, 0.7))


def watch(folder, seeds, every):
    models, logs = models_for({f"m{seed}": faulty_log(seed) for seed in seeds})
    daemon = ClockedDaemon(folder, models, ONSET)
    daemon.backfill(pd.concat(hourly(log[log.ts < ONSET]) for log in logs))
    daemon.start()
    try:
        daemon.run(pd.concat(log[log.ts >= ONSET] for log in logs), END, every)
        drift = pages(daemon.incidents(), signal="di_drift", group="a")
    finally:
        daemon.stop()
    return [_outcome(pages(drift, model=model["name"])) for model in models]


def _outcome(alerts):
    raised = [alert for alert in alerts if ONSET < alert.start <= MENDED]
    if not raised:
        return Fall(np.inf, False, np.inf)
    ends = [alert.end or np.inf for alert in raised]
    return Fall((raised[0].start - ONSET) / HOUR, min(ends) < MENDED, (max(ends) - MENDED) / HOUR)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--falls", type=int, default=200)
    parser.add_argument("--every", type=int, default=3000, help="seconds between posts")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    seeds, falls = options.seed * options.falls + np.arange(options.falls), []
    for first in range(0, len(seeds), _MODELS_AT_ONCE):
        with tempfile.TemporaryDirectory(prefix="fairmon-benchmark-") as folder:
            falls += watch(Path(folder), seeds[first : first + _MODELS_AT_ONCE], options.every)
    paged = pd.DataFrame([fall for fall in falls if np.isfinite(fall.paged_after)])
    middle, late = np.quantile(paged.ended_after, [0.5, 0.9], method="higher")
    print(
        f"Of {len(falls)} falls, {len(paged)} paged, after {paged.paged_after.median():.1f} hours"
        f" at the median. {paged.ended_early.sum()} of the alerts ended before the fault did.\n"
        f"Once it was mended, half had ended within {middle:.1f} hours, and 90% within {late:.1f}."
    )


if __name__ == "__main__":
    main()
