"""The one rule for what was not understood: no figure from a column that was misread."""

import math
import shlex
from collections import Counter as Multiset
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.auditing.question import Choices
from monitor.auditing.sample import Column, Sample
from monitor.config.model import Model
from monitor.counting.checks import MEANINGS, Screened
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.decisions import Decisions
from monitor.counting.values import (
    UNIT,
    Columns,
    NoAnswers,
    as_text,
    categorize,
    codes_in,
    group_key,
    is_numeric,
    key_of,
    to_numbers,
)
from monitor.counting.vocabulary import Sightings, Vocabulary
from monitor.errors import InputError
from monitor.stats.arrays import Floats, Places
from monitor.stats.means import codes_among, stray_few, two_scales

_MOST_CODES = 20
"""So many numbers beside text are categories, as in 0, 1, 2 and 3+. More are amounts."""
_CELLS_TRIED = 5000
_SAMPLE = 4000
"""The rows of a batch that are searched for units and codes."""
_UNITS_APART = 50
_SHOWN = 4
_MOST_SPELLINGS = 1000


class ColumnReader:
    """Reads a control, stratum or feature as numbers or categories, as its first values show."""

    def __init__(self, model: Model, choices: Choices) -> None:
        self.numeric: dict[str, bool] = {}
        """By field, once that is decided."""
        self._choices = choices
        self._missing = NoAnswers.with_marks(model.missing)
        self._missing_codes = model.missing
        self._vocabulary = Vocabulary()

    def read(
        self, field: str, columns: Columns, decisions: Decisions, pooled: bool = False
    ) -> Column:
        """Rare categories are `pooled` only to describe a column, never to hold it equal."""
        if self.is_numeric(field, columns):
            return columns.recorded_numbers(field, self._missing_codes)[decisions.rows]
        return self._vocabulary.admit(
            f"{pooled}/{field}",
            columns.groups(field).take(decisions.rows),
            Sightings(decisions.time, decisions.weight),
            missing=self._missing,
            enough=math.inf if pooled else 0,
        )

    def is_numeric(self, field: str, columns: Columns) -> bool:
        if self._choices.is_categorical(field):
            self.numeric[field] = False
        if field in self.numeric:
            return self.numeric[field]
        read = columns.numbers(field)
        numbers, others = read[np.isfinite(read)], np.flatnonzero(np.isnan(read))
        tried = columns.raw(field).take(others[:: len(others) // _CELLS_TRIED + 1]).to_pylist()
        sizes = Multiset(str(cell) for cell in tried if cell is not None)
        written = sum(n for text, n in sizes.items() if key_of(text) not in self._missing)
        texts = len(others) * written / max(len(tried), 1)
        if len(numbers) or texts:
            self.numeric[field] = len(numbers) > texts and bool(
                texts <= stray_few(len(read)) or len(np.unique(numbers)) > _MOST_CODES
            )
        return self.numeric.get(field, False)


class Understanding:
    """Watches how one model's columns are read, batch by batch.

    A stray few values that cannot be read are left out, with a note. More stop the audit, and so do
    mixed units and codes among numbers.
    """

    def __init__(self, model: Model, choices: Choices, reader: ColumnReader) -> None:
        self._model, self._choices, self._reader = model, choices, reader
        self._missing = NoAnswers.with_marks(model.missing)
        amounts = [measure.field for measure in model.measures]
        amounts += [attribute.field for attribute in model.attributes if attribute.bins]
        self._amounts = [*amounts, *filter(None, [model.score_field])]
        held_equal = [*choices.control, *(() if model.joins.groups else model.strata)]
        self._held_equal = [one for one in held_equal if not choices.is_categorical(one)]
        self._rows = 0
        self._unread: dict[tuple[str, str], Multiset[str]] = defaultdict(Multiset)
        """By field and the reason for rejecting its rows, if any."""
        self._samples: dict[str, list[tuple[pa.Array, Floats, int]]] = defaultdict(list)
        """By field: some cells, their numbers, and how many rows each stands for."""
        self._spellings: dict[str, set[str]] = defaultdict(set)
        self.undecided: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))

    def add(self, screened: Screened, rows: Places) -> None:
        """`rows` are the live decisions that count."""
        columns = screened.columns
        self._rows += len(rows) + sum(map(len, screened.rejected.values()))
        for field in dict.fromkeys([*self._amounts, *self._held_equal]):
            step = len(rows) // _SAMPLE | 1  # an odd one, since groups may alternate
            cells = columns.raw(field).take(rows[::step])
            if field in self._amounts or self._reader.is_numeric(field, columns):
                numbers = columns.recorded_numbers(field, self._model.missing)[rows[::step]]
                lacking = np.isnan(columns.numbers(field))
                self._note_unread(field, "", columns, rows[lacking[rows]] if lacking.any() else [])
            else:
                numbers = to_numbers(cells, True)
            self._samples[field].append((cells, numbers, step))
        for reason, field in self._rejecting():
            self._note_unread(field, reason, columns, screened.rejected.get(reason, []))
        for field in (one.field for one in self._model.attributes if not one.bins):
            written = columns.encoded(field).dictionary[:_MOST_SPELLINGS]
            self._spellings[field].update(filter(None, as_text(written).to_pylist()))
            if "missing_outcome" in screened.rejected:
                self._note_undecided(field, columns, screened.rejected["missing_outcome"])

    def check(self) -> list[str]:
        """Raises InputError unless all was understood. Returns notes on the stray values."""
        for (field, reason), texts in self._unread.items():
            if texts.total() > stray_few(self._rows):
                raise InputError(self._unreadable(field, reason, texts))
        for field, parts in self._samples.items():
            numbers = np.concatenate([numbers for _, numbers, _ in parts])
            n = np.concatenate([np.full(len(numbers), step) for _, numbers, step in parts])
            given = np.isfinite(numbers)
            values, place = np.unique(numbers[given], return_inverse=True)
            if field in self._amounts or self._reader.numeric.get(field):
                _check_units(field, [cells for cells, _, _ in parts], numbers, n, self._choices)
                check_amounts(
                    field, values, np.bincount(place, n[given]).astype(float), self._choices
                )
            elif len(values) > _MOST_CODES:
                cells = pa.concat_arrays([as_text(cells) for cells, _, _ in parts])
                raise InputError(
                    self._unreadable(field, "", self._written(field, cells.filter(~given)))
                )
        return [
            f"{field} is no number in {texts.total():,} rows, such as {_listed(texts)}. They count"
            " as not recorded."
            for (field, reason), texts in self._unread.items()
            if texts and not reason
        ]

    def merged_spellings(self) -> dict[str, dict[str, list[str]]]:
        """By attribute and group, the different values that were read as that one group."""
        merged: dict[str, dict[str, list[str]]] = defaultdict(dict)
        for attribute in self._model.attributes:
            by_key, declared = defaultdict(list), set(map(group_key, attribute.declared))
            for text in sorted(self._spellings[attribute.field]):
                key = group_key(text)
                by_key[UNKNOWN if key in self._missing and key not in declared else key].append(
                    text
                )
            for key, texts in by_key.items():
                if len(texts) > 1 or (key == UNKNOWN and texts != [UNKNOWN]):
                    merged[attribute.field][key] = texts
        return dict(merged)

    def _rejecting(self) -> Iterator[tuple[str, str]]:
        """The reasons that may mean that a field could not be read, each with that field."""
        fields, outcome = self._model.fields, self._model.outcome
        yield from (("bad_time", field) for field in fields.time[:1])
        if count := fields.count or (outcome and outcome.favorable_count):
            yield "bad_count", count
        if outcome and outcome.threshold is not None:
            yield "missing_outcome", outcome.field
        elif outcome and not outcome.unfavorable:
            yield "unexpected_outcome", outcome.field

    def _note_unread(
        self, field: str, reason: str, columns: Columns, rows: Places | list[int]
    ) -> None:
        if len(rows):
            self._unread[field, reason] += self._written(field, columns.raw(field).take(rows))

    def _note_undecided(self, field: str, columns: Columns, rows: Places) -> None:
        (codes, labels), count = columns.groups(field).take(rows), self._model.fields.count
        n = np.nan_to_num(columns.numbers(count)[rows]) if count else None
        for label, size in zip(labels, np.bincount(codes, n, len(labels)).tolist(), strict=True):
            self.undecided[field][group_key(label)] += size

    def _written(self, field: str, cells: pa.Array) -> Multiset[str]:
        """How often each value stands, but for the marks that nothing was recorded."""
        codes, labels = categorize(cells)
        sizes = zip(labels, np.bincount(codes).tolist(), strict=True)
        missing = NoAnswers.with_marks(codes_in(field, self._model.missing))
        return Multiset({text: n for text, n in sizes if key_of(text) not in missing})

    def _unreadable(self, field: str, reason: str, texts: Multiset[str]) -> str:
        told = f"{field}: {texts.total():,} values cannot be read, such as {_listed(texts)}."
        remedy = "Write each as a plain number, as in -1200.5."
        remedy = f"They are {reason}: {MEANINGS[reason]}" if reason else remedy
        remedy += " For a value that means 'not recorded', give --missing VALUE."
        if field in self._held_equal:
            remedy += f" If every value is a category of its own, give --categorical {field}."
        return f"{told} {remedy}"


def check_amounts(
    field: str, values: Floats, n: Floats, choices: Choices, stored: bool = False
) -> None:
    """Raises InputError if these distinct values hold a code, or are on two scales."""
    if choices.is_numeric(field) or not len(values):
        return
    otherwise = f"If they are all amounts in one unit, give --numeric {field}."
    if codes := codes_among(values, n):
        rest = values[~np.isin(values, codes)]
        shown = [f"{code:.12g}" for code in codes]
        marks = [f"{field}={code}" for code in shown]
        remedy = f"give {' '.join(f'--missing {shlex.quote(mark)}' for mark in marks)}"
        if stored:
            remedy = f"add {marks} to the settings' `missing`, and backfill the period anew"
        raise InputError(
            f"{field}: {n[np.isin(values, codes)].sum() / n.sum():.1%} of the values are"
            f" {' or '.join(shown)}, and the others lie from {rest[0]:.6g} to {rest[-1]:.6g}. If"
            f" that is a code for 'not recorded', {remedy}. {otherwise}"
        )
    # A control may rightly be many times larger in one group. Then its figure is withheld.
    scales = two_scales(values, n)
    if scales and (scales[1] > _UNITS_APART * scales[0] or field not in choices.control):
        raise InputError(
            f"{field}: some values are like {scales[0]:.6g} and others like {scales[1]:.6g}, with"
            " none between, as if in two units, such as fractions and percent. Convert them to"
            f" one. If a point marks thousands, give --decimal comma. {otherwise}"
        )


def check_stored(sample: Sample, choices: Choices) -> None:
    """As `check_amounts`, for a store's measures. Each bin stands at its mean."""
    for measure in sample.model.measures:
        counts = sample.breakdown(Facet.measure(measure.field))
        n = counts.everyone.n * (np.array(counts.levels, str) != UNKNOWN)
        means = counts.sum.sum(axis=0)[n > 0] / n[n > 0]
        check_amounts(
            measure.field, np.sort(means), n[n > 0][means.argsort()], choices, stored=True
        )


def _check_units(
    field: str, parts: list[pa.Array], numbers: Floats, n: Floats, choices: Choices
) -> None:
    """A bare number goes with any currency, and with percentages of its own size."""
    if all(is_numeric(part.type) for part in parts) or choices.is_numeric(field):
        return
    cells = pa.concat_arrays([as_text(part) for part in parts])
    signs = pc.struct_field(pc.extract_regex(cells, f"(?P<sign>{UNIT})"), 0).fill_null("")
    codes, labels = categorize(signs)
    rows = {sign: (codes == code) & np.isfinite(numbers) for code, sign in enumerate(labels)}
    rows = {sign: its for sign, its in rows.items() if n[its].sum() > stray_few(n.sum())}
    sizes = {sign: np.median(np.abs(numbers[its])) for sign, its in rows.items()}
    if "" in rows and sizes[""] >= sizes.get("%", 0) / 10:
        del rows[""]
    if len(rows) > 1:
        examples = " and ".join(repr(cells[int(its.argmax())].as_py()) for its in rows.values())
        raise InputError(
            f"{field} is in mixed units, as in {examples}. Convert all values to one. If they are"
            f" in one already, give --numeric {field}."
        )


def _listed(texts: Multiset[str]) -> str:
    return ", ".join(repr(text[:40]) for text, _ in texts.most_common(_SHOWN))
