"""The table of an explanation: what the alert's signal measures, before and during the change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.config.durations import HOUR
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.ratings import SUMS
from monitor.explaining.alert_counts import AlertCounts, shown_di, shown_rate
from monitor.explaining.causes.versions import versions_side_by_side
from monitor.explaining.periods import When
from monitor.signals import privacy
from monitor.signals.table import Topic
from monitor.stats.means import Moments
from monitor.stats.paired import icc_error, paired_icc
from monitor.stats.rates import Rate, Rates, difference, ratio, weighted_quantile

FigureUnit = Literal["count", "share", "number"]
_Rows = Iterator[tuple[str, FigureUnit, float | None]]
_LISTED = 8


@dataclass(frozen=True)
class Figure:
    name: str
    unit: FigureUnit
    before: float | None
    during: float | None


def figures_of(counts: AlertCounts) -> list[Figure]:
    is_di = counts.topic is Topic.DI and counts.pair
    rows_of = _BY_TOPIC.get(counts.topic, _rates if is_di else _volumes)
    before = {(name, unit): value for name, unit, value in rows_of(counts, "before")}
    during = {(name, unit): value for name, unit, value in rows_of(counts, "during")}
    return [
        Figure(name, unit, before.get((name, unit)), during.get((name, unit)))
        for name, unit in during | before
    ]


def _shown(part: float, n: float) -> float | None:
    return shown_rate(Rate(float(part), float(n)))


def _mean(moments: Moments) -> float | None:
    return privacy.figure(moments.mean, moments.n, moments.error)


def _quantile(levels: list[str], rates: Rates, share: float) -> float | None:
    """The edge of the bin that holds it."""
    n = rates.n.sum()
    if not n:
        return None
    edge = weighted_quantile(np.array(levels, float), rates.n, share)
    return privacy.figure(edge, n * min(share, 1 - share))


def _rate_name(counts: AlertCounts) -> str:
    return f"Rate of '{counts.step}' or better" if counts.step else "Favourable rate"


def _an_hour(counts: AlertCounts, when: When, facet: Facet) -> float | None:
    start, end = counts.periods[when]
    return ratio(HOUR * float(counts.of(when, facet).n.sum()), end - start)


def _rates(counts: AlertCounts, when: When) -> _Rows:
    rates, stratum = counts.rates(when), counts.alert.evidence.stratum
    where = f" in {stratum}" if stratum else ""
    yield f"DI{where}", "number", shown_di(*rates)
    for group, rate in zip(counts.pair, rates, strict=True):
        yield f"{_rate_name(counts)} of {group}{where}", "share", _shown(*rate)
        yield f"Decisions for {group}{where}", "count", rate.n


def _outcomes(counts: AlertCounts, when: When) -> _Rows:
    rate = counts.rate(when, None)
    yield _rate_name(counts), "share", _shown(*rate)
    yield "Decisions", "count", rate.n
    values = counts.of(when, Facet.OUTCOME)
    n = values.everyone.n
    for place in np.argsort(-n)[:_LISTED]:
        of_all = ", in the whole model" if counts.alert.attribute else ""
        yield f"Share of '{values.levels[place]}'{of_all}", "share", _shown(n[place], n.sum())


def _versions(counts: AlertCounts, when: When) -> _Rows:
    """Versions are compared on the period that they share, so there is no before."""
    evidence = counts.alert.evidence
    if when == "during" and counts.alert.is_of_measure:
        of_version = f"under {evidence.detail}, when raised"
        yield f"Mean {evidence.quantity} of {counts.group} {of_version}", "number", evidence.mean
        yield f"Mean of {evidence.reference} {of_version}", "number", evidence.reference_mean
        yield f"Gap {of_version}", "number", evidence.value
        yield "Gap under the older version", "number", evidence.expected
    elif when == "during":
        for version, (group, reference) in versions_side_by_side(counts).items():
            yield f"DI under {version}", "number", shown_di(group, reference)
            yield f"Favourable rate under {version}", "share", group.value
            yield f"Decisions under {version}", "count", group.n


def _means(counts: AlertCounts, when: When) -> _Rows:
    field = counts.alert.evidence.detail or ""
    values = counts.of(when, Facet.measure(field))
    is_given = np.array(values.levels) != UNKNOWN
    means = []
    for group in counts.pair:
        n = values[group].n
        rows = [name == group for name in values.groups]
        total, squares = (float(terms[rows].sum()) for terms in (values.sum, values.squares))
        means.append(_mean(Moments(float(n[is_given].sum()), total, squares)))
        yield f"Mean {field} of {group}", "number", means[-1]
        yield f"Decisions for {group}", "count", float(n.sum())
        yield f"Without {field}, of {group}", "share", _shown(n[~is_given].sum(), n.sum())
    if means:
        yield f"Gap in {field}", "number", difference(*means)


def _silence(counts: AlertCounts, when: When) -> _Rows:
    yield "Decisions an hour", "count", _an_hour(counts, when, Facet.TOTAL)
    yield "Rejected records an hour", "count", _an_hour(counts, when, Facet.REJECTED)


def _volumes(counts: AlertCounts, when: When) -> _Rows:
    yield "Decisions an hour", "count", _an_hour(counts, when, Facet.TOTAL)
    totals = counts.of(when)
    alerted = [] if counts.group is None else [counts.group]
    for group in dict.fromkeys([*alerted, *totals.groups[:_LISTED]]):
        yield f"Share of {group}", "share", ratio(totals[group].total.n, float(totals.n.sum()))


def _faults(counts: AlertCounts, when: When) -> _Rows:
    reasons, delays = counts.of(when, Facet.REJECTED), counts.of(when, Facet.DELAY)
    records = float(counts.of(when).n.sum() + reasons.n.sum())
    for reason, n in zip(reasons.levels, reasons.everyone.n.tolist(), strict=True):
        yield f"Rejected: {reason}", "share", ratio(n, records)
    median = _quantile(delays.levels, delays.everyone, 0.5)
    yield "Seconds from decision to arrival, median", "count", median
    yield "Seconds within which 95% came", "count", _quantile(delays.levels, delays.everyone, 0.95)


def _scores(counts: AlertCounts, when: When) -> _Rows:
    levels, scores = counts.of(when, Facet.SCORE).levels, counts.alerted(when, Facet.SCORE)
    for share in (0.05, 0.25, 0.5, 0.75, 0.95):
        yield f"Score at {share:.0%}", "number", _quantile(levels, scores, share)


def _reviews(counts: AlertCounts, when: When) -> _Rows:
    verdicts = counts.alerted_in(counts.of(when, Facet.REVIEW).onto(["0", "1"]))
    refused, granted, n = verdicts.at(0), verdicts.at(1), verdicts.total.n
    if n:
        yield "Reviews, a selected sample", "count", n
        yield "Overridden to favourable", "share", _shown(granted.unfavorable, n)
        yield "Overridden to unfavourable", "share", _shown(refused.favorable, n)

    reviewers = counts.of(when, Facet.REVIEWER).levels
    overrides = counts.alerted(when, Facet.REVIEWER)
    for place in np.argsort(-overrides.favorable)[:_LISTED]:
        yield f"Overrides by {reviewers[place]}", "share", _shown(*overrides.at(place))

    # A level of the ratings is the name of a sum, a space and a reviewer.
    ratings = counts.of(when, Facet.RATING).onto(SUMS, lambda level: level.split(" ")[0])
    sums = counts.alerted_in(ratings).n
    rated, x, y, xx, yy, xy = sums[:6].tolist()
    if rated:
        with np.errstate(all="ignore"):
            icc = paired_icc(*sums[:6])[0]
        yield "ICC(2,1)", "number", privacy.figure(float(icc), rated, float(icc_error(icc, rated)))
        offset = _mean(Moments(rated, y - x, xx + yy - 2 * xy))
        yield "Reviewer's rating minus the model's", "number", offset


def _errors(counts: AlertCounts, when: When) -> _Rows:
    truth = counts.of(when, Facet.TRUTH_DUE).onto(["0", "1"])
    for group in counts.pair:
        unmerited, merited = truth[group].at(0), truth[group].at(1)
        yield f"True positives of {group}", "share", _shown(*merited)
        yield f"False positives of {group}", "share", _shown(*unmerited)
        yield f"Base rate of {group}", "share", _shown(merited.n, merited.n + unmerited.n)


_BY_TOPIC = {
    Topic.SCORES: _scores,
    Topic.REVIEWS: _reviews,
    Topic.ERRORS: _errors,
    Topic.RECORDS: _faults,
    Topic.RATE: _outcomes,
    Topic.RELEASE: _versions,
    Topic.MEASURE: _means,
    Topic.OUTAGE: _silence,
}
"""Each yields the rows of one period."""
