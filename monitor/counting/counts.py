"""The one shape in which decisions are kept: counts that add up.

A `Counts` table belongs to one model and one facet. Each row says that in the bucket starting at
`time`, `n` decisions fell to `group` of `attribute` at `level` of the facet, `favorable` of them
favourable. Every decision appears once under each attribute. Where the facet is about a number,
`sum` and `squares` add up that number and its square; elsewhere they are zero.

A decision whose groups come later is counted under UNKNOWN and then moved, by a negative row. So
only sums have a meaning.
"""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from monitor.stats.arrays import Codes, Floats, Times, compact

Counts: TypeAlias = pa.Table
Packed: TypeAlias = pa.RecordBatch
"""Counts in the PACKED schema, as they are made and stored. A dictionary may hold unused text."""

UNKNOWN = "unknown"
"""The group, stratum or version of a record that has none."""
OVERFLOW = "(overflow)"
"""Holds the values of a field that has too many to keep apart."""
RARE = "(rare)"
"""Holds the values that the daemon has seen under FEWEST times."""
FEWEST = 5
"""Of fewer decisions the daemon tells only their number, since more would expose people."""

NO_GROUP = (UNKNOWN, OVERFLOW, RARE)
"""Counted and shown, but never a reference and never judged."""

BY = "\t"
"""Stands between a level and the version that it is counted by."""
_VERSIONS = ("version", "shadow")

KEYS = ("time", "attribute", "group", "level")
SUMS = ("n", "favorable", "sum", "squares")
SCHEMA = pa.schema(
    {
        "time": pa.int64(),
        "attribute": pa.string(),
        "group": pa.string(),
        "level": pa.string(),
        # Whole numbers, and so exact, unless groups are given as probabilities.
        "n": pa.float64(),
        "favorable": pa.float64(),
        "sum": pa.float64(),
        "squares": pa.float64(),
    }
)
_TEXT = pa.dictionary(pa.int32(), pa.string())
PACKED = pa.schema([(f.name, _TEXT if f.type == pa.string() else f.type) for f in SCHEMA])


class Facet(StrEnum):
    """What a table's `level` holds. Beside these, each measure and feature has a facet."""

    TOTAL = "total"
    """Nothing: the level is empty."""
    OUTCOME = "outcome"
    """The outcome's value. By group with `outcome.order`; else attribute and group are empty."""
    VERSION = "version"
    SHADOW = "shadow"
    """The version of a shadow record, or without versions `shadow`. It is in no other facet."""
    STRATUM = "stratum"
    """The values of the model's strata, joined like an intersection's."""
    SCORE = "score"
    """The edge of a score bin, as a number in text; see `bins`. No score, no row."""
    TRUTH = "truth"
    """`1` where the true outcome merited a favourable decision, else `0`."""
    TRUTH_DUE = "truth_due"
    """TRUTH without the outcomes that came more than `truth.due` after their decision.

    Both are dated by the decision, so a bucket of this one is final once it is `due` old.
    """
    REVIEW = "review"
    """`1` where the reviewer's verdict was favourable, else `0`. Dated by the review."""
    REVIEWER = "reviewer"
    """Who gave the verdict. Here `favorable` counts overrides. Dated by the review."""
    RATING = "rating"
    """A running sum's name and a reviewer; see `ratings`. Dated by the review."""
    OVERLAP = "overlap"
    """A second group. Each decision weighs the product of its probabilities of being in the two.

    Only for attributes with probabilities, whose intervals need it.
    """
    REJECTED = "rejected"
    """The reason. Here `n` counts records, and attribute and group are empty."""
    DELAY = "delay"
    """Seconds from a decision to its arrival, rounded up to a power of two. Streams only.

    It is negative for a decision that is dated ahead of its arrival. As in REJECTED, `n` counts
    records; on a stream both are dated by arrival.
    """

    @classmethod
    def measure(cls, field: str) -> "Facet":
        """The facet whose level is the edge of a bin of this measure, or UNKNOWN."""
        return cls(f"measure:{field}")

    @classmethod
    def feature(cls, field: str) -> "Facet":
        """The facet whose level is the edge of a bin, a value that is no number, or UNKNOWN."""
        return cls(f"feature:{field}")

    def by(self, versions: "Facet") -> "Facet":
        """This facet by VERSION or by SHADOW. A level is its own, BY and then the version."""
        return Facet(f"{versions}:{self}")

    @property
    def inner(self) -> "Facet | None":
        """For a facet that is another one by version, that one."""
        return Facet(self.field) if self.kind in _VERSIONS and self.field else None

    @property
    def kind(self) -> str:
        """What stands before the first colon, such as `measure`, or else its name."""
        return self.partition(":")[0]

    @property
    def field(self) -> str:
        """The field of a measure or a feature."""
        return self.partition(":")[2]

    @property
    def has_moments(self) -> bool:
        return (self.inner or self).kind in ("score", "measure", "feature")

    @classmethod
    def _missing_(cls, value: object) -> "Facet | None":
        kinds = "measure", "feature", *_VERSIONS
        if not isinstance(value, str) or not value.startswith(tuple(f"{one}:" for one in kinds)):
            return None
        facet = str.__new__(cls, value)
        facet._name_ = facet._value_ = value
        return facet


@lru_cache(maxsize=512)
def text_of(labels: tuple[str, ...]) -> pa.Array:
    """The labels as an Arrow array. The same few are needed again and again."""
    return pa.array(labels, pa.string())


def pack(counts: Counts) -> list[Packed]:
    """One piece for each of the table's chunks."""
    packed = counts if counts.schema == PACKED else counts.cast(PACKED)
    pieces: list[Packed] = packed.to_batches()
    return pieces


def unpack(pieces: Iterable[Packed]) -> Counts:
    return pa.Table.from_batches(pieces, PACKED).cast(SCHEMA)


def with_moments(counts: pa.Table) -> Counts:
    """A table that ends with `favorable`, with zeros for `sum` and `squares`."""
    zeros = pa.repeat(0.0, len(counts))
    return counts.append_column("sum", zeros).append_column("squares", zeros)


def add(tables: Iterable[Counts]) -> Counts:
    """The sum of the tables, with one row for each key that is not zero, in no set order.

    They may all be PACKED instead, which takes half the memory. The sum never is.
    """
    return unpack([add_packed(pa.concat_tables(list(tables) or [PACKED.empty_table()]))])


def add_packed(counts: Counts) -> Packed:
    """Sums one table as `add` does, but gives it PACKED, with each series in order of time."""
    codes, labels = zip(*(merged(*coded(counts[name])) for name in KEYS[1:]), strict=True)
    bucket, starts = numbered(counts["time"].to_numpy())
    terms = [counts[name].to_numpy() for name in SUMS]
    (*keys, bucket), sums = sums_by([*codes, bucket], [*map(len, labels), len(starts)], terms)
    texts = [(key, pa.array(used, pa.string())) for key, used in map(in_use, keys, labels)]
    return packed_columns(starts[bucket], texts, sums)


def sums_by(
    keys: Sequence[Codes], sizes: Sequence[int], terms: list[Floats]
) -> tuple[Sequence[Codes], list[Floats]]:
    """Each combination of keys whose terms do not cancel, and its sums.

    The terms are those of SUMS, or only the first two. They have the keys' broadcast shape.
    """
    cell, keys = cells_of(keys, sizes)
    sums = [np.bincount(cell, term.ravel()).astype(np.float64, copy=False) for term in terms]
    if sums[0].all():
        return keys, sums
    occupied = np.logical_or(sums[0], sums[1])
    if len(terms) == len(SUMS):
        # Where decisions came and others went, a difference may be left that is more than rounding.
        occupied |= sums[2] ** 2 > 1e-18 * np.bincount(cell, abs(terms[3].ravel()))
    return [key[occupied] for key in keys], [column[occupied] for column in sums]


def cells_of(keys: Sequence[Codes], sizes: Sequence[int]) -> tuple[Codes, Sequence[Codes]]:
    """Numbers the combinations of keys that occur. Gives each row's number, and each one's keys.

    Arrow's `group_by` takes 40 µs a call and 60 ms to import, which small commits cannot afford.
    """
    cell = np.zeros(np.broadcast(*keys).shape, np.intp)
    for codes, size in zip(keys, sizes, strict=True):
        if size > 1:
            cell *= size
            cell += codes
    cell, cells = compact(cell.ravel(), math.prod(sizes))
    return cell, np.unravel_index(cells, sizes)


def numbered(times: Times) -> tuple[Codes, Times]:
    """Each time's index into the distinct times, and those in order."""
    first, last = (int(times.min()), int(times.max())) if len(times) else (0, 0)
    codes, offsets = compact(times - first, last - first + 1)
    return codes, offsets + first


def packed_columns(
    times: Times, texts: Iterable[tuple[Codes, pa.Array]], sums: Sequence[Floats]
) -> Packed:
    """The columns as one piece. Without the last two of SUMS, those are zero."""
    columns = [pa.array(times)]
    for codes, labels in texts:
        buffers = [None, pa.py_buffer(codes.astype(np.int32))]
        columns.append(pa.DictionaryArray.from_buffers(_TEXT, len(codes), buffers, labels, 0))
    columns += map(pa.array, sums)
    if len(sums) < len(SUMS):
        columns += [pa.array(np.zeros(len(times)))] * 2
    return pa.RecordBatch.from_arrays(columns, schema=PACKED)


def in_use(codes: Codes, labels: Sequence[str]) -> tuple[Codes, list[str]]:
    """The same column without the labels that no row has."""
    codes, used = compact(codes, len(labels))
    return codes, [labels[code] for code in used.tolist()]


def coded(column: pa.ChunkedArray) -> tuple[Codes, list[str]]:
    """Each row's index into the labels, in 32 bits. A label may stand twice."""
    whole = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    encoded = whole.dictionary_encode()
    return encoded.indices.to_numpy(), encoded.dictionary.to_pylist()


def merged(codes: Codes, names: list[str]) -> tuple[Codes, list[str]]:
    """The codes of these names, with one code for each that stands several times."""
    code_of = {name: code for code, name in enumerate(dict.fromkeys(names))}
    if len(code_of) == len(names):
        return codes, names
    return np.array([code_of[name] for name in names], np.intp)[codes], list(code_of)
