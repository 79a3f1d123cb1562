"""The score distribution shifts, overall or for a group.

Scores are judged by their rank in the baseline, so any scale works and no outlier weighs much.
"""

import hashlib
from collections.abc import Iterator, Mapping
from functools import cache, partial

import numpy as np

from monitor.config.durations import WEEK
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.signals.gauges.rates import Budget, MeanGauge
from monitor.signals.gauges.score_figures import DECILES, decile_of, describe_scores
from monitor.signals.judging.baseline import Arrays
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.gauge import Study
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import Metric, Series
from monitor.signals.series.cells import Cells
from monitor.signals.series.history import History
from monitor.signals.series.keys import WHOLE, Keys
from monitor.signals.series.timeline import Terms, Timeline
from monitor.stats.arrays import Floats

_TERMS = 5


class _Ranks(MeanGauge):
    """Its sums are of 1, of the rank and its square, and of the same for the rank's extremeness."""

    terms = Terms(Facet.SCORE, "unranked", lambda _: [1, 0, 0, 0, 0], _TERMS)
    signals = ("score_drift",)
    reach = WEEK

    def __init__(self, measure: Metric, first_term: int, budget: Budget) -> None:
        self.name, self.measure, self.budget = measure.name, measure, budget
        self._first_term = first_term

    def share(self, model: Model, history: History, start: float, end: float) -> Arrays:
        cells = Cells.of(history.counts(Facet.SCORE, start, end))
        edges = np.array(cells.levels, float)
        order = np.argsort(edges)
        sizes = np.bincount(cells.level, cells.n)[order]
        return {"edges": edges[order], "below": np.r_[0, np.cumsum(sizes)] / (sizes.sum() or 1)}

    def sources(self, shared: Arrays) -> tuple[Terms, ...]:
        if not shared:
            return (self.terms,)
        name = hashlib.sha256(shared["edges"].tobytes() + shared["below"].tobytes()).hexdigest()
        return (Terms(Facet.SCORE, name, cache(partial(_weigh, shared)), _TERMS),)

    def subjects(self, keys: Keys, references: Mapping[str, str]) -> Keys:
        return *super().subjects(keys, references), WHOLE

    def moments(self, line: Timeline, keys: Keys) -> tuple[Floats, Floats, Floats]:
        sums = line.of_keys(keys)
        return sums[0], sums[self._first_term], sums[self._first_term + 1]


class _Shift(_Ranks):
    def prepare(self, study: Study) -> Arrays:
        """Also each series' share in each of the baseline's deciles, for PSI."""
        deciles = np.eye(DECILES).tolist()
        terms = Terms(
            Facet.SCORE, "", lambda own: deciles[decile_of(study.shared, float(own))], DECILES
        )
        times = study.line.times
        counts = study.history.counts(Facet.SCORE, float(times[0]), study.end)
        sums = Timeline.of(counts, terms).on_grid(times).of_keys(study.keys)
        return super().prepare(study) | {"deciles": (sums * study.usable).sum(1)}


def _weigh(shared: Arrays, level: str) -> list[float]:
    edges, below = shared["edges"], shared["below"]
    rank = (
        below[edges.searchsorted(float(level))] + below[edges.searchsorted(float(level), "right")]
    ) / 2
    extremeness = abs(2 * rank - 1)
    return [1, rank, rank**2, extremeness, extremeness**2]


_UNIT = ", in standard deviations of its rank in the baseline."
_SHIFT = _Shift(Metric("score_shift", "The move of the mean score" + _UNIT), 1, Budget(0.65))
_SPREAD = _Ranks(
    Metric("score_spread", "The move of a score's distance from the median" + _UNIT),
    3,
    Budget(0.25),
)


class ScoreDrift(Signal):
    name = "score_drift"
    gauges = (_SHIFT, _SPREAD)

    def applies(self, model: Model) -> bool:
        return model.score_field is not None

    def checks(self, view: View) -> list[BandCheck]:
        return [check for gauge in self.gauges if (check := gauge.check(view))]

    def readings(self, view: View) -> Iterator[tuple[Metric, Series]]:
        for gauge in self.gauges:
            if check := gauge.check(view):
                values = check.values[-1, view.rungs(check.windows)]
                yield gauge.measure, view.series(gauge, check.keys, values, check)
        yield from describe_scores(view, _SHIFT)


SIGNAL = ScoreDrift()
