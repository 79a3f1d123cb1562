"""Ratings from wide tables, with a column a rater, and long ones, with a row a rating."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.counting.parsing.values import key_of, label_of
from monitor.errors import InputError
from monitor.rating.cells import identify, quoted, read_cells
from monitor.rating.ratings import RatingSet, full_design
from monitor.rating.roles import (
    LONG_HINT,
    MAX_COUNTED,
    NamedColumns,
    check_categories_are_shared,
    counts_warning,
    crossing_column,
    is_summary,
    only_subject,
    subject_column,
)
from monitor.stats.anova import Design
from monitor.stats.arrays import Codes, Floats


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
