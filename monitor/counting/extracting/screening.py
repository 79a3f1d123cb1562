"""Sets aside the records that cannot be counted, each with the first reason that applies."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.durations import YEAR
from monitor.counting.extracting import outcomes
from monitor.counting.extracting.repeats import SeenIds
from monitor.counting.parsing.ids import NO_ID, Hashes
from monitor.counting.parsing.values import Codes
from monitor.stats.arrays import Floats

MAX_COUNT = 1e12
EARLIEST = YEAR  # what is dated 1970 is a timestamp that was never set


class Period(NamedTuple):
    """The times that a record may have."""

    earliest: float
    latest: float


class Screen:
    """Every array that it is given has an entry for each of `rows`."""

    def __init__(self, rows: Codes) -> None:
        self.rows = rows
        self.sound = np.ones(len(rows), bool)
        self.rejected: dict[str, Codes] = {}

    @property
    def passed(self) -> NDArray[np.bool_] | slice:
        """A slice where it will do, since that copies nothing."""
        return self.sound if self.rejected else slice(None)

    def reject(self, reason: str, faulty: NDArray[np.bool_]) -> None:
        if faulty.any() and (faulty := faulty & self.sound).any():
            earlier = self.rejected.get(reason, self.rows[:0])
            self.rejected[reason] = np.concatenate([earlier, self.rows[faulty]])
            self.sound = self.sound & ~faulty

    def outcomes(self, kind: NDArray[np.int8]) -> None:
        self.reject("missing_outcome", kind == outcomes.ABSENT)
        self.reject("unexpected_outcome", kind == outcomes.UNEXPECTED)

    def times(self, time: Floats, period: Period) -> None:
        self.reject("bad_time", ~(time >= EARLIEST))
        self.reject("future_time", time > period.latest)
        self.reject("too_old", time < period.earliest)

    def counts(self, count: Floats) -> None:
        self.reject(
            "bad_count", ~((count >= 0) & (count <= MAX_COUNT) & (np.floor(count) == count))
        )

    def repeats(self, hashes: Hashes, salt: np.uint64, seen: SeenIds) -> None:
        """Comes last, so that a rejected record can be sent again, mended."""
        named = self.sound & (hashes != NO_ID)
        repeated = np.zeros(len(hashes), bool)
        repeated[named] = seen.find_repeats(hashes[named] ^ salt)
        self.reject("duplicate", repeated)
