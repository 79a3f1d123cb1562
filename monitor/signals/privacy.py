"""The filter through which figures leave the daemon, so that none tells of a single person.

`figures` is the whole rule, and the rest applies it to each kind of result. The names of rare
values are dealt with before anything is worked out: see `census`.
"""

from dataclasses import replace
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike

from monitor.counting.counts import FEWEST, RARE
from monitor.signals.report import Alert, Evidence, ModelReport, Reading, Report
from monitor.stats.arrays import Bools, Floats, defined
from monitor.stats.families import deviation

_GROUP = attrgetter("group")
_STEPS_AN_ERROR = 5
_DIGITS = np.array([1, 2, 5, 10])
_DIGIT_BOUNDS = np.sqrt(_DIGITS[:-1] * _DIGITS[1:])
_OF_COUNTS = ("group_decisions", "model_decisions", "group_share")
"""The measures of an alert that say only how many decisions there were."""


def are_few(people: ArrayLike) -> Bools:
    """Whether nothing but their number may be told of so many decisions."""
    few: Bools = np.less(people, FEWEST - 1e-9)  # sums of probabilities are not exact
    return few


def figures(values: ArrayLike, people: ArrayLike, error: ArrayLike | None = None) -> Floats:
    """The values as they may be shown, and NaN where they may not.

    `people` are the decisions behind each value, or behind its smaller side. For a mean, give its
    standard `error`: two exact means, one decision apart, would give that decision's number.
    """
    shown = np.asarray(values, float)
    if error is not None:
        shown = _rounded(shown, np.divide(error, _STEPS_AN_ERROR))
    return np.where(are_few(people), np.nan, shown)


def figure(value: float | None, people: float, error: float | None = None) -> float | None:
    """The same for one value."""
    return None if value is None else defined(float(figures(value, people, error)))


def with_means(evidence: Evidence, own: Floats, other: Floats) -> Evidence:
    """Given each side's count, sum and sum of squares."""
    mean, reference_mean = (
        figure(sums[1] / sums[0], sums[0], deviation(sums) / np.sqrt(sums[0]))
        for sums in (own, other)
    )
    return evidence._replace(mean=mean, reference_mean=reference_mean)


def publish(report: Report) -> Report:
    """The report that metrics, JSON and pages are made from."""
    return replace(report, models=list(map(_of_model, report.models)))


def of_alert(alert: Alert) -> Alert:
    return replace(alert, evidence=of_evidence(alert.evidence))


def of_evidence(evidence: Evidence) -> Evidence:
    """Its means were rounded when it was made, since it is stored without their error."""
    if evidence.measure in _OF_COUNTS:
        return evidence
    if are_few(evidence.n):
        evidence = evidence._replace(value=None, least_change=0, favorable=None)
    if evidence.reference_n is not None and are_few(evidence.reference_n):
        evidence = evidence._replace(value=None, least_change=0, reference_favorable=None)
    return evidence


def _of_model(report: ModelReport) -> ModelReport:
    return replace(
        report,
        readings={
            metric: list(map(of_reading, parts)) for metric, parts in report.readings.items()
        },
        firing=list(map(of_alert, report.firing)),
        missed=list(map(of_alert, report.missed)),
        present={name: of_evidence(evidence) for name, evidence in report.present.items()},
    )


def of_reading(reading: Reading) -> Reading:
    people = reading.people
    if people is None:
        return reading
    if RARE in map(_GROUP, reading.labels.keys):
        people = np.where([[key.group == RARE] for key in reading.labels.keys], 0, people)
    return Reading(reading.labels, figures(reading.figures, people, reading.error), people)


@np.errstate(all="ignore")
def _rounded(values: Floats, step: Floats) -> Floats:
    """To the nearest round step, such as 0.02 or 50, which one more decision seldom changes."""
    scale = 10.0 ** -np.floor(np.log10(step))
    digit = _DIGITS[_DIGIT_BOUNDS.searchsorted(step * scale)]
    rounded: Floats = np.rint(values * scale / digit) * digit / scale + 0.0  # never -0
    return np.where(step == 0, values, rounded)
