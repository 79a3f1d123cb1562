"""Notices in a log's daily volumes that the business keeps a country's public holidays."""

from datetime import date
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np
import pandas as pd

from monitor.config.durations import DAY
from monitor.config.model import days_off
from monitor.stats.arrays import Floats

_QUIET = 2 / 3
"""A quiet day has less than this part of its weekday's usual volume, by more than chance."""
_KEPT = np.linspace(0.35, 0.95, 7)
"""The part of its country's holidays that a business may keep."""
_ODDS = 20
_WEEKS_COMPARED = 9
_SEARCHED = 2 * 366 * DAY
_COUNTRIES_WITH_REGIONS = 8
"""How many of the best-fitting countries are also tried region by region."""


class NoticedHolidays(NamedTuple):
    setting: str
    """The value for `holidays`, such as US or GB-ENG."""
    quiet_days: list[date]
    """Its holidays on which the log is quiet."""

    def __str__(self) -> str:
        examples = ", ".join(map(str, self.quiet_days[-3:]))
        count = len(self.quiet_days)
        return (
            f"Decisions are few on {count} public holiday{'s' * (count > 1)} of {self.setting},"
            f" such as {examples}."
        )


def notice_holidays(times: Floats, n: Floats, timezone: str = "UTC") -> NoticedHolidays | None:
    """The calendar that best explains the quiet days, if one explains more than chance would.

    `n` decisions were made at each of the epoch `times`, which may repeat and need no order.
    """
    working, quiet = _working_and_quiet_days(times, n, timezone)
    if not quiet:
        return None
    from holidays import country_holidays, list_supported_countries

    regions = list_supported_countries(include_aliases=False)
    # Its number of regions stands in for a country's size, which puts it before its territories.
    sizes = {country: 1 + len(regions[country]) for country in regions}
    years = range(min(working).year, max(working).year + 1)
    home = _country_of_zone().get(timezone)
    base_rate = len(quiet) / len(working)

    def odds(setting: str, days: set[date]) -> float:
        """The odds that its holidays are kept, against their being quiet as often as any day."""
        country, _, region = setting.partition("-")
        prior = 1 if country == home else sizes[country] / sum(sizes.values())
        prior /= sizes[country] if region else 1
        holidays = working & days
        hits, misses = len(holidays & quiet), len(holidays - quiet)
        likelihood = _KEPT**hits * (1 - _KEPT) ** misses
        by_chance = base_rate**hits * (1 - base_rate) ** misses
        return float(prior * likelihood.mean() / by_chance)

    nationwide = {one: odds(one, set(country_holidays(one, years=years))) for one in regions}
    countries = sorted(regions, key=nationwide.__getitem__, reverse=True)[:_COUNTRIES_WITH_REGIONS]
    local = [f"{country}-{region}" for country in countries for region in regions[country]]
    fits = {one: odds(one, days_off([one], years)) for one in countries + local if one.isupper()}
    best = max(fits, key=fits.__getitem__)
    if fits[best] < _ODDS:
        return None
    return NoticedHolidays(best, sorted(quiet & days_off([best], years)))


def _working_and_quiet_days(times: Floats, n: Floats, zone: str) -> tuple[set[date], set[date]]:
    """The days on which a fall in volume would show, and those of them on which it does."""
    recent = times > times.max(initial=0) - _SEARCHED
    days = pd.to_datetime(times[recent], unit="s", utc=True).tz_convert(zone).tz_localize(None)
    # The first and the last day may be cut short.
    volume = pd.Series(n[recent], days).resample("D").sum().iloc[1:-1]
    usual = volume.groupby(pd.DatetimeIndex(volume.index).day_of_week).transform(
        lambda weekday: weekday.rolling(_WEEKS_COMPARED, min_periods=3, center=True).median()
    )
    limit = np.minimum(_QUIET * usual, usual - 3 * np.sqrt(usual))
    working, quiet = volume.index[limit > 0], volume.index[volume.to_numpy() < limit]
    return {day.date() for day in working}, {day.date() for day in quiet}


@cache
def _country_of_zone() -> dict[str, str]:
    lines = files("tzdata").joinpath("zoneinfo", "zone.tab").read_text("utf-8").splitlines()
    rows = [line.split("\t") for line in lines if not line.startswith("#")]
    return {row[2]: row[0] for row in rows}
