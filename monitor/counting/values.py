"""A batch's cells as numbers and values: when two spellings are one, and when a value is none."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.sources.batch import Batch
from monitor.stats.arrays import Codes, Floats

UNIT = r"[%\p{Sc}]"
"""A percent or currency sign."""
_AROUND = rf"^([-+]?)(?:{UNIT}|\pZ)+|(?:{UNIT}|\pZ)+$"
_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"

MAX_LENGTH = 200
"""Only so many characters of a value are read."""

BLANKS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "unknown"})
"""What programs write for no value. Stored names depend on this set, so it must not change."""
_MARKS = ("null", "blank", "missing", "unknown", "empty", "none", "not set", "na")
_NOT_ASKED = (
    "available", "recorded", "reported", "provided", "specified", "stated", "given", "known",
    "disclosed", "collected", "answered",
)  # fmt: skip
_REFUSALS = (
    "decline to", "declined to", "refuse to", "refused to", "prefer not to", "prefers not to",
    "rather not", "choose not to", "chose not to", "do not wish to",
)  # fmt: skip
_ANSWERS = ("say", "state", "answer", "disclose", "specify", "respond", "self-identify", "identify")
_PHRASES = [
    *(f"{left}{mark}{right}" for left, right in ("()", "[]", "<>") for mark in _MARKS),
    *(f"not {how}" for how in _NOT_ASKED),
    *(f"{i}{refusal} {to}" for i in ("", "i ") for refusal in _REFUSALS for to in _ANSWERS),
    *("missing", "undefined", "unspecified", "undisclosed", "unreported", "no answer", "n.a", "?"),
    *("no response", "information not provided", "#null", "#value", "#ref", "#div/0"),
    *("-", "--", "---", ".", "\N{EN DASH}", "\N{EM DASH}"),
]
MISSING = BLANKS | {phrase.replace(" ", space) for phrase in _PHRASES for space in " _-"}
"""Keys that mean "no value", unless the settings name them. Fingerprints depend on this set."""
_UNKNOWN = "(unknown|unspecified|undisclosed|unreported)"
_NO_ANSWER = re.compile(
    # After a comma, a dash or a bracket, the words qualify a real group: "Asian, not specified".
    rf"([^,(:-]*[ /])?(not ({'|'.join(_NOT_ASKED)})|no (answer|response)|(don.t|do not) know)"
    rf"|.*\b({'|'.join(_REFUSALS)}) ({'|'.join(_ANSWERS)})\b.*"
    rf"|information not provided\b.*|\w+ {_UNKNOWN}|{_UNKNOWN} \w+"
)

_PADDED_DECIMAL = re.compile(r"(-?\d+)(?:[.]0*|([.]\d*[1-9])0+)")
_CLOSING_MARKS = re.compile(r"(?<=\w)[.,;!]+$")
_INVISIBLE = re.compile(
    "\x1b\\[[\\d;]*m|[\x00-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)

_SAMPLE = 100

Selection = Codes | slice
"""Rows of a batch. All of them are a slice, since taking that copies nothing."""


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


class Categories(NamedTuple):
    """A column of values, each an index into `labels`, or -1 for none.

    For decisions that are divided between groups, `codes` has a row for each share.
    """

    codes: Codes
    labels: list[str]

    @classmethod
    def all(cls, label: str, size: int) -> "Categories":
        return cls(np.zeros(size, np.intp), [label])

    def take(self, rows: Codes | NDArray[np.bool_] | slice) -> "Categories":
        codes = self.codes[rows] if self.codes.ndim == 1 else self.codes[:, rows]
        return Categories(codes, self.labels)

    def equals(self, label: str) -> NDArray[np.bool_]:
        return np.array([name == label for name in self.labels] + [False])[self.codes]

    def under(self, labels: list[str]) -> "Categories":
        """The same values as indices into other labels, which include these."""
        code_of = {label: code for code, label in enumerate(labels)}
        return Categories(np.array([*map(code_of.get, self.labels), -1])[self.codes], labels)

    def where(self, present: NDArray[np.bool_]) -> "Categories":
        return self if present.all() else Categories(np.where(present, self.codes, -1), self.labels)

    def filled(self, label: str) -> "Categories":
        """The same values, and this label where there is none."""
        if self.codes.min(initial=0) >= 0:
            return self
        return Categories(self.codes % (len(self.labels) + 1), [*self.labels, label])


@lru_cache(maxsize=8192)
def label_of(text: str) -> str:
    """The text as it is shown: printable, without stray spaces, and `1` for `1.0`."""
    label = _printable(text)
    decimal = _PADDED_DECIMAL.fullmatch(label)
    return decimal[1] + (decimal[2] or "") if decimal else label


@lru_cache(maxsize=8192)
def key_of(text: str) -> str:
    """Equal for `Male`, `male ` and `MALE.`, and for `1` and `1.0`."""
    return _CLOSING_MARKS.sub("", unicodedata.normalize("NFKC", label_of(text)).casefold())


@lru_cache(maxsize=8192)
def group_label(text: str) -> str:
    """As `label_of`, but the codes `1.1` and `1.10` are two groups."""
    label = _printable(text)
    decimal = _PADDED_DECIMAL.fullmatch(label)
    return decimal[1] if decimal and not decimal[2] else label


def group_key(text: str) -> str:
    return version_key(group_label(text))


@lru_cache(maxsize=8192)
def version_key(text: str) -> str:
    """A key under which `1.1` and `1.10` differ. `2` and `2.0` do not: writers vary in that."""
    label = _printable(text)
    return label if _PADDED_DECIMAL.fullmatch(label) and label[-2:] != ".0" else key_of(label)


def codes_in(field: str, missing: tuple[str, ...]) -> tuple[str, ...]:
    """The marks for a field of numbers. One written like `fico=0` is for that field alone."""
    scoped = (mark.rpartition("=") for mark in missing)
    return (*missing, *(code for name, _, code in scoped if name and key_of(name) == key_of(field)))


def missing_keys(further: Iterable[str]) -> frozenset[str]:
    """The keys in MISSING, and those of a model's `missing`."""
    return MISSING | set(map(key_of, further))


@dataclass(frozen=True)
class NoAnswers:
    """The keys that name no group: those of `missing_keys`, and phrases such as "Sex Not Known".

    An outcome takes only the first, since "loan not provided" is an answer.
    """

    marks: frozenset[str]

    @classmethod
    def with_marks(cls, further: Iterable[str]) -> "NoAnswers":
        return cls(missing_keys(further))

    def __contains__(self, key: object) -> bool:
        return key in self.marks or _says_no_answer(str(key))


@lru_cache(maxsize=8192)
def _says_no_answer(key: str) -> bool:
    return bool(_NO_ANSWER.fullmatch(key.replace("_", " ")))


def _printable(text: str) -> str:
    return " ".join(_INVISIBLE.sub(" ", text).split())


def as_text(column: pa.Array) -> pa.Array:
    return column if pa.types.is_string(column.type) else column.cast(pa.string())


def first_present(columns: Sequence[pa.Array]) -> pa.Array:
    """Takes from each row the first cell that is not empty."""
    used = [column for column in columns if column.null_count < len(column)] or [columns[0]]
    if len(used) == 1:
        return used[0]
    if len({column.type for column in used}) > 1 or not pa.types.is_primitive(used[0].type):
        texts = map(as_text, used)
        used = [pc.if_else(pc.equal(pc.utf8_trim_whitespace(t), ""), None, t) for t in texts]
    return pc.coalesce(*used)


def categorize(column: pa.Array, label: Callable[[str], str] = label_of) -> Categories:
    """One category a key, under its commonest spelling. Null reads as empty text.

    `label` says which of a number's trailing zeros matter.
    """
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    texts = [*((text or "")[:MAX_LENGTH] for text in as_text(encoded.dictionary).to_pylist()), ""]
    if label is _printable and pa.types.is_floating(encoded.dictionary.type):
        texts = [f"{text}.0" if text.isdecimal() else text for text in texts]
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
        shown = label(texts[index])
        code = merged[index] = by_key.setdefault(version_key(shown), len(labels))
        if code == len(labels):
            labels.append(shown)
    return Categories(merged.take(codes), labels)


T = TypeVar("T")


class Columns:
    """A batch's columns, each read once however many models use it."""

    def __init__(
        self, batch: Batch, rows: Codes | None = None, known: Mapping[Hashable, Any] | None = None
    ) -> None:
        """`rows` default to all readable records. `known` has results for `once` to start with."""
        self.batch = batch
        if rows is None:
            rows = np.arange(batch.size)
            rows = np.delete(rows, list(batch.unreadable)) if batch.unreadable else rows
        self.rows = rows
        self._read = dict(known or {})

    def selection(self, rows: Codes) -> Selection:
        return slice(None) if len(rows) == self.batch.size else rows

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        """Calls `read` for the first model that asks. The result is shared, so never change it."""
        if key not in self._read:
            self._read[key] = read()
        value: T = self._read[key]
        return value

    def raw(self, field: str) -> pa.Array:
        column = self.batch.columns.get(field)
        return pa.nulls(self.batch.size, pa.string()) if column is None else column

    def categories(self, field: str) -> Categories:
        return self.once(("categories", field), lambda: categorize(self.encoded(field)))

    def groups(self, field: str) -> Categories:
        return self.once(("groups", field), lambda: categorize(self.encoded(field), group_label))

    def as_written(self, field: str) -> Categories:
        """For versions."""
        return self.once(("written", field), lambda: categorize(self.raw(field), _printable))

    def numbers(self, field: str, units: bool = True) -> Floats:
        """Each cell as a number, or NaN. With `units`, 83.7% is 83.7 and $1200 is 1200."""

        def read() -> Floats:
            column = self.raw(field)
            if is_text(column.type) and np.isnan(to_numbers(column[:_SAMPLE], units)).any():
                column = self.encoded(field)  # words repeat, and each is slow to refuse
            return to_numbers(column, units)

        return self.once(("numbers", field, units), read)

    def recorded_numbers(self, field: str, missing: tuple[str, ...]) -> Floats:
        """The numbers, with NaN for each code that is listed in `missing`, such as 9999."""
        numbers = self.numbers(field)
        if not missing:
            return numbers

        def read() -> Floats:
            codes = [to_numbers(pa.array([code]))[0] for code in codes_in(field, missing)]
            return np.where(np.isin(numbers, codes), np.nan, numbers)

        return self.once(("recorded", field, missing), read)

    def matching(self, match: Mapping[str, tuple[str, ...]], or_missing: bool = False) -> Codes:
        """The rows, in order, in which each field has one of its values."""
        rows = self.rows
        for field, values in match.items():
            by_key = self.once(("rows", field), partial(self._rows_by_key, field))
            keys = set(map(version_key, values)) | ({""} if or_missing else set())
            parts = [by_key[key] for key in keys if key in by_key]
            found = parts[0] if len(parts) == 1 else np.sort(np.concatenate([rows[:0], *parts]))
            rows = found if rows is self.rows else np.intersect1d(rows, found, assume_unique=True)
        return rows

    def encoded(self, field: str) -> pa.Array:
        column = self.raw(field)
        if pa.types.is_dictionary(column.type):
            return column
        return self.once(("encoded", field), column.dictionary_encode)

    def _rows_by_key(self, field: str) -> dict[str, Codes]:
        codes, labels = self.as_written(field).take(self.selection(self.rows))
        # The narrowest type gets numpy's radix sort.
        order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
        parts = np.split(self.rows[order], np.cumsum(np.bincount(codes))[:-1])
        return dict(zip(map(version_key, labels), parts, strict=False))
