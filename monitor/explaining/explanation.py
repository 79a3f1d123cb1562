"""An alert's figures before and during the change, and its causes, the likeliest first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from monitor.config.durations import HOUR, Span
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counts import RARE, UNKNOWN, Facet
from monitor.counting.decisions import SUMS
from monitor.errors import InputError
from monitor.explaining.alert_counts import AlertCounts, When, shown_di, shown_rate
from monitor.explaining.arrival_causes import clock, influx, lost_records, missing_groups, outage
from monitor.explaining.cause import Cause
from monitor.explaining.input_causes import changed_features, mix_and_rates, standing_mix
from monitor.explaining.model_causes import (
    chance,
    is_standing,
    model_version,
    outcome_definition,
    sample_size,
    standing_gap,
    threshold,
    versions_side_by_side,
)
from monitor.signals import privacy
from monitor.signals.report import Alert
from monitor.signals.stored import load_alert
from monitor.signals.table import Topic, signal_named
from monitor.stats.means import Moments
from monitor.stats.paired import icc_error, paired_icc
from monitor.stats.rates import Rate, Rates, difference, ratio, weighted_quantile
from monitor.store.store import Store

FigureUnit = Literal["count", "share", "number"]
_Rows = Iterator[tuple[str, FigureUnit, float | None]]
_LISTED = 8

_BUSINESS = Cause(
    cause="business",
    title="What is left to ask the business",
    weight=0.35,
    finding="Did a campaign, a channel, a policy rule, a data supplier or the choice of cases for"
    " review change then? Was the change intended, and who approved it?",
)
_OTHER_SETTINGS = (
    "The present settings do not read the counts that raised this alert. To see its causes, run"
    " `fairmon explain` with the settings of that time."
)
_NOT_OF_OUTCOMES = (Topic.VOLUME, Topic.MIX, Topic.MEASURE)
"""What counts as favourable has no bearing on these."""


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
    for group in counts.of(when).groups[:_LISTED]:
        yield f"{_rate_name(counts)} of {group}", "share", _shown(*counts.rate(when, group))
    values = counts.of(when, Facet.OUTCOME)
    n = values.everyone.n
    for place in np.argsort(-n)[:_LISTED]:
        of_all = ", in the whole model" if counts.alert.evidence.stratum else ""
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


@dataclass(frozen=True)
class Explanation:
    alert: Alert
    before: Span
    during: Span
    figures: list[Figure]
    causes: list[Cause]
    """The likeliest first. There is always one."""

    @property
    def likeliest(self) -> Cause | None:
        """None if the counts show no clear cause."""
        return self.causes[0] if self.causes[0].is_likely else None


def explain(settings: Settings, store: Store, alert_id: str, now: float) -> Explanation:
    found = load_alert(store, alert_id)
    if found is None:
        raise InputError(f"no incident has the id '{alert_id}'")
    alert, ledger = found
    about = _with_stratum_apart(alert)
    model = next((model for model in settings.models if model.name == alert.model), None)
    if model is None or store.ledger_of(model) != ledger:
        return unexplained(alert, now, _OTHER_SETTINGS)
    if about.attribute and about.attribute not in [each.name for each in model.groupings]:
        return unexplained(alert, now, _OTHER_SETTINGS)
    counts = AlertCounts(store, model, about, now)
    other_models = [other for other in settings.models if other is not model]
    return Explanation(
        alert=alert,
        before=counts.periods["before"],
        during=counts.periods["during"],
        figures=figures_of(counts),
        causes=sorted(_causes(counts, other_models), key=_rank),
    )


def unexplained(alert: Alert, now: float, why: str) -> Explanation:
    """Stands in for the explanation of an alert whose counts cannot be read."""
    return Explanation(
        alert=alert,
        before=(alert.onset, alert.onset),
        during=(alert.onset, alert.end or now),
        figures=[],
        causes=[Cause("period", "Its counts cannot be read", None, why)],
    )


def _with_stratum_apart(alert: Alert) -> Alert:
    """An alert of `outcome_rate` names its stratum where other alerts name their group."""
    if signal_named(alert.signal).topic is not Topic.RATE or not alert.attribute:
        return alert
    evidence = alert.evidence._replace(stratum=f"{alert.attribute} = {alert.group}")
    return replace(alert, attribute="", group="", evidence=evidence)


def _rank(cause: Cause) -> tuple[bool, float]:
    """By weight. What the counts cannot tell comes last."""
    return cause.weight is None, -(cause.weight or 0)


def _causes(counts: AlertCounts, other_models: list[Model]) -> list[Cause]:
    topic = counts.topic
    if is_standing(counts):
        gap, size = standing_gap(counts), sample_size(counts)
        return [gap, standing_mix(counts), size]
    causes = [lost_records(counts), *clock(counts)]
    if topic is Topic.OUTAGE:
        return [*causes, outage(counts, other_models)]
    if topic is Topic.RECORDS:
        return [*causes, model_version(counts)]
    causes += [missing_groups(counts), model_version(counts), _BUSINESS]
    if counts.group == RARE or privacy.are_few(counts.alerted("during").total.n):
        return causes  # The rest would tell the outcomes or inputs of a few people.
    of_strata = mix_and_rates(counts)
    mix_changed = any(cause.cause == "mix" and cause.is_likely for cause in of_strata)
    causes += [*changed_features(counts, mix_changed), *of_strata]
    if counts.model.outcome and topic not in _NOT_OF_OUTCOMES:
        causes += [outcome_definition(counts), threshold(counts)]
    if topic is Topic.MIX:
        causes.append(influx(counts))
    if counts.is_whole_di:
        causes += [sample_size(counts), chance(counts)]
    return causes
