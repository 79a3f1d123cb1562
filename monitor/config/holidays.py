"""A model's days off. The `holidays` package is slow to import, so only its users pay for it."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from monitor.config.base import listed


def days_off(holidays: Iterable[str], years: range) -> set[date]:
    return {day for entry in holidays for year in years for day in _days(entry, year)}


@lru_cache(maxsize=4096)
def _days(entry: str, year: int) -> tuple[date, ...]:
    if entry[:1].isdigit():
        day = date.fromisoformat(entry)
        return (day,) if day.year == year else ()
    from holidays import country_holidays

    country, _, region = entry.upper().partition("-")
    calendar = country_holidays(country)
    regions = calendar.subdivisions
    names = {name.upper(): name for name in (*regions, *calendar.subdivisions_aliases)}
    if region:
        return tuple(country_holidays(country, subdiv=names.get(region, region), years=year))
    # Easter Monday is not kept in all of GB, nor Thanksgiving in all of CA.
    kept = Counter(day for one in regions for day in _days(f"{country}-{one}", year))
    nationwide = country_holidays(country, years=year)
    return (*nationwide, *(day for day, count in kept.items() if 2 * count > len(regions)))


def _known(entries: tuple[str, ...]) -> tuple[str, ...]:
    for entry in entries:
        try:
            _days(entry, 2000)
        except (NotImplementedError, ValueError):
            raise ValueError(
                f"'{entry}' is no country, region or date: write one like US, US-NY or 2026-12-24"
            ) from None
    return entries


Holidays = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_known)]
