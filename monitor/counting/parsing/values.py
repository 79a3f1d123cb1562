"""When two spellings are one value, and when a value is none."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

MAX_LENGTH = 200
"""Values are told apart by this many characters."""

MISSING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "unknown"})
"""Keys that mean "no value", unless the settings name them."""

_PADDED_DECIMAL = re.compile(r"(-?\d+)(?:[.]0*|([.]\d*[1-9])0+)")
_CLOSING_MARKS = re.compile(r"(?<=\w)[.,;!]+$")
_INVISIBLE = re.compile(
    "\x1b\\[[\\d;]*m|[\x00-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)

Codes = NDArray[np.intp]


class Categories(NamedTuple):
    """A column of values, each an index into `labels`, or -1 for none."""

    codes: Codes
    labels: list[str]

    @classmethod
    def all(cls, label: str, size: int) -> "Categories":
        return cls(np.zeros(size, np.intp), [label])

    def take(self, rows: Codes | NDArray[np.bool_] | slice) -> "Categories":
        return Categories(
            self.codes[rows] if self.codes.ndim == 1 else self.codes[:, rows], self.labels
        )

    def equals(self, label: str) -> NDArray[np.bool_]:
        return np.array([own == label for own in self.labels] + [False])[self.codes]

    def under(self, labels: list[str]) -> "Categories":
        """The same values as indices into other labels, which include these."""
        code_of = {label: code for code, label in enumerate(labels)}
        return Categories(np.array([*map(code_of.get, self.labels), -1])[self.codes], labels)

    def where(self, present: NDArray[np.bool_]) -> "Categories":
        return self if present.all() else Categories(np.where(present, self.codes, -1), self.labels)

    def filled(self, label: str) -> "Categories":
        if self.codes.min(initial=0) >= 0:
            return self
        return Categories(self.codes % (len(self.labels) + 1), [*self.labels, label])


@lru_cache(maxsize=8192)
def label_of(text: str) -> str:
    """The text as it is shown: printable, without stray spaces, and `1` for `1.0`."""
    label = " ".join(_INVISIBLE.sub(" ", text).split())
    decimal = _PADDED_DECIMAL.fullmatch(label)
    return decimal[1] + (decimal[2] or "") if decimal else label


@lru_cache(maxsize=8192)
def key_of(text: str) -> str:
    """Equal for `Male`, `male ` and `MALE.`, and for `1` and `1.0`."""
    return _CLOSING_MARKS.sub("", unicodedata.normalize("NFKC", label_of(text)).casefold())


def as_text(column: pa.Array) -> pa.Array:
    return column if pa.types.is_string(column.type) else column.cast(pa.string())


def categorize(column: pa.Array) -> Categories:
    """One category a key, under its commonest spelling. Null reads as empty text."""
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    texts = [*((text or "")[:MAX_LENGTH] for text in as_text(encoded.dictionary).to_pylist()), ""]
    indices = encoded.indices
    if indices.null_count:
        indices = indices.cast(pa.int64()).fill_null(len(texts) - 1)
    codes = indices.to_numpy().astype(np.intp)

    frequency = np.bincount(codes, minlength=len(texts))
    commonest_first = (-frequency).argsort(kind="stable")[: np.count_nonzero(frequency)]
    merged = np.zeros(len(texts), np.intp)
    by_key: dict[str, int] = {}
    labels: list[str] = []
    for index in commonest_first.tolist():
        merged[index] = code = by_key.setdefault(key_of(texts[index]), len(labels))
        if code == len(labels):
            labels.append(label_of(texts[index]))
    return Categories(merged[codes], labels)
