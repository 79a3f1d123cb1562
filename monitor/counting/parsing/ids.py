"""Ids as hashes. Stores hold these, so the hash of an id must never change."""

import hashlib
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.counting.parsing.values import MISSING, as_text

Hashes = NDArray[np.uint64]

NO_ID = np.uint64(0)

_NO_IDS = pa.array(
    sorted(
        {form(key) for key in MISSING | {"none"} for form in (str, str.upper, str.title)} | {"NaN"}
    )
)
_IN_CACHE = 4000
"""pandas hashes Python objects, and so many fit the processor's cache."""


def hash_ids(column: pa.Array) -> Hashes:
    """SipHash of each id as text, so `7`, `7.0` and `"7"` agree; NO_ID where there is none."""
    if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
        with suppress(pa.ArrowInvalid):
            column = column.cast(pa.int64())  # as text, large floats have an exponent
    texts = pc.utf8_trim_whitespace(as_text(column))
    if texts.null_count:
        texts = texts.fill_null("")
    if pc.ends_with(texts, ".0").true_count:
        texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
    # As bytes they hash like their text, and need no decoding and encoding on the way.
    encoded, hashes = texts.view(pa.binary()), np.empty(len(texts), np.uint64)
    for start in range(0, len(texts), _IN_CACHE):
        part = encoded.slice(start, _IN_CACHE).to_numpy(zero_copy_only=False)
        hashes[start : start + _IN_CACHE] = pd.util.hash_array(part, categorize=False)
    if (absent := pc.is_in(texts, _NO_IDS)).true_count:
        hashes[absent.to_numpy(zero_copy_only=False)] = NO_ID
    return hashes


def salt_of(text: str) -> np.uint64:
    """Keeps one model's ids apart from another's."""
    return np.uint64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]))
