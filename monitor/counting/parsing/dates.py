"""Times that are not plain ISO 8601, such as `5 Jan 2026 3:04 PM`."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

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
