"""Backfill from a partitioned folder and from PostgreSQL, beside the libraries' bare reads."""

import io
import json
import sys
import tempfile
import uuid
from pathlib import Path

import pandas as pd
import psycopg
import pyarrow as pa
from pyarrow import csv

from benchmarks.files import FIELDS, settings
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
SHUFFLED = "CREATE UNLOGGED TABLE shuffled AS SELECT * FROM decisions ORDER BY random()"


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
        connection.execute(SHUFFLED)
        connection.execute("ANALYZE")


def described(cost):
    return f"{cost.seconds:.1f} s, {cost.cpu_seconds:.1f} CPU s, {cost.megabytes:.0f} MB"


def backfill(folder, source, has_ids, size):
    fields = FIELDS | ({"id": "id"} if has_ids else {})
    config = settings(folder, uuid.uuid4().hex, fields)
    cost = run(*FAIRMON, "backfill", *source, "-c", config, "--format", "json")
    assert json.loads(cost.output)["rows"]["counted"] == size
    return described(cost)


def bare_read(library, script, place, size):
    cost = run(sys.executable, "-c", script, place, *FIELDS.values(), *ATTRIBUTES, "decision")
    assert int(cost.output) == size
    return f"{library}'s bare read, without ids: {described(cost)}"


def rows(folder, size):
    per_day = int(10_000_000 * size) // DAYS
    total = per_day * DAYS
    with tempfile.TemporaryDirectory() as data, Postgres(Path(data)) as server:
        lake, url = folder / "lake", server.create_database()
        write_history(lake, url, per_day)
        in_order = [url, "--query", "SELECT * FROM decisions"]
        shuffled = [url, "--query", "SELECT * FROM shuffled"]
        pyarrow_read = bare_read("pyarrow", PYARROW, lake, total)
        psycopg_read = bare_read("psycopg", PSYCOPG, url, total)
        for name, source, has_ids, beside in (
            (f"{DAYS} Parquet partitions, without ids", [lake], False, pyarrow_read),
            (f"{DAYS} Parquet partitions, with ids", [lake], True, pyarrow_read),
            ("PostgreSQL, without ids", in_order, False, psycopg_read),
            ("PostgreSQL, with ids", in_order, True, psycopg_read),
            ("PostgreSQL in random order, without ids", shuffled, False, psycopg_read),
        ):
            ours = backfill(folder, source, has_ids, total)
            yield f"Backfill of {total:,} rows from {name}", ours, beside
