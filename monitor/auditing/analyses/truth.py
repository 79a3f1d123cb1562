"""Decisions against true outcomes, by group. "Positive" is the favourable decision."""

from dataclasses import dataclass

import numpy as np

from monitor.auditing.sample import SCORE_TRUTH, Sample
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Facet
from monitor.stats.intervals import Interval, Z, difference_interval, rate_limit
from monitor.stats.rates import Rate, Rates, difference, ratio, whole

_CALIBRATION_BANDS = 10


@dataclass(frozen=True)
class PointsGap:
    """A group's rate minus the reference's."""

    value: float | None
    ci: Interval | None


@dataclass(frozen=True)
class CalibrationBand:
    first_bin: float
    last_bin: float
    score: float
    """The mean of the bins' edges."""
    n: float
    merited: float
    """The share whose true outcome merited a favourable decision."""
    ci: Interval


@dataclass(frozen=True)
class ErrorRates:
    group: str
    n: float
    """The decisions whose true outcome is known."""
    base_rate: float | None
    true_positive_rate: float | None
    false_negative_rate: float | None
    false_positive_rate: float | None
    precision: float | None
    accuracy: float | None
    equal_opportunity: PointsGap | None
    """In the true-positive rate. This and the other gaps are None for the reference."""
    false_positive_gap: PointsGap | None
    equalized_odds: float | None
    """The larger of those two gaps."""
    predictive_parity: PointsGap | None
    """In precision."""
    calibration: list[CalibrationBand]


def error_rates(sample: Sample, attribute: str, reference: str, seed: int) -> list[ErrorRates]:
    if not sample.model.truth:
        return []
    truth = sample.breakdown(Facet.TRUTH, attribute).onto(["0", "1"])
    calibration = _calibration(sample.breakdown(SCORE_TRUTH, attribute))
    of_reference = _rates(truth[reference])
    rows = []
    for group in sorted(truth.groups, key=lambda group: group != reference):
        merited, unmerited, granted = _rates(truth[group])
        opportunity, false_positive, parity = (
            None if group == reference else _gap(mine, theirs, seed)
            for mine, theirs in zip((merited, unmerited, granted), of_reference, strict=True)
        )
        gaps = [abs(g.value) for g in (opportunity, false_positive) if g and g.value is not None]
        n = whole(merited.n + unmerited.n)
        rows.append(
            ErrorRates(
                group=group,
                n=n,
                base_rate=ratio(merited.n, n),
                true_positive_rate=merited.value,
                false_negative_rate=ratio(merited.unfavorable, merited.n),
                false_positive_rate=unmerited.value,
                precision=granted.value,
                accuracy=ratio(merited.favorable + unmerited.unfavorable, n),
                equal_opportunity=opportunity,
                false_positive_gap=false_positive,
                equalized_odds=max(gaps) if len(gaps) == 2 else None,
                predictive_parity=parity,
                calibration=calibration.get(group, []),
            )
        )
    return rows


def by_truth(scored: Breakdown, levels: list[str]) -> tuple[Breakdown, Breakdown]:
    """The counts by score of those who merited a favourable decision, and of those who did not."""
    return (
        scored.onto([f"{level} 1" for level in levels]),
        scored.onto([f"{level} 0" for level in levels]),
    )


def _gap(group: Rate, reference: Rate, seed: int) -> PointsGap:
    return PointsGap(
        difference(group.value, reference.value), difference_interval(group, reference, seed)
    )


def _rates(counts: Rates) -> tuple[Rate, Rate, Rate]:
    """Granted of the merited, granted of the unmerited, and merited of the granted."""
    unmerited, merited = counts.at(0), counts.at(1)
    return merited, unmerited, Rate(merited.favorable, merited.favorable + unmerited.favorable)


def _calibration(scored: Breakdown) -> dict[str, list[CalibrationBand]]:
    """Each group's curve, in bands of score that are the same for all groups."""
    levels = sorted({level.split()[0] for level in scored.levels}, key=float)
    edges = np.array(levels, float)
    merited, unmerited = by_truth(scored, levels)
    everyone = merited.everyone.n + unmerited.everyone.n
    band = np.arange(len(levels))
    if len(levels) > 2 * _CALIBRATION_BANDS:
        middles = (np.cumsum(everyone) - everyone / 2) / everyone.sum()
        band = (middles * _CALIBRATION_BANDS).astype(np.intp)
    curves = {}
    for group in scored.groups:
        n = merited[group].n + unmerited[group].n
        rates = Rates(merited[group].n, n).summed(band)
        scores = np.bincount(band, n * edges)
        low, high = rate_limit(rates, -Z), rate_limit(rates, Z)
        curves[group] = [
            CalibrationBand(
                first_bin=float(edges[band == index][0]),
                last_bin=float(edges[band == index][-1]),
                score=float(scores[index] / rates.n[index]),
                n=whole(rates.n[index]),
                merited=float(rates.favorable[index] / rates.n[index]),
                ci=(float(low[index]), float(high[index])),
            )
            for index in np.flatnonzero(rates.n)
        ]
    return curves
