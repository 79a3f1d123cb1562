"""A gauge's recent counts, summed over windows.

A backtest sums at thousands of times at once. The daemon sums at one time, over and over, so it
keeps the sums of the past hours and adds only those of the latest minutes.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar
from zoneinfo import ZoneInfo

from monitor.counting.buckets import day_starts
from monitor.signals.history import Recent
from monitor.signals.keys import Key, Keys, select
from monitor.signals.timeline import Timeline
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats

T = TypeVar("T")


class Lasting:
    """Results that are kept from one evaluation to the next."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def get(self, name: Hashable, given: object, work: Callable[[], T]) -> T:
        """Works it out again unless `given` equals what it was the last time."""
        kept = self._kept.get(name)
        if kept is None or kept[0] != given:
            kept = self._kept[name] = given, work()
        found: T = kept[1]
        return found


class Look:
    def __init__(
        self,
        sources: Sequence[Recent],
        combine: Callable[..., Timeline],
        windows: Windows,
        lasting: Lasting,
        days_in: str | None = None,
    ) -> None:
        """With a time zone as `days_in`, the counts are taken by the day."""
        self.windows, self.edition = windows, tuple(own.edition for own in sources)
        self._sources, self._combine, self._lasting = sources, combine, lasting
        self._days_in = days_in
        self._is_live = len(windows.ends) == 1
        if self._is_live:
            self._latest = combine(*(own.minutes.in_pieces(windows.edges) for own in sources))
        else:
            self._latest = self.line()
        self._totals: Floats | None = None

    @property
    def keys(self) -> Keys:
        return self._latest.keys

    def line(self, end: float | None = None) -> Timeline:
        """All of the counts, or those before `end`."""
        start, _, last = self.windows.extent
        line = self._combine(*(own.between(start, end or last) for own in self._sources))
        if self._days_in and len(line.times):
            return line.in_buckets(day_starts(line.times, ZoneInfo(self._days_in)))
        return line

    def sum(self, name: Hashable, given: object, rows_of: Callable[[Timeline], Floats]) -> Floats:
        """Of rows shaped (row, bucket, series), as (row, time, window, series).

        The rows must be linear in the counts, and depend only on them, their hour and `given`.
        """
        windows, latest = self.windows, self._latest
        if not self._is_live:
            return windows.sum(latest.times, rows_of(latest))

        def of_past() -> Floats:
            line = self.line(windows.extent.minutes_since)
            return windows.holding(line.times) @ rows_of(line)

        past = self._lasting.get(name, (given, self.edition, windows.past, latest.keys), of_past)
        sums: Floats = past + windows.holding_pieces @ rows_of(latest)
        return sums[:, None]

    def totals(self, keys: Iterable[Key]) -> Floats:
        """The sums of these series, shaped (term, time, window, series)."""
        if self._totals is None:
            self._totals = self.sum("totals", None, lambda line: line.sums)
        return select(self._totals, self.keys, keys)
