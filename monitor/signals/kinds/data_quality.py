"""Rejected, late or repeated records rise."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.config.durations import WEEK
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.signals.gauges.rates import Budget, RateGauge
from monitor.signals.gauges.volume import DELAYS
from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import State
from monitor.signals.series.keys import WHOLE, Key, Keys
from monitor.signals.series.timeline import TOTALS, Terms, Timeline
from monitor.stats.arrays import Floats

_REJECTED, _REPEATED, _LATE = (Key("", name) for name in ("rejected", "repeated", "late"))
_LEAST_SHARE, _LEAST_COUNT = 0.005, 10


def _weigh(reason: str) -> list[float]:
    repeated = reason.endswith("duplicate")
    return [not repeated and reason != "already_loaded", repeated]


class _Faults(RateGauge):
    """Its timeline has a series for each kind of fault, with the sums of records and of faults."""

    signals = ("data_quality",)
    reach = WEEK

    def lag(self, model: Model) -> float:
        return 0

    def subjects(self, keys: Keys, references: Mapping[str, str]) -> Keys:
        return keys

    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        n, x = line.of_keys(keys)
        return x, n

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        n = check.comparison.n
        least = np.maximum(_LEAST_SHARE * n, _LEAST_COUNT)
        return replace(check, scale=1 / n, at_least=least, min_change=0.25, min_sample=0)


class Rejections(_Faults):
    name = "rejected_share"
    terms = Terms(Facet.REJECTED, "rejections", _weigh, 2)
    budget = Budget(0.6, falls=0)

    def sources(self, shared: Arrays) -> tuple[Terms, ...]:
        return TOTALS, self.terms

    @staticmethod
    def combine(*lines: Timeline) -> Timeline:
        counted, faults = (Timeline(own.times, (WHOLE,), own.of_keys([WHOLE])) for own in lines)
        if not np.array_equal(counted.times, faults.times):
            grid = np.union1d(counted.times, faults.times)
            counted, faults = counted.on_grid(grid), faults.on_grid(grid)
        x = faults.sums[..., 0].T
        n = (counted.sums[0] + x.sum(1, keepdims=True)).repeat(2, axis=1)
        return Timeline(counted.times, (_REJECTED, _REPEATED), np.array([n, x]))


class Lateness(_Faults):
    name = "late_share"
    terms = DELAYS
    budget = Budget(0.3, falls=0)

    @staticmethod
    def combine(*lines: Timeline) -> Timeline:
        """Files have no delays, and so no series."""
        (delays,) = lines
        return Timeline(delays.times, (_LATE,) if delays.keys else (), delays.sums[:2])


class DataQuality(Signal):
    name = "data_quality"
    gauges = (Rejections(), Lateness())

    def unjudged(self, view: View) -> dict[Key, State]:
        return {key: State.LEARNING for gauge in self.gauges for key in view.look(gauge).keys}

    def checks(self, view: View) -> list[BandCheck]:
        return [check for gauge in self.gauges if (check := gauge.check(view))]


SIGNAL = DataQuality()
