"""The one shape in which decisions are kept: counts that add up.

A `Counts` table belongs to one model and one facet. Each row says that in the bucket starting at
`time`, `n` decisions fell to `group` of `attribute` at `level` of the facet, `favorable` of them
favourable. Every decision appears once under each attribute. Where the facet is about a number,
`sum` and `squares` add up that number and its square; elsewhere they are zero.

A decision whose groups come later is counted under UNKNOWN and then moved, by a negative row. So
only sums have a meaning.
"""

import math
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.stats.arrays import compact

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
    if not len(counts):
        return pa.RecordBatch.from_pylist([], PACKED)
    times = counts["time"].to_numpy()
    first = int(times.min())
    bucket, starts = compact(times - first, int(times.max()) - first + 1)
    texts = [_distinct_codes(counts[name]) for name in KEYS[1:]]
    shape = (*(len(labels) for _, labels in texts), len(starts))
    cell = np.zeros(len(counts), np.intp)
    for codes, labels in texts:
        cell *= len(labels)
        cell += codes
    cell *= len(starts)
    cell += bucket
    cell, cells = compact(cell, math.prod(shape))

    sums = {name: np.bincount(cell, counts[name].to_numpy()) for name in SUMS}
    occupied = (sums["n"] != 0) | (sums["favorable"] != 0)
    if not occupied.all():
        # Where decisions came and others went, a difference may be left that is more than rounding.
        scale = np.bincount(cell, abs(counts["squares"].to_numpy()))
        occupied |= sums["sum"] ** 2 > 1e-18 * scale

    *text_codes, bucket = np.unravel_index(cells[occupied], shape)
    columns = [pa.array(starts[bucket] + first)]
    for codes, (_, labels) in zip(text_codes, texts, strict=True):
        renumbered, used = compact(codes, len(labels))
        in_use = labels if len(used) == len(labels) else labels.take(used)
        columns.append(packed_text(renumbered.astype(np.int32), in_use))
    columns += [pa.array(column[occupied]) for column in sums.values()]
    return pa.RecordBatch.from_arrays(columns, schema=PACKED)


def packed_text(codes: NDArray[np.int32], labels: pa.Array) -> pa.DictionaryArray:
    """A text column of the PACKED schema. Nothing is copied or checked."""
    buffers = [None, pa.py_buffer(codes)]
    return pa.DictionaryArray.from_buffers(_TEXT, len(codes), buffers, labels, 0)


def _distinct_codes(column: pa.ChunkedArray) -> tuple[NDArray[np.int32], pa.Array]:
    """Each row's index into the labels, in which no text stands twice."""
    encoded = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if encoded.type != _TEXT:
        encoded = encoded.cast(_TEXT)
    codes, distinct = encoded.indices.to_numpy(), encoded.dictionary.dictionary_encode()
    if len(distinct.dictionary) < len(distinct):
        codes = distinct.indices.to_numpy()[codes]
    return codes, distinct.dictionary
