"""The values that each field has had, each under the spelling in which it was first stored."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config.model import intersect
from monitor.counting.counts import OVERFLOW, UNKNOWN
from monitor.counting.parsing.values import MAX_LENGTH, MISSING, Categories, version_key

FREE_VALUES = 200
"""A field's first values are admitted on sight."""
_DOUBLE_EVERY = 25
_CANDIDATES = 10_000
"""The most values of one field whose sightings are counted while they wait to be admitted."""
_LONGEST = 2 * MAX_LENGTH
"""The longest name of an intersection's group. PostgreSQL cannot index much more."""


class Spelling(NamedTuple):
    scope: str
    """The model and field that the value belongs to."""
    label: str


class Vocabulary:
    """Admits values by how often they occur.

    A field's first 200 values are taken at once. The next 25 must each be seen twice, the 25 after
    them four times, and so on. So a flood of one-off strings fills no memory, and cannot keep a
    real group out.
    """

    def __init__(self) -> None:
        self._stored: dict[str, dict[str, str]] = defaultdict(dict)
        self._drafted: dict[str, dict[str, str]] = defaultdict(dict)
        self._sightings: dict[str, dict[str, float]] = defaultdict(dict)

    def admit(
        self,
        scope: str,
        values: Categories,
        weight: np.ndarray | None = None,
        declared: Collection[str] = (),
        missing: Collection[str] = MISSING,
    ) -> Categories:
        """The values under their standing spellings, UNKNOWN or OVERFLOW; only those that occur.

        `declared` are keys that are always admitted, and never taken for a missing value.
        """
        drafted, stored = self._drafted[scope], self._stored[scope]
        size = len(stored) + len(drafted.keys() - stored.keys())
        rows = np.bincount(values.codes)
        frequency = rows if weight is None else np.bincount(values.codes, weight)
        present = rows.nonzero()[0]
        recoded = np.zeros(len(rows), np.intp)
        labels: dict[str, int] = {}
        for code in present[(-frequency[present]).argsort(kind="stable")].tolist():
            label = values.labels[code]
            key = version_key(label)
            if key in missing and (key not in declared or key == UNKNOWN):
                label = UNKNOWN
            elif key in drafted or key in stored:
                label = drafted[key] if key in drafted else stored[key]
            elif key in declared or self._is_common(scope, key, frequency[code], size):
                drafted[key] = label
                size += 1
            else:
                label = OVERFLOW
            recoded[code] = labels.setdefault(label, len(labels))
        keeps_codes = (recoded == np.arange(len(recoded))).all()  # as it mostly does
        return Categories(values.codes if keeps_codes else recoded[values.codes], list(labels))

    def combine(self, scope: str, parts: Sequence[Categories]) -> Categories:
        """The intersection of admitted values. It is unknown where any part is."""
        codes = parts[0].codes
        members: list[tuple[str, ...]] = [(label,) for label in parts[0].labels]
        for part in parts[1:]:
            width = len(part.labels)
            codes, pairs = pd.factorize(codes * width + part.codes)
            members = [(*members[p // width], part.labels[p % width]) for p in pairs.tolist()]
        return self.admit(scope, Categories(codes, list(map(_intersection_of, members))))

    def note(self, spelling: Spelling) -> None:
        """Has it stored with the next commit."""
        self._drafted[spelling.scope][version_key(spelling.label)] = spelling.label

    def forget_all(self) -> None:
        self._stored.clear()
        self._drafted.clear()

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

    def _is_common(self, scope: str, key: str, frequency: float, size: int) -> bool:
        if size < FREE_VALUES:
            return True
        sightings = self._sightings[scope]
        seen = sightings.pop(key, 0) + frequency
        if seen >= 2 ** (1 + (size - FREE_VALUES) // _DOUBLE_EVERY):
            return True
        if len(sightings) >= _CANDIDATES:
            commonest = sorted(sightings.items(), key=lambda item: item[1])[-_CANDIDATES // 2 :]
            sightings = self._sightings[scope] = dict(commonest)
        sightings[key] = seen
        return False


def _intersection_of(groups: tuple[str, ...]) -> str:
    if UNKNOWN in groups:
        return UNKNOWN
    if OVERFLOW in groups:
        return OVERFLOW
    return intersect(*groups)[:_LONGEST].rstrip()
