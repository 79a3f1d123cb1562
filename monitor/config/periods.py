"""The stretch of time that a person asks for."""

import math
import re
from datetime import date, datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.config.durations import parse_duration
from monitor.errors import InputError

Moment = str | date | None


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
