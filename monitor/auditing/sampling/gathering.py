"""Samples from files and frames, counted by the daemon's own code."""

from collections import Counter as Multiset
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from monitor.auditing.sample import (
    SCORE_TRUTH,
    VERSION_BY_TIME,
    Choices,
    Gathered,
    Sample,
    audited_facets,
)
from monitor.auditing.sampling.feature_counts import FeatureCounter, MedianCounter
from monitor.auditing.sampling.kept_rows import ColumnReader, KeptRows, will_bin
from monitor.config.durations import HOUR
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.buckets import every
from monitor.counting.counter import Counter, Rows, Screened
from monitor.counting.counts import Counts, Facet, add
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import Categories, Columns, categorize, key_of, missing_keys
from monitor.counting.totals import Totals, count
from monitor.errors import InputError
from monitor.sources.batch import Batch

Reader = Callable[[Counter, Collection[str]], Iterable[Batch]]
"""Yields the records that a counter takes, with these fields besides."""

OUTSIDE_PERIOD = "outside_period"


def gather(
    read: Reader, source: str, models: Sequence[Model], period: Period, choices: Choices
) -> Gathered:
    facets = {facet for model in models for facet in audited_facets(model)}
    batches = iter(read(Counter(models, facets), {*(choices.features or ()), *choices.controls}))
    first = list(islice(batches, 1))
    if first and all(will_bin(model, choices, first[0]) for model in models if model.strata):
        facets.discard(Facet.STRATUM)  # naming each number as a stratum would take most of the time
    counter = Counter(models, facets)
    tallies = {model.name: _ModelTally(model, counter, period, choices) for model in models}
    rows, examples = Rows(), dict[str, str]()
    for batch in chain(first, batches):
        intake = counter.read(batch)
        if batch.kind is not Kind.DECISIONS:
            continue
        kept = [tallies[screened.model.name].add(screened) for screened in intake.models]
        rows += intake.rows
        examples = intake.examples | examples
        if period.is_bounded and kept:
            outside = intake.rows.counted - len(np.unique(np.concatenate(kept)))
            rows += Rows(0, -outside, {OUTSIDE_PERIOD: outside})
    if not rows.read:
        raise InputError(f"{source} holds no records")
    counter.check_outcomes()
    samples = [tally.sample(source) for tally in tallies.values()]
    if len(samples) == 1:
        samples = [replace(samples[0], rows=rows)]
    return Gathered(rows, samples, examples)


class _ModelTally:
    """Keeps a model's decisions to the period, and counts what the daemon's facets lack."""

    def __init__(self, model: Model, counter: Counter, period: Period, choices: Choices) -> None:
        if period.is_bounded and not model.fields.time:
            raise InputError(
                f"a period needs the time of each of {model.name}'s decisions: name its column"
                " with --time, or with `fields.time` in the settings"
            )
        self._model, self._counter = model, counter
        self._bounds = period.bounds(model.timezone) if period.is_bounded else None
        self._rows = Rows()
        self._totals = Totals(counter, None)
        self._versions = Totals(counter, every(HOUR)) if choices.versions else None
        reader = ColumnReader(model, choices.categorical)
        self._features = FeatureCounter(choices.features or (), reader)
        self._kept = KeptRows(model, choices, reader)
        self._median = MedianCounter(model.score_field)
        self._score_truth = add([])
        self._unbinned: dict[str, Multiset[str]] = {
            attribute.field: Multiset() for attribute in model.attributes if attribute.bins
        }

    def add(self, screened: Screened) -> np.ndarray:
        """Returns the rows that lie in the period."""
        entries = [self._inside(entry) for entry in screened.entries]
        decisions, rows = entries[0], screened.accepted
        rejected = {reason: len(rows) for reason, rows in screened.rejected.items()}
        if self._bounds is not None:
            shadows = [entry.rows for entry in entries if Facet.SHADOW in entry.levels]
            rows = np.unique(np.concatenate([decisions.rows, *shadows]))
        if len(rows) < len(screened.accepted):
            rejected[OUTSIDE_PERIOD] = len(screened.accepted) - len(rows)
        self._rows += Rows(len(rows) + sum(rejected.values()), len(rows), rejected)
        for entry in entries:
            self._totals.add_decisions(entry)
            levels = {
                f: entry.levels[f] for f in (Facet.VERSION, Facet.SHADOW) if f in entry.levels
            }
            if self._versions and levels:
                self._versions.add_decisions(replace(entry, levels=levels))
        if len(decisions.rows):
            self._features.add(decisions, screened.columns)
            self._kept.add(decisions, screened.columns)
            self._median.add(decisions, screened.columns)
            self._add_score_truth(decisions)
            self._add_unbinned(decisions, screened.columns)
        return rows

    def sample(self, source: str) -> Sample:
        model = self._model
        counts: dict[str, Counts] = {
            facet: table for (_, facet), table in self._totals.counts().items()
        }
        counts[SCORE_TRUTH] = self._score_truth
        if self._versions:
            counts[VERSION_BY_TIME] = add(self._versions.counts().values())
        cuts: dict[str, list[float]] = {}
        binned = self._kept.binned_strata(counted=Facet.STRATUM in counts)
        if binned:
            counts[Facet.STRATUM], cuts = binned
        notes = [
            f"{field} is no number in {texts.total():,} rows, such as"
            f" '{texts.most_common(1)[0][0]}'. They fall in no bin, and are counted as unknown."
            for field, texts in self._unbinned.items()
            if texts
        ]
        return Sample(
            model,
            source,
            self._rows,
            self._totals.spans.get(model.name) if model.fields.time else None,
            counts,
            outcome_values=self._counter.outcome_values(model),
            features=self._features.result(),
            median_split=self._median.result(),
            records=self._kept.records(),
            strata_bins=cuts,
            notes=notes,
        )

    def _add_unbinned(self, decisions: Decisions, columns: Columns) -> None:
        missing = missing_keys(self._model.missing)
        for field, texts in self._unbinned.items():
            rows = decisions.rows[np.isnan(columns.numbers(field)[decisions.rows])]
            codes, labels = categorize(columns.raw(field).take(rows))
            sizes = zip(labels, np.bincount(codes).tolist(), strict=True)
            texts.update({label: n for label, n in sizes if key_of(label) not in missing})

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
            self._score_truth = add([self._score_truth, count(decisions, known)])
