"""What a time is: a column of any type, or a date and a time column, as epoch seconds."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.counting.parsing.dates import WrittenTimes, read_by_format, read_written
from monitor.counting.parsing.numbers import by_entry, is_numeric, is_text, to_numbers
from monitor.errors import InputError
from monitor.stats.arrays import Floats

Rescan = Callable[[], Iterable[pa.Array]]

_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_NUMBER_FORMATS = ("excel", *(f"epoch_{unit}" for unit in _PER_SECOND))
# From 1979 to 2286, the size of an epoch number tells its unit.
_EARLIEST_EPOCH, _LATEST_EPOCH = 3e8, 1e10
_EXCEL_1970 = 25_569
_ISO = re.compile(
    r"2[01]\d\d-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?(?P<zone>Z|[+-]\d\d(:?\d\d)?)?)?"
)
_EPOCH = re.compile(r"(\d{9,10}|\d{13}|\d{16}|\d{19})(\.\d*)?")
_SETTING = "set fields.time_format (--time-format)"


class _Times(NamedTuple):
    seconds: Floats
    local: NDArray[np.bool_]
    """Where no zone was stated, so that the seconds are on the wall clock."""

    @classmethod
    def of(cls, seconds: Floats, *, local: bool) -> "_Times":
        return cls(seconds, np.full(len(seconds), local))

    @classmethod
    def unread(cls, size: int) -> "_Times":
        return cls.of(np.full(size, np.nan), local=False)


class TimeReader:
    """Reads one model's times.

    On a stream nothing raises, each value is read on its own, and a date like 03/04/2025 is NaN
    on every day unless a format is stated. In files, any date that fits only one order of day and
    month settles it for all the others.
    """

    def __init__(self, timezone: str = "UTC", format: str | None = None, stream: bool = False):
        self.used_zone = False
        """Whether the last column held a time that depends on `timezone`."""
        self._timezone = timezone
        self._format = format
        self._stream = stream
        stated = re.match(r"%-?([dm])[-/.]%-?[dm][-/.]%[Yy]", format or "")
        self._day_first = stated[1] == "d" if stated else None
        self._examples: dict[str, str] = {}
        """A date seen that can only have its "day" first, and one that needs its "month" first."""
        self._rescanned = False
        self._previous = -np.inf

    def read(
        self,
        columns: Sequence[pa.Array],
        rescan: Rescan | None = None,
        arrived: Floats | None = None,
    ) -> Floats:
        """NaN where unreadable. `rescan` yields the first column of the whole input once more."""
        column = columns[0] if len(columns) == 1 else _joined(columns)
        seconds, local = self._parse(column, rescan)
        self.used_zone = bool(local.any() and np.isfinite(seconds[local]).any())
        if self._timezone == "UTC" or not self.used_zone:
            return seconds
        return self._from_wall_clock(seconds, local, arrived)

    def _parse(self, column: pa.Array, rescan: Rescan | None) -> _Times:
        kind = column.type
        if pa.types.is_dictionary(kind):
            seconds, local = self._parse(column.dictionary, rescan)
            is_local = by_entry(column, local.astype(np.float64)) == 1
            return _Times(by_entry(column, seconds), is_local)
        if pa.types.is_date(kind):
            return _from_timestamps(column.cast(pa.timestamp("ms")))
        if pa.types.is_timestamp(kind):
            return _from_timestamps(column)
        if self._format == "excel":
            return _Times.of(np.round((to_numbers(column) - _EXCEL_1970) * 86_400, 3), local=True)
        if self._format in _NUMBER_FORMATS:
            unit = _PER_SECOND[str(self._format).removeprefix("epoch_")]
            return _Times.of(to_numbers(column) / unit, local=False)
        return self._from_any_form(column, rescan)

    def _from_any_form(self, column: pa.Array, rescan: Rescan | None) -> _Times:
        times = _Times.unread(len(column))
        if not (is_text(column.type) or is_numeric(column.type)):
            return times
        for read in self._readers(column, rescan):
            unread = np.isnan(times.seconds)
            if not unread.any():
                return times
            if unread.all():
                times = read(column)
            else:
                times.seconds[unread], times.local[unread] = read(column.filter(unread))
        if not (self._format or self._stream) and np.isnan(times.seconds).all():
            _refuse_day_numbers(to_numbers(column))
        return times

    def _readers(
        self, column: pa.Array, rescan: Rescan | None
    ) -> list[Callable[[pa.Array], _Times]]:
        """Each is given what those before it could not read.

        Without a format, their order changes only the speed: the first value's reader leads.
        """
        from_written = partial(self._from_written, rescan=rescan)
        if self._format and self._day_first is None:
            return [self._from_format]
        if self._format:
            return [from_written, self._from_format]
        if is_numeric(column.type) or _EPOCH.fullmatch(_first(column)):
            return [_from_epoch, from_written]
        return [_from_iso, from_written, _from_epoch]

    def _from_format(self, column: pa.Array) -> _Times:
        format = str(self._format)
        try:
            seconds = read_by_format(_as_text(column), format)
        except (ValueError, re.error) as error:
            if self._stream:
                return _Times.unread(len(column))
            raise InputError(f"fields.time_format: {error}") from None
        return _Times.of(seconds, local="%z" not in format.lower())

    def _from_written(self, column: pa.Array, rescan: Rescan | None) -> _Times:
        text = _as_text(column)
        written = read_written(text)
        day_first = self._day_first
        if day_first is None and self._stream:
            unclear = written.either_order & ~written.dotted
            return _Times(np.where(unclear, np.nan, written.day_first), written.local)
        if day_first is None:
            day_first = self._is_day_first(text, written, rescan)
        return _Times(written.day_first if day_first else written.month_first, written.local)

    def _is_day_first(self, text: pa.Array, written: WrittenTimes, rescan: Rescan | None) -> bool:
        """Raises if no date in the whole input settles the order, and it matters."""
        if not written.either_order.any():
            return True
        self._note_order(text, written)
        possible = written.either_order & ~np.isnan(written.day_first)
        # 25/04/03 could also begin with its year.
        year_unclear = possible & written.short_year & ~written.dotted
        differs = (possible & (written.day_first != written.month_first)) | year_unclear
        if differs.any() and not self._examples and rescan and not self._rescanned:
            self._look_for_order(rescan)
        if "month" in self._examples:
            return False
        unclear = year_unclear if self._examples else differs & ~written.dotted
        if unclear.any():
            raise _ambiguous(_first_where(text, unclear))
        return True

    def _look_for_order(self, rescan: Rescan) -> None:
        self._rescanned = True
        for column in rescan():
            text = _as_text(getattr(column, "dictionary", column))
            if len(text):
                self._note_order(text, read_written(text))
            if self._examples:
                return

    def _note_order(self, text: pa.Array, written: WrittenTimes) -> None:
        fits_day, fits_month = ~np.isnan(written.day_first), ~np.isnan(written.month_first)
        for first, rows in (("day", fits_day & ~fits_month), ("month", fits_month & ~fits_day)):
            if rows.any():
                self._examples.setdefault(first, _first_where(text, rows))
        if len(self._examples) == 2:
            raise InputError(
                f"the time '{self._examples['day']}' has the day first, but"
                f" '{self._examples['month']}' has the month first: read such files apart, or"
                f" {_SETTING} to reject the dates that do not fit"
            )

    def _from_wall_clock(
        self, seconds: Floats, local: NDArray[np.bool_], arrived: Floats | None
    ) -> Floats:
        """Gives local times their zone.

        An hour repeats when clocks go back. Such a time is read as the one nearest to the record's
        arrival or, in a file, to the record before it.
        """
        whole = np.floor(np.where(np.abs(seconds) < 1e11, seconds, 0)).astype(np.int64)
        wall = pa.array(whole, pa.timestamp("s"))

        def in_utc(which: str) -> Floats:
            utc = pc.assume_timezone(wall, self._timezone, ambiguous=which, nonexistent="latest")
            return np.where(local, seconds + (utc.cast(pa.int64()).to_numpy() - whole), seconds)

        times, second_pass = in_utc("earliest"), in_utc("latest")
        if arrived is not None:
            return np.where(arrived > (times + second_pass) / 2, second_pass, times)
        for row in np.flatnonzero(second_pass > times):
            if row and not np.isnan(times[row - 1]):
                self._previous = times[row - 1]
            if self._previous > (times[row] + second_pass[row]) / 2:
                times[row] = second_pass[row]
        if len(times) and not np.isnan(times[-1]):
            self._previous = times[-1]
        return times


def _from_timestamps(column: pa.Array) -> _Times:
    if column.type.unit == "ns":  # as a float, it could round up into the next minute
        column = column.cast(pa.timestamp("us", column.type.tz), safe=False)
    seconds = to_numbers(column.cast(pa.int64())) / _PER_SECOND[column.type.unit]
    return _Times.of(seconds, local=not column.type.tz)


def _from_iso(text: pa.Array) -> _Times:
    """Arrow's parser is the quickest, but reads a column only if all of it is like its first."""
    first = _ISO.fullmatch(_first(text))
    if first:
        with suppress(pa.ArrowInvalid):
            kind = pa.timestamp("ns", "UTC" if first["zone"] else None)
            return _from_timestamps(_as_text(text).cast(kind))
    return _Times.unread(len(text))


def _from_epoch(column: pa.Array) -> _Times:
    numbers = to_numbers(column)
    per_second = np.select([numbers < 1e10, numbers < 1e13, numbers < 1e16], [1, 1e3, 1e6], 1e9)
    seconds = numbers / per_second
    plausible = (seconds >= _EARLIEST_EPOCH) & (seconds < _LATEST_EPOCH)
    return _Times.of(np.where(plausible, seconds, np.nan), local=False)


def _first(text: pa.Array) -> str:
    return (text[0].as_py() or "") if len(text) else ""


def _first_where(text: pa.Array, rows: NDArray[np.bool_]) -> str:
    return str(text[rows.argmax()].as_py()).strip()


def _as_text(column: pa.Array) -> pa.Array:
    if pa.types.is_floating(column.type):  # as text, a large one has an exponent
        numbers = to_numbers(column)
        usable = np.abs(numbers) < 1e18
        column = pa.array(np.where(usable, numbers, 0).astype(np.int64), mask=~usable)
    return column.cast(pa.string())


def _joined(columns: Sequence[pa.Array]) -> pa.Array:
    date, *clock = (pc.utf8_trim_whitespace(column.cast(pa.string())) for column in columns)
    # A date column is often saved as a time at midnight.
    date = pc.replace_substring_regex(date, r"[ T]00:00(:00(\.0+)?)?(Z|[+-]\d\d:?\d\d)?$", "")
    return pc.binary_join_element_wise(date, *clock, " ")


def _ambiguous(value: str) -> InputError:
    date, _, clock = value.partition(" ")
    mark = re.sub(r"\w", "", date)[0]
    year = "%Y" if re.search(r"\d{4}", date) else "%y"
    rest = year + ["", " %H:%M", " %H:%M:%S"][min(clock.count(":"), 2)]
    return InputError(
        f"the time '{value}' is ambiguous, and no other date settles its order:"
        f" {_SETTING} to '%d{mark}%m{mark}{rest}' or '%m{mark}%d{mark}{rest}'"
    )


def _refuse_day_numbers(numbers: Floats) -> None:
    days = numbers[(numbers > _EXCEL_1970) & (numbers < 3 * _EXCEL_1970)]
    if 2 * len(days) > len(numbers):
        raise InputError(
            f"the time '{days[0]:.12g}' may be a spreadsheet's day number or a count of seconds:"
            f" {_SETTING} to 'excel' or 'epoch_s'"
        )
