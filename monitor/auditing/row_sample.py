"""Samples from files and frames, counted by the daemon's own code."""

import dataclasses
import shlex
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.auditing.column_checks import ColumnReader, Understanding
from monitor.auditing.held_rows import HeldRows, weights_of, will_bin
from monitor.auditing.local_law_144 import with_required_tables
from monitor.auditing.question import Choices
from monitor.auditing.sample import (
    SCORE_TRUTH,
    Column,
    Gathered,
    Sample,
    as_categories,
    audited_facets,
    sum_of,
    version_facets,
)
from monitor.config.durations import HOUR, Period
from monitor.config.model import Model
from monitor.config.reading import FileOptions
from monitor.config.records import Kind
from monitor.counting.checks import Screened
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import OVERFLOW, CountRows, Counts, Facet, add, every
from monitor.counting.decisions import Decisions
from monitor.counting.inputs import OnProgress, read_inputs
from monitor.counting.totals import Totals, count
from monitor.counting.values import BLANKS, Categories, Columns, as_text, codes_in, to_numbers
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, total_bytes
from monitor.sources.tables import folded, frame_names, read_frame
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.means import stray_few

_FAR_MORE = 50
"""Times the rows of the usual person."""
_UNDECIDED = "missing_outcome", "unexpected_outcome"
"""Someone whose latest row is rejected for these has no outcome, and not an earlier one."""

_CELLS_TRIED = 300
_DIGITS = 3
_WHOLE_BELOW = 10_000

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


class People:
    """Each person's rows within the period. Of equal times, the one further down is the later."""

    def __init__(self, model: Model, field: str, batches: Sequence[Batch], period: Period) -> None:
        self._field = field
        counter, (start, end) = Counter([model], {Facet.TOTAL}), period.bounds(model.timezone)
        places, times, names, size = [np.empty(0, np.intp)], [np.empty(0)], [], 0
        favorable = [np.empty(0, bool)]
        for batch in batches:
            screened = counter.read(batch).models
            if batch.kind is not Kind.DECISIONS:
                continue
            for one in screened:
                undecided = [
                    one.rejected[reason] for reason in _UNDECIDED if reason in one.rejected
                ]
                rows = np.sort(np.concatenate([one.decisions.rows, *undecided]))
                rows = rows[(one.batch_time[rows] >= start) & (one.batch_time[rows] < end)]
                places.append(size + rows)
                times.append(one.batch_time[rows])
                favorable.append(np.isin(rows, one.decisions.rows[one.decisions.favorable]))
                names.append(as_text(one.columns.raw(field).take(rows)))
            size += batch.size
        written = pc.utf8_trim_whitespace(pa.chunked_array(names, pa.string()))
        keys, blanks = pc.utf8_lower(written), (*BLANKS, *codes_in(field, model.missing))
        keys = pc.if_else(pc.is_in(keys, pc.utf8_lower(pa.array(blanks))), None, keys)
        order = np.argsort(np.concatenate(times), kind="stable")
        self._names = pd.Series(keys.take(order), dtype=pd.ArrowDtype(pa.string()))
        self._repeated = (self._names.duplicated(keep="last") & self._names.notna()).to_numpy()
        if self._repeated.any():
            self._check_names(written.filter(keys.is_valid()))
            self._check_ties(order, np.concatenate(times), np.concatenate(favorable))
        self.superseded: Bools = np.zeros(size, bool)
        """For each row of all the batches of decisions, whether its person has a later one."""
        self.superseded[np.concatenate(places)[order][self._repeated]] = True

    def _check_names(self, written: pa.ChunkedArray) -> None:
        """Raises where one name may stand for many people."""
        field, rows = self._field, self._names.value_counts()
        if rows.iloc[0] > max(float(stray_few(rows.sum())), _FAR_MORE * rows.median()):
            mark = shlex.quote(f"{field}={rows.index[0]}")
            raise InputError(
                f"{field}: {rows.index[0]!r} stands in {rows.iloc[0]:,} rows, far more than other"
                f" values. If it means 'not recorded', give --missing {mark}, and each of those"
                " rows counts as a person. If it is one person, take their older rows out"
            )
        if (merged := len(written.unique()) - len(rows)) > stray_few(len(rows)):
            raise InputError(
                f"{field}: {merged:,} values differ from another only in letter case. If those are"
                " the same people, write each in one way. If not, give each person a number"
            )

    def _check_ties(self, order: Places, times: Floats, favorable: Bools) -> None:
        """A row's place says which is the later only if people's other rows stand oldest first."""
        rows = pd.DataFrame({"place": order, "time": times[order], "won": favorable[order]})
        people = rows.groupby(self._names)
        latest = rows[rows.time == people.time.transform("max")]
        tied = int((latest.groupby(self._names).won.nunique() > 1).sum())
        few = stray_few(people.ngroups)
        if tied > few and (people.place.diff() < 0).sum() > few:
            raise InputError(
                f"{self._field}: the latest rows of {tied:,} people have the same time and"
                " different outcomes, and the file is not in order of time. Give clock times, or"
                " sort it with the oldest row first"
            )

    def require_one_row_each(self) -> None:
        if self._repeated.any():
            repeated = self._names[self._repeated].unique()
            raise InputError(
                f"Local Law 144 counts people, and {len(repeated):,} values of {self._field} stand"
                f" in several rows, such as {', '.join(map(repr, repeated[:3]))}. To count each"
                f" person's latest row, give --latest-per {self._field}"
            )


def extra_counts(
    decisions: Decisions, columns: Columns, features: Sequence[str], reader: ColumnReader
) -> Iterator[tuple[str, Counts]]:
    """One batch's counts by any columns, and by score and true outcome, under a sample's names."""
    size = len(decisions.rows)
    for field in features:
        levels: Column = Categories.all(OVERFLOW, size)
        if not _names_the_rows(columns.raw(field)):
            levels = reader.read(field, columns, decisions, pooled=True)
        if not isinstance(levels, Categories):
            weight = np.nan_to_num(levels) * weights_of(decisions)
            yield sum_of(field), count(replace(decisions, weight=weight), Categories.all("", size))
            levels = _rounded(levels)
        yield Facet.feature(field), count(decisions, levels)
    if Facet.SCORE in decisions.levels and Facet.TRUTH in decisions.levels:
        scores, truth = decisions.levels[Facet.SCORE], decisions.levels[Facet.TRUTH]
        labels = [f"{score} {merited}" for score in scores.labels for merited in truth.labels]
        both = Categories(scores.codes * len(truth.labels) + truth.codes, labels)
        yield SCORE_TRUTH, count(decisions, both.where((scores.codes >= 0) & (truth.codes >= 0)))


def _names_the_rows(column: pa.Array) -> bool:
    """Whether it holds ids, comments or the rows' numbers, which can go with any gap."""
    first = column[:_CELLS_TRIED]
    if len(first.unique()) < len(first):
        return False
    if np.isnan(to_numbers(first, True)).all():
        return len(first) == _CELLS_TRIED
    numbers = to_numbers(column)
    are_serial = not (numbers % 1).any() and np.ptp(numbers) < 2 * len(numbers)
    return bool(are_serial and len(np.unique(numbers)) == len(numbers))


def _rounded(numbers: Floats) -> Categories:
    """To three significant digits, but with years and other small whole numbers kept apart."""
    size = np.abs(numbers)
    power = np.floor(np.log10(np.clip(size, 1e-12, None))) + 1 - _DIGITS
    step = 10.0 ** np.where(size < _WHOLE_BELOW, np.minimum(power, 0), power)
    # Adding zero turns -0.0 into 0.
    return as_categories(np.round(numbers / step) * step + 0.0)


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
    frame: Any = dataclasses.field(repr=False)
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
