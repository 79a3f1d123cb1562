"""Tables from pandas or Arrow as batches: fields found by name, without rows of totals."""

import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import accumulate
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.errors import InputError
from monitor.sources.batch import BITS, Batch, follow, to_column
from monitor.stats.arrays import Floats

_NAMES_SHOWN = 60
_DEEPEST = 8
_MOST_LIST_ITEMS = 64

TOTALS = r"(?i)^\W*(all|overall|(grand |sub-? ?)?totals?|sum|gesamt|insgesamt|summe)\W*$"
_MOST_ROWS = 50_000
"""A longer table is a log, which has no totals."""

BATCH_ROWS = 250_000
_SAMPLE_ROWS = 200
_PROBED_ROWS = 1000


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


def without_totals(batch: Batch) -> Batch:
    """Rejects the rows that are labelled like totals, where a column of counts adds up to them."""
    if batch.size > _MOST_ROWS:
        return batch
    with_labels = list(filter(_has_label_of_totals, batch.columns.values()))
    counts = np.array(list(map(_counts, batch.columns.values())) if with_labels else [])
    is_total = np.zeros(batch.size, bool)
    for column in with_labels:
        found = pc.match_substring_regex(column.cast(pa.string()), TOTALS)
        labelled = np.asarray(found.fill_null(False))
        if _any_adds_up(counts[:, labelled], counts[:, ~labelled]):
            is_total |= labelled
    if not is_total.any():
        return batch
    kept = pa.array(np.arange(batch.size), mask=is_total)
    columns = {field: column.take(kept) for field, column in batch.columns.items()}
    rejected = dict.fromkeys(np.flatnonzero(is_total).tolist(), "totals_row")
    return replace(batch, columns=columns, unreadable={**batch.unreadable, **rejected})


def _has_label_of_totals(column: pa.Array) -> bool:
    values = getattr(column, "dictionary", column)
    is_text = values.type in (pa.string(), pa.large_string())
    return is_text and bool(pc.match_substring_regex(values, TOTALS).true_count)


def _counts(column: pa.Array) -> Floats:
    """Each cell as a whole number, or 0."""
    try:
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
    except pa.ArrowException:  # a type that has no text holds no counts
        return np.zeros(len(column))
    is_count = pc.match_substring_regex(text, r"^\d+(\.0+)?$")
    return np.asarray(pc.if_else(is_count, text, "0").cast(pa.float64()).fill_null(0))


def _any_adds_up(totals: Floats, parts: Floats) -> bool:
    """Whether any column's totals are sums of its parts. Both are by column, then by row."""
    possible = parts.any(axis=1) & (totals.max(axis=1, initial=0) > parts.max(axis=1, initial=0))
    total, whole = totals[possible].sum(axis=1), parts[possible].sum(axis=1)
    # Subtotals hold each row once more. A lone total may include rows that are withheld.
    is_lone = totals.shape[1] == 1
    return bool((total % whole == 0).any() or (is_lone and (total > whole).any()))


def read_frame(
    frame: Any, fields: Collection[str], *, optional: Collection[str] = ()
) -> Iterator[Batch]:
    """A frame's rows. `a.b` reaches into a column of dicts or structs."""
    names, columns = _columns_of(frame)
    wanted = {*fields, *optional}
    roots = roots_of(wanted, names)
    arrays = [_as_arrow(columns[index]) for index in roots]
    table = flattened(pa.table(arrays, names=[names[index] for index in roots]))
    paths = names_in(table)
    require(fields, [*names, *paths])

    def rescan(field: str) -> Iterator[pa.Array]:
        return (batch.columns[field] for batch in read_frame(frame, [field]))

    for start in range(0, table.num_rows, BATCH_ROWS):
        part = table.slice(start, BATCH_ROWS)
        batch = Batch(part.num_rows, columns_for(wanted, part, paths), rescan=rescan)
        yield without_totals(batch)


def frame_names(frame: Any) -> tuple[list[str], int]:
    """Its columns' names, and its number of rows."""
    names, columns = _columns_of(frame)
    return names, len(columns[0]) if columns else 0


def roots_of(fields: Collection[str], names: Sequence[str]) -> list[int]:
    """The columns that are one of the fields, or may hold one."""
    prefixes = {prefix for field in fields for prefix in _prefixes(field)}
    return sorted({index for places in locate(prefixes, names).values() for index in places})


def flattened(table: pa.Table) -> pa.Table:
    """Gives each field of a struct a column of its own, named like `applicant.age`."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def names_in(table: pa.Table) -> list[str]:
    """The columns of a flattened table, and what its first rows hold in lists and maps."""
    names: list[str] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        values = _as_python(column[:_SAMPLE_ROWS]) if pa.types.is_nested(column.type) else [None]
        names += paths_in({name: value} for value in values)
    return names


def columns_for(
    fields: Collection[str], table: pa.Table, names: Sequence[str]
) -> dict[str, pa.Array]:
    """Each field that is among `names`, out of a flattened table."""
    return {
        field: one_column(field, list(_columns_at(table, {names[index] for index in places})))
        for field, places in locate(fields, names).items()
    }


def has_few_values(column: pa.Array) -> bool:
    """Whether its first rows repeat so much that a dictionary would pay."""
    probe = column[:_PROBED_ROWS]
    return bool(len(probe) == _PROBED_ROWS and len(probe.unique()) < _PROBED_ROWS / 2)


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """Arrow would copy even a column that is in one piece already."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def encode_repeats(column: pa.Array) -> pa.Array:
    """Dictionary-encoded where values repeat, so that all later work is done once a value."""
    return column.dictionary_encode() if has_few_values(column) else column


def _prefixes(path: str) -> Iterator[str]:
    """Of `a.b.c` they are `a`, `a.b` and `a.b.c`."""
    return accumulate(path.split("."), "{}.{}".format)


def _columns_at(table: pa.Table, paths: Collection[str]) -> Iterator[pa.Array]:
    """The columns of these names, and what lists and maps hold at these paths."""
    for path in sorted(paths):
        for name in _prefixes(path):
            for column in map(table.column, table.schema.get_all_field_indices(name)):
                if pa.types.is_nested(column.type):
                    steps = path.removeprefix(name).split(".")[1:]
                    yield to_column(follow(_as_python(column), steps))
                elif name == path:
                    yield _plain(in_one_piece(column))


def _as_python(column: pa.ChunkedArray) -> list[Any]:
    return list(column.to_pylist(maps_as_pydicts="lossy"))


def _plain(column: pa.Array) -> pa.Array:
    """The column in a type that counting reads."""
    if isinstance(column, pa.ExtensionArray):
        return to_column([None if value is None else str(value) for value in column.to_pylist()])
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _plain(column.dictionary))
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    is_binary = "binary" in str(column.type)
    if is_binary and any(first in BITS for first in column.drop_null()[:1].to_pylist()):
        return to_column(column.to_pylist())
    if is_binary or column.type in (pa.null(), pa.string_view()):
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:  # such as an id of 16 raw bytes
            return to_column(column.to_pylist())
    return column


def _columns_of(frame: Any) -> tuple[list[str], list[Any]]:
    """The names, and the columns as pandas or Arrow holds them. A named index is a column too."""
    if isinstance(frame, pd.DataFrame):
        index_names: list[Any] = list(frame.index.names)
        levels = [name for name in index_names if name and name not in frame.columns]
        columns = [column for _, column in frame.items()]
        columns += [frame.index.get_level_values(name).to_series() for name in levels]
        return [str(name) for name in (*frame.columns, *levels)], columns
    if isinstance(frame, Mapping):
        return _columns_of(_frame_of(frame))
    if isinstance(frame, pd.Series) or not hasattr(frame, "__arrow_c_stream__"):
        raise InputError(f"a {type(frame).__name__} is no table: pass a DataFrame")
    table = pa.table(frame)
    return table.column_names, table.columns


def _frame_of(columns: Mapping[Any, Any]) -> Any:
    """A frame of these columns. A model's output of shape (n, 1) is a column too."""
    flat = {}
    for name, column in columns.items():
        shape = getattr(column, "shape", ())
        if len(shape) <= 1:
            flat[name] = column
        elif shape[1:] != (1,):
            raise InputError(f"the column {name!r} has the shape {shape}: give one value a row")
        elif isinstance(column, pd.DataFrame):
            flat[name] = column.iloc[:, 0]
        else:
            flat[name] = np.asarray(column)[:, 0]
    series = [name for name, column in flat.items() if isinstance(column, pd.Series)]
    for name in series[1:]:
        if not flat[name].index.equals(flat[series[0]].index):
            raise InputError(
                f"the Series {series[0]!r} and {name!r} have different indexes, so their rows could"
                " be paired in two ways: pass `.to_numpy()` of each to pair them by position, or a"
                " DataFrame of them to pair them by index"
            )
    try:
        return pd.DataFrame(flat)
    except (ValueError, TypeError) as error:
        names = ", ".join(map(repr, flat))
        raise InputError(f"the columns {names} are no table: {error}") from None


def _as_arrow(column: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(column, pa.ChunkedArray):
        return column
    if "interval" in str(getattr(column.dtype, "categories", column).dtype):  # from `pandas.cut`
        column = column.astype("category").cat.rename_categories(str)
    try:
        array = pa.array(column, from_pandas=True)
        # Among Python objects, Arrow would read times with and without a zone alike.
        if column.dtype != object or not pa.types.is_temporal(array.type):
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass  # values of several types
    return to_column(column.astype(object).where(column.notna(), None).tolist())
