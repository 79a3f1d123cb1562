"""A column of any type, or a date and a time column, as epoch seconds."""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.counting.values import by_entry, is_numeric, is_text, to_numbers
from monitor.errors import InputError
from monitor.stats.arrays import Floats

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

# These patterns are for shapes, so each 0 stands for any digit.
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +"
_MONTH_NAME = rf"(?P<month_name>{'|'.join(_MONTHS)})[a-z]{{0,6}}[-/., ]*"
_YEAR = r"(?P<year>0000|00(?!0))"
_DATES = (
    r"(?P<year>0000)[-/.](?P<month>00?)[-/.](?P<day>00?)(?!0)",
    # Ten bare digits are epoch seconds, and not a date with an hour.
    r"(?!0{10}(?:\.0*)?\s*$)(?P<year>0000)(?P<month>00)(?P<day>00)",
    rf"(?P<either_order>(?P<day>00?)[-/.](?P<month>00?)[-/.]{_YEAR})",
    r"(?P<year>0000)[-/](?P<month>00)(?![-/.0])",
    r"(?P<month>00?)[-/](?P<year>0000)",
    rf"(?P<day>00?)[-/. ]*{_MONTH_NAME}{_YEAR}",
    rf"{_MONTH_NAME}(?:(?P<day>00?),? +)?(?P<year>0000)",
)
_CLOCK = (
    r"(?P<hour>00|0(?=:| *[ap]))(?::?(?P<minute>00)(?::?(?P<second>00))?)?"
    r"(?:[.,](?P<fraction>0{1,6})0*)?"  # beyond microseconds, a float could round up to a minute
    r"(?: *(?P<half>[ap])\.?m\.?)?"
)
_OFFSET = r"(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hours>00?)(?::?(?P<zone_minutes>00))?"
_ZONE = rf"(?P<zone>z|utc|gmt|{_OFFSET})(?: [a-z]{{3,5}}|\[[\w/+-]+\])?"
_FORMS = [
    re.compile(rf"\s*(?:{_WEEKDAY})?{date}(?:(?:[t:]|,? *){_CLOCK}(?: ?{_ZONE})?)?\s*", re.ASCII)
    for date in _DATES
]
_LONGEST = 200
_WIDE_SPACE = re.compile(r"[^\S\x00-\x7f]")

_FIRST_YEAR, _LAST_YEAR = 1900, 2299
_MONTH_STARTS = np.arange(f"{_FIRST_YEAR}-01", f"{_LAST_YEAR + 1}-02", dtype="datetime64[M]")
_FIRST_DAYS = _MONTH_STARTS.astype("datetime64[D]").astype(np.int32)
"""Of each month from `_FIRST_YEAR` on, in days since 1970."""
_NOWHERE = 1 << 40
"""The place of a digit that a shape lacks. It is past the end of any text, where 0 is read."""

_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "M": 2, "S": 2}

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


class WrittenTimes(NamedTuple):
    """A column of times, read both ways. Seconds are NaN where that reading is not possible."""

    day_first: Floats
    month_first: Floats
    """The two agree unless the date is written like 03/04/2025."""
    local: NDArray[np.bool_]
    """No zone is stated, so the seconds are on the wall clock."""
    either_order: NDArray[np.bool_]
    dotted: NDArray[np.bool_]
    """As 03.04.2025, where the day is first by custom."""
    short_year: NDArray[np.bool_]


def read_written(text: pa.StringArray) -> WrittenTimes:
    """Reads each value in whichever of the known forms it has. The column must not be empty."""
    column = _ShapedColumn(text)
    short_year = column.by_row([len(places) == 2 for places in column.places("year")])
    year = column.number("year")
    if short_year.any():
        year += short_year * np.where(year < 69, 2000, 1900)  # as strptime's %y
    month = column.number("month") + column.by_row(list(map(_month_of, column.words("month_name"))))
    day = column.number("day") + ~column.has("day")  # a month is read as its first day
    clock = _seconds_after_midnight(column)

    day_first = month_first = _midnight(year, month, day) + clock
    either_order = column.has("either_order")
    if either_order.any():
        month_first = np.where(either_order, _midnight(year, day, month) + clock, day_first)
    dotted = column.by_row(["." in date for date in column.words("either_order")])
    return WrittenTimes(
        day_first=day_first,
        month_first=month_first,
        local=np.full(len(text), ~column.has("zone")),
        either_order=np.full(len(text), either_order),
        dotted=np.full(len(text), dotted),
        short_year=np.full(len(text), short_year),
    )


def read_by_format(text: pa.StringArray, format: str) -> Floats:
    """Reads by a strptime format, with NaN where a value does not fit. A bad format raises."""
    values = _with_leading_zeros(pc.utf8_trim_whitespace(text), format).to_pandas()
    values = values.mask(values.isin(["now", "today"]))
    times = pd.to_datetime(values, format=format, errors="coerce", utc=True)
    microseconds = pa.array(times.dt.as_unit("us")).cast(pa.int64())
    return np.asarray(microseconds.to_numpy(zero_copy_only=False) / 1e6)


class _Span(NamedTuple):
    """What one named group of `_FORMS` matched in a shape."""

    word: str = ""
    places: range = range(0)


_ABSENT = _Span()


class _ShapedColumn:
    """Text values, each with its shape. A part that a value lacks reads as 0, or as no word.

    With its digits zeroed, `25/01/2026 15:04` has the shape `00/00/0000 00:00`, as do most of its
    neighbours. Each shape is matched once, which tells where the digits of the year, the month and
    so on stand. Those are then read for all rows at once.

    Arrow's `strptime` will not do: its version 21 reads 30 February as 2 March, and 27 refuses
    a leap second. A regular expression for each value takes four times as long.
    """

    def __init__(self, text: pa.StringArray) -> None:
        _, offset_buffer, buffer = text.buffers()
        offsets = np.frombuffer(offset_buffer, np.int32)[text.offset :][: len(text) + 1]
        characters = np.frombuffer(buffer or b"", np.uint8)[offsets[0] : offsets[-1]]
        offsets = offsets - offsets[0]
        digits = characters - np.uint8(ord("0"))
        digits *= digits < 10
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(characters - digits)]
        shapes = pa.Array.from_buffers(pa.binary(), len(text), buffers)
        if text.null_count:
            shapes = pc.if_else(text.is_valid(), shapes, b"")
        encoded = shapes.dictionary_encode()
        self._shapes = [
            _parts_of(shape) if len(shape) <= _LONGEST else {}
            for shape in encoded.dictionary.to_pylist()
        ]
        self._shape_of_row = encoded.indices.to_numpy().astype(np.intp)
        self._starts = offsets[:-1].astype(np.intp)
        self._digits = np.append(digits, np.uint8(0))

    def words(self, part: str) -> list[str]:
        """By shape, the text of this part."""
        return [shape.get(part, _ABSENT).word for shape in self._shapes]

    def places(self, part: str) -> list[range]:
        """By shape, where this part stands."""
        return [shape.get(part, _ABSENT).places for shape in self._shapes]

    def by_row(self, by_shape: Sequence[int]) -> NDArray[Any]:
        """Each row's value. Where all agree it is given once, for NumPy to broadcast."""
        if len(set(by_shape)) == 1:
            return np.array(by_shape[0])
        return np.asarray(np.take(by_shape, self._shape_of_row))

    def has(self, part: str) -> NDArray[np.bool_]:
        return self.by_row([part in shape for shape in self._shapes])

    def number(self, part: str) -> NDArray[np.int32]:
        places = self.places(part)
        number = np.zeros(len(self._starts), np.int32)
        for from_end in range(max(map(len, places)), 0, -1):
            place = [each[-from_end] if len(each) >= from_end else _NOWHERE for each in places]
            number *= 10
            number += self._digits.take(self._starts + self.by_row(place), mode="clip")
        return number


@lru_cache(maxsize=4096)
def _parts_of(shape: bytes) -> dict[str, _Span]:
    """Empty if this is not the shape of a time."""
    # Places count bytes, so the narrow space before AM becomes three plain ones.
    text = shape.lower().decode(errors="replace")
    text = _WIDE_SPACE.sub(lambda space: " " * len(space[0].encode()), text)
    for form in _FORMS:
        found = form.fullmatch(text)
        if found:
            words = found.groupdict().items()
            return {name: _Span(word, range(*found.span(name))) for name, word in words if word}
    return {}


def _month_of(name: str) -> int:
    return _MONTHS.index(name) + 1 if name else 0


def _midnight(year: NDArray[Any], month: NDArray[Any], day: NDArray[Any]) -> Floats:
    """In seconds since 1970, or NaN if there is no such day."""
    index = (year - _FIRST_YEAR) * 12 + month - 1
    days = _FIRST_DAYS.take(index, mode="clip") + day - 1
    exists = (year >= _FIRST_YEAR) & (month >= 1) & (month <= 12) & (day >= 1)
    exists &= days < _FIRST_DAYS.take(index + 1, mode="clip")
    return np.where(exists, days * 86_400.0, np.nan)


def _seconds_after_midnight(column: _ShapedColumn) -> Floats:
    """In UTC where a zone is stated, and so possibly negative. NaN if there is no such time."""
    hour, minute, second = map(column.number, ("hour", "minute", "second"))
    exists = (hour < 24) & (minute < 60) & (second <= 60)  # 60 is a leap second
    has_half = column.has("half")
    if has_half.any():
        exists &= (hour <= 12) | ~has_half
        is_afternoon = column.by_row([half == "p" for half in column.words("half")])
        hour += 12 * is_afternoon - 12 * (has_half & (hour == 12))
    if column.has("sign").any():
        zone_hours, zone_minutes = column.number("zone_hours"), column.number("zone_minutes")
        exists &= (zone_hours < 24) & (zone_minutes < 60)
        sign = column.by_row([-1 if sign == "-" else 1 for sign in column.words("sign")])
        minute -= sign * (zone_hours * 60 + zone_minutes)
    seconds: Floats = np.where(exists, hour * 3600 + minute * 60 + second, np.nan)
    if column.has("fraction").any():
        per_second = column.by_row([10 ** len(places) for places in column.places("fraction")])
        seconds += column.number("fraction") / per_second
    return seconds


def _with_leading_zeros(text: pa.Array, format: str) -> pa.Array:
    """Saved as a number, 01052024 is 1052024, which strptime's `%m%d%Y` would read as 10 5 2024."""
    pieces = re.split(r"((?:%[YymdHMS]){2,})", format)
    if len(pieces) == 1:
        return text
    patterns, widths = [], []
    for index, piece in enumerate(pieces):
        if index % 2:  # a run of numbers with nothing between them
            letters = piece[1::2]
            width = sum(_WIDTHS[letter] for letter in letters)
            # A clock can lose all its zeros, a day or month one, and a year none.
            shortest = {"H": 1, "Y": width}.get(letters[0], width - 1)
            pattern = rf"\d{{{shortest},{width}}}"
        else:
            width = 0
            pattern = ".+?".join(map(re.escape, re.split("%.", piece)))
        patterns.append(f"(?P<piece{index}>{pattern})")
        widths.append(width)
    found = pc.extract_regex(text, f"(?i)^{''.join(patterns)}$").flatten()
    padded = [pc.utf8_lpad(part, width, "0") for part, width in zip(found, widths, strict=True)]
    return pc.binary_join_element_wise(*padded, "")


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
