"""Finds the settings' fields among the names that a file or a frame has."""

import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError

_NAMES_SHOWN = 60
_DEEPEST = 8
_MOST_LIST_ITEMS = 64


def tidy(name: str) -> str:
    """Without stray spaces, or the byte-order mark that pandas may leave in a first name."""
    return " ".join(name.replace("\ufeff", "").split())


def folded(name: str) -> str:
    """Equal for `Age range`, `age range ` and `AGE RANGE`."""
    return unicodedata.normalize("NFC", tidy(name)).casefold()


def locate(fields: Iterable[str], names: Sequence[str]) -> dict[str, list[int]]:
    """Where each field that is there stands. Its exact spelling wins over another letter case."""
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(folded(name), []).append(index)
    found = {}
    for field in fields:
        alike = places.get(folded(field))
        if alike:
            exact = [index for index in alike if tidy(names[index]) == tidy(field)]
            found[field] = exact or alike
    return found


def require(fields: Iterable[str], names: Sequence[str]) -> None:
    """Raises InputError, with the names that there are, unless each field is among them."""
    known = {folded(name): tidy(name) for name in names if tidy(name)}
    missing = sorted(field for field in fields if folded(field) not in known)
    if not missing:
        return
    shown = [repr(name[:80]) for name in list(known.values())[:_NAMES_SHOWN]]
    if len(known) > _NAMES_SHOWN:
        shown.append(f"and {len(known) - _NAMES_SHOWN:,} more")
    close = get_close_matches(folded(missing[0]), known, n=1, cutoff=0.7)
    hint = f" (did you mean {known[close[0]]!r}?)" if close and len(missing) == 1 else ""
    raise InputError(
        f"there is no column {' or '.join(map(repr, missing))}{hint};"
        f" the columns are {', '.join(shown) or 'none'}"
    )


def one_column(field: str, columns: Sequence[pa.Array]) -> pa.Array:
    """The column that a name stands for. If several have that name, their values must agree."""
    if len(columns) > 1:
        first, *others = (pc.utf8_trim_whitespace(each.cast(pa.string())) for each in columns)
        if not all(first.equals(other) for other in others):
            raise InputError(
                f"the column {field!r} stands {len(columns)} times, with different values:"
                " rename one"
            )
    return columns[0]


def paths_in(records: Iterable[Any]) -> list[str]:
    """The names of all that nested records hold, such as `applicant.age` and `scores.0`."""
    return list(dict.fromkeys(path for record in records for path in _paths(record, "", 0)))


def _paths(value: Any, path: str, depth: int) -> Iterator[str]:
    if not isinstance(value, dict | list) or depth == _DEEPEST:
        yield path
        return
    if isinstance(value, list) and len(value) == 1 and not isinstance(value[0], dict | list):
        yield path  # model servers wrap a prediction in a list
    children = value.items() if isinstance(value, dict) else enumerate(value[:_MOST_LIST_ITEMS])
    for key, child in children:
        yield from _paths(child, f"{path}.{key}" if depth else str(key), depth + 1)
