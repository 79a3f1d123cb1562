"""A batch's columns, each read once however many models use it."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from monitor.counting.parsing.ids import Hashes, hash_ids
from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import Categories, Codes, categorize, key_of
from monitor.sources.batch import Batch
from monitor.stats.arrays import Floats

T = TypeVar("T")


class Columns:
    def __init__(
        self, batch: Batch, rows: Codes | None = None, ids: Mapping[str, Hashes] | None = None
    ) -> None:
        """`rows` are the records to read, if not all readable ones; `ids` are hashed already."""
        self.batch = batch
        if rows is None:
            rows = np.arange(batch.size)
            rows = np.delete(rows, list(batch.unreadable)) if batch.unreadable else rows
        self.rows = rows
        self._read: dict[Hashable, Any] = {("ids", f): own for f, own in (ids or {}).items()}

    def selection(self, rows: Codes) -> Codes | slice:
        """A slice where it will do, since that copies nothing."""
        return slice(None) if len(rows) == self.batch.size else rows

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

    def numbers(self, field: str) -> Floats:
        return self.once(("numbers", field), lambda: to_numbers(self.raw(field)))

    def ids(self, field: str) -> Hashes:
        return self.once(("ids", field), lambda: hash_ids(self.raw(field)))

    def matching(self, match: Mapping[str, tuple[str, ...]], or_missing: bool = False) -> Codes:
        """The rows, in order, in which each field has one of its values."""
        rows = self.rows
        for field, values in match.items():
            by_key = self._rows_by_key(field)
            keys = set(map(key_of, values)) | ({""} if or_missing else set())
            found = [by_key[key] for key in keys if key in by_key]
            own = found[0] if len(found) == 1 else np.sort(np.concatenate([_NO_ROWS, *found]))
            rows = own if rows is self.rows else np.intersect1d(rows, own, assume_unique=True)
        return rows

    def _rows_by_key(self, field: str) -> dict[str, Codes]:
        def split() -> dict[str, Codes]:
            codes, labels = self.categories(field).take(self.selection(self.rows))
            # The narrowest type gets numpy's radix sort.
            order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
            parts = np.split(self.rows[order], np.cumsum(np.bincount(codes))[:-1])
            return dict(zip(map(key_of, labels), parts, strict=False))

        return self.once(("rows", field), split)


_NO_ROWS = np.empty(0, np.intp)
