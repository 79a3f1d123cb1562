"""DI leaves the band that history predicts for this window at its present group sizes."""

from collections.abc import Iterator
from dataclasses import replace

from monitor.config.durations import WEEK
from monitor.signals.baseline import Arrays, Baseline
from monitor.signals.check import BandCheck
from monitor.signals.rates import Budget, RateGauge
from monitor.signals.report import DISPARATE_IMPACT, GROUP_FAVORABLE, Measure, Series, State
from monitor.signals.timeline import TOTALS, Key, Timeline, references_of
from monitor.signals.view import Signal, View
from monitor.stats.arrays import Floats
from monitor.stats.deviation import Comparison


class Impact(RateGauge):
    name = DISPARATE_IMPACT.name
    terms = TOTALS
    signals = ("di_drift",)
    relative = True
    reach = 4 * WEEK
    budget = Budget(0.75, falls=0.95)
    """The rest is a margin for what the model of noise leaves out."""

    def pairs(self, line: Timeline, keys: list[Key], fitted: Arrays) -> tuple[Floats, Floats]:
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


def compared(view: View) -> list[Key]:
    """The groups that have a DI, with those that the settings name though they are absent."""
    seen = IMPACT.subjects(view.look(IMPACT).line, view.references)
    absent = [key for key in view.absent(IMPACT) if view.references.get(key.attribute) != key.group]
    return seen + absent


class Drift(Signal):
    name = "di_drift"
    gauges = (IMPACT,)

    def unjudged(self, view: View) -> dict[Key, State]:
        keys, line = compared(view), view.look(IMPACT).line
        sides = line.of_keys(keys)[0], line.of_keys(references_of(keys, view.references))[1]
        defined = (sides[0].any(0) & sides[1].any(0)).tolist()
        states = (State.LEARNING if own else State.UNDEFINED for own in defined)
        return dict(zip(keys, states, strict=True))

    def checks(self, view: View) -> list[BandCheck]:
        return [check] if (check := IMPACT.check(view)) else []

    def readings(self, view: View) -> Iterator[tuple[Measure, Series]]:
        groups = view.look(IMPACT).line.groups + view.absent(IMPACT)
        yield GROUP_FAVORABLE, view.series(IMPACT, groups, view.shown(IMPACT, groups)[1])
        keys = [key for key in groups if view.references.get(key.attribute) != key.group]
        n, x = view.shown(IMPACT, keys)
        other_n, other_x = view.shown(IMPACT, references_of(keys, view.references))
        ratios = x * other_n / (n * other_x)
        yield DISPARATE_IMPACT, view.series(IMPACT, keys, ratios, IMPACT.check(view))


SIGNAL = Drift()
