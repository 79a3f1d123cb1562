"""Figures that describe the scores but page nobody: quantiles, PSI and DI at other thresholds."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monitor.config.durations import format_duration
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Counts, Facet
from monitor.counting.thresholds import scale_of
from monitor.signals.baseline import Arrays, Baseline
from monitor.signals.gauge import Gauge
from monitor.signals.report import LABELS, Measure, Series
from monitor.signals.timeline import WHOLE, Key
from monitor.signals.view import View
from monitor.stats.arrays import Floats

DECILES = 10
QUANTILE = Measure("score_percentile", "The edge of the bin that holds it.", (*LABELS, "percent"))
PSI = Measure("score_psi", "The population stability index, over the baseline's deciles.")
AT_THRESHOLD = Measure(
    "disparate_impact_at_threshold", "DI if this were the threshold.", (*LABELS, "threshold")
)

_QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_NEIGHBOURS = np.array([-0.2, -0.1, 0, 0.1, 0.2])
"""Thresholds to show, as changes in the share of favourable decisions."""
_FRESH = 0.02
"""A window's bins are read again once it has moved, or its size has changed, by this much."""

Figure = tuple[Measure, tuple[str, ...], float]


class _Described(NamedTuple):
    time: float
    size: float
    series: list[tuple[Measure, Series]]


def decile_of(shared: Arrays, edges: Floats | float) -> np.typing.NDArray[np.intp]:
    below = shared["below"][shared["edges"].searchsorted(edges)]
    deciles: np.typing.NDArray[np.intp] = np.minimum(below * DECILES, DECILES - 1).astype(np.intp)
    return deciles


def describe_scores(view: View, gauge: Gauge) -> Iterator[tuple[Measure, Series]]:
    _, windows, baseline = view.look(gauge)
    now, sizes = float(windows.ends[-1]), view.shown(gauge, [WHOLE])[0, :, 0].tolist()
    for rung, size in zip(view.rungs(windows), sizes, strict=True):
        length = float(windows.lengths[rung])
        key = "scores", length, baseline is None
        old: _Described | None = view.kept.get(key)
        if not old or now - old.time > _FRESH * length or abs(size - old.size) > _FRESH * size:
            counts = view.history.counts(Facet.SCORE, windows.starts[-1, rung], now)
            figures = list(_figures(view, counts, baseline, format_duration(length)))
            old = view.kept[key] = _Described(now, size, list(_as_series(figures)))
        yield from old.series


def _as_series(figures: list[Figure]) -> Iterator[tuple[Measure, Series]]:
    for measure in (QUANTILE, PSI, AT_THRESHOLD):
        own = [figure for figure in figures if figure[0] is measure]
        values = np.array([value for _, _, value in own], float)
        yield measure, Series([labels for _, labels, _ in own], values, *[values * np.nan] * 2)


def _figures(
    view: View, counts: Counts, baseline: Baseline | None, window: str
) -> Iterator[Figure]:
    for number, grouping in enumerate(view.model.groupings):
        scores = Breakdown.of(counts, grouping.name)
        if not scores.n.any():
            continue
        scores = scores.onto(sorted(scores.levels, key=float))
        keys, n = [Key(grouping.name, group) for group in scores.groups], scores.n
        if number == 0:
            keys, n = [*keys, WHOLE], np.vstack([n, n.sum(0)])
        edges, reached = np.array(scores.levels, float), n.cumsum(1) / n.sum(1, keepdims=True)
        for share in _QUANTILES:
            values = np.where(n.any(1), edges[(reached >= share).argmax(1)], np.nan).tolist()
            for key, value in zip(keys, values, strict=True):
                yield QUANTILE, (*key, window, f"{share * 100:g}"), value
        if baseline:
            deciles = n @ np.eye(DECILES)[decile_of(baseline.shared, edges)]
            then = dict(zip(baseline.keys, baseline.fitted["deciles"].T, strict=True))
            for key, own in zip(keys, deciles, strict=True):
                if key in then and own.any():
                    yield PSI, (*key, window), _stability_index(own, then[key])
        yield from _at_thresholds(view, grouping.name, scores, window)


def _stability_index(now: Floats, then: Floats) -> float:
    used = (now + then) > 0
    first, second = ((own[used] + 0.5) / (own[used] + 0.5).sum() for own in (now, then))
    return float(((first - second) * np.log(first / second)).sum())


def _at_thresholds(view: View, attribute: str, scores: Breakdown, window: str) -> Iterator[Figure]:
    scale, reference = scale_of(view.model, scores), view.references.get(attribute)
    if scale is None or scale.live is None or reference not in scores.groups:
        return
    scores = scores.onto(scale.levels)
    everyone = scale.granted(scores.everyone)
    shares = everyone.favorable / everyone.n
    near = abs(shares - (shares[scale.live] + _NEIGHBOURS)[:, None]).argmin(1)
    near = np.unique([*near, scale.live])
    rates = scores.n.cumsum(1)[:, near] / scores.n.sum(1, keepdims=True)
    ratios = rates / rates[scores.groups.index(reference)]
    for group, own in zip(scores.groups, ratios.tolist(), strict=True):
        if group not in (reference, *NO_GROUP):
            for index, ratio in zip(near, own, strict=True):
                yield (
                    AT_THRESHOLD,
                    (attribute, group, window, f"{scale.thresholds[index]:g}"),
                    ratio,
                )
