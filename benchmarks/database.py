"""What one PostgreSQL allows: replicas count apart, but commit one at a time."""

import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.measuring import MODEL, decisions, recount
from monitor.config.load import validate
from monitor.config.settings import Settings
from monitor.daemon.consumer import MAX_MESSAGES
from monitor.sources.frames import read_frame
from monitor.store.store import Store
from monitor.store.writer import Writer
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
    settings, frame = (
        validate(Settings, {"models": [MODEL]}),
        decisions(int(3_000_000 * size), seconds=60),
    )
    with tempfile.TemporaryDirectory() as own, Postgres(Path(own)) as server:
        for replicas in (1, 5):
            with closing(TimedStore(server.create_database())) as store:
                writers, store.locked = [Writer(store, settings) for _ in range(replicas)], 0
                for number, start in enumerate(range(0, len(frame), MAX_MESSAGES)):
                    writer = writers[number % replicas]
                    (batch,) = read_frame(
                        frame[start : start + MAX_MESSAGES], writer.counter.fields
                    )
                    writer.write(batch, time.time(), str)
                assert stored(store, settings.models[0]) == recount(frame)
            work = f"PostgreSQL's commit lock, {replicas} writing in turn, with ids"
            yield work, f"{len(frame) / store.locked:,.0f} decisions a locked second", ""
