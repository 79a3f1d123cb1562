"""Ratings in the one shape that the statistics take, and what is done about missing ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.counting.values import (
    BLANKS,
    MISSING,
    categorize,
    is_numeric,
    is_text,
    key_of,
    label_of,
    to_numbers,
)
from monitor.errors import InputError
from monitor.stats.arrays import Codes, Floats
from monitor.stats.means import is_written_like_a_code
from monitor.stats.raters import Design

MAX_CATEGORIES = 1000
_CODE_LEAP = 2
"""A code lies this many times the other ratings' range away from them."""
_NO_RATING = (BLANKS - {"unknown"}) | {mark for mark in MISSING if mark.startswith(tuple("([<#"))}
"""The blanks that programs write. A rater may well answer "unknown" or "not stated"."""
_NO_NAME = _NO_RATING - {"na", "nat"}
"""NA and Nat may be a rater's initials or name."""
_TRUTH_VALUES = {"false": "0", "true": "1"}
_TIDY = r"^[\w/:#-]+$"

Missing = Literal["all", "complete", "mean"]
MAX_IMPUTED = 20_000_000


class RatingCells(NamedTuple):
    columns: list[Floats]
    """Numbers, or indices into `categories`. NaN is no rating."""
    categories: list[str] | None = None


class Identities(NamedTuple):
    codes: Codes
    """By row. -1 is no name."""
    distinct: int


def read_cells(
    columns: Mapping[str, pa.Array], categorical: bool, order: Sequence[str]
) -> RatingCells:
    """Reads numbers, unless categories are asked for or no cell is a number."""
    if order or categorical:
        return _categories(columns, order)
    numbers = {name: to_numbers(column) for name, column in columns.items()}
    if _all_blank(numbers):
        # Only where no cell is a bare number: beside 0.5, nobody can tell what 50% stands for.
        numbers = {name: _percentages(column) for name, column in columns.items()}
    if _all_blank(numbers):
        return _categories(columns, order)
    binary = all(np.isin(values[~np.isnan(values)], (0, 1)).all() for values in numbers.values())
    for name, column in columns.items():
        row = first_text(column, numbers[name])
        if row is not None and binary:  # one rater writes True where another writes 1
            codes, labels = categorize(column)
            column = pa.array(list(map(_category_key, labels)), pa.string()).take(codes)
            numbers[name] = to_numbers(column)
            row = first_text(column, numbers[name])
        if row is not None:
            raise InputError(
                f"'{name}' holds {quoted(column[row].as_py())} in row {row + 1:,} of the ratings,"
                " which is no number. Correct it, or leave the cell empty if there is no rating;"
                " if the ratings are categories, add --categories; if the column is no rater,"
                " name the raters with --raters, or give --rater and --score for a row a rating"
            )
    return RatingCells(list(numbers.values()))


def refuse_codes(ratings: Floats) -> None:
    """Raises InputError at a value such as 99 among ratings from 1 to 5."""
    if not len(ratings):
        return
    ends = [end for end in (ratings.min(), ratings.max()) if is_written_like_a_code(end)]
    rest = np.unique(ratings) if ends else ratings[:0]
    rest = rest[[not is_written_like_a_code(value) for value in rest.tolist()]]
    for end in ends if len(rest) > 1 else ():
        if max(end - rest[-1], rest[0] - end) > _CODE_LEAP * (rest[-1] - rest[0]):
            raise InputError(
                f"{end:g} stands among ratings from {rest[0]:g} to {rest[-1]:g}. If it is a code"
                " for no rating, leave those cells empty; if it is a category, add --categories"
            )


def first_text(column: pa.Array, numbers: Floats) -> int | None:
    """The first row that holds something other than a finite number or a blank."""
    unread = np.flatnonzero(np.isnan(numbers))
    if len(unread) == column.null_count:
        return None
    codes, labels = categorize(column.take(unread))
    written = np.array([key_of(label) not in _NO_RATING for label in labels])[codes]
    return int(unread[written.argmax()]) if written.any() else None


def identify(column: pa.Array) -> Identities:
    """Numbers the names of subjects or raters. Spellings of one name get one code."""
    encoded = column.dictionary_encode()
    if not column.null_count and _each_is_its_own_key(encoded.dictionary):
        return Identities(encoded.indices.to_numpy().astype(np.intp), len(encoded.dictionary))
    codes, labels = categorize(encoded)
    blank = np.array([key_of(label) in _NO_NAME for label in labels], bool)
    return Identities(np.where(blank[codes], -1, codes), len(labels))


def _each_is_its_own_key(names: pa.Array) -> bool:
    """Ids are many and nearly always tidy, which spares comparing their spellings one by one."""
    if not is_text(names.type):
        return is_numeric(names.type) and not np.isnan(to_numbers(names)).any()
    if names.null_count or not pc.all(pc.match_substring_regex(names, _TIDY)).as_py():
        return False
    lowered = pc.ascii_lower(names)
    if pc.is_in(lowered, pa.array(_NO_NAME, lowered.type)).true_count:
        return False
    return bool(lowered.equals(names) or len(lowered.unique()) == len(names))


def quoted(value: object) -> str:
    return f"'{label_of(str(value)[:60])}'"


def _all_blank(numbers: Mapping[str, Floats]) -> bool:
    return all(np.isnan(values).all() for values in numbers.values())


def _percentages(column: pa.Array) -> Floats:
    """85% is 85."""
    codes, labels = categorize(column)
    return to_numbers(pa.array([label.removesuffix("%") for label in labels], pa.string()))[codes]


def _category_key(label: str) -> str:
    key = key_of(label)
    return _TRUTH_VALUES.get(key, key)


def _categories(columns: Mapping[str, pa.Array], order: Sequence[str]) -> RatingCells:
    # Adding zero turns -0.0, which rounding leaves, into 0.
    read = {
        name: categorize(pc.add(column, 0) if pa.types.is_floating(column.type) else column)
        for name, column in columns.items()
    }
    names = {_category_key(name): label_of(name) for name in order}
    if len(names) < len(order):
        raise InputError("--order names a category twice")
    for column, (_, labels) in read.items():
        for label in labels:
            key = _category_key(label)
            if key in names or key in _NO_RATING:
                continue
            if order:
                raise InputError(f"'{column}' holds {quoted(label)}, which --order does not list")
            names[key] = label
        if len(names) > MAX_CATEGORIES:
            raise InputError(
                f"with '{column}' there are over {MAX_CATEGORIES:,} categories:"
                " if it is no rater, name the raters with --raters"
            )
    keys = list(names) if order else sorted(names)
    index = {key: float(place) for place, key in enumerate(keys)}
    values = [
        np.array([index.get(_category_key(label), np.nan) for label in labels])[codes]
        for codes, labels in read.values()
    ]
    return RatingCells(values, [names[key] for key in keys])


@dataclass(frozen=True)
class RatingSet:
    """All ratings in one array, subject by subject. `design` says who gave each."""

    design: Design
    values: Floats
    """Numbers, or indices into `categories`."""
    raters: list[str]
    """Empty for a table of counts, which does not say who gave a rating."""
    categories: list[str] | None = None
    notes: tuple[str, ...] = ()
    """What the reader had to decide or leave out."""

    def with_notes_first(self, notes: Sequence[str]) -> "RatingSet":
        return replace(self, notes=(*notes, *self.notes))


@dataclass(frozen=True)
class Gaps:
    """The missing ratings, and what became of them."""

    method: Missing
    ratings: int
    subjects: int
    """How many lack a rating."""
    dropped_subjects: int = 0
    imputed_ratings: int = 0


def treat_missing(ratings: RatingSet, method: Missing) -> tuple[RatingSet, Gaps]:
    if method not in ("all", "complete", "mean"):
        raise InputError(f"missing: '{method}' is none of all, complete and mean")
    design = ratings.design
    if not ratings.raters:
        return ratings, Gaps("all", 0, 0)
    incomplete = design.per_subject < design.raters
    gaps = Gaps(method, design.empty_cells, int(incomplete.sum()))
    if method == "all" or not gaps.ratings:
        return ratings, gaps
    if method == "mean":
        return _with_rater_means(ratings), replace(gaps, imputed_ratings=gaps.ratings)
    if design.subjects - gaps.subjects < 2:
        raise InputError(
            f"{gaps.subjects:,} of {design.subjects:,} subjects lack a rating, which leaves fewer"
            " than two complete cases: leave out --missing to use all the ratings"
        )
    complete, places = design.take(np.flatnonzero(~incomplete))
    kept = replace(ratings, design=complete, values=ratings.values[places])
    return kept, replace(gaps, dropped_subjects=gaps.subjects)


def full_design(subjects: int, raters: int) -> Design:
    return Design(np.full(subjects, raters), np.tile(np.arange(raters), subjects), raters)


def _with_rater_means(ratings: RatingSet) -> RatingSet:
    design = ratings.design
    if ratings.categories is not None:
        raise InputError("categories have no mean: use --missing complete, or leave it out")
    if design.empty_cells > MAX_IMPUTED:
        raise InputError(
            f"{design.empty_cells:,} ratings lack, and at most {MAX_IMPUTED:,} are imputed:"
            " leave out --missing to use the ratings that there are"
        )
    table = np.tile(design.rater_means(ratings.values), (design.subjects, 1))
    table[np.arange(design.subjects).repeat(design.per_subject), design.rater] = ratings.values
    return replace(ratings, design=full_design(*table.shape), values=table.ravel())
