"""Typed tables as batches: pandas, Arrow, and whatever else Arrow can take, such as polars."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.cells import to_column
from monitor.sources.names import agreed, locate, paths_in, require
from monitor.sources.records import from_mappings

BATCH_ROWS = 250_000
TOTALS = r"(?i)^\W*(all|overall|(grand |sub-? ?)?totals?|sum|gesamt|insgesamt|summe)\W*$"
_SAMPLE_ROWS = 200
_MOST_SUMMED_ROWS = 50_000


def read_frame(
    frame: Any, fields: Collection[str], *, optional: Collection[str] = ()
) -> Iterator[Batch]:
    """A frame's rows. `a.b` reaches into a column of dicts or structs."""
    names, columns = _columns_of(frame)
    wanted = {*fields, *optional}
    roots = roots_of(wanted, names)
    require([field for field in fields if not roots_of([field], names)], names)
    table = pa.table([_as_arrow(columns[index]) for index in roots], [names[i] for i in roots])
    table = flattened(table)
    spelled = names_in(table)
    require(fields, [*spelled, *names])

    def rescan(field: str) -> Iterator[pa.Array]:
        return (batch.columns[field] for batch in read_frame(frame, [field]))

    for start in range(0, table.num_rows, BATCH_ROWS):
        part = table.slice(start, BATCH_ROWS)
        yield without_totals(Batch(part.num_rows, pick(part, wanted, spelled), rescan=rescan))


def without_totals(batch: Batch) -> Batch:
    """Rejects the rows that are labelled like totals, where a column of counts adds up to them."""
    if batch.size > _MOST_SUMMED_ROWS:
        return batch
    totals = np.zeros(batch.size, bool)
    for column in batch.columns.values():
        values = getattr(column, "dictionary", column)
        if values.type not in (pa.string(), pa.large_string()):
            continue
        if pc.match_substring_regex(values, TOTALS).true_count:
            found = pc.match_substring_regex(column.cast(pa.string()), TOTALS)
            labelled = np.asarray(found.fill_null(False))
            if any(_adds_up(counts, labelled) for counts in batch.columns.values()):
                totals |= labelled
    if not totals.any():
        return batch
    kept = pa.array(np.arange(batch.size), mask=totals)
    return replace(
        batch,
        columns={field: column.take(kept) for field, column in batch.columns.items()},
        unreadable={
            **batch.unreadable,
            **dict.fromkeys(np.flatnonzero(totals).tolist(), "totals_row"),
        },
    )


def _adds_up(column: pa.Array, labelled: NDArray[np.bool_]) -> bool:
    with suppress(pa.ArrowException):
        text = pc.utf8_trim_whitespace(column.cast(pa.string()))
        counts = pc.if_else(pc.match_substring_regex(text, r"^\d+(\.0+)?$"), text, "0")
        numbers = counts.cast(pa.float64()).fill_null(0).to_numpy()
        totals, parts = numbers[labelled], numbers[~labelled]
        if parts.any() and totals.max() > parts.max():
            # Subtotals hold each row once more. A lone total may include rows that are withheld.
            return bool(
                totals.sum() % parts.sum() == 0 or (len(totals) == 1 and totals[0] > parts.sum())
            )
    return False


def frame_names(frame: Any) -> tuple[list[str], int]:
    """Its columns' names, and its number of rows."""
    names, columns = _columns_of(frame)
    return names, len(columns[0]) if columns else 0


def roots_of(fields: Collection[str], names: Sequence[str]) -> list[int]:
    """The columns that are one of the fields, or may hold one."""
    steps = [field.split(".") for field in fields]
    prefixes = {".".join(path[: depth + 1]) for path in steps for depth in range(len(path))}
    return sorted({index for places in locate(prefixes, names).values() for index in places})


def flattened(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def names_in(table: pa.Table) -> list[str]:
    """The columns of a flattened table, and what its first rows hold in lists and maps."""
    names: list[str] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        nested = pa.types.is_nested(column.type)
        names += paths_in(_records(name, column[:_SAMPLE_ROWS])) if nested else [name]
    return names


def pick(table: pa.Table, fields: Collection[str], names: Sequence[str]) -> Mapping[str, pa.Array]:
    """Each field that is among `names`, out of a flattened table."""
    return {
        field: agreed(field, _columns_at(table, {names[index] for index in places}))
        for field, places in locate(fields, names).items()
    }


def _columns_at(table: pa.Table, paths: Collection[str]) -> list[pa.Array]:
    found: list[pa.Array] = []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_nested(column.type):
            for path in paths:
                if f"{path}.".startswith(f"{name}."):
                    inner = "column" + path.removeprefix(name)
                    found += from_mappings(_records("column", column), [inner], {}).columns.values()
        elif name in paths:
            found.append(_plain(column.chunk(0) if column.num_chunks == 1 else column))
    return found


def _records(name: str, column: pa.ChunkedArray) -> list[dict[str, Any]]:
    return [{name: value} for value in column.to_pylist(maps_as_pydicts="lossy")]


def _plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """In a type that counting reads."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if isinstance(column, pa.ExtensionArray):
        return to_column([None if value is None else str(value) for value in column.to_pylist()])
    if pa.types.is_dictionary(column.type):
        return pa.DictionaryArray.from_arrays(column.indices, _plain(column.dictionary))
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    if "binary" in str(column.type) or column.type in (pa.null(), pa.string_view()):
        try:
            return column.cast(pa.string())
        except pa.ArrowInvalid:  # such as an id of 16 raw bytes
            return to_column(column.to_pylist())
    return column


def _columns_of(frame: Any) -> tuple[list[str], list[Any]]:
    import pandas as pd  # slow to import, and files do not need it

    if isinstance(frame, pd.DataFrame):
        levels: list[Any] = [
            name for name in frame.index.names if name and name not in frame.columns
        ]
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
    import pandas as pd

    flat, indexed = {}, {}
    for name, column in columns.items():
        shape = getattr(column, "shape", ())
        if shape[1:] == (1,):
            column = (
                column.iloc[:, 0] if isinstance(column, pd.DataFrame) else np.asarray(column)[:, 0]
            )
        elif shape[1:]:
            raise InputError(f"the column {name!r} has the shape {shape}: give one value a row")
        flat[name] = column
        if isinstance(column, pd.Series):
            indexed[name] = column.index
    for name, index in indexed.items():
        first = next(iter(indexed))
        if not index.equals(indexed[first]):
            raise InputError(
                f"the Series {first!r} and {name!r} have different indexes, so their rows could be"
                " paired in two ways: pass `.to_numpy()` of each to pair them by position, or a"
                " DataFrame of them to pair them by index"
            )
    try:
        return pd.DataFrame(flat)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"the columns {', '.join(map(repr, flat))} are no table: {error}"
        ) from None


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
