"""Knows a file again: renamed, compressed, grown at its end, or saved in another form."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from monitor.counting.counts import KEYS, Counts, over_time, pack, unpack
from monitor.counting.decisions import Decisions
from monitor.counting.parsing.values import key_of
from monitor.sources.files import open_bytes

_CHUNK = 1 << 20


class Content(NamedTuple):
    digest: str
    size: int
    beginnings: list[str]
    """The digests that it had if it grew from a file of one of the known sizes."""


def content_of(path: Path, known_sizes: Iterable[int]) -> Content:
    """`known_sizes` ascend."""
    digest, size, beginnings = hashlib.sha256(), 0, []
    with open_bytes(path) as file:
        for stop in (*known_sizes, float("inf")):
            while size < stop and (chunk := file.read(int(min(_CHUNK, stop - size)))):
                digest.update(chunk)
                size += len(chunk)
            if size < stop:
                break
            beginnings.append(digest.hexdigest())
    return Content(digest.hexdigest(), size, beginnings)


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
            for cell in over_time(unpack([own]) for own in pack(counts)).to_pylist()
        )
        return hashlib.sha256(repr((self._times % 2**64, cells)).encode()).hexdigest()
