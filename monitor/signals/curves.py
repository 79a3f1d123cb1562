"""Figures in their bands over time."""

from typing import NamedTuple

import numpy as np

from monitor.counting.counts import NO_GROUP
from monitor.signals import privacy
from monitor.signals.following import as_faults
from monitor.signals.report import DISPARATE_IMPACT, Alert, Evidence, Key
from monitor.signals.series import Series
from monitor.signals.situation import Situation
from monitor.signals.table import statistics_of
from monitor.signals.windows import Windows
from monitor.stats.arrays import Floats

_LOOKS = 100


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


def worst_of(situation: Situation, alert: Alert) -> Evidence | None:
    """The window like its own that lay furthest out, up to the situation's last look."""
    state, references = situation.state, situation.references
    statistics = statistics_of(situation.model, state.baseline.fences if state.baseline else {})
    statistic = next((one for one in statistics if one.raised(alert)), None)
    if statistic is None:
        return None
    series = Series((statistic,), situation, as_faults(state.alerts, situation))
    keys, key = series.rows.keys[statistic], statistic.key_of(alert, references)
    if key not in keys:
        return None
    row, ends = keys.index(key), np.linspace(alert.start, situation.now, _LOOKS) - series.lag
    rungs = series.nearest_rungs(row, np.full(_LOOKS, alert.evidence.window))
    judged = series.judge(Windows.ending(ends, rungs, series.rows.lengths))
    scores = statistic.side_of(alert, references) * judged.scores[row]
    if np.isnan(scores).all():
        return None
    return privacy.of_evidence(series.evidence(judged, row, int(np.nanargmax(scores))))
