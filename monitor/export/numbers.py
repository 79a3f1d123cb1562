"""Numbers and times as people read them."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"))


def _written(value: float | None, pattern: str) -> str:
    return "-" if value is None or not math.isfinite(value) else format(value, pattern)


def ratio(value: float | None, digits: int = 3) -> str:
    return _written(value, f"z,.{digits}f")


def signed(value: float | None, digits: int = 0) -> str:
    return _written(value, f"+z,.{digits}f")


def exact(value: float | None) -> str:
    """As someone would type it."""
    return _written(value, ".12g")


def count(value: float | None) -> str:
    return _written(value, ",.0f")


def percent(value: float | None, digits: int = 1) -> str:
    return _written(value, f".{digits}%")


def moment(time: float | None) -> str:
    return "-" if time is None else datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%d %H:%M UTC")


def figure(value: float | None, digits: int = 3) -> str:
    """A value of any size: whole from 100, and to so many significant digits below that."""
    return _written(value, ",.0f" if value is not None and abs(value) >= 100 else f".{digits}g")


def points(difference: float | None) -> str:
    """A difference of two rates, in percentage points."""
    return _written(difference and 100 * difference, "+z.1f")


def interval(limits: tuple[float | None, float | None] | None, digits: int = 3) -> str:
    if limits and limits[0] is None and limits[1] is not None:
        return f"up to {ratio(limits[1], digits)}"
    return "-" if limits is None else " to ".join(ratio(limit, digits) for limit in limits)


def told_apart(first: float, second: float) -> list[str]:
    """Two figures, with as many digits as their difference needs."""
    size, gap = max(abs(first), abs(second)), abs(first - second)
    digits = -math.floor(math.log10(max(min(gap, size / 100), size / 10_000) or 1))
    return [ratio(one, max(digits, 0)) for one in (first, second)]


def to_their_doubt(value: float, low: float, high: float) -> list[str]:
    """A figure and its limits, with no more digits than the distance of those bears out."""
    digits = -math.floor(math.log10((high - low) / 5 or abs(value) / 100 or 1))
    digits = min(digits, 0) if all(one == round(one) for one in (value, low, high)) else digits
    return [ratio(round(one, digits), max(digits, 0)) for one in (value, low, high)]


def p_value(value: float | None) -> str:
    if value is not None and value < 0.001:
        return "<\N{NO-BREAK SPACE}0.001"
    return _written(value, ".3f")


def length(seconds: float | None) -> str:
    """A stretch of time, roughly."""
    if seconds is None:
        return "-"
    size, unit = next((unit for unit in _UNITS if seconds >= 2 * unit[0]), _UNITS[-1])
    return plural(round(seconds / size), unit)


def plural(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def first_few(names: Sequence[str], most: int = 5) -> str:
    """As in `a, b and 7 more`."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


_NAMED_ALIKE = ratio, signed, exact, count, percent, moment, figure, points, interval, p_value
FILTERS: dict[str, Callable[..., str]] = {one.__name__: one for one in _NAMED_ALIKE}
FILTERS |= {"duration": length, "plural": plural, "first_few": first_few}
