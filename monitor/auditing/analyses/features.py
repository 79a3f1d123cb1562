"""Which features differ between a group and its reference, and how much of the gap goes with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.strata import mix_share
from monitor.auditing.sample import Feature, Sample
from monitor.config.model import intersect
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import UNKNOWN, Facet
from monitor.stats.arrays import Floats
from monitor.stats.rates import weighted_quantile
from monitor.stats.stratified import mantel_haenszel

_SLICES = 20
_RARE = 20
"""Values on fewer decisions are pooled: a column of ids would otherwise account for any gap."""
_VALUES_SHOWN = 5


@dataclass(frozen=True)
class Quartiles:
    """The mean is exact; quantiles are to three significant digits."""

    mean: float
    q25: float
    median: float
    q75: float


@dataclass(frozen=True)
class ValueShare:
    value: str
    group: float
    reference: float


@dataclass(frozen=True)
class FeatureGap:
    group: str
    feature: str
    gap_share: float | None
    """The share of the difference in rates that goes with this feature alone. Shares overlap."""
    adjusted_di: float | None
    """DI among decisions alike in this feature."""
    spread: Quartiles | None
    reference_spread: Quartiles | None
    shares: list[ValueShare]
    """The values whose shares differ most. Of a number, only the share that is missing."""


def rank_features(sample: Sample, comparisons: Sequence[Comparison]) -> list[FeatureGap]:
    """For each judged comparison of one attribute, the features that account for most first."""
    features = dict(sample.features)
    strata = sample.counts.get(Facet.STRATUM)
    if strata:
        features.setdefault(intersect(*sample.model.strata), Feature(strata))
    judged = [comparison for comparison in comparisons if comparison.judged]
    gaps = [gap for name, feature in features.items() for gap in _gaps(name, feature, judged)]
    place = {comparison.group: index for index, comparison in enumerate(judged)}
    return sorted(gaps, key=lambda gap: (place[gap.group], -(gap.gap_share or 0), gap.feature))


def _gaps(name: str, feature: Feature, judged: Sequence[Comparison]) -> Iterator[FeatureGap]:
    if not judged:
        return
    counts = Breakdown.of(feature.counts, judged[0].attribute)
    sums = None if feature.sums is None else Breakdown.of(feature.sums, judged[0].attribute)
    values = np.array(
        [np.nan if sums is None or level == UNKNOWN else float(level) for level in counts.levels]
    )
    for comparison in judged:
        sides = comparison.group, comparison.reference or ""
        group, reference = (counts[side] for side in sides)
        slices = _slices(values, group.n + reference.n)
        sliced = [side.summed(slices) for side in (group, reference)]
        spreads = [_spread(values, counts[s].n, sums[s].n.sum()) if sums else None for s in sides]
        shares = [
            ValueShare(level, float(mine / group.n.sum()), float(theirs / reference.n.sum()))
            for level, value, mine, theirs in zip(
                counts.levels, values, group.n, reference.n, strict=True
            )
            if np.isnan(value) and mine + theirs
        ]
        shares.sort(key=lambda share: (-round(abs(share.group - share.reference), 9), -share.group))
        yield FeatureGap(
            comparison.group,
            name,
            mix_share(*sliced) if comparison.differs else None,
            mantel_haenszel(*sliced).di,
            spreads[0],
            spreads[1],
            shares[:_VALUES_SHOWN],
        )


def _slices(values: Floats, n: Floats) -> np.ndarray:
    """The slice of each level: numbers in parts of equal size, and other values each its own."""
    slices = np.where(n < _RARE, _SLICES, _SLICES + 1 + np.arange(len(n)))
    order = np.argsort(values)[: np.isfinite(values).sum()]
    total = n[order].sum()
    if total:
        parts = np.clip(total // _RARE, 1, _SLICES)
        middles = (np.cumsum(n[order]) - n[order] / 2) / total
        slices[order] = np.minimum(middles * parts, parts - 1)
    return slices


def _spread(values: Floats, n: Floats, total: float) -> Quartiles | None:
    known = np.isfinite(values)
    if not n[known].any():
        return None
    quartiles = (weighted_quantile(values[known], n[known], share) for share in (0.25, 0.5, 0.75))
    return Quartiles(float(total / n[known].sum()), *quartiles)
