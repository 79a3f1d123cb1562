"""The command line and the Python API, on files and frames."""

import json
import sys
import time

import numpy as np
import pyarrow as pa
import yaml
from pyarrow import csv
from scipy.stats import bootstrap

from benchmarks.measuring import (
    ATTRIBUTES,
    FAIRMON,
    MODEL,
    best_run,
    decisions,
    median_seconds,
    run,
)
from monitor import audit

PANDAS = """
import json, sys, pandas
columns = sys.argv[2:]
frame = pandas.read_csv(sys.argv[1], usecols=columns)
approved = frame["decision"] == "approved"
sums = [approved.groupby(frame[name]).sum() for name in columns[:3]]
print(json.dumps({group: int(n) for by_group in sums for group, n in by_group.items()}))
"""
PART = 1_000_000


def write_csv(path, size):
    with path.open("wb") as file:
        for first in range(0, size, PART):
            part = decisions(min(PART, size - first), first).drop(columns=["id", "model"])
            part["ts"] = (time.time() - (size - first - np.arange(len(part))) * 5e6 / size).astype(
                int
            )
            options = csv.WriteOptions(include_header=not first, quoting_style="none")
            csv.write_csv(pa.table(part), file, options)


def settings(folder, name, fields):
    model = MODEL | {"fields": fields}
    (path := folder / f"{name}.yaml").write_text(
        yaml.safe_dump({"store": f"sqlite:///{folder}/{name}.db", "models": [model]})
    )
    return path


def on_csv(folder, size, with_pandas):
    write_csv(log := folder / "log.csv", size)
    fields = {"time": "ts", "score": "score"}
    audited = best_run(
        *FAIRMON,
        "audit",
        log,
        "-c",
        settings(folder, "audit", {}),
        "--format",
        "json",
        times=1 + 2 * with_pandas,
    )
    loaded = run(*FAIRMON, "backfill", log, "-c", settings(folder, str(size), fields))
    for name, ours, more in (("Audit", audited, []), ("Backfill", loaded, fields.values())):
        beside = ""
        if with_pandas:
            theirs = best_run(sys.executable, "-c", PANDAS, log, *ATTRIBUTES, "decision", *more)
            found = {
                row["group"]: row["favorable"] for row in json.loads(audited.output)["comparisons"]
            }
            assert found.items() <= json.loads(theirs.output).items()
            beside = (
                f"pandas {theirs.seconds:.2f} s: {ours.seconds / theirs.seconds:.2f} times its time"
            )
        yield (
            f"{name} of {size:,} rows of CSV",
            f"{ours.seconds:.2f} s, {ours.megabytes:.0f} MB",
            beside,
        )


def from_python():
    frame = decisions(100_000)[["gender", "decision"]]
    samples = [(rows.decision == "approved").to_numpy() for _, rows in frame.groupby("gender")]

    def ours():
        # Another seed each time, or the draws would be remembered.
        options = {"outcome": "decision", "favorable": "approved", "reference": "male"}
        return audit(frame, group="gender", **options, seed=time.time_ns()).comparisons[0].ci

    def theirs():
        options = {"n_resamples": 2000, "method": "percentile", "batch": 50}
        return bootstrap(
            samples, lambda a, b, axis: a.mean(axis) / b.mean(axis), **options
        ).confidence_interval

    np.testing.assert_allclose(ours(), theirs(), atol=0.002)
    mine, peer = median_seconds(ours, 31), median_seconds(theirs, 3)
    return (
        "DI and its interval, 100,000 rows, from Python",
        f"{mine * 1e3:.1f} ms",
        f"scipy {peer * 1e3:,.0f} ms: {peer / mine:.0f} times",
    )


def rows(folder, size):
    yield from_python()
    write_csv(small := folder / "small.csv", 1000)
    flags = "--group", "gender", "--outcome", "decision", "--favorable", "approved"
    for name, arguments in (
        ("`--help`", ["--help"]),
        ("An audit of 1,000 rows", ["audit", small, *flags]),
    ):
        yield name, f"{best_run(*FAIRMON, *arguments, times=5).seconds:.2f} s", ""
    yield from on_csv(folder, int(5_000_000 * size), with_pandas=True)
    yield from on_csv(folder, int(50_000_000 * size), with_pandas=False)
