"""Ids as keyed hashes, and the memory by which a record that was sent before is recognised."""

import base64
import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.config.durations import MINUTE
from monitor.counting.values import BLANKS, as_text
from monitor.stats.arrays import Floats

Hashes = NDArray[np.uint64]
Minutes = NDArray[np.int32]
"""Times, in whole minutes since 1970."""
MinuteRanges = list[tuple[int, int]]
"""Stretches of `Minutes` in order, each with its start and without its end."""

NO_ID = np.uint64(0)

_BLANK_IDS = BLANKS | {"none", "(null)"}
_NO_IDS = pa.array(
    sorted({form(key) for key in _BLANK_IDS for form in (str, str.upper, str.title)} | {"NaN"})
)
_PUBLIC_KEY = "0123456789123456"
_IN_CACHE = 4000
"""How many ids are hashed at once. pandas needs them as objects, and these fit the cache."""
_LARGEST_RUN = 1_000_000
_ODD = np.uint64(0x9E3779B97F4A7C15)


class IdHasher:
    """SipHash-2-4 of each id as text, so that `7`, `7.0` and `"7"` agree.

    Stores hold the results, so they must never change. Where a store began with hashes under a
    public key, it is `sealed`: those were hashed once more with the secret, and so are new ones.
    """

    def __init__(self, secret: str | None = None, sealed: bool = False) -> None:
        self.sealed = sealed
        digest = base64.b85encode(hashlib.sha256((secret or "").encode()).digest())
        self._key = digest[:16].decode() if secret else _PUBLIC_KEY

    def hash(self, column: pa.Array, salt: np.uint64 = NO_ID) -> Hashes:
        """Gives NO_ID where there is no id. `salt` is what a sealed store's first hashes had."""
        if pa.types.is_floating(column.type) and pc.all(pc.equal(pc.floor(column), column)).as_py():
            with suppress(pa.ArrowInvalid):
                column = column.cast(pa.int64())  # as text, large floats have an exponent
        texts = pc.utf8_trim_whitespace(as_text(column))
        if texts.null_count:
            texts = texts.fill_null("")
        if pc.ends_with(texts, ".0").true_count:
            texts = pc.replace_substring_regex(texts, r"^(\d+)\.0$", r"\1")
        # As bytes they hash like their text, and need no decoding and encoding on the way.
        hashes = _siphash(texts.view(pa.binary()), _PUBLIC_KEY if self.sealed else self._key)
        if self.sealed:
            hashes = self.seal(hashes ^ salt)
        absent = pc.is_in(texts, _NO_IDS)
        if absent.true_count:
            hashes[absent.to_numpy(zero_copy_only=False)] = NO_ID
        return hashes

    def seal(self, hashes: Hashes) -> Hashes:
        buffers = [None, pa.py_buffer(hashes.astype("<u8"))]
        return _siphash(pa.Array.from_buffers(pa.binary(8), len(hashes), buffers), self._key)


def _siphash(values: pa.Array, key: str) -> Hashes:
    hashes = np.empty(len(values), np.uint64)
    for start in range(0, len(values), _IN_CACHE):
        part = values.slice(start, _IN_CACHE).to_numpy(zero_copy_only=False)
        hashes[start : start + _IN_CACHE] = pd.util.hash_array(part, hash_key=key, categorize=False)
    return hashes


@lru_cache(maxsize=8192)
def salt_of(text: str) -> np.uint64:
    """A fixed number for a name. It keeps one model's ids apart from another's."""
    return np.uint64(int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]))


def mixed(hashes: Hashes, values: Hashes) -> Hashes:
    """Hashes that depend on both. They are as secret as `hashes` were."""
    result = hashes ^ values
    result *= _ODD
    result ^= result >> 32
    return result


def minutes_of(time: Floats) -> Minutes:
    return (time / MINUTE).astype(np.int32)


def within(minutes: Minutes, spans: MinuteRanges) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = np.searchsorted(np.ravel(spans), minutes, side="right") % 2 == 1
    return inside


def joined(spans: MinuteRanges, gap: int = 0) -> MinuteRanges:
    """Sorts the spans, and makes one of those that overlap or lie within `gap` of each other."""
    result: MinuteRanges = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1] + gap:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


class HashSet:
    """Holds at least the `capacity` hashes that were added last, in sorted runs by age."""

    def __init__(self, capacity: float = np.inf) -> None:
        self.capacity = capacity
        self._runs: list[Hashes] = []

    def add(self, hashes: Hashes) -> None:
        if not len(hashes):
            return
        runs = self._runs
        merging, size = [hashes], len(hashes)
        # Small runs merge, so that there are few to search. A full one is left to age.
        full = self.capacity / 3 if np.isfinite(self.capacity) else _LARGEST_RUN
        while runs and len(runs[-1]) <= 4 * size and len(runs[-1]) < full:
            merging.append(runs.pop())
            size += len(merging[-1])
        runs.append(np.concatenate(merging))
        runs[-1].sort()
        while sum(map(len, runs[1:])) >= self.capacity:
            del runs[0]

    def holds(self, ordered: Hashes) -> NDArray[np.bool_]:
        """Whether each hash is held. Sorted hashes are looked up several times faster."""
        held = np.zeros(len(ordered), bool)
        for run in self._runs:
            held |= run.take(run.searchsorted(ordered), mode="clip") == ordered
        return held

    def holds_any(self, hashes: Hashes) -> bool:
        return bool(self.holds(np.sort(hashes)).any())

    def copy(self) -> "HashSet":
        """This is cheap, since a run is never changed."""
        twin = HashSet(self.capacity)
        twin._runs = list(self._runs)
        return twin

    def counts(self, ordered: Hashes) -> NDArray[np.int64]:
        """How often each hash was added."""
        counts = np.zeros(len(ordered), np.int64)
        for run in self._runs:
            first = run.searchsorted(ordered)
            held = run.take(first, mode="clip") == ordered
            counts[held] += run.searchsorted(ordered[held], side="right") - first[held]
        return counts


class Page(NamedTuple):
    """The stored fingerprints that are numbered in (after, through]."""

    after: int
    through: int
    first: int
    last: int
    """`first` and `last` are the minutes of the earliest and the latest record."""

    @property
    def size(self) -> int:
        return self.through - self.after

    def overlaps(self, first: int, last: int) -> bool:
        return self.first <= last and self.last >= first


class Archive:
    """Fingerprints that stay in the store, and are read when records of their time come."""

    def __init__(self, read: Callable[[Page], Hashes]) -> None:
        self._pages: list[Page] = []
        self._last = -1
        self._read = read
        self._held = HashSet()
        self._held_pages: set[Page] = set()

    def add(self, pages: list[Page]) -> None:
        self._pages += pages
        self._last = max([self._last, *(page.last for page in pages)])

    def holds(self, ordered: Hashes, minutes: Minutes) -> NDArray[np.bool_]:
        needed = self._pages_of(minutes)
        if sum(page.size for page in self._held_pages - needed) > 4 * _LARGEST_RUN:
            self._held = HashSet()
            self._held_pages = set()
        for page in needed - self._held_pages:
            self._held.add(self._read(page))
            self._held_pages.add(page)
        return self._held.holds(ordered) if needed else np.zeros(len(ordered), bool)

    def _pages_of(self, minutes: Minutes) -> set[Page]:
        """The pages that span any of these minutes."""
        first, last = int(minutes.min()), int(minutes.max())
        if first > self._last:  # as live records are
            return set()
        occupied = np.unique(minutes)
        near = (page for page in self._pages if page.overlaps(first, last))
        return {page for page in near if occupied[occupied.searchsorted(page.first)] <= page.last}


class Fingerprints(NamedTuple):
    scope: str
    """The ledger and the kind of record."""
    hashes: Hashes
    minutes: Minutes


class SeenIds:
    """The fingerprints of a draft, apart from those that a store has confirmed."""

    def __init__(self, capacity: int = 0, archive: Archive | None = None) -> None:
        self.recent = HashSet(capacity)
        """The latest fingerprints that streams have brought."""
        self.archive = archive
        self.spans: dict[tuple[str, str], MinuteRanges] = {}
        """By scope, the times of ids that the store holds `sealed`, or has `forgotten`."""
        self.forget_draft()

    def forget_draft(self) -> None:
        self.drafted = HashSet()
        self.unnamed = HashSet()
        """The rows without an id that `numbered` has seen."""
        self.log: list[Fingerprints] = []
        """The draft as it is to be stored. Without a store, it stays empty."""

    def holds(self, hashes: Hashes, minutes: Minutes) -> NDArray[np.bool_]:
        ordered = np.sort(hashes)
        known = self._holds(ordered, minutes)
        return pd.Index(hashes).isin(ordered[known]) if known.any() else known

    def numbered(self, hashes: Hashes) -> Hashes:
        """For each of a table's rows, how many identical ones came before it in this draft."""
        order = hashes.argsort()
        ordered = hashes[order]
        before = np.empty(len(hashes), np.int64)
        in_batch = np.arange(len(hashes)) - ordered.searchsorted(ordered)
        before[order] = self.unnamed.counts(ordered) + in_batch
        self.unnamed.add(ordered)
        return before.view(np.uint64)

    def find_repeats(self, new: Fingerprints, recent_only: bool = False) -> NDArray[np.bool_]:
        """Marks the fingerprints that are known or stand earlier, and drafts the others."""
        ordered = np.sort(new.hashes)
        known = self._holds(ordered, None if recent_only else new.minutes)
        repeated = known.copy()
        repeated[1:] |= ordered[1:] == ordered[:-1]
        self.drafted.add(ordered[~repeated])
        if repeated.any():
            index = pd.Index(new.hashes)
            repeated = index.duplicated() | index.isin(ordered[known])
            new = Fingerprints(new.scope, new.hashes[~repeated], new.minutes[~repeated])
        if self.archive and len(new.hashes):
            self.log.append(new)
        return repeated

    def _holds(self, ordered: Hashes, minutes: Minutes | None) -> NDArray[np.bool_]:
        """Whether each hash is known. The archive is searched only if `minutes` are given."""
        known = self.drafted.holds(ordered) | self.recent.holds(ordered)
        if self.archive and minutes is not None and len(ordered):
            known |= self.archive.holds(ordered, minutes)
        return known
