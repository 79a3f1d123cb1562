"""Reads many Avro records of one schema side by side, a field at a time.

fastavro takes microseconds for a record. Here the schema is walked once for all of them, with a
cursor in each. Whatever is wrong or unusual is only marked, and left to fastavro.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.sources.cells import Cells, scatter

FEW = 32
"""Fewer records than this are quicker to read one at a time."""
_MAX_ITEMS = 1000
_FIXED_WIDTH = {"boolean": "u1", "float": "<f4", "double": "<f8"}

Ints = NDArray[np.int64]


class _Texts(NamedTuple):
    starts: Ints
    ends: Ints


class ColumnReader:
    """For one list of payloads. A `path` is a field's name, or None inside an array or a map."""

    def __init__(
        self, payloads: Sequence[bytes], named: Mapping[str, Any], fields: Sequence[str]
    ) -> None:
        self._named, self._fields = named, fields
        sizes = np.fromiter(map(len, payloads), np.int64, len(payloads))
        self._bytes = np.frombuffer(b"".join([*payloads, bytes(8)]), np.uint8)
        self._end = sizes.cumsum()
        self._at = self._end - sizes
        self._left_out = np.zeros(len(payloads), bool)
        self._found: list[tuple[str | None, Ints, NDArray[Any] | _Texts]] = []

    def read(self, schema: Any) -> tuple[Cells, list[int]]:
        """The fields' values, and the rows that were not read. Those are None."""
        size = len(self._end)
        parts: dict[str, list[tuple[list[int], Cells]]] = {field: [] for field in self._fields}
        try:
            self._walk(schema, np.arange(size), "", ())
            self._left_out |= self._at != self._end
            for path, rows, found in self._found:
                sound = ~self._left_out[rows]
                values = self._texts(found, sound) if isinstance(found, _Texts) else found[sound]
                if path in parts:
                    parts[path].append((rows[sound].tolist(), {path: values.tolist()}))
        except Exception:  # text that is not UTF-8, or a schema that no record could follow
            return scatter([], self._fields, size), list(range(size))
        cells = {field: scatter(own, [field], size)[field] for field, own in parts.items()}
        return cells, self._left_out.nonzero()[0].tolist()

    def _walk(self, schema: Any, rows: Ints, path: str | None, within: tuple[str, ...]) -> None:
        """Moves the cursors of `rows` past one value. `within` are the records around it."""
        if isinstance(schema, str):
            schema = self._named.get(schema) or {"type": schema}
        if not len(rows):
            return
        if isinstance(schema, list):
            chosen = self._indices(rows, len(schema))
            for index, branch in enumerate(schema):
                self._walk(branch, rows[chosen == index], path, within)
        elif schema["type"] == "record" and schema["name"] not in within:
            for field in schema["fields"]:
                inner = None if path is None else f"{path}.{field['name']}".removeprefix(".")
                self._walk(field["type"], rows, inner, (*within, schema["name"]))
        elif schema["type"] in ("array", "map") and not self._holds_a_field(path):
            parts = [schema["items"]] if "items" in schema else ["string", schema["values"]]
            self._pass_items(parts, rows, within)
        elif "logicalType" in schema and self._holds_a_field(path):
            self._left_out[rows] = True
        elif (values := self._values(schema, rows, path)) is not None:
            self._found.append((path, rows, values))

    def _values(self, schema: Any, rows: Ints, path: str | None) -> NDArray[Any] | _Texts | None:
        match kind := schema["type"]:
            case "null":
                pass
            case "int" | "long":
                return self._longs(rows)
            case "string":
                return self._pass(rows, self._longs(rows))
            case "enum":
                symbols = np.array(schema["symbols"], object)
                return symbols.take(self._indices(rows, len(symbols)), mode="clip")
            case "boolean" | "float" | "double":
                layout = np.dtype(_FIXED_WIDTH[kind])
                starts = self._pass(rows, layout.itemsize).starts
                places = starts[:, None] + np.arange(layout.itemsize)
                numbers: NDArray[Any] = self._bytes.take(places, mode="clip").view(layout)[:, 0]
                return numbers != 0 if kind == "boolean" else numbers
            case "bytes" | "fixed" if path not in self._fields:
                self._pass(rows, schema["size"] if kind == "fixed" else self._longs(rows))
            case _:
                self._left_out[rows] = True
        return None

    def _holds_a_field(self, path: str | None) -> bool:
        return path is not None and any(f"{own}.".startswith(f"{path}.") for own in self._fields)

    def _pass_items(self, parts: list[Any], rows: Ints, within: tuple[str, ...]) -> None:
        """Items come in blocks, each after its count. An empty block is the last."""
        left = np.zeros(len(rows), np.int64)
        for _ in range(_MAX_ITEMS):
            opening = rows[left == 0]
            counts = self._longs(opening)
            self._longs(opening[counts < 0])  # such a block also states its size
            left[left == 0] = abs(counts)
            going = (left != 0) & ~self._left_out[rows] & (self._at[rows] < self._end[rows])
            self._left_out[rows[~going & (left != 0)]] = True
            rows, left = rows[going], left[going] - 1
            if len(rows) < FEW:
                break
            for part in parts:
                self._walk(part, rows, None, within)
        self._left_out[rows] = True

    def _indices(self, rows: Ints, choices: int) -> Ints:
        indices = self._longs(rows)
        self._left_out[rows[(indices < 0) | (indices >= choices)]] = True
        return indices

    def _longs(self, rows: Ints) -> Ints:
        """Seven bits a byte, lowest first, with the sign in the lowest bit."""
        at = self._at[rows]
        byte = self._bytes.take(at, mode="clip")
        bits, longer = (byte & 127).astype(np.uint64), (byte > 127).nonzero()[0]
        for shift in range(7, 63, 7):
            if not len(longer):
                break
            at[longer] += 1
            byte = self._bytes.take(at[longer], mode="clip")
            bits[longer] |= (byte & 127).astype(np.uint64) << shift
            longer = longer[byte > 127]
        self._left_out[rows[longer]] = True
        self._at[rows] = at + 1
        halved = (bits >> 1).view(np.int64)
        signed: Ints = np.where(bits & 1, ~halved, halved)
        return signed

    def _pass(self, rows: Ints, sizes: Ints | int) -> _Texts:
        starts = self._at[rows]
        fits = (sizes >= 0) & (sizes <= self._end[rows] - starts)
        self._left_out[rows[~fits]] = True
        self._at[rows] = ends = starts + sizes * fits
        return _Texts(starts, ends)

    def _texts(self, found: _Texts, sound: NDArray[np.bool_]) -> pa.Array:
        """As every other entry of an array that also holds what lies between them."""
        edges = np.append(np.column_stack(found)[sound], len(self._bytes))
        buffers = [None, pa.py_buffer(edges), pa.py_buffer(self._bytes)]
        spans = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)
        return spans.take(np.arange(0, len(spans), 2)).cast(pa.large_string())
