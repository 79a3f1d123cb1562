"""The types of most arrays here, and a few small operations that numpy lacks."""

import math
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Places = NDArray[np.intp]
"""Positions along an axis."""
Codes = NDArray[np.intp]
"""For each value, its place in a list of labels."""
Times = NDArray[np.int64]
"""Whole seconds since 1970."""
Number = TypeVar("Number", np.float64, np.int64)


def defined(number: float) -> float | None:
    """The number, or None where an array had NaN or an infinity."""
    return float(number) if math.isfinite(number) else None


def clipped(values: Floats, lowest: Floats | float, highest: Floats | float) -> Floats:
    """`np.clip`, which takes several times as long on the small arrays of an evaluation."""
    return np.minimum(np.maximum(values, lowest), highest)


def run_starts(values: NDArray[Any]) -> Places:
    """Where each run of equal values begins."""
    begins = np.empty(len(values), bool)
    begins[:1] = True
    np.not_equal(values[1:], values[:-1], out=begins[1:])
    return begins.nonzero()[0]


def distinct(*arrays: NDArray[Number]) -> NDArray[Number]:
    """`np.unique` of them all, which takes several times as long on small arrays."""
    values = np.concatenate(arrays)
    values.sort()
    return values[run_starts(values)]


def compact(codes: Codes, size: int) -> tuple[Codes, Codes]:
    """Renumbers codes below `size` in order, without gaps. Also gives each new code's old one."""
    if size > 4 * len(codes) + 4096:
        used, renumbered = np.unique(codes, return_inverse=True)
        return renumbered, used
    occurs = np.zeros(size, bool)
    occurs[codes] = True
    used = occurs.nonzero()[0]
    if len(used) == size:
        return codes, used
    new_code = np.empty(size, np.intp)
    new_code[used] = np.arange(len(used))
    return new_code[codes], used
