"""Gauges that are a rate, alone or against the reference's. Most are, or can be put as one."""

from abc import abstractmethod
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.gauge import Gauge, Study
from monitor.signals.judging.view import View
from monitor.signals.series.keys import Keys, references_of
from monitor.signals.series.timeline import Timeline
from monitor.signals.series.windows import Windows, slots_of
from monitor.stats.arrays import Floats
from monitor.stats.budget import USUAL_SHARING, Limits, Spread, limits_for
from monitor.stats.deviation import Comparison
from monitor.stats.noise import KNOTS, USUAL_CAUTION
from monitor.stats.rhythm import WEEKEND, fit_rates

_SPREAD = 3
"""A mean is put as a rate of one half, which reaches 0 and 1 at this many standard deviations."""
_ENOUGH_FOR_A_MEAN = 30


class Budget(NamedTuple):
    share: float = 1
    """Of the signal's false pages."""
    falls: float = 0.5
    """The part of that share which is spent on falls."""


class RateGauge(Gauge):
    budget = Budget()
    caution, sharing = USUAL_CAUTION, USUAL_SHARING

    @abstractmethod
    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        """`x` of `n`, shaped (bucket, series)."""

    def prepare(self, study: Study) -> Arrays:
        """What `pairs` needs to know of each series."""
        return {}

    def check(self, view: View) -> BandCheck | None:
        """None until there is a baseline."""
        return view.memo.get(("check", self.name), lambda: self._check(view))

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        """Sets what is shown, and what is too small to tell of."""
        return replace(check, scale=1 / check.comparison.n)

    def fit(self, study: Study) -> Arrays:
        prepared = self.prepare(study)

        def usable(keys: Keys) -> tuple[Floats, Floats]:
            x, n = self.pairs(study.line, keys, prepared)
            return np.clip(x, 0, n) * study.usable, n * study.usable

        own = usable(study.keys)
        other = usable(references_of(study.keys, study.references)) if self.relative else None
        rates = fit_rates(own, other, study.slots, self.caution)
        inverse = 1 / (own[0].sum(0) + 0.5) - 1 / (own[1].sum(0) + 1)
        if other:
            inverse += 1 / (other[0].sum(0) + 0.5) - 1 / (other[1].sum(0) + 1)
        buckets = len(study.slots) - (own[1] > 0).argmax(0)
        usual = own[0].sum(0) / own[1].sum(0)
        return prepared | {
            "usual": usual * other[1].sum(0) / other[0].sum(0) if other else usual,
            "rate": rates.rate,
            "reference_rate": rates.reference_rate,
            "weekend_share": rates.weekend_share,
            "weekend_doubt": rates.weekend_doubt,
            "dispersion": rates.noise.dispersion,
            "wander": rates.noise.wander,
            "doubt": rates.noise.doubt,
            "bucket_variance": inverse * buckets,
        }

    def _check(self, view: View) -> BandCheck | None:
        if (baseline := view.baselines.get(self.name)) is None:
            return None
        keys, fitted, look = baseline.keys, baseline.fitted, view.look(self)
        others = references_of(keys, view.references) if self.relative else None

        def rows_of(line: Timeline) -> Floats:
            slots = slots_of(line.times, view.model.timezone)
            x, n = self.pairs(line, keys, fitted)
            rows = [x, n, n * fitted["rate"][slots], n * WEEKEND[slots, None]]
            if others is not None:
                x, n = self.pairs(line, others, fitted)
                rows += [x, n, n * fitted["reference_rate"][slots]]
            return np.array(rows)

        x, n, mean, weekend, *other = look.sum(self.name, (baseline, others), rows_of)
        wander, limits = self._noise(view, look.windows, baseline)
        wander = wander + fitted["weekend_doubt"] * (weekend / n - fitted["weekend_share"]) ** 2
        reference = (other[0], other[1], other[2] / other[1]) if other else ()
        x = np.minimum(np.maximum(x, 0), n)
        comparison = Comparison(x, n, mean / n, fitted["dispersion"], wander, *reference)
        check = BandCheck(self.name, keys, look.windows, comparison, limits, n)
        check.min_sample, check.references = view.model.min_sample, view.references
        return self.finish(check, view, baseline)

    def _noise(self, view: View, windows: Windows, baseline: Baseline) -> tuple[Floats, Limits]:
        """By window and series: the wander, and the limits that keep to the budget."""
        lengths, fitted = windows.lengths, baseline.fitted
        pages = view.model.false_pages_per_year * self.budget.share

        def work() -> tuple[Floats, Limits]:
            buckets = lengths / baseline.header.unit
            wander, doubt = (at_lengths(fitted[name], buckets) for name in ("wander", "doubt"))
            counting = fitted["dispersion"] * fitted["bucket_variance"] / buckets[:, None]
            spread = Spread(counting, wander, doubt)
            falls = self.budget.falls
            return wander, limits_for(pages, falls, lengths, view.every, spread, 1, self.sharing)

        return baseline.memo.get((windows.listed, view.every, pages), work)


class MeanGauge(RateGauge):
    """A mean, shown as its move from the baseline in standard deviations."""

    min_move = 0.03

    @abstractmethod
    def moments(self, line: Timeline, keys: Keys) -> tuple[Floats, Floats, Floats]:
        """The number of values, their sum and the sum of their squares."""

    def prepare(self, study: Study) -> Arrays:
        n, total, squares = (
            (own * study.usable).sum(0) for own in self.moments(study.line, study.keys)
        )
        mean = total / n
        # A few values understate their spread, and equal ones would have none.
        variance = np.maximum(squares / n - mean**2, 0) * (1 + 4 / n)
        return {"mean": mean, "spread": np.sqrt(variance + (0.01 * mean) ** 2 / n + 1e-12)}

    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        n, total, _ = self.moments(line, keys)
        moved = (total - n * fitted["mean"]) / fitted["spread"]
        return (_SPREAD * n + moved) * _SPREAD / 2, n * _SPREAD**2

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        n = check.comparison.n
        return replace(
            check,
            decisions=n / _SPREAD**2,
            scale=2 * _SPREAD / n,
            offset=-_SPREAD,
            min_change=self.min_move / _SPREAD,
            min_window=_ENOUGH_FOR_A_MEAN,
        )


def at_lengths(table: Floats, buckets: Floats) -> Floats:
    """From a table by knot and series, the values for windows of so many buckets."""
    place = np.interp(np.log(buckets), np.log(KNOTS), np.arange(len(KNOTS)))
    below = np.minimum(place.astype(int), len(KNOTS) - 2)
    part, logs = (place - below)[:, None], np.log(table + 1e-12)
    values: Floats = np.exp(logs[below] * (1 - part) + logs[below + 1] * part)
    return values
