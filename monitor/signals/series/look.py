"""A gauge's recent counts, summed over windows.

A backtest sums at thousands of times at once. The daemon sums at one time, over and over, so it
keeps the sums of the past hours and adds only those of the latest minutes.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from zoneinfo import ZoneInfo

from monitor.counting.buckets import day_starts
from monitor.signals.series.history import Recent
from monitor.signals.series.keys import Key, Keys, select
from monitor.signals.series.memo import Memo
from monitor.signals.series.timeline import Timeline
from monitor.signals.series.windows import Windows
from monitor.stats.arrays import Floats


class Look:
    def __init__(
        self,
        sources: Sequence[Recent],
        combine: Callable[..., Timeline],
        windows: Windows,
        lasting: Memo,
        days_in: str | None = None,
    ) -> None:
        """`lasting` outlives the evaluation. With a time zone as `days_in`, buckets are days."""
        self.windows, self._editions = windows, tuple(own.edition for own in sources)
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

        past = self._lasting.get(name, of_past, (given, self._editions, windows.past, latest.keys))
        sums: Floats = past + windows.holding_pieces @ rows_of(latest)
        return sums[:, None]

    def totals(self, keys: Iterable[Key]) -> Floats:
        """The sums of these series, shaped (term, time, window, series)."""
        if self._totals is None:
            self._totals = self.sum("totals", None, lambda line: line.sums)
        return select(self._totals, self.keys, keys)
