"""Knows a source again: a table by its name, and a file though it was renamed, compressed, has
grown at its end, or was saved in another form."""

import hashlib
import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from monitor.counting.counts import KEYS, Counts, over_time, pack, unpack
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import key_of
from monitor.sources.files import File, Location, Part, blamed_on, path_of

_CHUNK, _ENDING = 1 << 20, 1 << 16
_LITERAL_TIME = r"'\d{4}-?\d\d-?\d\d[^']*'"
_ANY_TIME = rf"{_LITERAL_TIME}|\b(now|current_(date|timestamp)|getdate|sysdate|interval)\b"


class Dataset(NamedTuple):
    """A partition or a query. Its rows may come again in any order, and in other files."""

    name: str
    """For messages."""
    key: str
    parts: list[Part]


def units_of(parts: Iterable[Part]) -> list[File | Dataset]:
    """What is loaded in one transaction each."""
    units: dict[object, File | Dataset] = {}
    for part in parts:
        if isinstance(part, Location):
            units[part] = Dataset(
                str(part), _digest(str(part), _timeless(part.query or "")), [part]
            )
        elif part.partition is None:
            units[part] = part
        else:
            folder, key = part.name.rpartition("/")[0], _digest(part.partition)
            table = units.setdefault(key, Dataset(folder, key, []))
            assert isinstance(table, Dataset)
            table.parts.append(part)
    return list(units.values())


def _timeless(query: str) -> list[str]:
    """A query without its order and its conditions on time, which leave it the same query."""
    words = " ".join(query.lower().replace(";", " ").split())
    words = re.sub(r" order by [^()]*$", "", words)
    first, *clauses = re.split(r" ?\b(?:where|and|group by)\b ?", words)
    kept = [clause for clause in clauses if not re.search(_ANY_TIME, clause)]
    return [re.sub(_LITERAL_TIME, "", first), *kept]


def stamp_of(file: File) -> str:
    """Knows an untouched file without reading it."""
    return _digest(file.identity, file.size, file.modified)


def ending_of(file: File) -> str:
    """Knows a table's file that was moved with it, by its size and last bytes."""
    with blamed_on(file), file.stored() as stored:
        stored.seek(max(file.size - _ENDING, 0))
        return placed(_digest(file.size, hashlib.sha256(stored.read()).hexdigest()), file)


class Content(NamedTuple):
    digest: str
    size: int
    whole: list[str]
    """The digests that mean that all of it was loaded."""
    beginnings: list[str]
    """The digests that it had if it grew from a file of one of the known sizes."""


def content_of(file: File, known_sizes: Iterable[int]) -> Content:
    """`known_sizes` ascend. Equal bytes in two partitions are different decisions."""
    digest, size, beginnings = hashlib.sha256(), 0, []
    with blamed_on(file), file.content() as content:
        for stop in (*known_sizes, float("inf")):
            while size < stop and (chunk := content.read(int(min(_CHUNK, stop - size)))):
                digest.update(chunk)
                size += len(chunk)
            if size < stop:
                break
            beginnings.append(digest.hexdigest())
    bare = digest.hexdigest()
    beginnings += [placed(beginning, file) for beginning in beginnings if file.folder_values]
    return Content(placed(bare, file), size, [placed(bare, file), bare, stamp_of(file)], beginnings)


def placed(digest: str, part: Part) -> str:
    """With the partition that the file stands in, if any."""
    folders = path_of(part.folder_values) if isinstance(part, File) else ""
    return _digest(digest, folders) if folders else digest


def _digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()


class Likeness:
    """A digest of one model's decisions that does not depend on their order or spelling."""

    def __init__(self) -> None:
        self._times = 0

    def add(self, decisions: Decisions) -> None:
        milliseconds = np.round(decisions.time * 1000).astype(np.uint64)
        self._times += int((milliseconds**2 * (decisions.favorable + np.uint64(1))).sum())

    def digest(self, facets: Iterable[Counts]) -> str:
        """`facets` are the counts of the same decisions."""
        cells = sorted(
            [key_of(cell[key]) for key in KEYS[1:]] + [f"{cell['n']:.0f}/{cell['favorable']:.0f}"]
            for counts in facets
            for cell in over_time(unpack([piece]) for piece in pack(counts)).to_pylist()
        )
        return _digest(self._times % 2**64, cells)
