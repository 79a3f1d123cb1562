"""The values that each field has had, each under the spelling in which it was first stored."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config.durations import DAY
from monitor.config.model import intersect
from monitor.counting.counts import FEWEST, NO_GROUP, OVERFLOW, RARE, UNKNOWN
from monitor.counting.values import MAX_LENGTH, MISSING, Categories, version_key
from monitor.stats.arrays import Bools, Codes, Floats

FREE_VALUES = 200
"""So many values of a field are admitted on sight."""
_DOUBLE_EVERY = 25
_CANDIDATES = 10_000
"""The most values of one field whose sightings are counted while they wait to be admitted."""
_LONGEST = 2 * MAX_LENGTH
"""The longest name of an intersection's group. PostgreSQL cannot index much more."""


class Spelling(NamedTuple):
    scope: str
    """The model and field that the value belongs to."""
    label: str


class Sightings(NamedTuple):
    """When some rows were seen, and how many decisions each stands for, if not one."""

    times: Floats
    weight: Floats | None = None

    def take(self, rows: Bools) -> "Sightings":
        return Sightings(self.times[rows], None if self.weight is None else self.weight[rows])


class _Places:
    """One field's places. A value holds one from its first day to the day after its last."""

    def __init__(self) -> None:
        self.days: dict[str, range] = {}
        self.taken: Counter[int] = Counter()
        """By day."""
        self._waiting: dict[str, float] = {}

    def hold(self, key: str, first: int, last: int) -> None:
        held = self.days.get(key, range(first, first))
        if first < held.start or last + 1 >= held.stop:
            days = self.days[key] = range(min(first, held.start), max(last + 2, held.stop))
            self.taken.update([*range(days.start, held.start), *range(held.stop, days.stop)])

    def needed_on(self, day: int) -> float:
        """How often a new value must have been seen, to get a place."""
        beyond = self.taken[day] - FREE_VALUES
        return 0 if beyond < 0 else 2.0 ** (1 + min(beyond // _DOUBLE_EVERY, 60))

    def sighted(self, key: str, frequency: float) -> float:
        """Notes sightings of a value that has no place, and gives their number so far."""
        if len(self._waiting) >= _CANDIDATES:
            by_sightings = sorted(self._waiting.items(), key=lambda item: item[1])
            self._waiting = dict(by_sightings[-_CANDIDATES // 2 :])
        seen = self._waiting[key] = self._waiting.pop(key, 0) + frequency
        return seen


class Vocabulary:
    """Admits values by how often they occur.

    A field has 200 places, whose values are taken at once. The next 25 must each be seen twice,
    the 25 after them four times, and so on. So a flood of one-off strings fills no memory, and
    cannot keep a real group out. A value that was admitted once stays so.

    Where decisions are `watched` over time, a value that stops frees its place, and one that is
    not admitted is RARE until it has been seen FEWEST times. An audit's period is one whole.
    """

    def __init__(self, watched: bool = False) -> None:
        self._watched = watched
        self._stored: dict[str, dict[str, str]] = defaultdict(dict)
        self._drafted: dict[str, dict[str, str]] = defaultdict(dict)
        self._places: dict[str, _Places] = defaultdict(_Places)

    def admit(
        self,
        scope: str,
        values: Categories,
        sightings: Sightings,
        declared: Collection[str] = (),
        missing: Container[str] = MISSING,
        enough: float = math.inf,
    ) -> Categories:
        """The values that occur, under their standing spellings or as one of NO_GROUP.

        `declared` are keys that are always admitted, and never taken for a missing value. So is a
        value that has been seen `enough` times.
        """
        drafted, stored, places = self._drafted[scope], self._stored[scope], self._places[scope]
        rows = np.bincount(values.codes)
        weight = sightings.weight
        frequency = rows if weight is None else np.bincount(values.codes, weight)
        firsts, lasts = self._days(values.codes, sightings.times, len(rows))
        present = rows.nonzero()[0]
        recoded = np.zeros(len(rows), np.intp)
        labels: dict[str, int] = {}
        for code in present[(-frequency[present]).argsort(kind="stable")].tolist():
            label = values.labels[code]
            key = version_key(label)
            if key in missing and (key not in declared or key == UNKNOWN):
                label = UNKNOWN
            elif key not in NO_GROUP:
                is_known = key in stored or key in places.days or key in declared
                seen = math.inf if is_known else places.sighted(key, frequency[code])
                if is_known or seen >= min(places.needed_on(firsts[code]), enough):
                    label = drafted.get(key) or stored.get(key) or drafted.setdefault(key, label)
                    places.hold(key, firsts[code], lasts[code])
                else:
                    label = RARE if self._watched and seen < FEWEST else OVERFLOW
            recoded[code] = labels.setdefault(label, len(labels))
        keeps_codes = (recoded == np.arange(len(recoded))).all()  # as it mostly does
        return Categories(values.codes if keeps_codes else recoded.take(values.codes), list(labels))

    def combine(self, scope: str, parts: Sequence[Categories], sightings: Sightings) -> Categories:
        """The intersection of admitted values. It is unknown where any part is."""
        codes = parts[0].codes
        members: list[tuple[str, ...]] = [(label,) for label in parts[0].labels]
        for part in parts[1:]:
            width = len(part.labels)
            codes, pairs = pd.factorize(codes * width + part.codes)
            members = [(*members[p // width], part.labels[p % width]) for p in pairs.tolist()]
        return self.admit(scope, Categories(codes, list(map(_intersection_of, members))), sightings)

    def note(self, spelling: Spelling) -> None:
        """Has it stored with the next commit."""
        self._drafted[spelling.scope][version_key(spelling.label)] = spelling.label

    def forget_all(self) -> None:
        self._stored.clear()
        self._drafted.clear()
        self._places.clear()

    def drafted(self) -> Iterator[Spelling]:
        """What was admitted since `forget_draft`, and is not stored."""
        for scope, labels in self._drafted.items():
            stored = self._stored[scope]
            for key, label in labels.items():
                if key not in stored:
                    yield Spelling(scope, label)

    def forget_draft(self) -> None:
        self._drafted.clear()

    def learn(self, spellings: Iterable[Spelling]) -> bool:
        """Takes stored spellings. False if the draft spells one of them another way."""
        agrees = True
        for scope, label in spellings:
            key = version_key(label)
            self._stored[scope][key] = label
            agrees &= self._drafted[scope].get(key, label) == label
        return agrees

    def _days(self, codes: Codes, times: Floats, size: int) -> tuple[list[int], list[int]]:
        """The first and the last day of each code."""
        if not (self._watched and size):
            return [0] * size, [0] * size
        first, last = int(times.min() // DAY), int(times.max() // DAY)
        if first == last:
            return [first] * size, [last] * size
        days = (times / DAY).astype(np.intp)
        firsts, lasts = np.full(size, last), np.full(size, first)
        np.minimum.at(firsts, codes, days)
        np.maximum.at(lasts, codes, days)
        return firsts.tolist(), lasts.tolist()


def _intersection_of(groups: tuple[str, ...]) -> str:
    for no_group in (UNKNOWN, RARE, OVERFLOW):
        if no_group in groups:
            return no_group
    return intersect(*groups)[:_LONGEST].rstrip()
