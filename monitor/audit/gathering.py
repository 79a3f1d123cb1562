"""Samples from files and frames, counted by the daemon's own code."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from monitor.audit.feature_counts import FeatureCounter, MedianCounter
from monitor.audit.sample import Sample
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.columns import Columns
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Facet
from monitor.counting.reader import Screened
from monitor.counting.totals import Totals
from monitor.errors import InputError
from monitor.sources.batch import Batch

Reader = Callable[[Collection[str]], Iterable[Batch]]
"""Yields the records with these fields."""

FACETS = frozenset(Facet) - {Facet.REJECTED, Facet.DELAY}
_OUTSIDE = "outside_period"


@dataclass(frozen=True)
class Gathered:
    rows: Rows
    samples: list[Sample]


def gather(
    read: Reader,
    source: str,
    models: Sequence[Model],
    period: Period,
    features: Sequence[str] = (),
) -> Gathered:
    counter = Counter(models, FACETS)
    totals = Totals(counter, None)
    tallies = {model.name: _ModelTally(model, period, features) for model in models}
    rows = Rows()
    for batch in read(counter.fields | set(features)):
        intake = counter.read(batch)
        columns = Columns(batch)
        kept = [tallies[own.decisions.model.name].add(own, columns) for own in intake.models]
        for own in kept:
            totals.add_decisions(own.decisions)
        rows += intake.rows
        if period.is_bounded and kept:
            inside = len(np.unique(np.concatenate([own.decisions.rows for own in kept])))
            outside = intake.rows.counted - inside
            rows += Rows(0, -outside, {_OUTSIDE: outside})
    if not rows.read:
        raise InputError(f"{source} holds no records")
    counter.check_outcomes()
    tally = totals.tally()
    samples = [
        Sample(
            model,
            source,
            rows if len(models) == 1 else tallies[model.name].rows,
            tally.spans.get(model.name) if model.fields.time else None,
            {facet: counts for (name, facet), counts in tally.counts.items() if name == model.name},
            tallies[model.name].features.result(),
            tallies[model.name].median.result(),
        )
        for model in models
    ]
    return Gathered(rows, samples)


class _ModelTally:
    """What an audit counts of one model beyond the daemon's facets."""

    def __init__(self, model: Model, period: Period, features: Sequence[str]) -> None:
        if period.is_bounded and not model.fields.time:
            raise InputError(
                f"a period needs the time of each of {model.name}'s decisions: name its column"
                " with --time, or with `fields.time` in the settings"
            )
        self._bounds = period.bounds(model.timezone) if period.is_bounded else None
        self.rows = Rows()
        self.features = FeatureCounter(features)
        self.median = MedianCounter(model.score_field)

    def add(self, screened: Screened, columns: Columns) -> Screened:
        """Returns what lies in the period."""
        decisions = screened.decisions
        rejected = {reason: len(rows) for reason, rows in screened.rejected.items()}
        if self._bounds:
            start, end = self._bounds
            decisions = decisions.take((decisions.time >= start) & (decisions.time < end))
            rejected[_OUTSIDE] = len(screened.decisions.rows) - len(decisions.rows)
        counted = len(decisions.rows)
        self.rows += Rows(counted + sum(rejected.values()), counted, rejected)
        if counted:
            self.features.add(decisions, columns)
            self.median.add(decisions, columns)
        return screened._replace(decisions=decisions)


def gather_tallied(
    read: Reader, source: str, model: Model, period: Period, features: Sequence[str]
) -> Gathered:
    """From a table of totals, in which each row has a column of counts for either outcome.

    The model's outcome lists those two columns' names as its favourable and unfavourable value.
    """
    outcome, count = model.outcome, str(model.fields.count)
    tallies = outcome.favorable[0], outcome.unfavorable[0]

    def read_twice(fields: Collection[str]) -> Iterable[Batch]:
        for batch in read({*fields, *tallies} - {outcome.field, count}):
            numbers = [Columns(batch).numbers(name) for name in tallies]
            # A row counts whole or not at all.
            sound = np.logical_and.reduce([(own >= 0) & (own % 1 == 0) for own in numbers])
            for name, own in zip(tallies, numbers, strict=True):
                made = {
                    outcome.field: pa.repeat(name, batch.size),
                    count: pa.array(np.where(sound, own, np.nan)),
                }
                yield replace(batch, columns={**batch.columns, **made})

    twice = gather(read_twice, source, [model], period, features)
    rejected = {reason: times // 2 for reason, times in twice.rows.rejected.items()}
    rows = Rows(twice.rows.read // 2, twice.rows.counted // 2, rejected)
    return Gathered(rows, [replace(sample, rows=rows) for sample in twice.samples])
