"""Ratings from a file, a frame or an array, whichever way its table is laid out."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.counting.values import key_of, label_of, to_numbers
from monitor.errors import InputError
from monitor.rating.ratings import RatingSet, first_text, full_design, identify, quoted, read_cells
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, read_files
from monitor.sources.tables import read_frame
from monitor.stats.arrays import Codes, Floats
from monitor.stats.raters import Design

NamedColumns = Mapping[str, pa.Array]

_SUMMARY = re.compile(
    r"(all|mean|average|avg|median|total|sum|sd|diff(erence)?|comment|note|remark)s?:?"
)
_SUBJECT_NAME = re.compile(
    r"(subject|target|item|case|patient|participant|person|applicant|application|candidate|student"
    r"|decision|essay|sample|record|row)s?[ _.-]?(id|no|nr|number|name)?"
    r"|(.*[ _.-])?id|index|name|no|nr|number|#|unnamed: \d+|"
)
_RATER_NAME = re.compile(
    r"model|rater|judge|review|annotator|coder|observer|reader|grader|expert|human|score|rating"
)
_FOLLOWS = 0.7
"""A column that is correlated with the others this much is no list of ids."""
MAX_COUNTED = 20_000_000
"""The most ratings that a table of counts may stand for."""
LONG_HINT = "if each row is one rating, give --subject, --rater and --score"

RatingsSource: TypeAlias = (
    str
    | os.PathLike[str]
    | Location
    | pd.DataFrame
    | Mapping[str, Any]
    | np.ndarray[Any, Any]
    | Sequence[Any]
)

_ROWS = "the rows' names"
_CAUSES = {
    "short_row": "has too few cells: if the last ones are empty, pass --short-rows pad",
    "long_row": "has more cells than the header",
    "stray_quote": "has a quotation mark that is never closed",
}


def is_summary(name: str) -> bool:
    """Whether a column or a row is about the ratings. A mean would agree with every rater."""
    return bool(_SUMMARY.fullmatch(key_of(name)))


def crossing_column(columns: NamedColumns) -> str | None:
    """The first column, if it names the rows as the header names the others: a cross-table.

    One of the raters may never have chosen some of the categories.
    """
    if len(columns) < 3:
        return None
    first, *others = columns
    rows = [key_of(str(cell)) for cell in columns[first][: 2 * len(others) + 2].to_pylist()]
    names = [name for name in rows if not is_summary(name)]
    header = [key_of(name) for name in others if not is_summary(name)]
    fewer, more = sorted((set(names), set(header)), key=len)
    # Subjects and raters may both be numbered.
    is_numbered = fewer != more and all(name.isdigit() for name in fewer)
    is_crossed = (
        len(fewer) > 1 and fewer <= more and len(set(names)) == len(names) < 2 * len(header)
    )
    return first if is_crossed and not is_numbered else None


def subject_column(columns: NamedColumns) -> str | None:
    """The column that names the subjects, if any. Ids taken for ratings would ruin the result."""
    named = [name for name in columns if _SUBJECT_NAME.fullmatch(key_of(name))]
    if len(named) > 1:
        raise InputError(
            f"{quoted(named[0])} and {quoted(named[1])} both look like names of subjects:"
            f" name the raters' columns with --raters or, {LONG_HINT}"
        )
    if named:
        return named[0]
    if len(columns) < 2:
        return None
    first, second = list(columns)[:2]
    if len(columns[first]) < 3:
        return None
    # Nearly every rater repeats a rating within the first rows, which spares reading the rest.
    distinct = [
        name for name, cells in columns.items() if len(cells[:100].unique()) == len(cells[:100])
    ]
    if first in distinct and len(columns) > 2 and _are_names(columns[first], columns[second]):
        return first
    for name in distinct:
        values = to_numbers(columns[name])
        if _are_distinct_whole_numbers(values) and not _RATER_NAME.search(key_of(name)):
            rest = [to_numbers(columns[other]) for other in columns if other != name]
            if _may_be_ids(values, np.column_stack(rest), stands_first=name == first):
                raise InputError(
                    f"{quoted(name)} may number the subjects or hold ratings:"
                    " name it with --subject, or name the raters with --raters"
                )
    return None


def _are_names(column: pa.Array, rated: pa.Array) -> bool:
    """Different text in each row, none of which a rater gives."""
    numbers = to_numbers(column)
    if not np.isnan(numbers).all() or first_text(column, numbers) is None:
        return False
    spellings = set(map(str, column.to_pylist()))
    return identify(column).distinct == len(column) and spellings.isdisjoint(
        map(str, rated.to_pylist())
    )


def _are_distinct_whole_numbers(values: Floats) -> bool:
    return not (values % 1 != 0).any() and len(np.unique(values)) == len(values)


def _may_be_ids(values: Floats, rest: Floats, stands_first: bool) -> bool:
    """Whether it counts the rows, lies far from the ratings, or is orderly and unlike them."""
    rated = ~np.isnan(rest).all(axis=1)
    if not rated.any():
        return False
    steps = np.diff(values)
    if rest.shape[1] > 1:
        counts_rows = (steps == 1).all() and not (np.diff(rest, axis=0) == 1).all(axis=0).any()
        lies_far_above = values.min() - np.nanmax(rest) > np.nanmax(rest) - np.nanmin(rest)
        if counts_rows or lies_far_above:
            return True
    # In rankings every column holds each number once, so there that is no sign.
    ranks = _are_distinct_whole_numbers(rest[:, 0]) and np.ptp(rest[:, 0]) == len(values) - 1
    orderly = (steps > 0).all() or (np.ptp(values) == len(values) - 1 and not ranks)
    if not (stands_first and orderly and len(values) >= 5):
        return False
    means = np.nanmean(rest[rated], axis=1)
    return bool(np.ptp(means) and np.corrcoef(values[rated], means)[0, 1] < _FOLLOWS)


def counts_warning(table: Floats) -> list[str]:
    """Stops at a table that counts each category's raters, and warns of one that may."""
    # A glance at the first rows spares nearly every table of ratings the rest.
    if not _may_be_counts(table[:1000]) or not _may_be_counts(table):
        return []
    totals = np.nansum(table, axis=1)
    advice = "if each cell counts the raters who chose its column, add --counts"
    if totals.min() == totals.max() > 1:
        raise InputError(
            f"every row adds up to {totals[0]:,.0f}: {advice}; if the columns are raters, name"
            " them with --raters"
        )
    return [f"The rows add up to much the same: {advice}."] if (table == 0).any() else []


def _may_be_counts(table: Floats) -> bool:
    """Raters who agree at all make the rows' totals vary more than their columns do, not less."""
    counts = np.nan_to_num(table)
    if len(counts) < 3 or counts.shape[1] < 2 or counts.min() < 0 or counts.max() > MAX_COUNTED:
        return False
    return not (counts % 1).any() and counts.sum(axis=1).var() < counts.var(axis=0).sum() / 2


def check_categories_are_shared(chosen: Mapping[str, Floats]) -> None:
    """Raise if a column shares no category with the others: as a rater it would sink any kappa."""
    used = {name: np.unique(codes[~np.isnan(codes)]).tolist() for name, codes in chosen.items()}
    users = Counter(chain.from_iterable(used.values()))
    for name, categories in reversed(used.items()):
        if 0 < len(categories) < len(users) and all(users[code] == 1 for code in categories):
            raise InputError(
                f"{quoted(name)} shares no category with another column: give all raters the same"
                " names for the categories, or name the raters' columns with --raters"
            )


def only_subject(others: list[str]) -> str:
    """In a long table, the subjects' column among those beside the rater and the score."""
    if len(others) > 1:
        others = [name for name in others if _SUBJECT_NAME.fullmatch(key_of(name))]
    if len(others) != 1:
        raise InputError("give --subject, the column that says who or what was rated")
    return others[0]


@dataclass(frozen=True)
class RatingsLayout:
    """Which columns hold what."""

    subject: str | None = None
    rater: str | None = None
    score: str | None = None
    raters: Sequence[str] = ()
    categories: bool = False
    order: Sequence[str] = ()
    counts: bool = False
    """Each column is a category, and each cell the number of raters who chose it."""

    def __post_init__(self) -> None:
        if (self.rater is None) != (self.score is None):
            raise InputError("--rater and --score go together: they read a row for each rating")
        if self.rater is not None and self.raters:
            raise InputError("--raters reads a column for each rater: leave out --rater, --score")
        if self.counts and (self.rater is not None or self.raters):
            raise InputError("--counts reads a column for each category: leave out the raters")
        if len({key_of(name) for name in self.named}) < len(self.named):
            raise InputError("a column is named twice among the subject, the raters and the score")

    @property
    def named(self) -> list[str]:
        roles = (self.subject, self.rater, self.score, *self.raters)
        return [name for name in roles if name is not None]

    def fields(self, present: Sequence[str]) -> list[str]:
        """The columns to read: the named ones, and all others if they may have a role."""
        if self.raters or (self.rater is not None and self.subject is not None):
            return self.named
        taken = {key_of(name) for name in self.named}
        return self.named + [name for name in dict.fromkeys(present) if key_of(name) not in taken]

    def ratings(self, columns: NamedColumns) -> RatingSet:
        if self.rater is not None and self.score is not None:
            return self._long(columns, self.rater, self.score)
        return self._wide(columns)

    def _wide(self, columns: NamedColumns) -> RatingSet:
        subject, notes = self.subject, []
        if not self.raters:
            aside = [name for name in columns if name != subject and is_summary(name)]
            notes = [f"{quoted(name)} is taken for no rater, and left out." for name in aside]
            columns = {name: column for name, column in columns.items() if name not in aside}
            subject = subject or crossing_column(columns) or subject_column(columns)
        last_subject = str(columns[subject][-1].as_py()) if subject else ""
        if is_summary(last_subject):
            notes.append(
                f"The last row, {quoted(last_subject)}, is taken for no subject, and left out."
            )
            columns = {name: column[:-1] for name, column in columns.items()}
        rated = {name: column for name, column in columns.items() if name != subject}
        if not rated:
            raise InputError(
                "there is no column of ratings. If one is named like an id or a summary, name the"
                " raters with --raters"
            )
        if not self.raters and subject and crossing_column(columns) == subject:
            return self._crossed(subject, columns)
        as_ratings = (False, ()) if self.counts else (self.categories, self.order)
        values, categories = read_cells(rated, *as_ratings)
        if categories and not (self.raters or self.order or self.counts):
            check_categories_are_shared(dict(zip(rated, values, strict=True)))
        table = np.column_stack(values)
        if subject is not None:
            _check_once_each(subject, columns[subject], table)
        if self.counts:
            if categories:
                raise InputError("--counts needs a number of raters in each cell, not text")
            ratings = _from_counts(table, list(rated), self.order)
        else:
            if not (categories or self.raters):
                notes += counts_warning(table)
            ratings = replace(from_table(table, list(rated)), categories=categories)
        return ratings.with_notes_first([*self._subject_note(subject), *notes])

    def _crossed(self, first: str, columns: NamedColumns) -> RatingSet:
        """Each cell counts the subjects to whom two raters gave its row's and its column's name."""
        if not self.counts:
            raise InputError(
                "the rows and the columns have the same names: if each cell counts the subjects"
                " that two raters put there, add --counts; if the columns are raters, name them"
                " with --raters"
            )
        rated = {name: column for name, column in columns.items() if name != first}
        table, categories = read_cells(rated, categorical=False, order=())
        if categories:
            raise InputError("--counts needs a number of subjects in each cell, not text")
        row, column = np.indices((len(columns[first]), len(rated))).reshape(2, -1)
        cells = _whole_counts(np.column_stack(table)).ravel()
        raters = {
            "the rows": columns[first].take(row.repeat(cells)),
            "the columns": pa.array(list(rated)).take(column.repeat(cells)),
        }
        values, categories = read_cells(raters, categorical=True, order=self.order)
        return replace(from_table(np.column_stack(values), list(raters)), categories=categories)

    def _long(self, columns: NamedColumns, rater: str, score: str) -> RatingSet:
        subject = self.subject or only_subject([n for n in columns if n not in (rater, score)])
        (values,), categories = read_cells({score: columns[score]}, self.categories, self.order)
        rows = np.flatnonzero(~np.isnan(values))
        subjects = _named_in(subject, columns[subject], rows)
        raters, names = _raters_in_order(rater, columns[rater], rows)

        # Sorted by cell, the ratings stand subject by subject, and a repeat follows its first.
        cells = subjects * len(names) + raters
        by_cell = np.argsort(cells, kind="stable")
        cells, rows, raters = cells[by_cell], rows[by_cell], raters[by_cell]
        repeats = np.flatnonzero(cells[1:] == cells[:-1]) + 1
        differing = rows[repeats][values[rows[repeats]] != values[rows[repeats - 1]]]
        if len(differing):
            who, whom = (quoted(columns[name][differing[0]].as_py()) for name in (rater, subject))
            raise InputError(f"{who} gives {whom} two different ratings: keep one of them")
        sizes = np.bincount(subjects)
        np.subtract.at(sizes, subjects[by_cell[repeats]], 1)
        notes = self._subject_note(subject)
        if len(repeats):
            notes.append(f"Repeated rows, counted once: {len(repeats):,}.")
        return RatingSet(
            design=Design(sizes[sizes > 0], np.delete(raters, repeats), len(names)),
            values=values[np.delete(rows, repeats)],
            raters=names,
            categories=categories,
            notes=tuple(notes),
        )

    def _subject_note(self, subject: str | None) -> list[str]:
        guessed = subject != self.subject
        return [f"{quoted(subject)} is taken to name the subjects."] if guessed else []


def from_table(table: Floats, raters: Sequence[str]) -> RatingSet:
    """A row a subject and a column a rater, with NaN for no rating."""
    rated = ~np.isnan(table)
    if rated.all():
        return RatingSet(full_design(*table.shape), table.ravel(), list(raters))
    active, sizes = np.asarray(rated.any(axis=0)), rated.sum(axis=1)
    names = list(compress(raters, active))
    notes = [
        f"{quoted(name)} has no rating, and is left out." for name in compress(raters, ~active)
    ]
    if not sizes.all():
        notes.append(f"Subjects without any rating, left out: {(sizes == 0).sum():,}.")
    design = Design(sizes[sizes > 0], np.nonzero(rated[:, active])[1], len(names))
    return RatingSet(design, table[rated], names, notes=tuple(notes))


def _from_counts(table: Floats, categories: list[str], order: Sequence[str]) -> RatingSet:
    """One rating for each that is counted. Who gave it is not known, so there are no raters."""
    if order:
        places = {key_of(name): place for place, name in enumerate(categories)}
        if sorted(map(key_of, order)) != sorted(places):
            raise InputError("with --counts, --order lists each column of counts once")
        table, categories = table[:, [places[key_of(name)] for name in order]], list(order)
    cells = _whole_counts(table)
    sizes = cells.sum(axis=1)[cells.any(axis=1)]
    values = np.tile(np.arange(len(categories), dtype=float), len(cells)).repeat(cells.ravel())
    # Each rating gets the next free seat of its subject, in place of a rater.
    seats = np.arange(len(values)) - (sizes.cumsum() - sizes).repeat(sizes)
    return RatingSet(Design(sizes, seats, int(sizes.max(initial=0))), values, [], categories)


def _whole_counts(table: Floats) -> Codes:
    counts = np.nan_to_num(table)
    if counts.min() < 0 or (counts % 1).any() or counts.sum() > MAX_COUNTED:
        raise InputError(f"--counts takes whole numbers from 0, and at most {MAX_COUNTED:,} in all")
    return counts.astype(np.intp)


def _named_in(name: str, column: pa.Array, rows: Codes) -> Codes:
    """A code for the name in each of these rows, which must all have one."""
    codes = identify(column).codes[rows]
    if (codes < 0).any():
        row = rows[codes.argmin()] + 1
        raise InputError(f"row {row:,} of the ratings has no {quoted(name)}: name it or remove it")
    return codes


def _raters_in_order(name: str, column: pa.Array, rows: Codes) -> tuple[Codes, list[str]]:
    """Each row's rater and the raters' names, numbered as they first appear."""
    codes, found = pd.factorize(_named_in(name, column, rows))
    firsts = np.maximum.accumulate(codes).searchsorted(np.arange(len(found)))
    return codes, [label_of(str(rater)) for rater in column.take(rows[firsts]).to_pylist()]


def _check_once_each(name: str, column: pa.Array, table: Floats) -> None:
    rows = np.flatnonzero(~np.isnan(table).all(axis=1))
    codes = _named_in(name, column, rows)
    repeated = np.bincount(codes)[codes] > 1
    if repeated.any():
        subject = quoted(column[rows[repeated.argmax()]].as_py())
        raise InputError(
            f"{quoted(name)} has {subject} in several rows: keep one or, {LONG_HINT};"
            " if that column is a rater's, name the raters with --raters"
        )


def load(source: RatingsSource, layout: RatingsLayout, options: FileOptions) -> RatingSet:
    if isinstance(source, str | os.PathLike):
        source = Location(os.fspath(source))
    if isinstance(source, Location):
        fields = layout.fields(column_names(source, options))
        batches = list(read_files([source], fields, options))
        is_short = sum(batch.size for batch in batches) <= 2 * len(fields)
        if is_short and not layout.named and (crossed := _crossed(source, fields, options)):
            batches, fields = [crossed], list(crossed.columns)
        return _ratings(batches, fields, layout)
    if _is_plain_table(source) and layout == RatingsLayout():
        table = np.ma.filled(np.ma.asarray(source, np.float64), np.nan)
        ratings = from_table(np.asarray(table), _numbered(table.shape[1]))
        return ratings.with_notes_first(counts_warning(table))
    frame = _frame(source)
    fields = layout.fields(frame.columns.tolist())
    return _ratings(read_frame(frame, fields), fields, layout)


def _crossed(source: Location, fields: list[str], options: FileOptions) -> Batch | None:
    """A cross-table, if the column that has no name holds the header's names again."""
    with suppress(InputError):  # as where several columns have no name
        for batch in read_files([source], fields, options, optional=[""]):
            columns = {_ROWS: batch.columns.get("", pa.nulls(batch.size))}
            columns |= {field: batch.columns[field] for field in fields}
            return replace(batch, columns=columns) if crossing_column(columns) else None
    return None


def _is_plain_table(source: object) -> bool:
    """An array of numbers has no names or text to read, so it takes a quicker way."""
    return isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "iuf"


def _numbered(raters: int) -> list[str]:
    return [f"rater {number}" for number in range(1, raters + 1)]


def _frame(source: Any) -> pd.DataFrame:
    try:
        foreign = hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.DataFrame)
        frame: pd.DataFrame = pa.table(source).to_pandas() if foreign else pd.DataFrame(source)
    except (ValueError, TypeError) as error:
        raise InputError(f"ratings need a row a subject and a column a rater: {error}") from None
    if not isinstance(frame.index, pd.RangeIndex) and _share_names(frame):
        frame = frame.rename_axis(_ROWS).reset_index()  # as `pandas.crosstab` gives
    given = frame.columns.tolist()
    unnamed = isinstance(frame.columns, pd.RangeIndex)
    names = _numbered(len(given)) if unnamed else list(map(str, given))
    return frame if names == given else frame.set_axis(names, axis="columns")


def _share_names(frame: pd.DataFrame) -> bool:
    names = pa.array(list(map(str, frame.index[: 2 * frame.shape[1] + 2])))
    return bool(crossing_column({_ROWS: names} | dict.fromkeys(map(str, frame.columns), names)))


def _ratings(batches: Iterable[Batch], fields: Sequence[str], layout: RatingsLayout) -> RatingSet:
    parts: dict[str, list[pa.Array]] = {field: [] for field in fields}
    rows, totals = 0, []
    for batch in batches:
        for row, reason in batch.unreadable.items():
            if reason != "totals_row":
                cause = _CAUSES.get(reason, f"cannot be read ({reason})")
                raise InputError(f"row {rows + row + 1:,} of the ratings {cause}")
            totals.append(rows + row)
        rows += batch.size
        for field in fields:
            column = batch.columns.get(field, pa.nulls(batch.size))
            encoded = pa.types.is_dictionary(column.type)
            parts[field].append(column.dictionary_decode() if encoded else column)
    # Totals further up stay as empty rows, so that messages give each row's true number.
    if rows - 1 in totals:
        rows -= 1
    if not rows:
        raise InputError("there are no ratings")
    ratings = layout.ratings({field: _joined(arrays)[:rows] for field, arrays in parts.items()})
    notes = ("A row of totals is left out.",) if totals else ()
    return replace(ratings, notes=ratings.notes + notes)


def _joined(arrays: list[pa.Array]) -> pa.Array:
    if len({array.type for array in arrays}) > 1:
        arrays = [array.cast(pa.string()) for array in arrays]
    return pa.concat_arrays(arrays)
