"""The past of the banded metrics as OpenMetrics, so that Prometheus has it from the first day."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from monitor.config.durations import HOUR, WEEK, Span
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.errors import InputError
from monitor.export.links import pattern_of
from monitor.export.metrics import gauges_of, lines_of, written
from monitor.export.tables import whole_or_not_at_all
from monitor.signals import evaluator, stored
from monitor.signals.cache import CountsCache
from monitor.signals.curves import readings_of
from monitor.signals.rules import Schedule, Situation
from monitor.signals.state import ModelState
from monitor.signals.watcher import Watcher, looks_between
from monitor.stats.arrays import Floats
from monitor.store.store import Store

INSTANCE = "history"
"""By this label the dashboards know samples that lie an hour apart."""
_HOURLY, _AT_ONCE = Schedule(HOUR, ()), 4 * WEEK


class _Series(NamedTuple):
    metric: str
    names: tuple[str, ...]
    labels: list[tuple[str, ...]]
    values: Floats
    """Shaped (series, time)."""


def write_history(
    path: Path,
    store: Store,
    settings: Settings,
    spans: Mapping[str, Span],
    target: Mapping[str, str],
    now: float,
) -> int:
    """`spans` are by model, and `target` has the labels of a scrape. Gives the samples written."""
    schedule, samples = Schedule(settings.evaluate_every, settings.windows), 0
    added = {name: value for name, value in target.items() if value} | {"instance": INSTANCE}
    with whole_or_not_at_all(path) as file, ExitStack() as held:
        families: dict[str, IO[bytes]] = {}  # the format wants each metric in one piece
        for model in settings.models:
            for situation in _situations(store, model, schedule, spans[model.name], now):
                for metric, names, labels, values in _series_of(situation):
                    if metric not in families:
                        families[metric] = held.enter_context(TemporaryFile(dir=path.parent))
                    series = [(*one, *added.values()) for one in labels]
                    named = written(model.name, (*names, *added), series)
                    rows, times = np.isfinite(values).nonzero()
                    stamps = pa.array(situation.looks.astype(np.int64)).take(times)
                    families[metric].write(
                        lines_of(metric, named.take(rows), values[rows, times], stamps)
                    )
                    samples += len(rows)
        if not samples:
            raise InputError("the store has no decisions before this period's end")
        for metric, lines in families.items():
            file.write(f"# TYPE fairmon_{metric} gauge".encode())
            lines.seek(0)
            shutil.copyfileobj(lines, file)
            file.write(b"\n")
        file.write(b"# EOF\n")
    return samples


def _situations(
    store: Store, model: Model, schedule: Schedule, span: Span, now: float
) -> Iterator[Situation]:
    """Runs of whole hours, under the model's present baseline."""
    first, _ = store.span(model) or (now, now)
    hours = looks_between(_HOURLY, max(span[0] - 1, first), min(span[1], now))
    if len(hours):
        state = _judged(store, model, schedule, now)
        for run in np.array_split(hours, -(-len(hours) * HOUR // _AT_ONCE)):
            yield Situation(model, schedule, CountsCache(store, model), state, run, in_hours=True)


def _judged(store: Store, model: Model, schedule: Schedule, now: float) -> ModelState:
    """If no daemon has judged the history yet, it is judged here, and nothing is saved."""
    state, counts = stored.load(store, model).state, CountsCache(store, model)
    if evaluator.is_replay_due(state):
        state, since = evaluator.rewound(model, counts, state, now)
        looks = looks_between(schedule, since, now, now)
        for evaluation in Watcher(model, schedule, counts).advance(state, looks):
            state = evaluation.state
    return state


def _series_of(situation: Situation) -> Iterator[_Series]:
    """The figures, and what the dashboards choose them by."""
    groups: set[str] = set()
    for metric, reading in readings_of(situation):
        groups |= {key.group for key in reading.labels.keys if key.group}
        for (name, _), values in zip(gauges_of(metric), reading.figures, strict=True):
            yield _Series(name, metric.labels, reading.labels.listed(), values)

    def constant(name: str, names: tuple[str, ...], *labels: tuple[str, ...]) -> _Series:
        return _Series(name, names, list(labels), np.ones((len(labels), len(situation.looks))))

    yield constant("model_info", ("owner",), (situation.model.owner,))
    yield constant("reference_info", ("attribute", "reference"), *situation.references.items())
    patterns = ((name, pattern_of(name)) for name in sorted(groups))
    yield constant("name_pattern_info", ("name", "pattern"), *patterns)
    yield _Series("floor", (), [()], np.full((1, len(situation.looks)), situation.model.floor))
