"""The rule to compare with: page whenever a group's DI over the last day is under the floor."""

import math

import numpy as np
import pyarrow.compute as pc

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Grouping, Model
from monitor.counting.counts import NO_GROUP, Counts, text_of
from monitor.counting.parsing.values import key_of
from monitor.stats.arrays import Floats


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

    n = last_day("n")
    rates, enough = last_day("favorable") / n, n >= model.min_sample
    named = [key_of(group) == key_of(grouping.reference or "") for group in groups.to_pylist()]
    candidates = np.array(named) & (n > 0) if any(named) else enough
    reference = rates.max(axis=1, where=candidates, initial=0, keepdims=True)
    below = enough & (np.round(rates / reference, 12) < model.floor)
    firing: Floats = hours[below.any(axis=1)]
    return firing
