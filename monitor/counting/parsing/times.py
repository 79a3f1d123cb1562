"""What a time is: a column of any type, or a date and a time column, as epoch seconds."""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.counting.parsing.dates import Written, written_times
from monitor.counting.parsing.numbers import by_entry, is_numeric, is_text, to_numbers
from monitor.errors import InputError
from monitor.stats.arrays import Floats

Rescan = Callable[[], Iterable[pa.Array]]

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBER_FORMATS = ("excel", *(f"epoch_{unit}" for unit in _PER_SECOND))
# From 1979 to 2286, the size of an epoch number tells its unit.
_EARLIEST_EPOCH, _LATEST_EPOCH = 3e8, 1e10
_EXCEL_1970 = 25_569
_SETTING = "set fields.time_format (--time-format)"


class TimeReader:
    """Reads one model's times.

    On a stream nothing raises, an ambiguous time is NaN, and each value is read on its own. In
    files, any date that fits only one order of day and month settles it for all the others.
    """

    def __init__(self, timezone: str = "UTC", format: str | None = None, stream: bool = False):
        self._timezone = timezone
        self._format = format
        self._stream = stream
        stated = re.match(r"%-?([dm])[-/.]%-?[dm][-/.]%[Yy]", format or "")
        self._day_first = stated[1] == "d" if stated else None
        self._examples: dict[bool, str] = {}
        """A date seen that fits only day first (True), or only month first (False)."""
        self._rescanned = False

    def read(self, columns: Sequence[pa.Array], rescan: Rescan | None = None) -> Floats:
        """NaN where unreadable. `rescan` yields the first column of the whole input once more."""
        column = columns[0] if len(columns) == 1 else _joined(columns)
        kind = column.type
        if pa.types.is_dictionary(kind):
            return by_entry(column, self.read([column.dictionary], rescan))
        if pa.types.is_date(kind):
            return self.read([column.cast(pa.timestamp("ms"))])
        if pa.types.is_timestamp(kind):
            seconds = to_numbers(column.cast(pa.int64())) / _PER_SECOND[kind.unit]
            return seconds if kind.tz else self._from_wall_clock(seconds)
        if self._format in _NUMBER_FORMATS:
            return self._from_stated_unit(to_numbers(column))
        if is_text(kind):
            return self._from_text(column.cast(pa.string()), rescan)
        if is_numeric(kind):
            return self._from_numbers(column)
        return np.full(len(column), np.nan)

    def _from_stated_unit(self, numbers: Floats) -> Floats:
        if self._format == "excel":
            return self._from_wall_clock(np.round((numbers - _EXCEL_1970) * 86_400, 3))
        return numbers / _PER_SECOND[str(self._format).removeprefix("epoch_")]

    def _from_numbers(self, column: pa.Array) -> Floats:
        numbers = to_numbers(column)
        seconds = np.full(len(column), np.nan) if self._format else _from_epoch(numbers)
        rest = np.flatnonzero(np.isnan(seconds) & (np.abs(numbers) < 1e18))
        if len(rest):  # such as 20250403
            digits = pa.array(numbers[rest].astype(np.int64)).cast(pa.string())
            seconds[rest] = self._from_text(digits, None, len(rest) == len(column))
        return seconds

    def _from_text(self, text: pa.Array, rescan: Rescan | None, whole: bool = True) -> Floats:
        seconds = np.full(len(text), np.nan)
        if not self._format or self._day_first is not None:
            for written in written_times(text):
                if written.shape.either:
                    read = self._in_order(written, rescan)
                else:
                    read = written.seconds()
                seconds[written.rows] = read if written.shape.zoned else self._from_wall_clock(read)
        unread = np.isnan(seconds)
        if not unread.any():
            return seconds
        rest = text if unread.all() else text.filter(unread)
        if self._format:
            seconds[unread] = self._from_format(rest, self._format)
            return seconds
        numbers = to_numbers(rest)
        seconds[unread] = _from_epoch(numbers)
        if whole and not self._stream and np.isnan(seconds).all():
            _refuse_day_numbers(numbers)
        return seconds

    def _from_format(self, text: pa.Array, format: str) -> Floats:
        import pandas as pd  # slow to import, and seldom needed

        values = pc.utf8_trim_whitespace(text).to_pandas()
        try:
            times = pd.to_datetime(values, format=format, errors="coerce", utc=True)
        except (ValueError, re.error) as error:
            if self._stream:
                return np.full(len(text), np.nan)
            raise InputError(f"fields.time_format: {error}") from None
        stamps = pa.array(times.mask(values.isin(["now", "today"])))
        zoned = "%z" in format.lower()
        return self.read([stamps if zoned else stamps.cast(pa.timestamp(stamps.type.unit))])

    def _in_order(self, written: Written, rescan: Rescan | None) -> Floats:
        """Reads dates like 03/04/2025."""
        if self._day_first is not None:
            return written.seconds(self._day_first)
        day_first, month_first = written.seconds(True), written.seconds(False)
        dotted = written.shape.either == "."  # by custom, the day is first
        # 25/04/03 could also begin with its year.
        year_unclear = written.shape.short_year and not dotted
        if self._stream:
            if dotted:
                return day_first
            only_day = np.isnan(month_first) & (not year_unclear)
            month_fits = np.isnan(day_first) | ((day_first == month_first) & (not year_unclear))
            return np.where(only_day, day_first, np.where(month_fits, month_first, np.nan))
        self._learn(written)
        differ = ~np.isnan(day_first) & ((day_first != month_first) | year_unclear)
        if differ.any() and not self._examples and rescan and not self._rescanned:
            self._learn_from(rescan())
        if False in self._examples:
            return month_first
        if not differ.any() or dotted or (self._examples and not year_unclear):
            return day_first
        raise _ambiguous(written, int(differ.argmax()))

    def _learn_from(self, columns: Iterable[pa.Array]) -> None:
        self._rescanned = True
        for column in columns:
            values = column.dictionary if pa.types.is_dictionary(column.type) else column
            if is_text(values.type):
                for written in written_times(values.cast(pa.string())):
                    if written.shape.either:
                        self._learn(written)
            if self._examples:
                return

    def _learn(self, written: Written) -> None:
        fits = {order: ~np.isnan(written.seconds(order)) for order in (True, False)}
        for order in fits:
            if (only := fits[order] & ~fits[not order]).any():
                self._examples.setdefault(order, _value(written, int(only.argmax())))
        if len(self._examples) == 2:
            raise InputError(
                f"the time '{self._examples[True]}' has the day first, but"
                f" '{self._examples[False]}' has the month first: read such files apart, or"
                f" {_SETTING} to reject the dates that do not fit"
            )

    def _from_wall_clock(self, seconds: Floats) -> Floats:
        """The hour that repeats when clocks go back is read as its first pass."""
        if self._timezone == "UTC":
            return seconds
        whole = np.floor(np.where(np.abs(seconds) < 1e11, seconds, 0)).astype(np.int64)
        wall = pa.array(whole, pa.timestamp("s"))
        utc = pc.assume_timezone(wall, self._timezone, ambiguous="earliest", nonexistent="latest")
        shift: Floats = utc.cast(pa.int64()).to_numpy() - whole
        return seconds + shift


def _from_epoch(numbers: Floats) -> Floats:
    unit = np.where(numbers < 1e13, np.where(numbers < 1e10, 1, 1e3), 1e6)
    unit[numbers >= 1e16] = 1e9
    seconds = numbers / unit
    return np.where((seconds >= _EARLIEST_EPOCH) & (seconds < _LATEST_EPOCH), seconds, np.nan)


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    date, *clock = (pc.utf8_trim_whitespace(column.cast(pa.string())) for column in columns)
    # A date column is often saved as a time at midnight.
    date = pc.replace_substring_regex(date, r"[ T]00:00(:00(\.0+)?)?(Z|[+-]\d\d:?\d\d)?$", "")
    return pc.binary_join_element_wise(date, *clock, " ")


def _value(written: Written, row: int) -> str:
    return bytes(written.characters[row]).decode().strip()


def _ambiguous(written: Written, row: int) -> InputError:
    mark, year = written.shape.either, "%y" if written.shape.short_year else "%Y"
    clock = "".join(
        directive
        for part, directive in (("hour", " %H"), ("minute", ":%M"), ("second", ":%S"))
        if part in written.shape.digits
    )
    return InputError(
        f"the time '{_value(written, row)}' is ambiguous, and no other date settles its order:"
        f" {_SETTING} to '%d{mark}%m{mark}{year}{clock}' or '%m{mark}%d{mark}{year}{clock}'"
    )


def _refuse_day_numbers(numbers: Floats) -> None:
    days = numbers[(numbers > _EXCEL_1970) & (numbers < 3 * _EXCEL_1970)]
    if 2 * len(days) > len(numbers):
        raise InputError(
            f"the time '{days[0]:.12g}' may be a spreadsheet's day number or a count of seconds:"
            f" {_SETTING} to 'excel' or 'epoch_s'"
        )
