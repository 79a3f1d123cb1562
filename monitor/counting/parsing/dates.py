"""Times that are not plain ISO 8601, such as `5 Jan 2026 3:04 PM`.

A column holds few distinct dates, clocks and zones, so `datetime` parses each of those only once.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, time
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from monitor.counting.parsing.numbers import by_entry
from monitor.stats.arrays import Floats

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_TIME = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d{8}|\d{4}[-/]\d\d|\d\d?[-/]\d{4}"
    rf"|(?:\d\d?[-/. ]*)?{_MONTH}[-/., ]*(?:\d\d?,? +\d{{4}}|\d{{4}}|\d\d))"
    r"(?:(?:[t:]|,? *)(?P<clock>\d\d?(?::\d\d){1,2}|(?:\d\d){1,3})(?:[.,](?P<fraction>\d+))?"
    r"(?:\pZ*(?P<half>[ap])\.?m\.?)?"
    r"(?: ?(?P<zone>z|utc|gmt|(?:utc|gmt)?[+-]\d\d?(?::?\d\d)?)(?: [a-z]{3,5}|\[[\w/+-]+\])?)?)?$"
)
_DATES = {
    r"\d{4} \d+ \d+": "%Y %m %d",
    r"\d{8}": "%Y%m%d",
    r"\d{4} \d+": "%Y %m",
    r"\d+ \d{4}": "%m %Y",
    r"\d+ \d+ \d{4}": "{order} %Y",
    r"\d+ \d+ \d\d": "{order} %y",
    r"\d+ [a-z]+ \d{4}": "%d %b %Y",
    r"\d+ [a-z]+ \d\d": "%d %b %y",
    r"[a-z]+ \d+ \d{4}": "%b %d %Y",
    r"[a-z]+ \d{4}": "%b %Y",
}
_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "M": 2, "S": 2}
_HALF_DAY = 12 * 3600


class Written(NamedTuple):
    """A column of times, taken apart. Seconds are NaN where that reading is not possible."""

    day_first: Floats
    month_first: Floats
    """The two agree unless the date is written like 03/04/2025."""
    local: NDArray[np.bool_]
    """No zone is stated, so the seconds are on the wall clock."""
    either_order: NDArray[np.bool_]
    dotted: NDArray[np.bool_]
    """As 03.04.2025, where the day is first by custom."""
    short_year: NDArray[np.bool_]


def take_apart(text: pa.Array) -> Written:
    found = pc.extract_regex(pc.ascii_lower(text), _TIME).flatten()
    date, clock, fraction, half, zone = (part.dictionary_encode() for part in found)
    hours = _each(clock, _clock)
    if half.dictionary.to_pylist() != [""]:
        shift = _each(half, lambda letter: {"a": 0, "p": _HALF_DAY}.get(letter, np.nan))
        on_twelve = np.where(hours < _HALF_DAY + 3600, hours % _HALF_DAY + shift, np.nan)
        hours = np.where(np.isnan(shift), hours, on_twelve)
    # Beyond microseconds, a float could round up into the next minute.
    rest = hours + _each(fraction, lambda digits: float(f"0.{digits[:6]}")) - _each(zone, _offset)

    def dated(pattern: str) -> NDArray[np.bool_]:
        return np.asarray(_each(date, lambda value: bool(re.search(pattern, value))) == 1)

    return Written(
        day_first=_each(date, partial(_midnight, order="%d %m")) + rest,
        month_first=_each(date, partial(_midnight, order="%m %d")) + rest,
        local=_each(zone, len) == 0,
        either_order=dated(r"^\d\d?\D\d\d?\D\d+$"),
        dotted=dated(r"\."),
        short_year=dated(r"\D\d\d$"),
    )


def by_format(text: pa.Array, format: str) -> Floats:
    """NaN where a value does not fit. A format that is not valid raises ValueError."""
    import pandas as pd  # slow to import, and seldom needed

    values = _with_leading_zeros(text, format).to_pandas()
    values = values.mask(values.isin(["now", "today"]))
    times = pd.to_datetime(values, format=format, errors="coerce", utc=True)
    microseconds = pa.array(times.dt.as_unit("us")).cast(pa.int64())
    return np.asarray(microseconds.to_numpy(zero_copy_only=False) / 1e6)


def _each(column: pa.DictionaryArray, read: Callable[[str], float]) -> Floats:
    return by_entry(column, np.fromiter(map(read, column.dictionary.to_pylist()), np.float64))


@lru_cache(maxsize=1 << 14)
def _midnight(date: str, order: str) -> float:
    words = " ".join(
        word[:3] if word.isalpha() else word for word in re.findall(r"\d+|[a-z]+", date)
    )
    for pattern, format in _DATES.items():
        if re.fullmatch(pattern, words):
            with suppress(ValueError):
                day = datetime.strptime(words, format.format(order=order)).replace(tzinfo=UTC)
                return day.timestamp() if 1900 <= day.year < 2300 else np.nan
    return np.nan


def _clock(text: str) -> float:
    try:
        clock = time.fromisoformat(f"0{text}" if text[1:2] == ":" else text or "00")
    except ValueError:
        return np.nan
    return clock.hour * 3600 + clock.minute * 60 + clock.second


def _offset(zone: str) -> float:
    hours = zone.lstrip("utcgmz") or "+00"
    seconds = _clock(hours[1:].zfill(2))
    return -seconds if hours[0] == "-" else seconds


def _with_leading_zeros(text: pa.Array, format: str) -> pa.Array:
    """Saved as a number, 01052024 is 1052024, which strptime's `%m%d%Y` would read as 10 5 2024."""
    pieces = re.split(r"((?:%[YymdHMS]){2,})", format)
    if len(pieces) == 1:
        return text
    groups, widths = [], []
    for index, piece in enumerate(pieces):
        width = sum(_WIDTHS[letter] for letter in piece[1::2]) if index % 2 else 0
        # A clock can lose all its zeros, a day or month one, and a year none.
        least = {"H": 1, "Y": width}.get(piece[1:2], width - 1)
        between = ".+?".join(map(re.escape, re.split("%.", piece)))
        groups.append(f"(?P<p{index}>" + (rf"\d{{{least},{width}}})" if width else f"{between})"))
        widths.append(width)
    found = pc.extract_regex(text, f"(?i)^{''.join(groups)}$").flatten()
    padded = [pc.utf8_lpad(part, width, "0") for part, width in zip(found, widths, strict=True)]
    return pc.binary_join_element_wise(*padded, "")
