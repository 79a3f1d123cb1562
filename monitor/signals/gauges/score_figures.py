"""Figures that describe the scores but page nobody: quantiles, PSI and DI at other thresholds."""

import zlib
from collections.abc import Iterator

import numpy as np

from monitor.config.durations import format_duration
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.thresholds import scale_of
from monitor.signals.judging.baseline import Arrays, Baseline
from monitor.signals.judging.gauge import Gauge
from monitor.signals.judging.view import View
from monitor.signals.report import LABELS, Labels, Metric, Series
from monitor.signals.series.cells import Cells
from monitor.signals.series.keys import WHOLE, Key, select
from monitor.stats.arrays import Floats, Places

DECILES = 10
QUANTILE = Metric("score_percentile", "The edge of the bin that holds it.", (*LABELS, "percent"))
PSI = Metric("score_psi", "The population stability index, over the baseline's deciles.")
AT_THRESHOLD = Metric(
    "disparate_impact_at_threshold", "DI if this were the threshold.", (*LABELS, "threshold")
)

_PERCENTS = (5, 25, 50, 75, 95)
_NEIGHBOURS = np.array([-0.2, -0.1, 0, 0.1, 0.2])
"""Thresholds to show, as changes in the share of favourable decisions."""
_FRESH = 0.05
"""A window's bins are read again once it has moved, or its size has changed, by this much."""

Figures = Iterator[tuple[Metric, Series]]


def decile_of(shared: Arrays, edges: Floats | float) -> Places:
    below = shared["below"][shared["edges"].searchsorted(edges)]
    deciles: Places = np.minimum(below * DECILES, DECILES - 1).astype(np.intp)
    return deciles


def describe_scores(view: View, gauge: Gauge) -> Figures:
    windows, baseline = view.look(gauge).windows, view.baselines.get(gauge.name)
    now, sizes = float(windows.ends[-1]), view.shown(gauge, [WHOLE])[0, :, 0].tolist()
    # Models take their turns at different times, or one evaluation would read all of their weeks.
    turn = zlib.crc32(view.model.name.encode()) / 2**32
    for rung, size in zip(view.rungs(windows).tolist(), sizes, strict=True):
        length, start = float(windows.lengths[rung]), float(windows.starts[-1, rung])

        def work(start: float = start, length: float = length) -> list[tuple[Metric, Series]]:
            cells = Cells.of(view.history.summed(Facet.SCORE, start, now))
            return list(_figures(view, cells, baseline, format_duration(length)))

        moved = (now / length / _FRESH + turn) // 1
        grown = (np.log1p(max(size, 0)) / _FRESH + turn) // 1
        yield from view.lasting.get(("scores", length), work, (baseline, moved, grown))


def _figures(view: View, cells: Cells, baseline: Baseline | None, window: str) -> Figures:
    order = np.array(cells.levels, float).argsort()
    levels, shape = [cells.levels[own] for own in order], (len(order), len(cells.keys))
    places = cells.level * len(cells.keys) + cells.key
    sums = [np.bincount(places, own, shape[0] * shape[1]) for own in (cells.favorable, cells.n)]
    tables = np.array(sums, float).reshape(2, *shape)[:, order]
    for number, grouping in enumerate(view.model.groupings):
        keys = tuple(sorted(key for key in cells.keys if key.attribute == grouping.name))
        own = select(tables, tuple(cells.keys), keys).swapaxes(1, 2)
        scores = Breakdown([key.group for key in keys], levels, *own)
        if not scores.n.any():
            continue
        sizes, edges = scores.n, np.array(levels, float)
        if number == 0:
            keys, sizes = (*keys, WHOLE), np.vstack([sizes, sizes.sum(0)])
        labels = Labels(keys, tuple((window, str(percent)) for percent in _PERCENTS))
        yield QUANTILE, Series(labels, _percentiles(sizes, edges).ravel())
        if baseline:
            deciles = sizes @ np.eye(DECILES)[decile_of(baseline.shared, edges)]
            then = select(baseline.fitted["deciles"], baseline.keys, keys, np.nan).T
            yield PSI, Series(Labels(keys, ((window,),)), _stability_index(deciles, then))
        yield from _at_thresholds(view, grouping.name, scores, window)


def _percentiles(sizes: Floats, edges: Floats) -> Floats:
    """From sizes shaped (series, bin), to (percent, series)."""
    reached = sizes.cumsum(1) / sizes.sum(1, keepdims=True)
    bins = (reached >= np.array(_PERCENTS)[:, None, None] / 100).argmax(2)
    return np.where(sizes.any(1), edges[bins], np.nan)


def _stability_index(now: Floats, then: Floats) -> Floats:
    """Of each row, over the deciles that hold anything."""
    used = (now + then) != 0
    first, second = ((own + 0.5) / ((own + 0.5) * used).sum(1)[:, None] for own in (now, then))
    index = ((first - second) * np.log(first / second) * used).sum(1)
    return np.where(now.any(1), index, np.nan)


def _at_thresholds(view: View, attribute: str, scores: Breakdown, window: str) -> Figures:
    scale, reference = scale_of(view.model, scores), view.references.get(attribute)
    if scale is None or scale.live is None or reference not in scores.groups:
        return
    scores = scores.onto(scale.levels)
    everyone = scale.granted(scores.everyone)
    shares = everyone.favorable / everyone.n
    near = abs(shares - (shares[scale.live] + _NEIGHBOURS)[:, None]).argmin(1)
    near = sorted({*near.tolist(), scale.live})
    rates = scores.n.cumsum(1)[:, near] / scores.n.sum(1, keepdims=True)
    ratios = rates / rates[scores.groups.index(reference)]
    rows = [row for row, own in enumerate(scores.groups) if own not in (reference, *NO_GROUP)]
    keys = tuple(Key(attribute, scores.groups[row]) for row in rows)
    others = tuple((window, f"{scale.thresholds[index]:g}") for index in near)
    yield AT_THRESHOLD, Series(Labels(keys, others), ratios[rows].T.ravel())
