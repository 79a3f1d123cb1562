"""Samples from files and frames, counted by the daemon's own code."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from monitor.auditing.question import Choices
from monitor.auditing.sample import (
    SCORE_TRUTH,
    Gathered,
    Sample,
    audited_facets,
    summed_by_time,
    version_facets,
)
from monitor.auditing.sampling.binned_strata import StrataBinner, will_bin
from monitor.auditing.sampling.columns import ColumnReader
from monitor.auditing.sampling.controlled_rows import ControlKeeper
from monitor.auditing.sampling.extra_counts import (
    FeatureCounter,
    MedianCounter,
    ScoreTruthCounter,
    UnbinnedCounter,
)
from monitor.auditing.sampling.inputs import Files, Frame
from monitor.config.durations import HOUR
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.buckets import every
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.decisions import Decisions
from monitor.counting.model_reader import Screened
from monitor.counting.totals import Totals
from monitor.errors import InputError
from monitor.sources.names import folded
from monitor.stats.arrays import Places

OUTSIDE_PERIOD = "outside_period"
"""Why a row is left out, beside the counter's reasons."""
_MOST_FEATURES = 40
_NAME_THEM = "name those to compare with --features"


def from_rows(
    source: Files | Frame, models: Sequence[Model], period: Period, choices: Choices
) -> Gathered:
    """Unless features are chosen, they are the settings', or a small input's other columns."""

    def gather(features: Sequence[str], note: str | None = None) -> Gathered:
        notes = [note] if note else []
        return _gather(source, models, period, replace(choices, features=features), notes)

    if choices.features is not None:
        return gather(choices.features)
    if len(models) == 1 and models[0].features:
        return gather(models[0].features)
    try:
        if source.is_small():
            others = _other_columns(source.columns(), models)
            if len(others) <= _MOST_FEATURES:
                return gather(others)
            note = f"Only the first {_MOST_FEATURES} other columns are read: {_NAME_THEM}."
            return gather(others[:_MOST_FEATURES], note)
    except InputError as error:  # a column that nobody asked for must not stop the audit
        return gather((), f"The other columns could not be read ({error}): {_NAME_THEM}.")
    return gather((), f"The other columns of so large an input are not read: {_NAME_THEM}.")


def _other_columns(columns: list[str], models: Sequence[Model]) -> list[str]:
    used = {folded(name) for model in models for name in model.named_fields - set(model.features)}
    used |= {folded(name) for model in models for names in model.aliases.values() for name in names}
    return [column for column in dict.fromkeys(columns) if folded(column) not in used]


def _gather(
    source: Files | Frame,
    models: Sequence[Model],
    period: Period,
    choices: Choices,
    notes: list[str],
) -> Gathered:
    facets = {facet for model in models for facet in audited_facets(model)}
    if choices.versions:
        facets |= {facet for model in models for facet in version_facets(model)}
    besides = {*(choices.features or ()), *choices.controls}
    batches = iter(source.read(Counter(models, facets), besides))
    first = list(islice(batches, 1))
    stratified = [model for model in models if model.strata]
    if first and all(will_bin(model, choices.categorical, first[0]) for model in stratified):
        facets.discard(Facet.STRATUM)  # naming each number as a stratum would take most of the time
    counter = Counter(models, facets)
    samplers = {model.name: _Sampler(model, counter, period, choices) for model in models}
    rows, examples = Rows(), dict[str, str]()
    for batch in chain(first, batches):
        intake = counter.read(batch)
        if batch.kind is not Kind.DECISIONS:
            continue
        inside = [samplers[screened.model.name].add(screened) for screened in intake.models]
        rows += intake.rows
        examples = intake.examples | examples
        if period.is_bounded and inside:
            outside = intake.rows.counted - len(np.unique(np.concatenate(inside)))
            rows += Rows(read=0, counted=-outside, rejected={OUTSIDE_PERIOD: outside})
    if not rows.read:
        raise InputError(f"{source.name} holds no records")
    counter.check_outcomes()
    samples = [sampler.sample(source.name, notes) for sampler in samplers.values()]
    if len(samples) == 1:  # then the rows that are no model's are this one's to account for
        samples = [replace(samples[0], rows=rows)]
    return Gathered(rows, samples, examples)


class _Sampler:
    """Counts one model's decisions within the period, batch by batch."""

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
        self._controls = ControlKeeper(model, choices.controls, reader)
        self._strata = StrataBinner(model, reader)
        self._median = MedianCounter(model.score_field)
        self._score_truth = ScoreTruthCounter()
        self._unbinned = UnbinnedCounter(model)

    def add(self, screened: Screened) -> Places:
        """Returns the rows that lie in the period."""
        entries = [self._inside(entry) for entry in screened.entries]
        live, rows = entries[0], screened.accepted
        rejected = {reason: len(faulty) for reason, faulty in screened.rejected.items()}
        if self._bounds is not None:
            shadows = [entry.rows for entry in entries if Facet.SHADOW in entry.levels]
            rows = np.unique(np.concatenate([live.rows, *shadows]))
        if len(rows) < len(screened.accepted):
            rejected[OUTSIDE_PERIOD] = len(screened.accepted) - len(rows)
        self._rows += Rows(len(rows) + sum(rejected.values()), len(rows), rejected)
        for entry in entries:
            self._totals.add_decisions(entry)
            self._add_versions(entry)
        if len(live.rows):
            self._features.add(live, screened.columns)
            self._controls.add(live, screened.columns)
            self._strata.add(live, screened.columns)
            self._median.add(live, screened.columns)
            self._score_truth.add(live)
            self._unbinned.add(live, screened.columns)
        return rows

    def sample(self, source: str, notes: list[str]) -> Sample:
        model = self._model
        counts: dict[str, Counts] = {
            facet: table for (_, facet), table in self._totals.counts().items()
        }
        counts[SCORE_TRUTH] = self._score_truth.result()
        if self._versions:
            versioned = self._versions.counts().items()
            counts |= summed_by_time((facet, table) for (_, facet), table in versioned)
        binned = self._strata.result(already_counted=Facet.STRATUM in counts)
        if binned:
            counts[Facet.STRATUM] = binned.counts
        return Sample(
            model=model,
            source=source,
            rows=self._rows,
            span=self._totals.spans.get(model.name) if model.fields.time else None,
            counts=counts,
            outcome_values=self._counter.outcome_values(model),
            features=self._features.result(),
            median_split=self._median.result(),
            controlled=self._controls.result(),
            strata_bins=binned.cuts if binned else {},
            notes=[*self._unbinned.result(), *notes],
        )

    def _inside(self, decisions: Decisions) -> Decisions:
        if self._bounds is None:
            return decisions
        start, end = self._bounds
        return decisions.take((decisions.time >= start) & (decisions.time < end))

    def _add_versions(self, decisions: Decisions) -> None:
        facets = [facet for facet in version_facets(self._model) if facet in decisions.levels]
        if self._versions and facets:
            levels = {facet: decisions.levels[facet] for facet in facets}
            self._versions.add_decisions(replace(decisions, levels=levels))
