"""The types of most arrays here, and the way from their numbers to plain ones."""

import math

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


def defined(number: float) -> float | None:
    """The number, or None where an array had NaN or an infinity."""
    return float(number) if math.isfinite(number) else None
