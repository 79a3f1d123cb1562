"""Made-up logs of decisions, a row each, and faults to put in them. Times are epoch seconds."""

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, HOUR, MINUTE

START = 1_704_067_200
"""Monday, 1 January 2024."""

GROUPS = {"r": (0.5, 0.6), "a": (0.3, 0.6), "b": (0.2, 0.6)}
"""Each group's share of the decisions, and its favourable rate."""


def day(days, hours=0):
    return START + days * DAY + hours * HOUR


def arrivals(days, per_day, seed=0, start=START):
    """Random times, three times as dense at noon as at midnight."""
    rng = np.random.default_rng([seed, 0])
    minutes = start + np.arange(0, days * DAY, MINUTE)
    rhythm = 1 - 0.5 * np.cos(2 * np.pi * minutes / DAY)
    times = np.repeat(minutes, rng.poisson(rhythm * per_day * MINUTE / DAY))
    return np.sort(times + rng.integers(MINUTE, size=len(times)))


def decided_at(times, groups=GROUPS, seed=0):
    rng = np.random.default_rng([seed, 1])
    shares, rates = np.array(list(groups.values())).T
    chosen = rng.choice(len(groups), len(times), p=shares / shares.sum())
    return pd.DataFrame(
        {
            "ts": np.asarray(times, np.int64),
            "group": pd.Categorical.from_codes(chosen, list(groups)),
            "approved": (rng.random(len(times)) < rates[chosen]).astype(int),
            "n": 1,
        }
    )


def decisions(days, per_day=3000, groups=GROUPS, seed=0, start=START):
    return decided_at(arrivals(days, per_day, seed, start), groups, seed)


def counted(time, **groups):
    """Exactly so many (favourable, all) decisions of each group, at one time."""
    rows = [
        (time, group, approved, n)
        for group, (favorable, total) in groups.items()
        for approved, n in ((1, favorable), (0, total - favorable))
        if n
    ]
    return pd.DataFrame(rows, columns=["ts", "group", "approved", "n"])


def during(log, start, end=np.inf, **fields):
    """Which rows lie in the period, and have these values."""
    chosen = (log.ts >= start) & (log.ts < end)
    for field, value in fields.items():
        chosen &= log[field] == value
    return chosen


def some(chosen, share, seed=0):
    """A random part of the chosen rows."""
    rng = np.random.default_rng([seed, 2, int(chosen.sum())])
    return chosen & (rng.random(len(chosen)) < share)


def fallen(log, chosen, fall):
    """The chosen rows lose this part of their approvals."""
    return log.assign(approved=log.approved.mask(some(chosen, fall), 0))


def hourly(log):
    """The same decisions as counts, in the middle of their hours."""
    rows = log.assign(ts=log.ts // HOUR * HOUR + HOUR // 2)
    return rows.groupby([*rows.columns.drop("n")], observed=True, as_index=False).n.sum()
