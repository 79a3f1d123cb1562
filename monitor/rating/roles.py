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

Columns = Mapping[str, pa.Array]

_SUMMARY = re.compile(r"(mean|average|avg|median|total|sum|sd|diff(erence)?|comment|note)s?:?")
_SUBJECT_NAME = re.compile(
    r"(subject|target|item|case|patient|participant|person|applicant|application|candidate|student"
    r"|decision|essay|sample|record|row)s?[ _.-]?(id|no|nr|number|name)?"
    r"|(.*[ _.-])?id|index|name|no|nr|number|#|unnamed: \d+|"
)
_LONGEST_SCALE = 10
LONG_HINT = "if each row is one rating, give --subject, --rater and --score"


def is_summary(name: str) -> bool:
    """Whether a column or a row is about the ratings. A mean would agree with every rater."""
    return bool(_SUMMARY.fullmatch(key_of(name)))


def subject_column(columns: Columns) -> str | None:
    """The column that names the subjects, if any. Ids taken for ratings would ruin the result."""
    named = [name for name in columns if _SUBJECT_NAME.fullmatch(key_of(name))]
    if len(named) > 1:
        raise InputError(
            f"{quoted(named[0])} and {quoted(named[1])} both look like names of subjects:"
            f" name the raters' columns with --raters or, {LONG_HINT}"
        )
    if named or len(columns) < 3:
        return named[0] if named else None
    (first, column), *others = columns.items()
    if len(column) < 3 or identify(column)[1] < len(column):
        return None
    numbers = to_numbers(column)
    rest = np.concatenate([to_numbers(other) for _, other in others])
    rest = rest[~np.isnan(rest)]
    if np.isnan(numbers).all() and first_text(column, numbers) is not None:
        spellings = {str(name) for name in column.to_pylist()}
        shared = any(str(cell) in spellings for cell in others[0][1].to_pylist())
        return None if shared else first
    counts_rows = len(numbers) > _LONGEST_SCALE and bool((np.diff(numbers) == 1).all())
    apart = len(rest) > 0 and numbers.min() - rest.max() > np.ptp(rest)
    if (numbers % 1 == 0).all() and (counts_rows or apart):
        raise InputError(
            f"{quoted(first)} may number the subjects or hold ratings:"
            " name it with --subject, or name the raters with --raters"
        )
    return None


def check_categories_are_shared(chosen: Mapping[str, Floats]) -> None:
    """From each column's categories as numbers. A stranger among raters would sink any kappa."""
    used = {name: np.unique(own[~np.isnan(own)]).tolist() for name, own in chosen.items()}
    users = Counter(chain.from_iterable(used.values()))
    for name, own in reversed(used.items()):
        if 0 < len(own) < len(users) and all(users[category] == 1 for category in own):
            raise InputError(
                f"{quoted(name)} shares no category with another column: give all raters the same"
                " names for the categories, or name the raters' columns with --raters"
            )


def only_subject(others: list[str]) -> str:
    if len(others) > 1:
        others = [name for name in others if _SUBJECT_NAME.fullmatch(key_of(name))]
    if len(others) != 1:
        raise InputError("give --subject, the column that says who or what was rated")
    return others[0]
