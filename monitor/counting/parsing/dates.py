"""Written dates and times, taken apart into numbers.

Library parsers fail a whole column for one bad value, or cost microseconds a value. But a column
holds few shapes: with every digit zeroed, ISO times are all `0000-00-00T00:00:00Z`. Each shape is
matched once, and its rows are read together by position.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.stats.arrays import Floats

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBER = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
}
_ZONE = r"""(?:\ ?(?P<zone>z|utc|gmt|(?:utc|gmt)?(?P<sign>[+-])(?P<zone_hours>00?):?
    (?P<zone_minutes>00)?)(?:\ [a-z]{3,5}|\[[\w/+-]+\])?)?"""
_CLOCK = r"""(?:(?:t|,?\ +)(?P<hour>00?):(?P<minute>00)
    (?::(?P<second>00)(?:[.,](?P<fraction>0{1,9}))?)?(?:\ *(?P<half>[ap])\.?m\.?)?"""
_DATES = (
    r"(?P<year>0000)(?P<mark>[-/.])(?P<month>00?)(?P=mark)(?P<day>00?)",
    r"(?P<day>00?)(?P<either>[-/.])(?P<month>00?)(?P=either)(?P<year>0000|00)",
    r"(?:[a-z]+,?\ )?(?P<day>00?)\.?[-\ ]?(?P<name>[a-z]+)[.,]?[-\ ]?(?P<year>0000|00)",
    r"(?:[a-z]+,?\ )?(?P<name>[a-z]+)\.?\ +(?P<day>00?),?\ (?P<year>0000)",
)
_COMPACT = r"""(?P<year>0000)(?P<month>00)(?P<day>00)
    (?:[t\ ]?(?P<hour>00):?(?P<minute>00)(?::?(?P<second>00)(?:\.(?P<fraction>0{1,9}))?)?"""
_FORMS = [
    re.compile(rf"\s*{form}{_ZONE})?\s*", re.VERBOSE)
    for form in (*(date + _CLOCK for date in _DATES), _COMPACT)
]
_LONGEST = 80
_FIRST_YEAR, _YEARS = 1900, 400
_MONTH_STARTS = (
    (np.datetime64(f"{_FIRST_YEAR}-01") + np.arange(12 * _YEARS + 1)).astype("M8[s]").astype(float)
)


@dataclass(frozen=True)
class Shape:
    """Where the parts of a time stand in values of one shape."""

    width: int
    digits: dict[str, slice]
    month: int | None
    """The month, where it is written as a name."""
    half: str | None
    """`a` or `p`, on a 12-hour clock."""
    zoned: bool
    behind_utc: bool
    either: str | None
    """The separator, where day and month could stand in either order."""

    @property
    def short_year(self) -> bool:
        return bool(self.digits["year"].stop - self.digits["year"].start == 2)


@dataclass(frozen=True)
class Written:
    """The values of a column that share a shape."""

    shape: Shape
    rows: NDArray[np.intp] | slice
    characters: NDArray[np.uint8]

    def seconds(self, day_first: bool = True) -> Floats:
        """Since 1970, in UTC if the shape has a zone and on the wall clock if not."""
        year, day, month = self._part("year"), self._part("day"), self._part("month")
        if self.shape.month:
            month += self.shape.month
        if not day_first:
            day, month = month, day
        if self.shape.short_year:
            year += np.where(year < 69, 2000, 1900)
        index = (year - _FIRST_YEAR) * 12 + month - 1
        midnight = _MONTH_STARTS.take(index, mode="clip") + (day - 1.0) * 86_400
        real = (month >= 1) & (month <= 12) & (day >= 1)
        real &= (midnight < _MONTH_STARTS.take(index + 1, mode="clip")) & (index >= 0)
        if "hour" in self.shape.digits:
            midnight += self._clock()
        midnight[~real] = np.nan
        return np.asarray(midnight, np.float64)

    def _clock(self) -> Floats:
        hour, minute, second = self._part("hour"), self._part("minute"), self._part("second")
        real = (hour < (13 if self.shape.half else 24)) & (minute < 60) & (second <= 60)
        if self.shape.half:
            hour = hour % 12 + (12 if self.shape.half == "p" else 0)
        if "zone_hours" in self.shape.digits:
            offset = self._part("zone_hours") * 60 + self._part("zone_minutes")
            real &= offset <= 18 * 60
            minute += offset if self.shape.behind_utc else -offset
        clock: Floats = np.where(real, hour * 3600 + minute * 60 + second, np.nan)
        if fraction := self.shape.digits.get("fraction"):
            # Beyond microseconds, a float could round up into the next minute.
            places = min(fraction.stop - fraction.start, 6)
            clock += self._number(slice(fraction.start, fraction.start + places)) / 10**places
        return clock

    def _part(self, name: str) -> NDArray[np.int32]:
        return self._number(self.shape.digits.get(name, slice(0, 0)))

    def _number(self, places: slice) -> NDArray[np.int32]:
        number = np.zeros(len(self.characters), np.int32)
        for digits in self.characters[:, places].T:
            number *= 10
            number += digits & 15
        return number


def written_times(text: pa.StringArray) -> list[Written]:
    """The values that are shaped like a date, with or without a time."""
    validity, offset_buffer, buffer = text.buffers()
    if buffer is None or not buffer.size or not len(text):
        return []
    offsets = np.frombuffer(offset_buffer, np.int32)[: text.offset + len(text) + 1]
    characters = np.frombuffer(buffer, np.uint8)[: offsets[-1]]
    digit = characters - np.uint8(ord("0"))
    zeroed = pa.py_buffer(characters - digit * (digit < 10))
    shapes = pa.Array.from_buffers(
        pa.binary(), len(text), [validity, offset_buffer, zeroed], offset=text.offset
    ).dictionary_encode(null_encoding="encode")
    found = [
        _shape(zeros) if zeros and len(zeros) <= _LONGEST else None
        for zeros in shapes.dictionary.to_pylist()
    ]
    starts = offsets[text.offset : -1]
    if len(found) == 1 and found[0]:
        return [Written(found[0], slice(None), characters[starts[0] :].reshape(len(text), -1))]
    codes = shapes.indices.to_numpy()
    written = []
    for code, shape in enumerate(found):
        if shape:
            rows = np.flatnonzero(codes == code)
            values = sliding_window_view(characters, shape.width)[starts[rows]]
            written.append(Written(shape, rows, values))
    return written


@lru_cache(maxsize=4096)
def _shape(zeros: bytes) -> Shape | None:
    # Spaces of several bytes, such as the narrow one before AM, keep their width.
    text = re.sub(rb"\xc2\xa0|\xe2\x80\xaf", lambda space: b" " * len(space[0]), zeros)
    found = next(
        filter(None, (form.fullmatch(text.decode("latin-1").lower()) for form in _FORMS)), None
    )
    if not found:
        return None
    parts = {name: part for name, part in found.groupdict().items() if part}
    if "name" in parts and parts["name"] not in _MONTH_NUMBER:
        return None
    return Shape(
        width=len(zeros),
        digits={name: slice(*found.span(name)) for name, part in parts.items() if part[0] == "0"},
        month=_MONTH_NUMBER.get(parts.get("name", "")),
        half=parts.get("half"),
        zoned="zone" in parts,
        behind_utc=parts.get("sign") == "-",
        either=parts.get("either"),
    )
