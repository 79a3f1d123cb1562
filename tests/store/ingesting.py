"""Made-up decisions, and the daemon's own way in without a daemon."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from monitor.config.records import Kind
from monitor.config.settings import Format
from monitor.daemon.ingest import Ingest
from monitor.export.status import Health
from monitor.sources.formats import decoder_for
from tests.simulation import MONDAY

DAY = 86_400
NOW = MONDAY + 10 * DAY
LOANS = {
    "name": "loans",
    "fields": {"time": "ts", "id": "id"},
    "outcome": {"field": "decision", "favorable": ["yes"]},
    "attributes": ["sex"],
}


def decisions(size=300, days=3, **changes):
    """Spread evenly over the days from 2024-01-01."""
    return [
        {
            "id": 100_000_000 + number,
            "ts": MONDAY + number * days * DAY // size,
            "sex": "FM"[number % 2],
            "decision": "yes" if number % 3 else "no",
        }
        | changes
        for number in range(size)
    ]


def as_csv(records):
    return pd.DataFrame(records).to_csv(index=False)


def recount(records):
    n = Counter(record["sex"] for record in records)
    favorable = Counter(record["sex"] for record in records if record["decision"] == "yes")
    return {("sex", group): (n[group], favorable[group]) for group in n}


class Stream:
    def __init__(self, store, settings, now):
        self.now = now
        self.ingest = Ingest(settings, store, Health(now, 15), lambda: self.now)

    def batch(self, records, kind=Kind.DECISIONS, arrived=None):
        """Each record is a dict, or a message as it is."""
        messages = [json.dumps(r).encode() if isinstance(r, dict) else r for r in records]
        batch = decoder_for(Format(), self.ingest.fields[kind]).decode(messages)
        return replace(batch, kind=kind, arrived=np.full(batch.size, float(arrived or self.now)))

    def send(self, records, kind=Kind.DECISIONS, arrived=None):
        return self.ingest.write(self.batch(records, kind, arrived)).rows
