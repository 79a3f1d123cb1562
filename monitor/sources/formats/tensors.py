"""The tensors of the Open Inference Protocol (KServe v2), as rows."""

from io import BytesIO
from itertools import chain
from math import prod
from typing import Any, TypeGuard

import numpy as np

from monitor.sources.records import UnreadableError

_MAX_DIMENSIONS = 32


def is_tensors(held: Any) -> TypeGuard[list[Any]]:
    first = held[0] if type(held) is list and held else None
    return type(first) is dict and "name" in first and "shape" in first


def tensor_rows(tensors: list[Any], binary: bytes, most: int) -> list[dict[str, Any]]:
    """Each row has its slice of each tensor, by name. The first tensor's length counts the rows."""
    appended = BytesIO(binary)
    flat = {tensor["name"]: _elements(tensor, appended) for tensor in tensors}
    size = _length(tensors[0])
    if size > most:
        raise UnreadableError("too_large")
    rows: list[dict[str, Any]] = [{} for _ in range(size)]
    for tensor in tensors:
        name = tensor["name"]
        elements = flat[name]
        if elements and size in (1, _length(tensor)):
            width = len(elements) // size
            for start, row in zip(range(0, len(elements), width), rows, strict=True):
                row[name] = elements[start : start + width]
    return rows if any(rows) else []


def _length(tensor: dict[str, Any]) -> int:
    return int(tensor["shape"][0]) if tensor["shape"] else 1


def _elements(tensor: dict[str, Any], appended: BytesIO) -> list[Any]:
    """In row-major order, whether they are written flat, nested, or in binary after the JSON."""
    length = (tensor.get("parameters") or {}).get("binary_data_size")
    if length is not None:
        elements = _unpacked(appended.read(length), tensor["datatype"])
    else:
        elements = [tensor["data"]]
        while elements and type(elements[0]) is list:
            elements = list(chain.from_iterable(elements))
    shape = tensor["shape"]
    sound = len(shape) <= _MAX_DIMENSIONS and all(type(n) is int and n >= 0 for n in shape)
    if not sound or len(elements) != prod(shape):
        raise UnreadableError("malformed")
    return elements


def _unpacked(binary: bytes, datatype: str) -> list[Any]:
    if datatype == "BYTES":
        stream, strings = BytesIO(binary), []
        while length := stream.read(4):
            strings.append(stream.read(int.from_bytes(length, "little")))
        return strings
    kind = np.dtype(datatype.lower().replace("fp", "float")).newbyteorder("<")
    if kind.kind not in "biuf":
        raise UnreadableError("malformed")
    numbers = np.frombuffer(binary, kind)
    if kind.kind == "f" and kind.itemsize < 8:  # by way of text, a 32-bit 0.7 stays 0.7
        numbers = numbers.astype(str).astype(float)
    return list(numbers.tolist())
