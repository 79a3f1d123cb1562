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

from monitor.counting.counts import KEYS, Counts, over_time, pack, unpack
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import key_of
from monitor.sources.files import File, FileOrQuery, Location, blamed_on, partition_path

_CHUNK_BYTES = 1 << 20
_ENDING_BYTES = 1 << 16
_LITERAL_TIME = r"'(19|20)\d\d-?(0[1-9]|1[0-2])-?[0-3]\d[^']*'"
_ANY_TIME = rf"{_LITERAL_TIME}|\b(now|current_(date|timestamp)|getdate|sysdate|interval)\b"


class Dataset(NamedTuple):
    """A partition or a query. Its rows may come again in any order, and in other files."""

    name: str
    """For messages."""
    key: str
    """The digest of its mark."""
    parts: list[FileOrQuery]


def grouped_by_dataset(parts: Iterable[FileOrQuery]) -> list[File | Dataset]:
    """In their order. A file that is in no partition stands by itself."""
    units: list[File | Dataset] = []
    partitions: dict[str, Dataset] = {}
    for part in parts:
        if isinstance(part, Location):
            key = _digest(str(part), _timeless(part.query or ""))
            units.append(Dataset(str(part), key, [part]))
        elif part.partition is None:
            units.append(part)
        elif part.partition in partitions:
            partitions[part.partition].parts.append(part)
        else:
            folder = part.name.rpartition("/")[0]
            partitions[part.partition] = Dataset(folder, _digest(part.partition), [part])
            units.append(partitions[part.partition])
    return units


def _timeless(query: str) -> list[str]:
    """A query without its order and its conditions on time, which leave it the same query."""
    words = " ".join(query.lower().replace(";", " ").split())
    words = re.sub(r" order by [^()]*$", "", words)
    first, *clauses = re.split(r" ?\b(?:where|and|group by)\b ?", words)
    kept = [clause for clause in clauses if not re.search(_ANY_TIME, clause)]
    return [re.sub(_LITERAL_TIME, "", first), *kept]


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

    def add(self, decisions: Decisions) -> None:
        milliseconds = np.round(decisions.time * 1000).astype(np.uint64)
        # Squared, and doubled where favourable, so that other times rarely give the same sum.
        terms = milliseconds**2 * (decisions.favorable + np.uint64(1))
        self._sum_of_times += int(terms.sum())

    def digest(self, facets: Iterable[Counts]) -> str:
        """`facets` are the counts of the same decisions."""
        cells: list[list[str]] = []
        for counts in facets:
            summed = over_time(unpack([piece]) for piece in pack(counts)).to_pydict()
            keys = [map(key_of, summed[key]) for key in KEYS[1:]]
            sums = map("{:.0f}/{:.0f}".format, summed["n"], summed["favorable"])
            cells += map(list, zip(*keys, sums, strict=True))
        return _digest(self._sum_of_times % 2**64, sorted(cells))
