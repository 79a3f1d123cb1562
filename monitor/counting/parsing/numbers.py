"""A column of any type as numbers."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.stats.arrays import Floats

UNIT = r"[%\p{Sc}]"
"""A percent or currency sign."""
_AROUND = rf"^([-+]?)(?:{UNIT}|\pZ)+|(?:{UNIT}|\pZ)+$"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"


def to_numbers(column: pa.Array, units: bool = False) -> Floats:
    """NaN where a cell is not a finite number. The result is the caller's to change.

    With `units`, a percent or currency sign is passed over: 83.7% is 83.7, and -$5 is -5.
    """
    if pa.types.is_dictionary(column.type):
        return by_entry(column, to_numbers(column.dictionary, units))
    if is_text(column.type):
        column = _parsed(column.cast(pa.string()), units)
    elif pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
        # Widened directly, a 32-bit 0.7 is 0.699999988 and falls under a threshold of 0.7.
        column = column.cast(pa.string())
    elif not is_numeric(column.type):
        return np.full(len(column), np.nan)
    if not pa.types.is_float64(column.type):
        column = column.cast(pa.float64(), safe=False)
    numbers = column.to_numpy(zero_copy_only=False)
    return np.where(np.isfinite(numbers), numbers, np.nan)


def by_entry(column: pa.DictionaryArray, readings: Floats) -> Floats:
    """Spreads the reading of each dictionary entry over the rows, with NaN for a null."""
    spread = pa.array(readings).take(column.indices)
    return np.array(spread.to_numpy(zero_copy_only=False))


def is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def _parsed(text: pa.Array, units: bool) -> pa.Array:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        wide = pc.match_substring_regex(text, "[\uff10-\uff19]")  # as East Asian keyboards type
        if wide.true_count:
            text = pc.if_else(wide, pc.utf8_normalize(text, "NFKC"), text)
        text = pc.replace_substring(pc.utf8_trim_whitespace(text), "\N{MINUS SIGN}", "-")
        text = pc.replace_substring_regex(text, _AROUND, r"\1") if units else text
        return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast(pa.float64())
