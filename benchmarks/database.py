"""What one PostgreSQL allows: replicas count apart, but commit one at a time."""

import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.measuring import MODEL, decisions, recount
from monitor.config.load import validate
from monitor.config.records import Kind
from monitor.config.settings import Settings
from monitor.daemon.consumer import MAX_MESSAGES
from monitor.daemon.ingest import Ingest
from monitor.export.status import Health
from monitor.sources.tables import read_frame
from monitor.store.store import Store
from tests.services.postgres import Postgres
from tests.simulation import stored


class TimedStore(Store):
    locked = 0

    @contextmanager
    def transaction(self):
        start = time.perf_counter()
        with super().transaction() as connection:
            yield connection
        self.locked += time.perf_counter() - start


def rows(folder, size):
    settings = validate(Settings, {"models": [MODEL], "secret": "a secret for the benchmark"})
    frame = decisions(int(3_000_000 * size), seconds=60)
    with tempfile.TemporaryDirectory() as files, Postgres(Path(files)) as server:
        for replicas in (1, 5):
            with closing(TimedStore(server.create_database())) as store:
                health = Health(time.time(), 15)
                ingests = [Ingest(settings, store, health, time.time) for _ in range(replicas)]
                store.locked = 0
                for number, start in enumerate(range(0, len(frame), MAX_MESSAGES)):
                    ingest = ingests[number % replicas]
                    part = frame[start : start + MAX_MESSAGES]
                    (batch,) = read_frame(part, ingest.fields[Kind.DECISIONS])
                    ingest.write(batch)
                assert stored(store, settings.models[0]) == recount(frame)
            work = f"PostgreSQL's commit lock, {replicas} writing in turn, with ids"
            yield work, f"{len(frame) / store.locked:,.0f} decisions a locked second", ""
