"""Human reviewers and the model diverge. Reviewed cases are a selected sample."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.extracting.ratings import SUMS
from monitor.signals.gauges.rates import Budget, MeanGauge, RateGauge
from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import LABELS, Metric, Series
from monitor.signals.series.keys import WHOLE, Keys, references_of
from monitor.signals.series.timeline import Terms, Timeline, by_verdict
from monitor.stats.arrays import Floats
from monitor.stats.paired import paired_icc, paired_kappa

REVIEWS = Metric("reviews", "Reviewers' verdicts in the window.")
KAPPA = Metric("review_kappa", "Cohen's kappa of the model's and the reviewers' verdicts.")
REVIEW_IMPACT = Metric(
    "review_disparate_impact", "DI among the reviewed cases.", (*LABELS, "stage")
)
OVERRIDES = Metric("override_rate", "The share of reviews that override.", (*LABELS, "direction"))
ICC = Metric("review_icc", "Of the model's and the reviewers' ratings.", (*LABELS, "form"))
OFFSET = Metric("review_offset", "The mean of the reviewer's rating minus the model's.")
DISAGREEMENT = Metric("review_disagreement", "The mean squared difference of the two ratings.")

_LOWER_ALONE = np.array([[1], [np.nan]])
_RATINGS = Terms(
    Facet.RATING, "ratings", lambda level: [level.split(" ")[0] == own for own in SUMS], len(SUMS)
)


class _Reviewed(RateGauge):
    signals = ("review_agreement",)

    def subjects(self, keys: Keys, references: Mapping[str, str]) -> Keys:
        return *super().subjects(keys, references), WHOLE


class Overrides(_Reviewed):
    terms = by_verdict(Facet.REVIEW)
    budget = Budget(0.3, falls=0.2)

    def __init__(self, direction: str) -> None:
        self.name, self.direction = f"override_rate_{direction}", direction

    def sizes(self, line: Timeline, keys: Keys) -> Floats:
        return self.pairs(line, keys, {})[1]

    def pairs(self, line: Timeline, keys: Keys, fitted: Arrays) -> tuple[Floats, Floats]:
        return self.of_sums(line.of_keys(keys))

    def of_sums(self, sums: Floats) -> tuple[Floats, Floats]:
        refused, granted, refused_favorable, granted_favorable = sums
        x = granted - granted_favorable if self.direction == "to_favorable" else refused_favorable
        return x, refused + granted

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        return replace(check, scale=1 / check.comparison.n, min_change=0.05)


class _Difference(_Reviewed, MeanGauge):
    terms = _RATINGS
    min_move = 0.05

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        """In the ratings' own units."""
        check, fitted = super().finish(check, view, baseline), baseline.fitted
        offset = check.offset * fitted["spread"] + fitted["mean"]
        return replace(check, scale=check.scale * fitted["spread"], offset=offset)


class Offset(_Difference):
    name = OFFSET.name
    budget = Budget(0.15)

    def moments(self, line: Timeline, keys: Keys) -> tuple[Floats, Floats, Floats]:
        n, x, y, xx, yy, xy, _ = line.of_keys(keys)
        return n, y - x, xx + yy - 2 * xy


class Disagreement(_Difference):
    name = DISAGREEMENT.name
    budget = Budget(0.03, falls=0)
    """A mean of squares has a long upper tail, for which this small share allows."""

    def moments(self, line: Timeline, keys: Keys) -> tuple[Floats, Floats, Floats]:
        n, _, _, xx, yy, xy, fourth = line.of_keys(keys)
        return n, xx + yy - 2 * xy, fourth

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        return replace(super().finish(check, view, baseline), min_window=200)


_OVERRIDES = Overrides("to_favorable"), Overrides("to_unfavorable")
_OFFSET, _DISAGREEMENT = Offset(), Disagreement()


class ReviewAgreement(Signal):
    name = "review_agreement"
    gauges = (*_OVERRIDES, _OFFSET, _DISAGREEMENT)

    def applies(self, model: Model) -> bool:
        return model.review is not None

    def gauges_of(self, model: Model) -> tuple[RateGauge, ...]:
        review = model.review
        of_verdicts = _OVERRIDES if review and review.verdict else ()
        return *of_verdicts, *((_OFFSET, _DISAGREEMENT) if review and review.rating else ())

    def checks(self, view: View) -> list[BandCheck]:
        return [check for gauge in self.gauges_of(view.model) if (check := gauge.check(view))]

    def readings(self, view: View) -> Iterator[tuple[Metric, Series]]:
        gauges = self.gauges_of(view.model)
        if _OVERRIDES[0] in gauges:
            yield from _of_verdicts(view)
        if _OFFSET in gauges:
            yield from _of_ratings(view)


def _of_verdicts(view: View) -> Iterator[tuple[Metric, Series]]:
    first = _OVERRIDES[0]
    groups = view.groups(first)
    keys = *groups, WHOLE
    refused, granted, refused_favorable, granted_favorable = sums = view.shown(first, keys)
    yield REVIEWS, view.series(first, keys, refused + granted)
    agreed = refused - refused_favorable + granted_favorable
    kappa = paired_kappa(refused + granted, refused_favorable + granted_favorable, granted, agreed)
    yield KAPPA, view.series(first, keys, kappa)
    for gauge in _OVERRIDES:
        x, n = gauge.of_sums(sums)
        yield OVERRIDES, view.series(gauge, keys, x / n, gauge.check(view), (gauge.direction,))
    keys = view.but_references(groups)
    own, other = (view.shown(first, side) for side in (keys, references_of(keys, view.references)))
    for stage, terms in (("before", [2, 3]), ("after", [1])):
        rates = [side[terms].sum(0) / side[:2].sum(0) for side in (own, other)]
        yield REVIEW_IMPACT, view.series(first, keys, rates[0] / rates[1], extra=(stage,))


def _of_ratings(view: View) -> Iterator[tuple[Metric, Series]]:
    keys = *view.groups(_OFFSET), WHOLE
    n, x, y, xx, yy, xy, _ = view.shown(_OFFSET, keys)
    yield OFFSET, view.series(_OFFSET, keys, (y - x) / n, _OFFSET.check(view))
    squared = view.series(_DISAGREEMENT, keys, (xx + yy - 2 * xy) / n, _DISAGREEMENT.check(view))
    yield DISAGREEMENT, squared
    absolute, consistent = paired_icc(n, x, y, xx, yy, xy)
    series = view.series(_OFFSET, keys, absolute, extra=("ICC(2,1)",))
    if its_band := squared.band:
        # At the window's present spread of cases, ICC(2,1) falls as the squared difference rises.
        slope = (1 - series.values) / squared.values * _LOWER_ALONE
        series = series._replace(band=lambda: np.maximum(1 - slope * its_band()[1], -1))
    yield ICC, series
    yield ICC, view.series(_OFFSET, keys, consistent, extra=("ICC(3,1)",))


SIGNAL = ReviewAgreement()
