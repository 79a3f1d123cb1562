"""DI leaves the band that history predicts for this window at its present group sizes."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monitor.config.durations import WEEK
from monitor.signals.gauges.rates import Budget, RateGauge
from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import DISPARATE_IMPACT, GROUP_FAVORABLE, Metric, Series, State
from monitor.signals.series.keys import Key, Keys, references_of
from monitor.signals.series.timeline import TOTALS, Timeline
from monitor.stats.arrays import Floats
from monitor.stats.budget import Sharing
from monitor.stats.deviation import Comparison
from monitor.stats.noise import Caution

_UNJUDGED = np.array([State.UNDEFINED, State.LEARNING], object)


class Impact(RateGauge):
    name = DISPARATE_IMPACT.name
    terms = TOTALS
    signals = ("di_drift",)
    relative = True
    reach = 4 * WEEK
    budget = Budget(0.75, falls=0.95)
    """The rest is a margin for what the model of noise leaves out."""
    caution = Caution(no_wander=0.05, doubt=1.5)
    """Sparse counts can hide wander that would then page, so its absence takes strong evidence."""
    sharing = Sharing(favours_long=0.1, spare=4)

    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        n, favorable = line.of_keys(keys)
        return favorable, n

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        return replace(check, scale=to_ratio(check.comparison), min_change=view.model.min_change)


IMPACT = Impact()


def to_ratio(comparison: Comparison) -> Floats:
    """What turns a favourable count into DI."""
    assert comparison.reference_n is not None
    assert comparison.reference_x is not None
    return comparison.reference_n / (comparison.n * comparison.reference_x)


def compared(view: View) -> Keys:
    """The groups that have a DI, with those that the settings name though they are absent."""
    return view.subjects(IMPACT) + view.but_references(view.absent(IMPACT))


class Drift(Signal):
    name = "di_drift"
    gauges = (IMPACT,)

    def unjudged(self, view: View) -> dict[Key, State]:
        keys = compared(view)
        n, _, _, other_x = view.beside_references(view.look(IMPACT), keys)[:, -1, -1]
        states = _UNJUDGED[(n * other_x > 0).astype(int)].tolist()
        return dict(zip(keys, states, strict=True))

    def checks(self, view: View) -> list[BandCheck]:
        return [check] if (check := IMPACT.check(view)) else []

    def readings(self, view: View) -> Iterator[tuple[Metric, Series]]:
        groups = view.groups(IMPACT) + view.absent(IMPACT)
        yield GROUP_FAVORABLE, view.series(IMPACT, groups, view.shown(IMPACT, groups)[1])
        keys = view.but_references(groups)
        n, x = view.shown(IMPACT, keys)
        other_n, other_x = view.shown(IMPACT, references_of(keys, view.references))
        ratios = x * other_n / (n * other_x)
        yield DISPARATE_IMPACT, view.series(IMPACT, keys, ratios, IMPACT.check(view))


SIGNAL = Drift()
