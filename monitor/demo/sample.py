"""A made-up log, for trying the commands that read files."""

import time

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, WEEK
from monitor.demo.traffic import applicants

_HEALTHY, _FAULTY, _PER_DAY = 10 * WEEK, 4 * DAY, 600


def sample_log() -> str:
    """CSV of ten healthy weeks and then, up to today, four days of the faulty version."""
    rng, release = np.random.default_rng(0), time.time() // DAY * DAY - _FAULTY
    parts = []
    for faulty, start, length in ((False, release - _HEALTHY, _HEALTHY), (True, release, _FAULTY)):
        size = length // DAY * _PER_DAY
        people = applicants(faulty).sample(size, replace=True, weights="share", random_state=rng)
        times = pd.to_datetime(np.sort(start + rng.integers(length, size=size)), unit="s", utc=True)
        parts.append(people.drop(columns=["share", "model"]).assign(ts=times))
    log = pd.concat(parts, ignore_index=True).rename_axis("id")
    return log[["ts", *log.columns[:-1]]].to_csv(date_format="%Y-%m-%dT%H:%M:%SZ")
