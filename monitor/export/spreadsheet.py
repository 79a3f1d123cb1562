"""CSV in which users' text stays text."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

_NUMBER = r"^-?\d+(\.\d+)?(e[-+]?\d+)?$"
_FORMULA = r"^\s*[-=+@\t\r\x{ff1d}\x{ff0b}\x{ff0d}\x{ff20}]"


def write_csv(file: object, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    rows = 0
    written = [_for_csv(column).type for column in schema.empty_table().columns]
    names = _never_formulas(pa.array(schema.names)).to_pylist()
    with pyarrow.csv.CSVWriter(file, pa.schema(zip(names, written, strict=True))) as writer:
        for table in tables:
            writer.write_table(pa.table(list(map(_for_csv, table.columns)), names))
            rows += len(table)
    return rows


def _for_csv(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_floating(column.type):
        return column
    distinct = column.unique()  # they are few, and each is slow to write
    if pa.types.is_timestamp(column.type):
        written = pc.strftime(distinct, "%Y-%m-%dT%H:%M:%SZ")
    else:
        written = _never_formulas(distinct)
    return pc.take(written, pc.index_in(column, distinct))


def _never_formulas(column: pa.Array) -> pa.Array:
    """Puts an apostrophe before each name that a spreadsheet would run as a formula."""
    starts_like_one = pc.match_substring_regex(column, _FORMULA)
    is_formula = pc.and_not(starts_like_one, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", column, ""), column)
