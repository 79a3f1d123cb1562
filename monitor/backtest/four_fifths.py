"""The rule to compare with: page whenever a group's DI over the last day is under the floor."""

import math

import numpy as np
import pyarrow.compute as pc

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Grouping, Model
from monitor.counting.counts import NO_GROUP, Counts, text_of
from monitor.counting.parsing.values import group_key
from monitor.stats.arrays import Floats
from monitor.stats.floor import best_off
from monitor.stats.rates import Rates


def page_days(model: Model, totals: Counts) -> int:
    """Its pages: one when it starts to fire, and one for each further day of firing."""
    firing = [_firing_hours(model, grouping, totals) for grouping in model.groupings]
    days, paged = 0, -math.inf
    for hour in np.unique(np.concatenate(firing)).tolist():
        if hour >= paged + DAY:
            days, paged = days + 1, hour
    return days


@np.errstate(invalid="ignore", divide="ignore")
def _firing_hours(model: Model, grouping: Grouping, totals: Counts) -> Floats:
    """Without a named reference, the rule divides by that day's highest rate."""
    rows = totals.filter(pc.equal(totals["attribute"], grouping.name))
    rows = rows.filter(pc.invert(pc.is_in(rows["group"], text_of(NO_GROUP))))
    if not len(rows):
        return np.empty(0)
    groups = pc.unique(rows["group"])
    hours, row = np.unique(rows["time"].to_numpy() // HOUR * HOUR, return_inverse=True)
    column = pc.index_in(rows["group"], groups).to_numpy()
    day_before = hours.searchsorted(hours - DAY, side="right")

    def last_day(name: str) -> Floats:
        running = np.zeros((len(hours) + 1, len(groups)))
        np.add.at(running, (row + 1, column), rows[name].to_numpy())
        running = running.cumsum(axis=0)
        sums: Floats = running[1:] - running[day_before]
        return sums

    day = Rates(last_day("favorable"), last_day("n"))
    rates, names = day.favorable / day.n, [group_key(group) for group in groups.to_pylist()]
    if group_key(grouping.reference or "") in names:
        reference = np.full(len(hours), names.index(group_key(grouping.reference or "")))
    else:
        reference = best_off(day, model.min_sample)
    ratios = np.round(rates / np.take_along_axis(rates, reference[:, None], axis=1), 12)
    below = (day.n >= model.min_sample) & (reference[:, None] >= 0) & (ratios < model.floor)
    firing: Floats = hours[below.any(axis=1)]
    return firing
