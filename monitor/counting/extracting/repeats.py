"""Recognises a decision that was sent before, by a hash of its id."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from monitor.counting.parsing.ids import Hashes

_GENERATIONS = 3


class RecentIds:
    """A set that holds at least the `capacity` hashes added last, in sorted runs by age."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._runs: list[Hashes] = []

    def add(self, hashes: Hashes) -> None:
        if not len(hashes):
            return
        runs = self._runs
        merging = [hashes]
        size = len(hashes)
        while runs and len(runs[-1]) <= 4 * size and len(runs[-1]) < self.capacity / _GENERATIONS:
            merging.append(runs.pop())
            size += len(merging[-1])
        runs.append(np.sort(np.concatenate(merging)))
        while sum(map(len, runs[1:])) >= self.capacity:
            del runs[0]

    def holds(self, ordered: Hashes) -> NDArray[np.bool_]:
        """Whether each hash is held. Sorted hashes are looked up several times faster."""
        held = np.zeros(len(ordered), bool)
        for run in self._runs:
            held |= run.take(run.searchsorted(ordered), mode="clip") == ordered
        return held

    def oldest_first(self) -> Hashes:
        return np.concatenate([np.empty(0, np.uint64), *self._runs])


class SeenIds:
    """The ids of a draft, apart from those that a store has confirmed."""

    def __init__(self, capacity: int) -> None:
        self.drafted = RecentIds(capacity)
        self.stored = RecentIds(capacity)

    def find_repeats(self, hashes: Hashes) -> NDArray[np.bool_]:
        """Marks the hashes that are known or stand earlier, and drafts the others."""
        ordered = np.sort(hashes)
        known = self.drafted.holds(ordered) | self.stored.holds(ordered)
        spent = known.copy()
        spent[1:] |= ordered[1:] == ordered[:-1]
        if not spent.any():
            self.drafted.add(ordered)
            return spent
        self.drafted.add(ordered[~spent])
        index = pd.Index(hashes)
        return index.duplicated() | index.isin(ordered[known])

    def forget_draft(self) -> None:
        self.drafted = RecentIds(self.drafted.capacity)
