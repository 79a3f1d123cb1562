"""Backfill from a partitioned folder and from PostgreSQL, beside the libraries' bare reads."""

import io
import json
import sys
import tempfile
from pathlib import Path

import pandas as pd
import psycopg
import pyarrow as pa
from pyarrow import csv

from benchmarks.files import settings
from benchmarks.measuring import ATTRIBUTES, FAIRMON, decisions, run
from tests.services.postgres import Postgres

DAYS = 50
PYARROW = """
import sys, pyarrow.dataset as ds
table = ds.dataset(sys.argv[1], partitioning="hive")
print(sum(batch.num_rows for batch in table.to_batches(columns=sys.argv[2:])))
"""
PSYCOPG = """
import sys, psycopg
with psycopg.connect(sys.argv[1]) as connection, connection.cursor("rows") as cursor:
    cursor.execute(f"SELECT {', '.join(sys.argv[2:])} FROM decisions")
    print(sum(map(len, iter(lambda: cursor.fetchmany(100_000), []))))
"""
TABLE = """CREATE UNLOGGED TABLE decisions (id text, ts timestamptz, model text, gender text,
    race text, tier text, score float, decision text, amount int)"""


def write_history(lake, url, per_day):
    with psycopg.connect(url) as connection:
        connection.execute(TABLE)
        for day in range(DAYS):
            frame = decisions(per_day, day * per_day, seconds=86_400)
            milliseconds = ((frame.ts - (DAYS - day) * 86_400) * 1000).astype(int)
            frame["ts"] = pd.to_datetime(milliseconds, unit="ms", utc=True)
            partition = lake / f"day={frame.ts.iloc[-1]:%F}"
            partition.mkdir(parents=True)
            frame.to_parquet(partition / "part-0.parquet", index=False)
            text = io.BytesIO()
            csv.write_csv(pa.table(frame), text, csv.WriteOptions(include_header=False))
            with connection.cursor().copy("COPY decisions FROM STDIN (FORMAT csv)") as copy:
                copy.write(text.getvalue())
        connection.execute("ANALYZE decisions")


def described(cost):
    return f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s, {cost.megabytes:.0f} MB"


def rows(folder, size):
    per_day = int(10_000_000 * size) // DAYS
    with tempfile.TemporaryDirectory() as data, Postgres(Path(data)) as server:
        lake, url = folder / "lake", server.create_database()
        write_history(lake, url, per_day)
        sources = (
            (f"{DAYS} Parquet partitions", [lake], "pyarrow", PYARROW),
            ("PostgreSQL", [url, "--query", "SELECT * FROM decisions"], "psycopg", PSYCOPG),
        )
        for name, source, peer, script in sources:
            for ids in ({}, {"id": "id"}):
                fields = {"time": "ts", "score": "score", **ids}
                config = settings(folder, f"{peer}{len(ids)}", fields)
                ours = run(*FAIRMON, "backfill", *source, "-c", config, "--format", "json")
                columns = *fields.values(), *ATTRIBUTES, "decision"
                theirs = run(sys.executable, "-c", script, source[0], *columns)
                counted = json.loads(ours.output)["rows"]["counted"]
                assert counted == int(theirs.output) == per_day * DAYS
                yield (
                    f"Backfill of {counted:,} rows from {name}, {'with' if ids else 'without'} ids",
                    described(ours),
                    f"{peer}'s bare read: {described(theirs)}",
                )
