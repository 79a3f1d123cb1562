"""The audit from Python beside fairlearn, and each of its options from the command line."""

from functools import partial

import numpy as np
import pyarrow as pa
import yaml
from fairlearn.metrics import MetricFrame, selection_rate
from pyarrow import csv

from benchmarks.controls import cpu_seconds, people, side_by_side
from benchmarks.measuring import FAIRMON, run
from monitor import audit, counterfactual

ASKED = "--group", "group", "--outcome", "approved", "--favorable", "1", "--format", "json"
OPTIONS = (
    "",
    "--measure apr --better lower",
    "--versions 1.4 1.5 --time ts",
    "--strata income",
    "--control income --control region",
)
MODEL = {
    "name": "credit",
    "fields": {"time": "ts"},
    "outcome": {"field": "approved", "favorable": [1]},
    "attributes": ["group"],
    "strata": ["region"],
    "measures": [{"field": "apr", "better": "lower"}],
}


def beside_fairlearn(size, draws):
    """fairmon always gives intervals, from 2,000 draws. fairlearn does if it is given `draws`."""
    frame = people(size)[["group", "approved"]]
    seeds = iter(range(100))  # another each time, or the draws would be remembered

    def ours():
        return audit(frame, group="group", outcome="approved", favorable=1, seed=next(seeds))

    theirs = partial(
        MetricFrame,
        metrics=selection_rate,
        y_true=frame.approved,
        y_pred=frame.approved,
        sensitive_features=frame.group,
        n_boot=draws,
        ci_quantiles=[0.025, 0.975] if draws else None,
    )
    np.testing.assert_allclose(min(row.di for row in ours().comparisons), theirs().ratio())
    peer = f"fairlearn, with {draws} draws," if draws else "fairlearn, without intervals,"
    return side_by_side(f"Audit of {size:,} rows, from Python", ours, theirs, peer)


def flipped(size):
    def predict(rows):
        return rows.income + 5 * (rows.group == "R") > 50

    frame = people(size)
    work = partial(counterfactual, predict, frame, group="group", reference="R", favorable=True)
    seconds, calls = cpu_seconds(work), 2 * cpu_seconds(partial(predict, frame))
    return f"`counterfactual`, {size:,} rows", f"{seconds:.2f} CPU s", f"the model: {calls:.2f} s"


def write_log(path, size):
    """Ninety days of decisions."""
    rng, frame = np.random.default_rng(), people(size).round(2)
    frame["ts"] = np.linspace(1.7e9, 1.7e9 + 90 * 86_400, size).astype(int)
    frame["version"] = np.where(rng.random(size) < 0.2, "1.5", "1.4")
    csv.write_csv(pa.table(frame), path)


def cost(*arguments):
    spent = run(*FAIRMON, "audit", *arguments)
    return f"{spent.cpu_seconds:.1f} CPU s, {spent.megabytes:.0f} MB"


def rows(folder, size):
    yield beside_fairlearn(1000, 100)
    yield beside_fairlearn(1000, None)
    yield beside_fairlearn(int(1_000_000 * size), None)
    yield flipped(int(1_000_000 * size))
    small, large = folder / "small.csv", folder / "large.csv"
    fewer, more = int(500_000 * size), int(5_000_000 * size)
    write_log(small, fewer)
    write_log(large, more)
    for options in OPTIONS:
        asked = *ASKED, *options.split()
        label = f"Audit of {more:,} rows of CSV" + (f", `{options}`" if options else "")
        yield label, cost(large, *asked), f"a tenth of them: {cost(small, *asked)}"
    settings = folder / "fairmon.yaml"
    settings.write_text(yaml.safe_dump({"store": f"sqlite:///{folder}/f.db", "models": [MODEL]}))
    run(*FAIRMON, "backfill", large, "-c", settings)
    yield "Audit of the same from the store, with strata and a measure", cost("-c", settings), ""
