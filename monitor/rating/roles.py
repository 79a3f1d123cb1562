"""Which columns hold no ratings, where the user has not said."""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import chain

import numpy as np
import pyarrow as pa

from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import key_of
from monitor.errors import InputError
from monitor.rating.cells import first_text, identify, quoted
from monitor.stats.arrays import Floats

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
