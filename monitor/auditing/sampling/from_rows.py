"""Samples from files and frames, counted by the daemon's own code."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.auditing.analyses.local_law_144 import with_required_tables
from monitor.auditing.question import Choices
from monitor.auditing.sample import Gathered, Sample, audited_facets, version_facets
from monitor.auditing.sampling.extra_counts import extra_counts
from monitor.auditing.sampling.held_rows import HeldRows, will_bin
from monitor.auditing.sampling.people import People
from monitor.auditing.sampling.understanding import ColumnReader, Understanding
from monitor.config.durations import HOUR
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.config.reading import FileOptions
from monitor.counting.buckets import every
from monitor.counting.count_rows import CountRows
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Counts, Facet, add
from monitor.counting.inputs import OnProgress, read_inputs
from monitor.counting.model_reader import Screened
from monitor.counting.totals import Totals
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, total_bytes
from monitor.sources.frames import frame_names, read_frame
from monitor.sources.names import folded
from monitor.stats.arrays import Bools

_SMALL_BYTES, _SMALL_ROWS = 10 << 20, 100_000
"""All columns of so small an input are read, whether or not they were asked for."""
LEFT_OUT = {
    "outside_period": "It is dated outside the period that was asked for.",
    "superseded": "The same person has a later row.",
}
"""Why a row is left out, beside the counter's reasons."""
_OUTSIDE, _SUPERSEDED, _KEPT = 1, 2, 3
"""The fate of a row that a model accepted, in the order of LEFT_OUT. That of any other is 0."""
_MOST_FEATURES = 40
_NAME_THEM = "name those to compare with --features"


@dataclass(frozen=True)
class Files:
    locations: Sequence[Location]
    options: FileOptions
    joins: Sequence[tuple[Kind, Location]] = ()
    progress: OnProgress | None = None

    @property
    def name(self) -> str:
        names = [location.name for location in self.locations]
        return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"

    def read(self, counter: Counter, besides: Collection[str]) -> Iterable[Batch]:
        """The records, with the fields that the counter takes and these `besides`."""
        return read_inputs(
            counter, self.locations, self.joins, self.options, self.progress, besides
        )

    def columns(self) -> list[str]:
        return column_names(self.locations[0], self.options)

    def is_small(self) -> bool:
        size = total_bytes(self.locations)
        return size is not None and size <= _SMALL_BYTES


@dataclass(frozen=True)
class Frame:
    frame: Any = field(repr=False)
    name = "a data frame"

    def read(self, counter: Counter, besides: Collection[str]) -> Iterable[Batch]:
        optional = counter.optional_fields_of(Kind.DECISIONS)
        return read_frame(self.frame, (counter.fields - optional).union(besides), optional=optional)

    def columns(self) -> list[str]:
        return frame_names(self.frame)[0]

    def is_small(self) -> bool:
        return frame_names(self.frame)[1] <= _SMALL_ROWS


def from_rows(
    source: Files | Frame, models: Sequence[Model], period: Period, choices: Choices
) -> Gathered:
    """Unless features are chosen, they are the settings', or a small input's other columns."""
    models = [_as_asked(model, choices) for model in models]

    def gather(features: Sequence[str], *notes: str) -> Gathered:
        return _gather(source, models, period, replace(choices, features=features), notes)

    if choices.features is not None:
        return gather(choices.features)
    if len(models) == 1 and models[0].features:
        return gather(models[0].features)
    try:
        if source.is_small():
            others = _other_columns(source.columns(), models, choices.latest_per)
            if len(others) <= _MOST_FEATURES:
                return gather(others)
            note = f"Only the first {_MOST_FEATURES} other columns are read: {_NAME_THEM}."
            return gather(others[:_MOST_FEATURES], note)
    except InputError as error:  # a column that nobody asked for must not stop the audit
        return gather((), f"The other columns could not be read ({error}): {_NAME_THEM}.")
    return gather((), f"The other columns of so large an input are not read: {_NAME_THEM}.")


def _as_asked(model: Model, choices: Choices) -> Model:
    if choices.latest_per and not model.joins.by_kind:  # or a last row could pass for a repeat
        model = model.model_copy(update={"fields": model.fields.model_copy(update={"id": None})})
    return with_required_tables(model) if choices.is_for_local_law else model


def _other_columns(columns: list[str], models: Sequence[Model], person: str | None) -> list[str]:
    used = {folded(name) for model in models for name in model.named_fields - set(model.features)}
    used |= {folded(name) for model in models for names in model.aliases.values() for name in names}
    return [name for name in dict.fromkeys(columns) if folded(name) not in used and name != person]


def _gather(
    source: Files | Frame,
    models: Sequence[Model],
    period: Period,
    choices: Choices,
    notes: Sequence[str],
) -> Gathered:
    facets = {facet for model in models for facet in audited_facets(model)}
    if not any(model.outcome and model.outcome.order for model in models):
        facets.discard(Facet.OUTCOME)  # the counter notes the values anyway
    if choices.versions:
        facets |= {facet for model in models for facet in version_facets(model)}
    besides = {*(choices.features or ()), *choices.control, *filter(None, [choices.latest_per])}
    batches = iter(source.read(Counter(models, facets), besides))
    counts_people = choices.latest_per or choices.is_for_local_law
    first = list(islice(batches, None if counts_people else 1))
    stratified = [model for model in models if model.strata]
    if first and all(will_bin(model, choices, first[0]) for model in stratified):
        facets.discard(Facet.STRATUM)  # naming each number as a stratum would take most of the time
    counter = Counter(models, facets)
    samplers = {model.name: _Sampler(model, counter, period, choices, first) for model in models}
    rows, examples = Rows(), dict[str, str]()
    for batch in chain(first, batches):
        intake = counter.read(batch)
        if batch.kind is not Kind.DECISIONS:
            continue
        fates = [samplers[one.model.name].add(one, rows.read) for one in intake.models]
        # A row still counts if any model keeps it.
        rows += intake.rows + _left_out(np.max(fates, axis=0, initial=0))
        examples = intake.examples | examples
    if not rows.read:
        raise InputError(f"{source.name} holds no records")
    counter.check_outcomes()
    samples = [sampler.sample(source.name, notes) for sampler in samplers.values()]
    if len(samples) == 1:  # then the rows that are no model's are this one's to account for
        samples = [replace(samples[0], rows=rows)]
    return Gathered(rows, samples, examples)


def _left_out(fates: NDArray[np.int8]) -> Rows:
    rejected = {why: int(np.count_nonzero(fates == fate)) for fate, why in enumerate(LEFT_OUT, 1)}
    return Rows(read=0, counted=-sum(rejected.values()), rejected=rejected)


class _Sampler:
    """Counts one model's decisions within the period, batch by batch."""

    def __init__(
        self, model: Model, counter: Counter, period: Period, choices: Choices, held: list[Batch]
    ) -> None:
        """Where people are counted, all batches are `held`."""
        if period.is_bounded and not model.fields.time:
            raise InputError(
                f"a period needs the time of each of {model.name}'s decisions: name its column"
                " with --time, or with `fields.time` in the settings"
            )
        self._model, self._counter = model, counter
        self._bounds = period.bounds(model.timezone) if period.is_bounded else None
        self._superseded: Bools | None = None
        if choices.latest_per:
            self._superseded = People(model, choices.latest_per, held, period).superseded
        elif choices.is_for_local_law and model.fields.id:
            People(model, model.fields.id, held, period).require_one_row_each()
        self._rows = Rows()
        self._totals, self._by_version = Totals(counter, None), Totals(counter, every(HOUR))
        self._version_facets = version_facets(model) if choices.versions else []
        self._features = list(dict.fromkeys(choices.features or ()))
        self._extra: dict[str, Counts] = {}
        self._reader = ColumnReader(model, choices)
        self._held = HeldRows(model, choices.control, self._reader)
        self._understanding = Understanding(model, choices, self._reader)

    def add(self, screened: Screened, rows_before: int) -> NDArray[np.int8]:
        """Returns the fate of each row of the batch."""
        columns, entries, accepted = screened.columns, screened.entries, screened.accepted
        fates = np.zeros(columns.batch.size, np.int8)
        fates[columns.selection(accepted)] = _KEPT
        if self._bounds:
            times = screened.batch_time[accepted]
            fates[accepted[(times < self._bounds[0]) | (times >= self._bounds[1])]] = _OUTSIDE
        if self._superseded is not None:
            fates[accepted[self._superseded[rows_before + accepted]]] = _SUPERSEDED
        if (left_out := _left_out(fates)).counted:
            is_kept = ~np.isin(fates, (_OUTSIDE, _SUPERSEDED))
            entries = [entry.take(is_kept[entry.rows]) for entry in entries]
        rejected = {why: len(rows) for why, rows in screened.rejected.items()}
        self._rows += Rows(len(accepted) + sum(rejected.values()), len(accepted), rejected)
        self._rows += left_out
        live = entries[0]
        self._understanding.add(screened, live.rows)
        for entry in entries:
            self._totals.add_decisions(entry)
            if facets := [facet for facet in self._version_facets if facet in entry.levels]:
                levels = {facet: entry.levels[facet] for facet in facets}
                self._by_version.add_decisions(replace(entry, levels=levels))
        if len(live.rows):
            for name, table in extra_counts(live, columns, self._features, self._reader):
                self._extra[name] = add([self._extra.get(name, table[:0]), table])
            self._held.add(live, columns)
        return fates

    def sample(self, source: str, notes: Sequence[str]) -> Sample:
        model, strays = self._model, self._understanding.check()
        counts = self._extra | {facet: table for (_, facet), table in self._totals.counts().items()}
        counts |= dict(self._held.counts(known=counts))
        return Sample(
            model=model,
            source=source,
            rows=self._rows,
            span=self._totals.spans.get(model.name) if model.fields.time else None,
            counts={name: CountRows.of(table) for name, table in counts.items()},
            by_version={facet: table for (_, facet), table in self._by_version.counts().items()},
            outcome_values=self._counter.outcome_values(model),
            features=self._features,
            median_score=self._held.median,
            controlled=self._held.controlled(),
            strata_bins=self._held.cuts,
            undecided=self._understanding.undecided,
            spellings=self._understanding.merged_spellings(),
            notes=[*strays, *notes],
        )
