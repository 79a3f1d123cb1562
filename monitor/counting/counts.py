"""The one shape in which decisions are kept: counts that add up.

A `Counts` table belongs to one model and one facet. Each row says that in the bucket starting at
`time`, `n` decisions fell to `group` of `attribute` at `level` of the facet, `favorable` of them
favourable. Every decision appears once under each attribute. Where the facet is about a number,
`sum` and `squares` add up that number and its square; elsewhere they are zero.

A decision whose groups come later is counted under UNKNOWN and then moved, by a negative row. So
only sums have a meaning.
"""

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from typing import TypeAlias

import pyarrow as pa

Counts: TypeAlias = pa.Table
Packed: TypeAlias = pa.RecordBatch
"""Counts in the PACKED schema, as they are made and stored. A dictionary may hold unused text."""

UNKNOWN = "unknown"
"""The group, stratum or version of a record that has none."""
OVERFLOW = "(overflow)"
"""Holds the rare values of a field that has too many."""

NO_GROUP = (UNKNOWN, OVERFLOW)
"""Counted and shown, but never a reference and never judged."""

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
        """Its level is the edge of a bin, or UNKNOWN."""
        return cls(f"measure:{field}")

    @classmethod
    def feature(cls, field: str) -> "Facet":
        """Its level is the edge of a bin, the value where that is no number, or UNKNOWN."""
        return cls(f"feature:{field}")

    @property
    def kind(self) -> str:
        """`measure`, `feature`, or for any other facet its name."""
        return self.partition(":")[0]

    @property
    def field(self) -> str:
        """The field of a measure or a feature."""
        return self.partition(":")[2]

    @property
    def has_moments(self) -> bool:
        return self.kind in ("score", "measure", "feature")

    @classmethod
    def _missing_(cls, value: object) -> "Facet | None":
        if not isinstance(value, str) or not value.startswith(("measure:", "feature:")):
            return None
        facet = str.__new__(cls, value)
        facet._name_ = facet._value_ = value
        return facet


@lru_cache(maxsize=512)
def text_of(labels: tuple[str, ...]) -> pa.Array:
    return pa.array(labels, pa.string())


def pack(counts: Counts) -> list[Packed]:
    """In as many pieces as it has chunks."""
    pieces: list[Packed] = (counts if counts.schema == PACKED else counts.cast(PACKED)).to_batches()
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
    stacked = pa.concat_tables(list(tables) or [SCHEMA.empty_table()]).unify_dictionaries()
    aggregates = [*((name, "sum") for name in SUMS), ("squares", "max")]
    summed = stacked.group_by(KEYS, use_threads=False).aggregate(aggregates)
    summed = summed.rename_columns({f"{name}_sum": name for name in SUMS})
    occupied = (summed["n"].to_numpy() != 0) | (summed["favorable"].to_numpy() != 0)
    # Where decisions came and others went, a difference is left that is more than rounding.
    occupied |= summed["sum"].to_numpy() ** 2 > 1e-18 * abs(summed["squares_max"].to_numpy())
    summed = (summed if occupied.all() else summed.filter(occupied)).select(SCHEMA.names)
    return summed if summed.schema == SCHEMA else summed.cast(SCHEMA)


def over_time(tables: Iterable[Counts]) -> Counts:
    """Their sum as one bucket, at time zero. It holds one of them at a time."""
    return add(add([part.set_column(0, "time", pa.repeat(0, len(part)))]) for part in tables)
