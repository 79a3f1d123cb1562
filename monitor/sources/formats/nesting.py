"""How deep JSON text is nested, found without parsing it."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

MAX_DEPTH = 500

_CHUNK = 1 << 18
_STEP = np.zeros(256, np.int8)
_STEP[list(b"[{")], _STEP[list(b"]}")] = 1, -1


def depths(document: bytes) -> Iterator[tuple[int, NDArray[np.uint8], NDArray[np.int32]]]:
    """Chunk by chunk: its offset, its bytes with strings zeroed, and the depth after each byte."""
    unescaped = np.frombuffer(document.replace(b"\\\\", b"  ").replace(b'\\"', b"  "), np.uint8)
    in_string, level = False, 0
    for offset in range(0, len(unescaped), _CHUNK):
        chunk = unescaped[offset : offset + _CHUNK]
        quoted = np.logical_xor.accumulate(chunk == ord('"')) ^ in_string
        text = chunk * ~quoted
        depth = np.cumsum(_STEP.take(text), dtype=np.int32) + level
        in_string, level = bool(quoted[-1]), int(depth[-1])
        yield offset, text, depth


def is_too_deep(document: bytes) -> bool:
    if document.count(b"[") + document.count(b"{") <= MAX_DEPTH:
        return False
    return any(depth.max() > MAX_DEPTH for _, _, depth in depths(document))
