"""DI in its band over time, for charts."""

from typing import NamedTuple

import numpy as np

from monitor.counting.counts import NO_GROUP
from monitor.signals.following import as_faults
from monitor.signals.report import DISPARATE_IMPACT, Key
from monitor.signals.series import Series
from monitor.signals.situation import Situation
from monitor.signals.table import statistics_of
from monitor.stats.arrays import Floats


class Curve(NamedTuple):
    """NaN is undefined."""

    key: Key
    reference: str
    times: Floats
    values: Floats
    lower: Floats
    upper: Floats
    expected: Floats
    window: float
    """The length of the ladder that is nearest to the one asked for."""


@np.errstate(all="ignore")
def curves_of(situation: Situation, window: float) -> list[Curve]:
    """At the situation's looks, for the window of the ladder nearest to `window`."""
    statistics = statistics_of(situation.model, {})
    statistic = next((one for one in statistics if one.metric is DISPARATE_IMPACT), None)
    if statistic is None:
        return []
    series = Series((statistic,), situation, as_faults(situation.state.alerts, situation))
    keys, lengths = series.rows.keys[statistic], series.rows.lengths
    length = float(lengths[np.abs(np.log(lengths / window)).argmin()])
    traced, references = series.trace(situation.looks, length), situation.references
    return [
        Curve(
            key, references[key.attribute], situation.looks, values, lower, upper, expected, length
        )
        for key, values, lower, upper, expected in zip(keys, *traced, strict=True)
        if key.attribute in references and key.group not in NO_GROUP
    ]
