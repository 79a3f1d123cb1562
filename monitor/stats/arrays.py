"""The types of most arrays here."""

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
