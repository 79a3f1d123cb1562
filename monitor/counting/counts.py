"""The one shape in which decisions are kept: counts that add up, in buckets that grow with age.

A `Counts` table belongs to one model and one facet. Each row says that in the bucket starting at
`time`, `n` decisions fell to `group` of `attribute` at `level` of the facet, `favorable` of them
favourable. Every decision appears once under each attribute. Where the facet is about a number,
`sum` and `squares` add up that number and its square; elsewhere they are zero.

A decision whose groups come later is counted under UNKNOWN and then moved, by a negative row. So
only sums have a meaning.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime, time, timedelta
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.stats.arrays import Bools, Codes, Floats, Places, Times, compact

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
"""Stands between a level and the version or the hour that it is counted by."""
_VERSIONS = ("version", "shadow")
DECIDED = "decided"
"""The kind of the facets that `Facet.by_decision` gives."""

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
    def by_decision(self) -> "Facet":
        """A facet of joined reviews once more, so that they can be deleted with their decisions.

        A level is its own, BY and then the start of the decision's hour. Nothing else reads it.
        """
        return Facet(f"{DECIDED}:{self}")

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
        kinds = "measure", "feature", DECIDED, *_VERSIONS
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


class CountRows(NamedTuple):
    """Rows of counts as plain arrays, with their text as codes."""

    time: Times
    attribute: Codes
    group: Codes
    level: Codes
    n: Floats
    favorable: Floats
    sum: Floats
    squares: Floats
    attributes: list[str]
    groups: list[str]
    levels: list[str]

    @classmethod
    def of(cls, counts: Counts) -> "CountRows":
        codes, names = zip(*(coded(counts[name]) for name in KEYS[1:]), strict=True)
        attribute, group, level = (one.astype(np.intp) for one in codes)
        n, favorable, total, squares = (counts[name].to_numpy() for name in SUMS)
        time = counts["time"].to_numpy()
        return cls(time, attribute, group, level, n, favorable, total, squares, *names)

    def as_counts(self) -> Counts:
        names = [pa.array(one, pa.string()) for one in (self.attributes, self.groups, self.levels)]
        texts = zip((self.attribute, self.group, self.level), names, strict=True)
        sums = self.n, self.favorable, self.sum, self.squares
        return unpack([packed_columns(self.time, texts, sums)])

    def take(self, rows: slice | Places | Bools) -> "CountRows":
        return CountRows(
            self.time[rows],
            self.attribute[rows],
            self.group[rows],
            self.level[rows],
            self.n[rows],
            self.favorable[rows],
            self.sum[rows],
            self.squares[rows],
            self.attributes,
            self.groups,
            self.levels,
        )

    def renamed(self, names: Mapping[str, str]) -> "CountRows":
        """Drops the attributes that `names` lacks. Counts of no attribute stay."""
        known = [not name or name in names for name in self.attributes]
        rows = self if all(known) else self.take(np.array(known)[self.attribute])
        # An attribute may be stored under two names.
        codes, shown = merged(rows.attribute, [names.get(name, "") for name in self.attributes])
        return rows._replace(attribute=codes, attributes=shown)

    def with_number(self) -> "CountRows":
        """Drops the rows of decisions that lacked the facet's number."""
        if UNKNOWN not in self.levels:
            return self
        return self.take(self.level != self.levels.index(UNKNOWN))


def over_time(tables: Iterable[Counts]) -> CountRows:
    """Their sum as one bucket, at time zero. It holds one of them at a time."""
    sums = [add_packed(part.set_column(0, "time", pa.repeat(0, len(part)))) for part in tables]
    if len(sums) > 1:
        sums = [add_packed(pa.Table.from_batches(sums))]
    return CountRows.of(pa.Table.from_batches(sums, PACKED))


Bucketing = Callable[[Times, str, Facet], Times]
"""Takes whole minutes, a time zone and a facet, and gives the start of each minute's bucket."""

KEEP_MINUTES = 2 * DAY
KEEP_HOURS = 35 * DAY
KEEP_BAND_HOURS = 14 * WEEK
"""How long the facets in BANDED keep their hours. TOTAL keeps them for good."""
BANDED = ("version", "stratum", "shadow", "outcome", "measure")
"""The kinds of facet that bands are learned from."""


def fine_since(facet: Facet, now: float) -> tuple[int, int]:
    """Two times: from the first on no bucket is longer than an hour, from the second a minute."""
    keep = KEEP_BAND_HOURS if facet.startswith(BANDED) else KEEP_HOURS
    hours = 0 if facet is Facet.TOTAL else int(now - keep) // DAY * DAY
    return hours, int(now - KEEP_MINUTES) // HOUR * HOUR


def bucket_length(time: float, now: float) -> int:
    """The seconds in the bucket of totals that holds this time."""
    _, minutes_since = fine_since(Facet.TOTAL, now)
    return MINUTE if time >= minutes_since else HOUR


def as_stored(now: float) -> Bucketing:
    """Minutes, then hours, then days in the model's time zone."""

    def starts(minutes: Times, timezone: str, facet: Facet) -> Times:
        hours_since, minutes_since = fine_since(facet, now)
        if minutes.min(initial=minutes_since) >= minutes_since:
            return minutes
        buckets = np.where(minutes < minutes_since, minutes // HOUR * HOUR, minutes)
        old = minutes < hours_since
        if old.any():
            buckets[old] = day_starts(buckets[old], ZoneInfo(timezone))
        return buckets

    return starts


def every(seconds: float = MINUTE) -> Bucketing:
    """Buckets of one length, a whole number of minutes."""
    return lambda minutes, timezone, facet: minutes // int(seconds) * int(seconds)


def day_starts(hours: Times, zone: ZoneInfo) -> Times:
    """The first whole hour of each one's local day."""
    first, last = (datetime.fromtimestamp(hour, zone).date() for hour in (hours.min(), hours.max()))
    days = (first + timedelta(days) for days in range((last - first).days + 1))
    midnights = np.array([datetime.combine(day, time(), zone).timestamp() for day in days])
    starts = (np.ceil(midnights / HOUR) * HOUR).astype(np.int64)
    days_of: Times = starts[np.searchsorted(starts, hours, side="right") - 1]
    return days_of
