"""The same counts in Pathway, which sends no telemetry without a licence key."""

import json
import sys
import uuid

import pathway as pw


class Decision(pw.Schema):
    ts: float
    gender: str
    race: str
    tier: str
    decision: str


def note(key, row, time, is_addition):
    counts.append([*(row[name] for name in names), row["n"] if is_addition else -row["n"]])


names, counts = ("gender", "race", "tier", "decision"), []
client = {
    "bootstrap.servers": sys.argv[1],
    "group.id": uuid.uuid4().hex,
    "auto.offset.reset": "earliest",
}
decisions = pw.io.kafka.read(client, sys.argv[2], schema=Decision, format="json", mode="static")
decisions = decisions.with_columns(minute=pw.this.ts // 60)
columns = [decisions[name] for name in ("minute", *names)]
pw.io.subscribe(decisions.groupby(*columns).reduce(*columns, n=pw.reducers.count()), note)
pw.run(monitoring_level=pw.MonitoringLevel.NONE)
print(json.dumps(counts))
