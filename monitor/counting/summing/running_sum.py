"""The sum of many batches' counts, in about the memory of the result."""

import numpy as np
import pyarrow as pa

from monitor.counting.counts import PACKED, Packed, add, pack

_UNSUMMED_ROWS = 200_000
_LOOSE_PIECES = 16
"""Small pieces that stay for long would leave the heap full of holes."""


class RunningSum:
    def __init__(self) -> None:
        self._summed: list[Packed] = []
        self._unsummed: list[Packed] = []
        self._loose: list[Packed] = []

    def add(self, piece: Packed) -> None:
        """No key may stand twice in it."""
        self._loose += [piece] if len(piece) else []
        if len(self._loose) < _LOOSE_PIECES and _rows(self._loose) <= _UNSUMMED_ROWS:
            return
        self._unsummed += _sum(self._loose)
        # Summing only when the rest outweighs the last sum keeps the work linear.
        if _rows(self._unsummed) > max(_rows(self._summed), _UNSUMMED_ROWS):
            self.pieces()

    def pieces(self) -> list[Packed]:
        """No key stands in two, and none is empty."""
        if self._unsummed or self._loose:
            pieces = self._summed + self._unsummed + self._loose
            self._summed, self._unsummed, self._loose = [], [], []
            self._summed = _sum(pieces)
        return self._summed


def _rows(pieces: list[Packed]) -> int:
    return sum(map(len, pieces))


def _sum(pieces: list[Packed]) -> list[Packed]:
    """Only buckets that several pieces share need adding: in a sorted file, few do.

    It empties `pieces`, so that each is freed as soon as it is split.
    """
    if len(pieces) == 1:
        return [pieces.pop()]
    times = [np.unique(piece["time"].to_numpy()) for piece in pieces]
    buckets, holders = np.unique(np.concatenate(times), return_counts=True)
    alone, shared = [], []
    while pieces:
        piece = pieces.pop(0)
        if (is_shared := np.isin(piece["time"].to_numpy(), buckets[holders > 1])).any():
            shared.append(piece.filter(is_shared))
            piece = piece.filter(~is_shared)
        alone.append(piece)
    return list(filter(len, alone + pack(add([pa.Table.from_batches(shared, PACKED)]))))
