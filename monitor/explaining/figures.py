"""What the incident's signal measures, before the change and since."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from monitor.config.durations import HOUR
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.ratings import SUMS
from monitor.explaining.case import Case, When
from monitor.explaining.of_model import versions_side_by_side
from monitor.signals.report import SMALLEST_SHOWN
from monitor.stats.paired import paired_icc
from monitor.stats.rates import Rate, Rates, difference, disparate_impact, ratio, weighted_quantile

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
    signal = case.incident.signal
    measure = _BY_SIGNAL.get(signal, _rates if signal.startswith("di_") else _volumes)
    before = {(name, unit): value for name, unit, value in measure(case, "before")}
    during = {(name, unit): value for name, unit, value in measure(case, "during")}
    return [Figure(*key, before.get(key), during.get(key)) for key in during | before]


def _shown(rate: Rate) -> float | None:
    return rate.value if rate.n >= SMALLEST_SHOWN else None


def _rate_name(case: Case) -> str:
    return f"Rate of '{case.step}' or better" if case.step else "Favourable rate"


def _rates(case: Case, when: When) -> Found:
    rates, stratum = case.rates(when), case.incident.evidence.stratum
    where = f" in {stratum}" if stratum else ""
    yield f"DI{where}", "number", ratio(*map(_shown, rates))
    for group, rate in zip(case.pair or (), rates, strict=False):
        yield f"{_rate_name(case)} of {group}{where}", "share", _shown(rate)
        yield f"Decisions for {group}{where}", "count", rate.n


def _outcomes(case: Case, when: When) -> Found:
    yield _rate_name(case), "share", _shown(case.rate(when, None))
    yield "Decisions", "count", case.rate(when, None).n
    values = case.counts(when, Facet.OUTCOME)
    n = values.everyone.n
    for place in np.argsort(-n)[:_LISTED]:
        yield f"Share of '{values.levels[place]}'", "share", _shown(Rate(n[place], n.sum()))


def _versions(case: Case, when: When) -> Found:
    """Versions are compared on the period that they share, so there is no before."""
    if when == "during":
        for version, (group, reference) in versions_side_by_side(case).items():
            yield f"DI under {version}", "number", disparate_impact(group, reference)
            yield f"Favourable rate under {version}", "share", group.value
            yield f"Decisions under {version}", "count", group.n


def _means(case: Case, when: When) -> Found:
    field = case.incident.evidence.detail or ""
    counts, means = case.counts(when, Facet.measure(field)), []
    known = np.array(counts.levels) != UNKNOWN
    for group in case.pair or ():
        n = counts[group].n
        total = float(counts.sum[counts.groups.index(group)].sum()) if n.any() else 0
        means.append(_shown(Rate(total, n[known].sum())))
        yield f"Mean {field} of {group}", "number", means[-1]
        yield f"Decisions for {group}", "count", float(n.sum())
        yield f"Without {field}, of {group}", "share", _shown(Rate(n[~known].sum(), n.sum()))
    if means:
        yield f"Gap in {field}", "number", difference(*means)


def _silence(case: Case, when: When) -> Found:
    start, end = case.spans[when]
    for name, facet in (("Decisions", Facet.TOTAL), ("Rejected records", Facet.REJECTED)):
        yield (
            f"{name} an hour",
            "count",
            ratio(HOUR * float(case.counts(when, facet).n.sum()), end - start),
        )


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
    yield (
        "Seconds from decision to arrival, median",
        "count",
        _quantile(delays.levels, delays.everyone, 0.5),
    )
    yield "Seconds within which 95% came", "count", _quantile(delays.levels, delays.everyone, 0.95)


def _scores(case: Case, when: When) -> Found:
    scores = case.counts(when, Facet.SCORE)
    for share in (0.05, 0.25, 0.5, 0.75, 0.95):
        yield (
            f"Score at {share:.0%}",
            "number",
            _quantile(scores.levels, case.subject(scores), share),
        )


def _reviews(case: Case, when: When) -> Found:
    verdicts = case.subject(case.counts(when, Facet.REVIEW).onto(["0", "1"]))
    refused, granted, n = verdicts.at(0), verdicts.at(1), verdicts.total.n
    if n >= SMALLEST_SHOWN:
        yield "Reviews, a selected sample", "count", n
        yield "Overridden to favourable", "share", granted.unfavorable / n
        yield "Overridden to unfavourable", "share", refused.favorable / n
    reviewers = case.counts(when, Facet.REVIEWER)
    overrides = case.subject(reviewers)
    for place in np.argsort(-overrides.favorable)[:_LISTED]:
        yield f"Overrides by {reviewers.levels[place]}", "share", _shown(overrides.at(place))
    sums = case.subject(
        case.counts(when, Facet.RATING).onto(SUMS, lambda level: level.split(" ")[0])
    ).n
    if sums[0] >= SMALLEST_SHOWN:
        with np.errstate(all="ignore"):
            yield "ICC(2,1)", "number", float(paired_icc(*sums[:6])[0])
        yield "Reviewer's rating minus the model's", "number", float((sums[2] - sums[1]) / sums[0])


def _errors(case: Case, when: When) -> Found:
    truth = case.counts(when, Facet.TRUTH_DUE).onto(["0", "1"])
    for group in case.pair or ():
        yield f"True positives of {group}", "share", _shown(truth[group].at(1))
        yield f"False positives of {group}", "share", _shown(truth[group].at(0))
        yield (
            f"Base rate of {group}",
            "share",
            _shown(Rate(truth[group].at(1).n, truth[group].total.n)),
        )


def _quantile(levels: list[str], rates: Rates, share: float) -> float | None:
    if rates.n.sum() < SMALLEST_SHOWN:
        return None
    return weighted_quantile(np.array(levels, float), rates.n, share)


_BY_SIGNAL = {
    "score_drift": _scores,
    "review_agreement": _reviews,
    "error_rate_gap": _errors,
    "data_quality": _faults,
    "outcome_rate": _outcomes,
    "version_gap": _versions,
    "measure_gap": _means,
    "no_data": _silence,
}
