"""Samples from files and frames, counted by the daemon's own code."""

from collections.abc import Callable, Collection, Iterable, Sequence

import numpy as np

from monitor.auditing.sample import FACETS, SCORE_TRUTH, Gathered, Sample
from monitor.auditing.sampling.feature_counts import FeatureCounter, MedianCounter
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Counts, Facet, add
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.values import Categories
from monitor.counting.reader import Screened
from monitor.counting.summing.memberships import count
from monitor.counting.summing.totals import Totals
from monitor.errors import InputError
from monitor.sources.batch import Batch

Reader = Callable[[Counter, Collection[str]], Iterable[Batch]]
"""Yields the records that a counter takes, with these fields besides."""

_OUTSIDE = "outside_period"


def gather(
    read: Reader, source: str, models: Sequence[Model], period: Period, features: Sequence[str]
) -> Gathered:
    counter = Counter(models, FACETS)
    totals = Totals(counter, None)
    tallies = {model.name: _ModelTally(model, period, features, totals) for model in models}
    rows = Rows()
    for batch in read(counter, features):
        intake = counter.read(batch)
        if batch.kind is not Kind.DECISIONS:
            continue
        columns = Columns(batch)
        kept = [tallies[own.model.name].add(own, columns) for own in intake.models]
        rows += intake.rows
        if period.is_bounded and kept:
            outside = intake.rows.counted - len(np.unique(np.concatenate(kept)))
            rows += Rows(0, -outside, {_OUTSIDE: outside})
    if not rows.read:
        raise InputError(f"{source} holds no records")
    counter.check_outcomes()
    tally, samples = totals.tally(), []
    for model in models:
        own = tallies[model.name]
        counts: dict[str, Counts] = {
            facet: counts for (name, facet), counts in tally.counts.items() if name == model.name
        }
        samples.append(
            Sample(
                model,
                source,
                rows if len(models) == 1 else own.rows,
                tally.spans.get(model.name) if model.fields.time else None,
                counts | {SCORE_TRUTH: own.score_truth},
                own.features.result(),
                own.median.result(),
            )
        )
    return Gathered(rows, samples)


class _ModelTally:
    """Keeps a model's decisions to the period, and counts what the daemon's facets lack."""

    def __init__(
        self, model: Model, period: Period, features: Sequence[str], totals: Totals
    ) -> None:
        if period.is_bounded and not model.fields.time:
            raise InputError(
                f"a period needs the time of each of {model.name}'s decisions: name its column"
                " with --time, or with `fields.time` in the settings"
            )
        self._bounds = period.bounds(model.timezone) if period.is_bounded else None
        self._totals = totals
        self.rows = Rows()
        self.features = FeatureCounter(features)
        self.median = MedianCounter(model.score_field)
        self.score_truth = add([])

    def add(self, screened: Screened, columns: Columns) -> np.ndarray:
        """Returns the rows that lie in the period."""
        entries = [self._inside(entry) for entry in screened.entries]
        decisions = entries[0]
        rejected = {reason: len(rows) for reason, rows in screened.rejected.items()}
        rows = screened.accepted if self._bounds is None else np.unique(decisions.rows)
        if outside := len(screened.accepted) - len(rows):
            rejected[_OUTSIDE] = outside
        self.rows += Rows(len(rows) + sum(rejected.values()), len(rows), rejected)
        for entry in entries:
            self._totals.add_decisions(entry)
        if len(decisions.rows):
            self.features.add(decisions, columns)
            self.median.add(decisions, columns)
            self._add_score_truth(decisions)
        return rows

    def _inside(self, decisions: Decisions) -> Decisions:
        if self._bounds is None:
            return decisions
        start, end = self._bounds
        return decisions.take((decisions.time >= start) & (decisions.time < end))

    def _add_score_truth(self, decisions: Decisions) -> None:
        if Facet.SCORE in decisions.levels and Facet.TRUTH in decisions.levels:
            scores, truth = decisions.levels[Facet.SCORE], decisions.levels[Facet.TRUTH]
            labels = [f"{score} {merited}" for score in scores.labels for merited in truth.labels]
            both = Categories(scores.codes * len(truth.labels) + truth.codes, labels)
            known = both.where((scores.codes >= 0) & (truth.codes >= 0))
            self.score_truth = add([self.score_truth, count(decisions, known)])
