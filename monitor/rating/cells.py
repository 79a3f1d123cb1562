"""What the cells of rating columns hold: numbers, categories or nothing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.counting.parsing.numbers import is_numeric, is_text, to_numbers
from monitor.counting.parsing.values import MISSING, categorize, key_of, label_of
from monitor.errors import InputError
from monitor.stats.anova import Codes
from monitor.stats.arrays import Floats

MAX_CATEGORIES = 1000
NO_RATING = MISSING - {"unknown"}
"""A rater may well answer "unknown"."""
_TIDY = r"^[\w/:#-]+$"


class Cells(NamedTuple):
    columns: list[Floats]
    """Numbers, or indices into `categories`. NaN is no rating."""
    categories: list[str] | None = None


def read_cells(columns: Mapping[str, pa.Array], categorical: bool, order: Sequence[str]) -> Cells:
    """Categories if asked for, or if no cell is a number."""
    if order or categorical:
        return _categories(columns, order)
    numbers = {name: to_numbers(column) for name, column in columns.items()}
    if _all_blank(numbers):
        # Only where no cell is a bare number: beside 0.5, nobody can tell what 50% stands for.
        numbers = {name: _percentages(column) for name, column in columns.items()}
    if _all_blank(numbers):
        return _categories(columns, order)
    for name, column in columns.items():
        if (row := first_text(column, numbers[name])) is not None:
            raise InputError(
                f"'{name}' holds {quoted(column[row].as_py())} in row {row + 1:,} of the ratings,"
                " which is no number. Correct it, or leave the cell empty if there is no rating;"
                " if the ratings are categories, add --categories; if the column is no rater,"
                " name the raters with --raters, or give --rater and --score for a row a rating"
            )
    return Cells(list(numbers.values()))


def first_text(column: pa.Array, numbers: Floats) -> int | None:
    """The first row that holds something other than a finite number or a blank."""
    unread = np.flatnonzero(np.isnan(numbers))
    if len(unread) == column.null_count:
        return None
    codes, labels = categorize(column.take(unread))
    written = np.array([key_of(label) not in NO_RATING for label in labels])[codes]
    return int(unread[written.argmax()]) if written.any() else None


def identify(column: pa.Array) -> tuple[Codes, int]:
    """A code for each subject's or rater's name, with -1 for none, and how many codes there are."""
    encoded = column.dictionary_encode()
    if not column.null_count and _each_is_its_own_key(encoded.dictionary):
        return encoded.indices.to_numpy().astype(np.intp), len(encoded.dictionary)
    codes, labels = categorize(encoded)
    blank = np.array([key_of(label) in ("", "nan") for label in labels], bool)
    return np.where(blank[codes], -1, codes), len(labels)


def _each_is_its_own_key(names: pa.Array) -> bool:
    """Ids are many and nearly always tidy, which spares comparing their spellings one by one."""
    if not is_text(names.type):
        return is_numeric(names.type) and not np.isnan(to_numbers(names)).any()
    if names.null_count or not pc.all(pc.match_substring_regex(names, _TIDY)).as_py():
        return False
    lowered = pc.ascii_lower(names)
    return bool(lowered.equals(names) or len(lowered.unique()) == len(names))


def quoted(value: object) -> str:
    return f"'{label_of(str(value)[:60])}'"


def _all_blank(numbers: Mapping[str, Floats]) -> bool:
    return all(np.isnan(values).all() for values in numbers.values())


def _percentages(column: pa.Array) -> Floats:
    """85% is 85."""
    codes, labels = categorize(column)
    return to_numbers(pa.array([label.removesuffix("%") for label in labels], pa.string()))[codes]


def _categories(columns: Mapping[str, pa.Array], order: Sequence[str]) -> Cells:
    # Adding zero turns -0.0, which rounding leaves, into 0.
    read = {
        name: categorize(pc.add(column, 0) if pa.types.is_floating(column.type) else column)
        for name, column in columns.items()
    }
    names = {key_of(name): label_of(name) for name in order}
    if len(names) < len(order):
        raise InputError("--order names a category twice")
    for column, (_, labels) in read.items():
        for label in labels:
            if (key := key_of(label)) in names or key in NO_RATING:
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
        np.array([index.get(key_of(label), np.nan) for label in labels])[codes]
        for codes, labels in read.values()
    ]
    return Cells(values, [names[key] for key in keys])
