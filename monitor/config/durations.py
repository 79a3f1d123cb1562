"""Lengths of time, written like `15s` or `8w` and held as seconds."""

import re
from typing import Annotated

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
