"""Numbers and times as people read them. What is undefined is a dash."""

import math
from datetime import UTC, datetime


def _written(value: float | None, pattern: str) -> str:
    return "-" if value is None or not math.isfinite(value) else format(value, pattern)


def ratio(value: float | None, digits: int = 3) -> str:
    return _written(value, f",.{digits}f")


def count(value: float | None) -> str:
    return _written(value, ",.0f")


def percent(value: float | None, digits: int = 1) -> str:
    return _written(value, f".{digits}%")


def moment(time: float | None) -> str:
    return "-" if time is None else datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")
