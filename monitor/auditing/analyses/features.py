"""Which features differ between a group and its reference, and how much of the gap goes with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.strata import mix_share
from monitor.auditing.sample import Sample, sum_of
from monitor.config.model import intersect
from monitor.counting.counts import NO_GROUP, Facet
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.rates import weighted_quantiles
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
    facets = {name: Facet.feature(name) for name in sample.features}
    if (strata := sample.counts.get(Facet.STRATUM)) and len(strata.n):
        # The strata together are one more feature.
        facets.setdefault(intersect(*sample.model.strata), Facet.STRATUM)
    judged = [comparison for comparison in comparisons if comparison.judged]
    gaps = [gap for name in facets if judged for gap in _gaps(sample, name, facets[name], judged)]
    place = {comparison.group: index for index, comparison in enumerate(judged)}
    return sorted(gaps, key=lambda gap: (place[gap.group], -(gap.gap_share or 0), gap.feature))


def _gaps(
    sample: Sample, name: str, facet: Facet, judged: Sequence[Comparison]
) -> Iterator[FeatureGap]:
    counts = sample.breakdown(facet, judged[0].attribute)
    values = np.full(len(counts.levels), np.nan)
    if sum_of(name) in sample.counts:
        values[:] = [np.nan if level in NO_GROUP else float(level) for level in counts.levels]
    is_number = np.isfinite(values)

    def spread(group: str) -> Quartiles | None:
        n = counts[group].n[is_number]
        if not n.any():
            return None
        q25, median, q75 = weighted_quantiles(values[is_number], n, (0.25, 0.5, 0.75))
        total = sample.breakdown(sum_of(name), judged[0].attribute)[group].n.sum()
        return Quartiles(float(total / n.sum()), q25, median, q75)

    reference_name = judged[0].reference or ""
    reference, reference_spread = counts[reference_name], spread(reference_name)
    for comparison in judged:
        group = counts[comparison.group]
        slices = _slices(values, group.n + reference.n)
        mine, theirs = group.summed(slices), reference.summed(slices)
        yield FeatureGap(
            group=comparison.group,
            feature=name,
            gap_share=mix_share(mine, theirs) if comparison.differs else None,
            adjusted_di=mantel_haenszel(mine, theirs).di,
            spread=spread(comparison.group),
            reference_spread=reference_spread,
            shares=_most_different(counts.levels, ~is_number, group.n, reference.n),
        )


def _most_different(
    levels: list[str], wanted: Bools, n: Floats, reference_n: Floats
) -> list[ValueShare]:
    """Of the wanted levels, those whose share differs most between the two sides."""
    found = np.flatnonzero(wanted & (n + reference_n != 0))
    mine, theirs = n[found] / n.sum(), reference_n[found] / reference_n.sum()
    order = np.lexsort((-mine, -np.abs(mine - theirs).round(9)))[:_VALUES_SHOWN]
    return [ValueShare(levels[found[at]], float(mine[at]), float(theirs[at])) for at in order]


def _slices(values: Floats, n: Floats) -> Places:
    """The slice of each level: numbers in parts of equal size, and other values each its own."""
    slices = np.where(n < _RARE, _SLICES, _SLICES + 1 + np.arange(len(n)))
    order = np.argsort(values)[: np.isfinite(values).sum()]
    total = n[order].sum()
    if total:
        parts = np.clip(total // _RARE, 1, _SLICES)
        middles = (np.cumsum(n[order]) - n[order] / 2) / total
        slices[order] = np.minimum(middles * parts, parts - 1)
    return slices
