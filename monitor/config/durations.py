"""Lengths and stretches of time, written like `8w` or `FROM..TO` and held as seconds."""

import math
import re
from datetime import date, datetime
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, PlainSerializer, WithJsonSchema

from monitor.errors import InputError

MINUTE, HOUR, DAY, WEEK = 60, 3600, 86_400, 604_800
YEAR = 8766 * HOUR
FOR_EVER = 2**62
"""Later than any time or revision, and still a whole number that a database can hold."""

Span = tuple[float, float]
"""A start and an end, in seconds since 1970."""

_UNITS = {"y": YEAR, "w": WEEK, "d": DAY, "h": HOUR, "m": MINUTE, "s": 1, "ms": 0.001}
_PATTERN = r"^(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w|y)$"

Moment = str | date | None


def parse_duration(text: object) -> float:
    found = re.match(_PATTERN, str(text).strip())
    if not found:
        raise InputError(f"'{text}' is not a duration: write a number and a unit, as in 15s or 8w")
    return float(found[1]) * _UNITS[found[2]]


def format_duration(seconds: float) -> str:
    """The label of a window: `5m`, `1h`, `7d`."""
    unit = next((unit for unit in "dhm" if seconds and seconds % _UNITS[unit] == 0), "s")
    return f"{seconds / _UNITS[unit]:.12g}{unit}"


Duration = Annotated[
    float,
    Field(gt=0),
    BeforeValidator(parse_duration),
    PlainSerializer(format_duration),
    WithJsonSchema({"type": "string", "pattern": _PATTERN}),
]


class Period(NamedTuple):
    """It includes `start` and excludes `end`. A time without a zone is in the model's."""

    start: Moment = None
    end: Moment = None

    @classmethod
    def parse(cls, text: str) -> "Period | None":
        """`FROM..TO`, where either may be left out; None for other text, such as a path."""
        start, dots, end = text.partition("..")
        if not dots or not all(side[:4].isdigit() for side in (start, end) if side):
            return None
        return cls(start or None, end or None) if start or end else None

    @property
    def is_bounded(self) -> bool:
        return self.start is not None or self.end is not None

    def bounds(self, timezone: str) -> tuple[float, float]:
        start = -math.inf if self.start is None else parse_moment(self.start, timezone)
        end = math.inf if self.end is None else parse_moment(self.end, timezone)
        if start >= end:
            raise InputError(
                f"the period from {self.start} to {self.end} is empty: it ends before its last"
                " time, so for one day give the next as the end"
            )
        return start, end


def moment_or_age(text: str, timezone: str, now: float) -> float:
    """A time, `now`, or how long before now, as in `4w`."""
    if text.strip().lower() == "now":
        return now
    is_age = re.fullmatch(r"\d+ *[a-z]+", text.strip(), re.IGNORECASE)
    return now - parse_duration(text) if is_age else parse_moment(text, timezone)


def parse_moment(moment: str | date, timezone: str) -> float:
    try:
        parsed = datetime.fromisoformat(str(moment).strip().upper())
    except ValueError:
        raise InputError(
            f"'{moment}' is no time: write one like 2026-03-01 or 2026-03-01T09:30:00Z"
        ) from None
    return (parsed if parsed.tzinfo else parsed.replace(tzinfo=ZoneInfo(timezone))).timestamp()
