"""Rejected, late or repeated records rise."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from monitor.config.durations import WEEK
from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.signals.baseline import Arrays, Baseline
from monitor.signals.check import BandCheck
from monitor.signals.history import History
from monitor.signals.rates import Budget, RateGauge
from monitor.signals.report import State
from monitor.signals.timeline import TOTALS, WHOLE, Key, Terms, Timeline
from monitor.signals.view import Signal, View
from monitor.signals.volume import DELAYS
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

    def subjects(self, line: Timeline, references: Mapping[str, str]) -> list[Key]:
        return line.keys

    def pairs(self, line: Timeline, keys: list[Key], fitted: Arrays) -> tuple[Floats, Floats]:
        n, x = line.of_keys(keys)
        return x, n

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        n = check.comparison.n
        least = np.maximum(_LEAST_SHARE * n, _LEAST_COUNT)
        return replace(check, scale=1 / n, at_least=least, min_change=0.25, min_sample=0)


class Rejections(_Faults):
    name = "rejected_share"
    terms = Terms(Facet.REJECTED, "rejections", _weigh, 2)
    besides = (Facet.TOTAL,)
    budget = Budget(0.6, falls=0)

    def timeline(self, history: History, shared: Arrays, start: float, end: float) -> Timeline:
        both = (TOTALS, self.terms)
        return _beside(*(Timeline.of(history.counts(own.facet, start, end), own) for own in both))

    def recent(self, history: History, shared: Arrays, extent: tuple[float, ...]) -> Timeline:
        return _beside(*(history.recent(own, *extent) for own in (TOTALS, self.terms)))


class Lateness(_Faults):
    name = "late_share"
    terms = DELAYS
    budget = Budget(0.3, falls=0)

    def timeline(self, history: History, shared: Arrays, start: float, end: float) -> Timeline:
        return _late(super().timeline(history, shared, start, end))

    def recent(self, history: History, shared: Arrays, extent: tuple[float, ...]) -> Timeline:
        return _late(super().recent(history, shared, extent))


def _beside(counted: Timeline, faults: Timeline) -> Timeline:
    grid = np.union1d(counted.times, faults.times)
    decisions, x = (
        Timeline(own.times, [WHOLE], own.of_keys([WHOLE])).on_grid(grid).sums[..., 0].T
        for own in (counted, faults)
    )
    n = np.broadcast_to(decisions[:, :1] + x.sum(1, keepdims=True), x.shape)
    return Timeline(grid, [_REJECTED, _REPEATED], np.stack([n, x]))


def _late(delays: Timeline) -> Timeline:
    return Timeline(
        delays.times,
        [_LATE] if len(delays.times) else [],
        delays.of_keys([WHOLE])[:2, :, : len(delays.times[:1])],
    )


class DataQuality(Signal):
    name = "data_quality"
    gauges = (Rejections(), Lateness())

    def unjudged(self, view: View) -> dict[Key, State]:
        return {key: State.LEARNING for gauge in self.gauges for key in view.look(gauge).line.keys}

    def checks(self, view: View) -> list[BandCheck]:
        return [check for gauge in self.gauges if (check := gauge.check(view))]


SIGNAL = DataQuality()
