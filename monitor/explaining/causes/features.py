"""Causes in the model's inputs: a feature that went missing, got stuck or moved."""

import math
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.config.durations import DAY
from monitor.counting.bins import bins_of
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import UNKNOWN, Facet
from monitor.explaining.alert_counts import AlertCounts
from monitor.explaining.cause import SURE, Cause, rises
from monitor.explaining.change_points import by_time, start_of_rise
from monitor.signals import privacy
from monitor.stats.arrays import Bools, Floats
from monitor.stats.rates import Rates

_LEAST_MOVE = 0.05
"""The share of decisions whose value must have changed."""
_LARGE_MOVE = 0.2
"""Smaller moves come with the time of day, so they weigh less unless they are a break."""
_NEW = 4
"""Values that have become this many times as common are a break, and not other applicants."""
_LISTED = 3

_Histogram = Floats
"""One feature's `n`, `sum` and `squares` in one period, with a column for each level."""


class _Summary(NamedTuple):
    n: float
    mean: float
    variance: float

    @classmethod
    def of(cls, histogram: _Histogram, bins: Bools) -> "_Summary":
        n, total, squares = (float(term[bins].sum()) for term in histogram)
        return cls(n, total / n, max(squares / n - (total / n) ** 2, 0)) if n else cls(0, 0, 0)

    @property
    def shown_mean(self) -> float | None:
        return privacy.figure(self.mean, self.n, math.sqrt(self.variance / max(self.n, 1)))


class _Move(NamedTuple):
    field: str
    size: float
    """About the share of decisions whose value changed, less half of that in the other groups."""
    is_break: bool
    levels: list[str]
    is_bin: Bools
    """Which levels are bins of a number. The others are categories, or `unknown`."""
    gained: Bools
    """Which levels became commoner beyond doubt."""
    before: _Histogram
    during: _Histogram


def changed_features(counts: AlertCounts, mix_changed: bool) -> list[Cause]:
    """A cause for each of the features that changed most. Other applicants move features too."""
    title, fields = "A changed feature", counts.model.features
    cause = partial(Cause, "feature", title)
    if not fields:
        return [cause(None, "List the model's inputs as `features` to see this.")]
    comparable = [field for field in fields if _has_enough(counts, field)]
    if not comparable:
        return [cause(None, "A period has too few decisions with features.")]
    found = [_move(counts, field) for field in comparable]
    moves = sorted(filter(None, found), key=lambda move: (not move.is_break, -move.size))
    if not moves:
        return [cause(0, "No feature went missing or moved beyond chance.")]

    top, *others = moves
    if top.is_break:
        top_weight = 0.98
    else:
        stands_alone = not mix_changed and all(top.size > 2 * move.size for move in others)
        top_weight = (0.9 if stands_alone else 0.6) * min(top.size / _LARGE_MOVE, 1)
    return [
        Cause(
            cause="feature",
            title="A broken feature" if move.is_break else title,
            weight=top_weight if move is top else 0.7 * top_weight * min(move.size / top.size, 1),
            finding=_finding(counts, move),
            field=move.field,
        )
        for move in moves[:_LISTED]
    ]


def _has_enough(counts: AlertCounts, field: str) -> bool:
    """A feature that was added to the settings lately has no earlier counts."""
    before = counts.alerted("before_sample", Facet.feature(field))
    during = counts.alerted("during_sample", Facet.feature(field))
    return not privacy.are_few(min(before.total.n, during.total.n))


def _move(counts: AlertCounts, field: str) -> _Move | None:
    facet = Facet.feature(field)
    before, during = counts.both(facet, "before_sample", "during_sample")
    levels, bins = during.levels, set(bins_of(counts.model, facet).labels)
    edges = np.array([float(level) if level in bins else np.nan for level in levels])
    group_before, others_before = _split(before, counts.group)
    group_during, others_during = _split(during, counts.group)
    size, gained = _distance(group_before, group_during, edges)
    if size < _LEAST_MOVE:
        return None
    size_in_others, _ = _distance(others_before, others_during, edges)
    was, share = (n[gained].sum() / n.sum() for n in (group_before[0], group_during[0]))
    return _Move(
        field=field,
        size=size - min(size_in_others, size) / 2,
        is_break=share > _NEW * was or UNKNOWN in np.array(levels)[gained],
        levels=levels,
        is_bin=~np.isnan(edges),
        gained=gained,
        before=group_before,
        during=group_during,
    )


def _split(counts: Breakdown, group: str | None) -> tuple[_Histogram, _Histogram]:
    """The values of the group, or of everyone if there is none, and those of the rest."""
    chosen = np.array([group in (None, name) for name in counts.groups], bool)
    terms = np.array([counts.n, counts.sum, counts.squares])
    return terms[:, chosen].sum(axis=1), terms[:, ~chosen].sum(axis=1)


def _distance(before: _Histogram, during: _Histogram, edges: Floats) -> tuple[float, Bools]:
    """The share of decisions that surely moved, and the levels that they moved to.

    `edges` has each level's number, or NaN for a level that is no bin.
    """
    size, gained = 0.0, np.zeros(len(edges), bool)
    if not before[0].any() or not during[0].any():
        return size, gained
    # Each level, then all numbers beyond each bin, since a shift spreads over many thin bins.
    is_bin = ~np.isnan(edges)
    cuts = edges[is_bin, None]
    candidates = np.vstack([np.eye(len(edges), dtype=bool), edges >= cuts, edges <= cuts])
    then, now = (Rates(candidates @ n, n.sum(keepdims=True)) for n in (before[0], during[0]))
    # A few odd values in a small sample count for nothing.
    sureness = np.where(privacy.are_few(now.favorable), 0, rises(then, now))
    if sureness.max() > SURE:
        gains, top = now.favorable / now.n - then.favorable / then.n, sureness.argmax()
        size, gained = float(gains[top]), candidates[top]
    return max(size, _shift(_Summary.of(before, is_bin), _Summary.of(during, is_bin))), gained


def _shift(then: _Summary, now: _Summary) -> float:
    """A sure move of the mean, which bins may hide, as the share of a bell curve that moved."""
    if privacy.are_few(min(then.n, now.n)) or not then.variance:
        return 0
    moved = abs(now.mean - then.mean)
    error = math.sqrt(then.variance / then.n + max(then.variance, now.variance) / now.n)
    return math.erf(moved / math.sqrt(8 * then.variance)) if moved >= SURE * error else 0


def _finding(counts: AlertCounts, move: _Move) -> str:
    whom = "all decisions" if counts.group is None else "this group"
    gained = [level for level, chosen in zip(move.levels, move.gained, strict=True) if chosen]
    old_mean = _Summary.of(move.before, move.is_bin).shown_mean
    new_mean = _Summary.of(move.during, move.is_bin).shown_mean
    if not gained:
        since = _clock(counts.periods["during"][0], counts.now)
        return (
            f"The mean of {move.field} for {whom} has been {new_mean:,.6g} since {since},"
            f" and was {old_mean:,.6g}."
        )
    start, was, share = _since(counts, move.field, gained)
    how = f"for {share:.0%} of {whom} since {_clock(start, counts.now)}, against {was:.0%} before."
    if not move.is_bin[move.gained].any():
        value = "missing" if gained == [UNKNOWN] else f"'{gained[0]}'"
        return f"{move.field} has been {value} {how}"
    told = f"{move.field} has been {_numbers_gained(counts, move, gained)} {how}"
    if old_mean is None or new_mean is None:
        return told
    return f"{told} Its mean went from {_figure(old_mean)} to {_figure(new_mean)}."


def _numbers_gained(counts: AlertCounts, move: _Move, gained: list[str]) -> str:
    """The one number that the feature is stuck at, or else the range of the bins."""
    values = _Summary.of(move.during, move.gained)
    if values.variance <= 1e-9 * values.mean**2:
        return _figure(values.mean)
    lows, highs = bins_of(counts.model, Facet.feature(move.field)).bounds(gained)
    return f"between {_figure(lows.min())} and {_figure(highs.max())}"


def _since(counts: AlertCounts, field: str, gained: list[str]) -> tuple[float, float, float]:
    """When these levels became commoner, and their share before and since."""
    span = counts.periods["before_sample"][0], counts.periods["during"][1]
    rows = counts.read(Facet.feature(field), span)
    in_gained = rows.n * np.isin(rows.levels, gained)[rows.level]
    times, shares = by_time(rows._replace(favorable=in_gained), counts.attribute, counts.group)
    first = start_of_rise(shares)
    before, since = shares.where(slice(first)).total, shares.where(slice(first, None)).total
    return float(times[first]), before.value or 0, since.value or 0


def _clock(time: float, now: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment:%H:%M} UTC" if time // DAY == now // DAY else f"{moment:%Y-%m-%d %H:%M} UTC"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
