"""The daemon's own way in, without a daemon."""

import json
from dataclasses import replace

import numpy as np

from monitor.config.formats import Format
from monitor.config.joins import Kind
from monitor.daemon.ingest import Ingest
from monitor.export.health import Health
from monitor.sources.formats import decoder_for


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
