"""The gap in true- or false-positive rates changes. Positive is the favourable decision."""

from collections.abc import Iterator
from dataclasses import replace

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.signals.gauges.rates import Budget, RateGauge
from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import Metric, Series
from monitor.signals.series.keys import Keys, references_of
from monitor.signals.series.timeline import Timeline, by_verdict
from monitor.stats.arrays import Floats

TRUE_OUTCOMES = Metric("true_outcomes", "Decisions whose true outcome is due and known.")


class Gap(RateGauge):
    """Judged by the ratio of the two rates, so that what moves both is no change."""

    terms = by_verdict(Facet.TRUTH_DUE)
    signals = ("error_rate_gap",)
    relative = True
    budget = Budget(0.45)

    def __init__(self, rate: str, merited: int, description: str) -> None:
        self.name, self.merited = f"{rate}_gap", merited
        self.rate = Metric(rate, description)
        self.gap = Metric(self.name, "The group's rate minus the reference's.")

    def lag(self, model: Model) -> float:
        """Younger decisions have only their quick outcomes, which are not a fair sample."""
        return max(model.groups_due, model.outcomes_due)

    def sizes(self, line: Timeline, keys: Keys) -> Floats:
        return self.pairs(line, keys, {})[1]

    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        n, x = line.of_keys(keys)[self.merited :: 2]
        return x, n

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        own = check.comparison
        assert own.reference_x is not None
        assert own.reference_n is not None
        offset = -own.reference_x / own.reference_n
        return replace(check, scale=1 / own.n, offset=offset, min_change=view.model.min_change)


class ErrorRateGap(Signal):
    name = "error_rate_gap"
    gauges = (
        Gap("true_positive_rate", 1, "Favourable decisions among those who merited one."),
        Gap("false_positive_rate", 0, "Favourable decisions among those who did not merit one."),
    )

    def applies(self, model: Model) -> bool:
        return model.truth is not None

    def checks(self, view: View) -> list[BandCheck]:
        return [check for gauge in self.gauges if (check := gauge.check(view))]

    def readings(self, view: View) -> Iterator[tuple[Metric, Series]]:
        first = self.gauges[0]
        groups = view.groups(first)
        yield TRUE_OUTCOMES, view.series(first, groups, view.shown(first, groups)[:2].sum(0))
        for gauge in self.gauges:
            keys = view.subjects(gauge)
            rates = []
            for own in (groups, keys, references_of(keys, view.references)):
                n, x = view.shown(gauge, own)[gauge.merited :: 2]
                rates.append(x / n)
            yield gauge.rate, view.series(gauge, groups, rates[0])
            yield gauge.gap, view.series(gauge, keys, rates[1] - rates[2], gauge.check(view))


SIGNAL = ErrorRateGap()
