"""Stores weeks of simulated decisions in seconds, as counts of each kind of applicant."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import KEEP_MINUTES, as_stored
from monitor.counting.counter import Counter
from monitor.counting.totals import Totals
from monitor.demo.traffic import applicants, per_second
from monitor.sources.batch import Batch
from monitor.store.store import Store
from monitor.store.writer import Writer

LENGTH = 26 * DAY
_BUCKETS_AT_ONCE = 100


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
