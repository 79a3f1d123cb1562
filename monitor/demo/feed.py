"""The made-up decisions on their way to a daemon: weeks of history, and then a live stream."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any
from uuid import uuid4

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.client import DecisionLog
from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import Counter
from monitor.counting.counts import KEEP_MINUTES, as_stored
from monitor.counting.totals import Totals
from monitor.demo.traffic import applicants, applicants_with_canary, per_second
from monitor.sources.batch import Batch, Record
from monitor.sources.kafka import connect
from monitor.sources.kafka.client import Letter
from monitor.store.store import Store
from monitor.store.writer import Writer

LENGTH = 26 * DAY
_BUCKETS_AT_ONCE = 100

Send = Callable[[list[Record]], None]


def store_history(store: Store, settings: Settings, now: float) -> bool:
    """Stores up to the last whole minute. False, with nothing stored, if there are decisions."""
    if any(store.span(model) for model in settings.models):
        return False
    counter = Counter(map(_counting_rows, settings.models))
    totals = Totals(counter, as_stored(now))
    for batch in _batches(now, np.random.default_rng(0)):
        totals.add(counter.read(batch, now))
    counts = totals.tally().counts
    Writer(store, settings).add(counts, now)
    return True


def stream_start(store: Store, settings: Settings, now: float) -> float:
    """Where the stored decisions end, so that a stream which starts later leaves no gap.

    A gap of over an hour stays, as the outage that it was.
    """
    span = store.span(settings.models[0])
    return max(span[1] + MINUTE, now - HOUR) if span else now


def _counting_rows(model: Model) -> Model:
    """The model, reading rows that each stand for `n` decisions."""
    fields = model.fields.model_copy(update={"time": ("ts",), "count": "n", "id": None})
    return model.model_copy(update={"fields": fields})


def _batches(now: float, rng: np.random.Generator) -> Iterator[Batch]:
    people = applicants(faulty=False)
    shares = people.pop("share").to_numpy()
    kinds = {str(name): pa.array(people[name]).dictionary_encode() for name in people}
    minutes_since = (now - KEEP_MINUTES) // HOUR * HOUR
    hours = np.arange(minutes_since - LENGTH, minutes_since, HOUR)
    minutes = np.arange(minutes_since, now // MINUTE * MINUTE + 1, MINUTE)
    edges = np.concatenate([hours, minutes])
    starts, expected = edges[:-1], np.diff(edges) * per_second((edges[:-1] + edges[1:]) / 2)
    for first in range(0, len(starts), _BUCKETS_AT_ONCE):
        drawn = rng.poisson(np.outer(expected[first : first + _BUCKETS_AT_ONCE], shares))
        bucket, kind = np.nonzero(drawn)
        columns = {name: values.take(kind) for name, values in kinds.items()}
        columns |= {"ts": pa.array(starts[first + bucket]), "n": pa.array(drawn[bucket, kind])}
        yield Batch(len(kind), columns)


class Applications:
    """Decisions from `since` on. From `canary_at`, a faulty version makes some of them."""

    def __init__(self, since: float, canary_at: float = math.inf, seed: int | None = None) -> None:
        self.canary_at = canary_at
        self._since = since
        self._rng = np.random.default_rng(seed)
        self._sound, self._with_canary = applicants(faulty=False), applicants_with_canary()

    def due(self, now: float) -> list[Record]:
        """The decisions made since the last call."""
        if now <= self._since:
            return []
        size = int(self._rng.poisson(per_second(now) * (now - self._since)))
        times = np.sort(self._rng.uniform(self._since, now, size))
        kinds = self._with_canary if self._since >= self.canary_at else self._sound
        self._since = now
        people = kinds.sample(size, replace=True, weights="share", random_state=self._rng)
        ids = [uuid4().hex for _ in times]
        rows: Any = people.drop(columns="share").assign(ts=times, id=ids).to_dict("records")
        return [{key: value for key, value in row.items() if pd.notna(value)} for row in rows]


@contextmanager
def sender(settings: Settings, url: str) -> Iterator[Send]:
    """Sends to the settings' first Kafka topic or, without one, to the daemon at `url`."""
    if settings.source is None:
        with DecisionLog(url, token=settings.token_to_send()) as logger:

            def log(records: list[Record]) -> None:
                for record in records:
                    logger.log(record)
                logger.flush()  # or some would still be waiting when the demo's daemon stops

            yield log
        return
    kafka = settings.source.kafka
    with closing(connect(kafka)) as client:
        yield lambda records: client.send(
            kafka.topics[0],
            [Letter(record["id"].encode(), msgspec.json.encode(record)) for record in records],
        )
