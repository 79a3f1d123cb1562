"""Ratings from a file, a data frame or an array."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.rating.layout import RatingsLayout, from_table
from monitor.rating.ratings import RatingSet
from monitor.rating.roles import counts_warning, crossing_column
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, read_files
from monitor.sources.frames import read_frame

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
