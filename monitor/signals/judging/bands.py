"""The edges of bands. Finding them takes many small steps, so those of many checks go together."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from monitor.stats.arrays import Floats
from monitor.stats.deviation import Comparison


class Question(NamedTuple):
    """What decides a band, besides its comparison. Each field broadcasts to that."""

    fall: Floats
    rise: Floats
    at_most: Floats | float
    at_least: Floats | float
    enough: Floats | float
    """Negative where there are too few decisions for a band."""
    scale: Floats | float
    offset: Floats | float


def edges_of(table: Floats) -> Floats:
    """The lower and the upper, from the fields of a Question and then of its Comparison."""
    fall, rise, at_most, at_least, enough, scale, offset, *compared = table
    limits = np.array([-fall, rise])
    lower, upper = Comparison(*compared).reaching(limits)
    edges = np.array([np.minimum(lower, at_most), np.maximum(upper, at_least)]) * scale + offset
    return np.where((enough >= 0) & np.isfinite(limits), edges, np.nan)


class Bands:
    """Questions wait here until the first answer is needed."""

    _AT_ONCE = 4096
    """Arrays of this length stay in the processor's cache."""

    def __init__(self) -> None:
        self._waiting: dict[int, list[tuple[Floats, Floats]]] = {}

    def ask(self, table: Floats) -> Callable[[], Floats]:
        """Returns what gives `edges_of(table)`, flat."""
        table = table.reshape(len(table), -1)
        edges = np.empty((2, table.shape[1]))
        self._waiting.setdefault(len(table), []).append((table, edges))

        def answer() -> Floats:
            self.settle()
            return edges

        return answer

    def settle(self) -> None:
        while self._waiting:
            _, asked = self._waiting.popitem()
            table = np.concatenate([own for own, _ in asked], axis=1)
            parts = np.array_split(table, table.shape[1] // self._AT_ONCE + 1, axis=1)
            with np.errstate(all="ignore"):
                found = np.concatenate([edges_of(part) for part in parts], axis=1)
            start = 0
            for _, edges in asked:
                edges[:] = found[:, start : (start := start + edges.shape[1])]
