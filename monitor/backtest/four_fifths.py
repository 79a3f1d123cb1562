"""The rule to compare with: page whenever a group's DI over the last day is under the floor."""

import math

import numpy as np

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Grouping, Model
from monitor.counting.counts import NO_GROUP, CountRows, Counts
from monitor.counting.values import group_key
from monitor.signals.cube import TOTALS, Cube
from monitor.stats.arrays import Times
from monitor.stats.floor import best_off
from monitor.stats.rates import Rates


def page_days(model: Model, totals: Counts) -> int:
    """Its pages: one when it starts to fire, and one for each further day of firing."""
    cube = TOTALS.cube(CountRows.of(totals), np.inf)
    firing = [_firing_hours(model, grouping, cube) for grouping in model.groupings]
    days, paged = 0, -math.inf
    for hour in np.unique(np.concatenate(firing)).tolist():
        if hour >= paged + DAY:
            days, paged = days + 1, hour
    return days


@np.errstate(invalid="ignore", divide="ignore")
def _firing_hours(model: Model, grouping: Grouping, totals: Cube) -> Times:
    """Without a named reference, the rule divides by that day's highest rate."""
    keys = (key for key in totals.keys if key.attribute == grouping.name)
    cube = totals.select(tuple(key for key in keys if key.group not in NO_GROUP))
    hours: Times = cube.times[cube.sums[0].any(0)]
    if not len(hours):
        return hours
    ends = hours.astype(float) + HOUR
    n, favorable = cube.running.between(ends - DAY, ends).swapaxes(1, 2)
    day, rates = Rates(favorable, n), favorable / n
    names = [group_key(key.group) for key in cube.keys]
    if group_key(grouping.reference or "") in names:
        reference = np.full(len(hours), names.index(group_key(grouping.reference or "")))
    else:
        reference = best_off(day, model.min_sample)
    ratios = np.round(rates / np.take_along_axis(rates, reference[:, None], axis=1), 12)
    below = (day.n >= model.min_sample) & (reference[:, None] >= 0) & (ratios < model.floor)
    firing: Times = hours[below.any(axis=1)]
    return firing
