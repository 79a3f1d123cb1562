"""The digests by which a source is known again.

A table is known by its name. A file is known though it was renamed, was compressed, has grown at
its end, or was saved in another format. Stores hold these digests, so they must never change.
"""

import hashlib
import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.durations import HOUR, MINUTE
from monitor.counting.counts import KEYS, Counts, add, over_time, pack, unpack
from monitor.counting.decisions import Decisions
from monitor.counting.values import key_of
from monitor.sources.files.file import File, blamed_on, partition_path
from monitor.sources.files.locations import FileOrQuery, Location
from monitor.stats.arrays import Floats
from monitor.stats.significance import match_beyond_chance

_CHUNK_BYTES = 1 << 20
_ENDING_BYTES = 1 << 16
_TELLING = 100
"""Fewer decisions than this, with only their dates, can agree with others by chance."""


class Dataset(NamedTuple):
    """A partition or a query. Its rows may come again in any order, and in other files."""

    name: str
    """For messages."""
    key: str
    """The digest of its mark."""
    former_keys: list[str]
    """Those from before it got a name, or from a store of format 0007. They get no new rows."""
    parts: list[FileOrQuery]
    wording: str = ""
    """The keys of the queries that seem to differ only in their order and times begin with this."""


def grouped_by_dataset(parts: Iterable[FileOrQuery]) -> list[File | Dataset]:
    """In their order. A file that is in no partition stands by itself."""
    units: list[File | Dataset] = []
    partitions: dict[str, Dataset] = {}
    for part in parts:
        if isinstance(part, Location):
            units.append(_of_query(part))
        elif part.partition is None:
            units.append(part)
        elif (place := part.partition + part.origin) in partitions:
            partitions[place].parts.append(part)
        else:
            former_key = _digest(re.sub("^(abfss?://)[^/]*@", r"\1", part.partition))
            folder = part.name.rpartition("/")[0]
            partitions[place] = Dataset(folder, _digest(place), [former_key], [part])
            units.append(partitions[place])
    return units


def _of_query(location: Location) -> Dataset:
    query = (location.query or "").strip(" \t\r\n;")
    wording = _digest(str(location), location.origin, _timeless(query), _quoted_words(query))
    key = wording + _digest(query)
    former_keys = [key, _digest(str(location), _timeless(location.query or ""))]
    named = _digest("source", location.source) if location.source else key
    return Dataset(str(location), named, former_keys, [location], wording)


def _quoted_words(query: str) -> list[str]:
    return [one for one in re.findall("'[^']*'", query) if not re.search(r"\d", one)]


def _timeless(query: str) -> list[str]:
    """A query without what looks like an order or a time. Format 0007 has keys made of this."""
    literal_time = r"'(19|20)\d\d-?(0[1-9]|1[0-2])-?[0-3]\d[^']*'"
    any_time = rf"{literal_time}|\b(now|current_(date|timestamp)|getdate|sysdate|interval)\b"
    words = " ".join(query.lower().replace(";", " ").split())
    words = re.sub(r" order by [^()]*$", "", words)
    first, *clauses = re.split(r" ?\b(?:where|and|group by)\b ?", words)
    kept = [clause for clause in clauses if not re.search(any_time, clause)]
    return [re.sub(literal_time, "", first), *kept]


def stamp_digest(file: File) -> str:
    """Knows an untouched file without reading it."""
    return _digest(file.identity, file.size, file.modified)


def ending_digest(file: File) -> str:
    """Knows a table's file that was moved with it, by its size and last bytes."""
    with blamed_on(file), file.open_stored() as stored:
        stored.seek(max(file.size - _ENDING_BYTES, 0))
        ending = hashlib.sha256(stored.read()).hexdigest()
    return in_partition(_digest(file.size, ending), file)


class ContentDigests(NamedTuple):
    """Of a file's decompressed bytes."""

    digest: str
    size: int
    whole: list[str]
    """The digests that mean that all of it was loaded."""
    beginnings: list[str]
    """The digests that it had if it grew from a file of one of the known sizes."""


def content_digests(file: File, known_sizes: Iterable[int]) -> ContentDigests:
    """`known_sizes` must ascend."""
    running, size, beginnings = hashlib.sha256(), 0, []
    with blamed_on(file), file.open_content() as content:
        for stop in (*known_sizes, sys.maxsize):
            while size < stop and (chunk := content.read(min(_CHUNK_BYTES, stop - size))):
                running.update(chunk)
                size += len(chunk)
            if size < stop:
                break
            beginnings.append(running.hexdigest())
    if file.folder_values:
        beginnings += [in_partition(beginning, file) for beginning in beginnings]
    bare = running.hexdigest()
    digest = in_partition(bare, file)
    return ContentDigests(digest, size, [digest, bare, stamp_digest(file)], beginnings)


def in_partition(digest: str, part: FileOrQuery) -> str:
    """Adds the file's partition, if any: equal bytes in two partitions are different decisions."""
    folders = partition_path(part.folder_values) if isinstance(part, File) else ""
    return _digest(digest, folders) if folders else digest


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


class Likeness:
    """A digest of one model's decisions that does not depend on their order or spelling."""

    def __init__(self) -> None:
        self._sum_of_times = 0
        self._decisions = 0.0
        self._has_clock_times = False

    @property
    def is_telling(self) -> bool:
        """Whether only a copy of these decisions would have the same digest."""
        return self._has_clock_times or self._decisions >= _TELLING

    def add(self, decisions: Decisions) -> None:
        milliseconds = np.round(decisions.time * 1000).astype(np.uint64)
        # Squared, and doubled where favourable, so that other times rarely give the same sum.
        terms = milliseconds**2 * (decisions.favorable + np.uint64(1))
        self._sum_of_times += int(terms.sum())
        self._decisions += len(terms) if decisions.weight is None else decisions.weight.sum()
        # Every zone's midnight falls on a quarter of an hour.
        self._has_clock_times |= bool((decisions.time % (15 * MINUTE)).any())

    def digest(self, facets: Iterable[Counts], part: FileOrQuery) -> str:
        """`facets` are the counts of the same decisions."""
        cells: list[list[str]] = []
        for counts in facets:
            summed = over_time(unpack([piece]) for piece in pack(counts)).as_counts().to_pydict()
            keys = [map(key_of, summed[key]) for key in KEYS[1:]]
            sums = map("{:.0f}/{:.0f}".format, summed["n"], summed["favorable"])
            cells += map(list, zip(*keys, sums, strict=True))
        digest = in_partition(_digest(self._sum_of_times % 2**64, sorted(cells)), part)
        # What a query selects by tells rows with only a date apart, as a partition's folder does.
        words = _quoted_words(part.query or "") if isinstance(part, Location) else None
        return _digest(digest, words) if words and not self._has_clock_times else digest


def are_same_decisions(new: Counts, held: Counts) -> bool:
    """Whether two tables of totals agree far beyond chance, in the hours that both have."""
    of_one_attribute = pc.field("attribute") == new["attribute"][0].as_py()
    new, held = (_by_hour(counts).filter(of_one_attribute) for counts in (new, held))
    shared = new.filter(pc.is_in(new["time"], held["time"].unique()))
    both = shared.join(held, list(KEYS), right_suffix=" held")
    sizes, held_sizes = _outcomes(both), _outcomes(both, " held")
    return match_beyond_chance((sizes == held_sizes)[sizes > 0], sizes[sizes > 0], _regularity(new))


def _regularity(by_hour: Counts) -> float:
    """How often a count equals the one before it, if that is beyond chance, as under a quota."""
    sizes = _outcomes(by_hour)
    is_repeated = (sizes == np.roll(sizes, 1))[sizes > 0]
    return float(is_repeated.mean()) if match_beyond_chance(is_repeated, sizes[sizes > 0]) else 0


def _by_hour(counts: Counts) -> Counts:
    return add([counts.set_column(0, "time", pa.array(counts["time"].to_numpy() // HOUR))])


def _outcomes(counts: Counts, suffix: str = "") -> Floats:
    """Each row's favourable decisions, and then each one's unfavourable."""
    favorable, n = (counts[name + suffix].to_numpy() for name in ("favorable", "n"))
    return np.concatenate([favorable, n - favorable])
