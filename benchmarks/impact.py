"""What incidents say was lost, and whom `affected` lists, against the decisions really changed.

.venv/bin/python -m benchmarks.impact [SEEDS]
"""

import sys
from multiprocessing import Pool
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config.durations import DAY, HOUR, MINUTE
from tests.cases.logs import day, decisions, during, some
from tests.cases.product import ClockedDaemon, model_with

KINDS = "di", "reference", "everybody", "stratum", "version", "step", "price"
SETTINGS = {
    "stratum": {"strata": ["region"]},
    "version": {"fields": {"version": "version"}},
    "step": {"outcome": {"field": "step", "order": ["declined", "referred", "approved"]}},
    "price": {"measures": [{"field": "apr", "better": "lower"}]},
}


class Result(NamedTuple):
    incident: dict
    truth: float
    wronged: int
    listed: int

    @property
    def is_covered(self):
        low, high = (self.incident["impact"] or {"lost_ci": (0, 0)})["lost_ci"]
        return low <= self.truth <= high


def faulty_log(kind, rng, seed):
    """A log with a column `harm`, and the time at which it ends."""
    per_day, history = int(10 ** rng.uniform(3, 4.1)), int(rng.integers(10, 30))
    rates = rng.uniform(0.4, 0.85) * np.array([1, rng.uniform(0.9, 1), rng.uniform(0.9, 1)])
    groups = dict(zip("rab", zip((0.5, 0.3, 0.2), rates, strict=True), strict=True))
    log = decisions(history + 5, per_day, groups, seed)
    onset, fall = day(history) + int(rng.uniform(0, DAY)), rng.uniform(0.2, 0.7)
    mended = onset + rng.uniform(8 * HOUR, 3 * DAY)
    draw = rng.random((4, len(log)))
    log["region"] = np.where(draw[0] < 0.3, "north", "south")
    log["version"] = np.where(during(log, onset, mended) & (draw[1] < 0.3), "v2", "v1")
    log["step"] = np.select(
        [log.approved == 1, draw[2] < 0.6], ["approved", "referred"], "declined"
    )
    log["apr"] = rng.lognormal(2, 0.3, len(log))
    fields = {"group": "r" if kind == "reference" else "a"} if kind != "everybody" else {}
    fields |= {"stratum": {"region": "north"}, "version": {"version": "v2"}}.get(kind, {})
    hit = during(log, onset, mended, **fields)
    if kind == "price":
        log["harm"] = hit * 2 * fall
        log["apr"] += log.harm
    elif kind == "step":
        log["harm"] = some(hit & (log.step == "referred"), min(2 * fall, 1), seed)
        log.loc[log.harm, "step"] = "declined"
    else:
        log["harm"] = some(hit & (log.approved == 1), fall, seed)
        log.loc[log.harm, "approved"] = 0
    return log, day(history), min(mended + rng.uniform(-6 * HOUR, DAY), day(history + 5))


def lived(folder, seed):
    """The first page that a seed's fault raises, if it raises one."""
    rng, kind = np.random.default_rng(seed), KINDS[seed % len(KINDS)]
    log, start, end = faulty_log(kind, rng, seed)
    log, end = log[log.ts < end // MINUTE * MINUTE], end // MINUTE * MINUTE
    daemon = ClockedDaemon(folder, [model_with(**SETTINGS.get(kind, {}))], start)
    daemon.backfill(log[log.ts < start].drop(columns="harm"))
    try:
        daemon.start().run(log.drop(columns="harm"), end, DAY)
        listed = daemon.command("incident", "list")["incidents"]
        pages = [one for one in listed if one["severity"] == "page" and not one["part_of"]]
        if not pages:
            return None
        log.to_parquet(folder / "log.parquet")
        daemon.command("affected", pages[0]["id"], folder / "log.parquet", "-o", folder / "a.csv")
    finally:
        daemon.stop()
    found = pd.read_csv(folder / "a.csv").harm
    return Result(pages[0], log.harm.sum(), (log.harm > 0).sum(), (found > 0).sum())


def alone(seed):
    with TemporaryDirectory() as folder:
        return lived(Path(folder), seed)


if __name__ == "__main__":
    seeds = range(1000, 1000 + int(sys.argv[1] if sys.argv[1:] else 240))
    with Pool() as pool:
        results = list(filter(None, pool.map(alone, seeds, 1)))
    listed, wronged = np.array([(one.listed, one.wronged) for one in results]).T
    print(f"{len(results)} of {len(seeds)} faults paged")
    print(
        f"The interval of `lost` held the truth in {np.mean([r.is_covered for r in results]):.1%}"
    )
    print(f"`affected` listed {listed.sum() / wronged.sum():.1%} of all wronged decisions,")
    print(f"and under 97% in {np.mean(listed < 0.97 * wronged):.0%} of incidents")
