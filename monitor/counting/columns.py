"""A batch's columns, each read once however many models use it."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.counting.numbers import to_numbers
from monitor.counting.values import Categories, Codes, categorize, key_of
from monitor.sources.batch import Batch

T = TypeVar("T")


class Columns:
    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._read: dict[Hashable, Any] = {}

    def once(self, key: Hashable, read: Callable[[], T]) -> T:
        if key not in self._read:
            self._read[key] = read()
        value: T = self._read[key]
        return value

    def raw(self, field: str) -> pa.Array:
        column = self.batch.columns.get(field)
        return pa.nulls(self.batch.size, pa.string()) if column is None else column

    def categories(self, field: str) -> Categories:
        return self.once(("categories", field), lambda: categorize(self.raw(field)))

    def numbers(self, field: str) -> NDArray[np.float64]:
        return self.once(("numbers", field), lambda: to_numbers(self.raw(field)))

    def matching(self, match: Mapping[str, tuple[str, ...]]) -> Codes:
        """The readable rows, in order, in which each field has one of its values."""
        rows = None
        for field, values in match.items():
            by_key = self._rows_by_key(field)
            found = [by_key[key] for key in set(map(key_of, values)) if key in by_key]
            own = found[0] if len(found) == 1 else np.sort(np.concatenate([_NO_ROWS, *found]))
            rows = own if rows is None else np.intersect1d(rows, own, assume_unique=True)
        return self.once("readable", self._readable) if rows is None else rows

    def _readable(self) -> Codes:
        return np.delete(np.arange(self.batch.size), list(self.batch.unreadable))

    def _rows_by_key(self, field: str) -> dict[str, Codes]:
        def split() -> dict[str, Codes]:
            codes, labels = self.categories(field)
            # The narrowest type gets numpy's radix sort.
            order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
            parts = np.split(order, np.cumsum(np.bincount(codes))[:-1])
            return dict(zip(map(key_of, labels), parts, strict=False))

        return self.once(("rows", field), split)


_NO_ROWS = np.empty(0, np.intp)
