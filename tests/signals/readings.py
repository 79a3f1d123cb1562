import numpy as np


def by_labels(reading):
    """Each value, with the lower and the upper edge of its band."""
    numbers = np.full((3, reading.figures[0].size), np.nan)
    numbers[: len(reading.figures)] = reading.figures.reshape(len(reading.figures), -1)
    return dict(zip(reading.labels.listed(), zip(*numbers.tolist(), strict=True), strict=True))
