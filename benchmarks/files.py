"""The command line and the Python API, on files and frames.

With FAIRMON_RELEASE set to a folder that holds another release's code, that is timed too.
"""

import json
import os
import sys
import time

import numpy as np
import pandas as pd
import pyarrow as pa
import yaml
from pyarrow import csv
from scipy.stats import bootstrap

from benchmarks.measuring import ATTRIBUTES, FAIRMON, MODEL, decisions, median_seconds, run
from monitor import audit
from monitor.counting.times import TimeReader

RELEASE = os.environ.get("FAIRMON_RELEASE")
FIELDS = {"time": "ts", "score": "score"}
SPAN = 60 * 86_400
PART = 1_000_000
PANDAS = """
import json, sys, pandas
path, *attributes = sys.argv[1:]
used = [*attributes, "decision", "ts", "score"]
frame = {
    "csv": lambda: pandas.read_csv(path, usecols=used),
    "jsonl": lambda: pandas.read_json(path, lines=True, convert_dates=False),
    "parquet": lambda: pandas.read_parquet(path, columns=used),
    "xlsx": lambda: pandas.read_excel(path, usecols=used, engine="calamine"),
}[path.rpartition(".")[2]]()
frame["ts"] = pandas.to_datetime(frame["ts"])
approved = frame["decision"] == "approved"
sums = [approved.groupby(frame[name]).sum() for name in attributes]
print(json.dumps({group: int(n) for by_group in sums for group, n in by_group.items()}))
"""
TIME_FORMS = ("%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%a, %d %b %Y %H:%M:%S")


def log_of(size, first=0, ending=0):
    """As an export has it: plain text, and times to the second. It ends `ending` seconds ago."""
    frame = decisions(size, first, seconds=SPAN).drop(columns="model")
    frame["ts"] = pd.to_datetime((frame.ts - ending).astype(int), unit="s")
    return frame.astype(dict.fromkeys([*ATTRIBUTES, "decision"], str))


def write_csv(path, size):
    with path.open("wb") as file:
        for first in range(0, size, PART):
            rows = min(PART, size - first)
            part = log_of(rows, first, ending=SPAN * ((size - first - 1) // PART))
            options = csv.WriteOptions(include_header=not first, quoting_style="none")
            csv.write_csv(pa.table(part), file, options)


def write_jsonl(path, size):
    log_of(size).to_json(path, orient="records", lines=True, date_format="iso")


WRITERS = {
    "CSV": ("csv", write_csv),
    "JSON Lines": ("jsonl", write_jsonl),
    "Parquet": ("parquet", lambda path, size: log_of(size).to_parquet(path)),
    "Excel": ("xlsx", lambda path, size: log_of(size).to_excel(path, index=False)),
}


def settings(folder, name, fields):
    model = MODEL | {"fields": fields}
    path = folder / f"{name}.yaml"
    path.write_text(yaml.safe_dump({"store": f"sqlite:///{folder}/{name}.db", "models": [model]}))
    return path


def described(cost):
    return f"{cost.cpu_seconds:.2f} CPU s, {cost.megabytes:.0f} MB"


def commands_on(folder, kind, size):
    """pandas only reads the file and counts by group, which is less than any command does."""
    ending, write = WRITERS[kind]
    write(log := folder / f"log.{ending}", size)
    peer = run(sys.executable, "-c", PANDAS, log, *ATTRIBUTES)
    for command in ("audit", "backfill", "init", "check"):

        def arguments(store, command=command):
            config = settings(folder, f"{store}-{ending}-{size}", FIELDS)
            return command, log, *([] if command == "init" else ["-c", config, "--format", "json"])

        ours = run(*FAIRMON, *arguments("ours"))
        if command == "audit":
            found = {
                row["group"]: row["favorable"] for row in json.loads(ours.output)["comparisons"]
            }
            assert found.items() <= json.loads(peer.output).items()
        beside = f"pandas: {described(peer)}"
        if RELEASE:
            released = run(sys.executable, "-m", "monitor", *arguments("released"), cwd=RELEASE)
            beside += f"; the other release: {described(released)}"
        yield f"`{command}`, {size:,} rows of {kind}", described(ours), beside


def written_times(size):
    times = log_of(size).ts
    for form in TIME_FORMS:
        text = times.dt.strftime(form)
        column = pa.array(text, pa.string())

        def ours(column=column):
            return TimeReader().read([column])

        def theirs(text=text, form=form):
            return pd.to_datetime(text, format=form).dt.as_unit("s").astype(int)

        np.testing.assert_array_equal(ours(), theirs())
        mine, peer = median_seconds(ours, 5), median_seconds(theirs, 1)
        yield (
            f"{size:,} times like `{text.iloc[0]}`",
            f"{mine * 1e3:.1f} ms",
            f"pandas, given the format: {peer * 1e3:.0f} ms",
        )


def from_python():
    frame = decisions(100_000)[["gender", "decision"]]
    samples = [(rows.decision == "approved").to_numpy() for _, rows in frame.groupby("gender")]

    def ours():
        # Another seed each time, or the draws would be remembered.
        options = {"outcome": "decision", "favorable": "approved", "reference": "male"}
        return audit(frame, group="gender", **options, seed=time.time_ns()).comparisons[0].ci

    def ratio(first, second, axis):
        return first.mean(axis) / second.mean(axis)

    def theirs():
        options = {"n_resamples": 2000, "method": "percentile", "batch": 50}
        return bootstrap(samples, ratio, **options).confidence_interval

    np.testing.assert_allclose(ours(), theirs(), atol=0.002)
    mine, peer = median_seconds(ours, 31), median_seconds(theirs, 1)
    return (
        "DI and its interval, 100,000 rows, from Python",
        f"{mine * 1e3:.1f} ms",
        f"scipy {peer * 1e3:,.0f} ms: {peer / mine:.0f} times",
    )


def rows(folder, size):
    yield from_python()
    yield "`--help`", described(min(run(*FAIRMON, "--help") for _ in range(3))), ""
    yield from written_times(int(60_000 * size))
    yield from commands_on(folder, "CSV", 1000)
    lengths = {"CSV": 5_000_000, "JSON Lines": 1_000_000, "Parquet": 2_000_000, "Excel": 50_000}
    for kind, length in lengths.items():
        yield from commands_on(folder, kind, int(length * size))
