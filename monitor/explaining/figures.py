"""What the incident's own signal measures, in the baseline and during the incident."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.config.durations import HOUR
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Facet
from monitor.counting.extracting.ratings import SUMS
from monitor.explaining.case import Case, When
from monitor.stats.paired import paired_icc
from monitor.stats.rates import Rates, disparate_impact, ratio, weighted_quantile

Unit = Literal["count", "share", "number"]
Found = Iterator[tuple[str, Unit, float | None]]
_LISTED = 8


@dataclass(frozen=True)
class Figure:
    name: str
    unit: Unit
    before: float | None
    during: float | None


def figures(case: Case) -> list[Figure]:
    measure = _BY_SIGNAL.get(case.incident.signal, _rates if case.of_di else _volumes)
    before = {(name, unit): value for name, unit, value in measure(case, "before")}
    during = {(name, unit): value for name, unit, value in measure(case, "during")}
    return [Figure(*key, before.get(key), during.get(key)) for key in during | before]


def _rates(case: Case, when: When) -> Found:
    rates = case.rates(when)
    yield "DI", "number", disparate_impact(*rates)
    for group, rate in zip(case.pair or (), rates, strict=False):
        yield f"Favourable rate of {group}", "share", rate.value
        yield f"Decisions for {group}", "count", rate.n


def _volumes(case: Case, when: When) -> Found:
    counts, (start, end) = case.counts(when), case.spans[when]
    total = float(counts.n.sum())
    yield "Decisions an hour", "count", ratio(total * HOUR, end - start)
    alerted = [case.incident.group] if case.incident.attribute else []
    for group in dict.fromkeys([*alerted, *counts.groups[:_LISTED]]):
        yield f"Share of {group}", "share", ratio(counts[group].total.n, total)


def _faults(case: Case, when: When) -> Found:
    reasons, delays = case.counts(when, Facet.REJECTED), case.counts(when, Facet.DELAY)
    records = float(case.counts(when).n.sum() + reasons.n.sum())
    for reason, n in zip(reasons.levels, reasons.everyone.n.tolist(), strict=True):
        yield f"Rejected: {reason}", "share", ratio(n, records)
    yield "Seconds within which 95% came", "count", _quantile(delays.levels, delays.everyone, 0.95)


def _scores(case: Case, when: When) -> Found:
    scores = case.counts(when, Facet.SCORE)
    for share in (0.05, 0.25, 0.5, 0.75, 0.95):
        yield (
            f"Score at {share:.0%}",
            "number",
            _quantile(scores.levels, _subject(case, scores), share),
        )


def _reviews(case: Case, when: When) -> Found:
    verdicts = _subject(case, case.counts(when, Facet.REVIEW).onto(["0", "1"]))
    refused, granted, n = verdicts.at(0), verdicts.at(1), verdicts.total.n
    if n:
        yield "Reviews, a selected sample", "count", n
        yield "Overridden to favourable", "share", granted.unfavorable / n
        yield "Overridden to unfavourable", "share", refused.favorable / n
    reviewers = case.counts(when, Facet.REVIEWER)
    own = _subject(case, reviewers)
    for place in np.argsort(-own.favorable)[:_LISTED]:
        yield f"Overrides by {reviewers.levels[place]}", "share", own.at(place).value
    sums = _subject(
        case, case.counts(when, Facet.RATING).onto(SUMS, lambda level: level.split(" ")[0])
    ).n
    if sums[0]:
        with np.errstate(all="ignore"):
            yield "ICC(2,1)", "number", float(paired_icc(*sums[:6])[0])
        yield "Reviewer's rating minus the model's", "number", float((sums[2] - sums[1]) / sums[0])


def _errors(case: Case, when: When) -> Found:
    truth = case.counts(when, Facet.TRUTH_DUE).onto(["0", "1"])
    for group in case.pair or ():
        yield f"True positives of {group}", "share", truth[group].at(1).value
        yield f"False positives of {group}", "share", truth[group].at(0).value
        yield f"Base rate of {group}", "share", ratio(truth[group].at(1).n, truth[group].total.n)


def _subject(case: Case, counts: Breakdown) -> Rates:
    return counts[case.incident.group] if case.incident.attribute else counts.everyone


def _quantile(levels: list[str], rates: Rates, share: float) -> float | None:
    if not rates.n.any():
        return None
    return weighted_quantile(np.array(levels, float), rates.n, share)


_BY_SIGNAL = {
    "score_drift": _scores,
    "review_agreement": _reviews,
    "error_rate_gap": _errors,
    "data_quality": _faults,
}
