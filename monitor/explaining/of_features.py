"""Causes in the model's inputs: a feature that went missing, got stuck or moved."""

import math
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.durations import DAY
from monitor.counting.bins import bins_of
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import UNKNOWN, Facet
from monitor.explaining.case import Case
from monitor.explaining.cause import SURE, Cause, rise
from monitor.explaining.onset import by_time, start_of_rise
from monitor.signals.report import SMALLEST_SHOWN
from monitor.stats.arrays import Bools, Floats
from monitor.stats.rates import Rate

_LEAST_MOVE = 0.05
"""The share of decisions whose value must have changed."""
_LARGE_MOVE = 0.2
"""Smaller moves come with the time of day, so they weigh less unless they are a break."""
_NEW = 4
"""Values that have become this many times as common are a break, and not other applicants."""
_LISTED = 3


class _Values(NamedTuple):
    """One feature's values in one period, with an entry for each level."""

    n: Floats
    sum: Floats
    squares: Floats

    def share(self, levels: Bools) -> Rate:
        return Rate(float(self.n[levels].sum()), float(self.n.sum()))

    def moments(self, levels: Bools) -> tuple[float, float, float]:
        """The number, mean and variance of the values in these bins."""
        n = float(self.n[levels].sum())
        mean = float(self.sum[levels].sum()) / max(n, 1e-9)
        return n, mean, max(float(self.squares[levels].sum()) / max(n, 1e-9) - mean**2, 0)


class _Move(NamedTuple):
    field: str
    size: float
    """About the share of decisions whose value changed, less half of that in the other groups."""
    broken: bool
    levels: list[str]
    numeric: Bools
    gained: Bools
    """The levels that became commoner beyond doubt."""
    then: _Values
    now: _Values


def features(case: Case, mix_changed: bool) -> list[Cause]:
    """A cause for each of the features that changed most. Other applicants move features too."""
    title = "A changed feature"
    if not case.model.features:
        return [Cause("feature", title, None, "List the model's inputs as `features` to see this.")]
    sizes = [
        case.subject(case.counts(when, Facet.feature(case.model.features[0]))).total.n
        for when in ("just_before", "latest")
    ]
    if min(sizes) < SMALLEST_SHOWN:
        return [Cause("feature", title, None, "A period has too few decisions with features.")]
    found = [_move(case, field) for field in case.model.features]
    moves = sorted(filter(None, found), key=lambda move: (not move.broken, -move.size))
    if not moves:
        return [Cause("feature", title, 0, "No feature went missing or moved beyond chance.")]
    top, causes = moves[0], []
    alone = not mix_changed and all(top.size > 2 * move.size for move in moves[1:])
    first = 0.98 if top.broken else (0.9 if alone else 0.6) * min(top.size / _LARGE_MOVE, 1)
    for move in moves[:_LISTED]:
        weight = first if move is top else 0.7 * first * min(move.size / top.size, 1)
        name = "A broken feature" if move.broken else title
        causes.append(Cause("feature", name, weight, _finding(case, move), move.field))
    return causes


def _move(case: Case, field: str) -> _Move | None:
    facet = Facet.feature(field)
    then, now = case.counts("just_before", facet), case.counts("latest", facet)
    levels = sorted({*then.levels, *now.levels})
    bins = set(bins_of(case.model, facet).labels)
    numeric = np.array([level in bins for level in levels], bool)
    (group_then, others_then), (group_now, others_now) = (
        _split(counts.onto(levels), case.group) for counts in (then, now)
    )
    size, gained = _distance(group_then, group_now, levels, numeric)
    if size < _LEAST_MOVE:
        return None
    shared, _ = _distance(others_then, others_now, levels, numeric)
    was, is_now = group_then.share(gained).value or 0, group_now.share(gained).value or 0
    broken = is_now > _NEW * was or UNKNOWN in np.array(levels)[gained]
    size -= min(shared, size) / 2
    return _Move(field, size, broken, levels, numeric, gained, group_then, group_now)


def _split(counts: Breakdown, group: str | None) -> tuple[_Values, _Values]:
    """The values of the group, or without one of everyone, and those of the rest."""
    tables = np.array([counts.n, counts.sum, counts.squares])
    chosen = np.array([group in (None, name) for name in counts.groups], bool)
    return _Values(*tables[:, chosen].sum(axis=1)), _Values(*tables[:, ~chosen].sum(axis=1))


def _distance(
    then: _Values, now: _Values, levels: list[str], numeric: Bools
) -> tuple[float, Bools]:
    """The share of decisions that surely moved, and the levels that they moved to."""
    if not then.n.any() or not now.n.any():
        return 0, np.zeros(len(levels), bool)
    # Each level, then all numbers beyond each bin, since a shift spreads over many thin bins.
    edges = np.array(
        [float(level) if is_bin else np.nan for level, is_bin in zip(levels, numeric, strict=True)]
    )
    cuts = edges[numeric, None]
    sets = np.vstack([np.eye(len(levels), dtype=bool), edges >= cuts, edges <= cuts])
    shares = [(then.share(chosen), now.share(chosen)) for chosen in sets]
    sureness = np.array([_sureness(*pair) for pair in shares])
    gains = np.array([(second.value or 0) - (first.value or 0) for first, second in shares])
    size, gained = 0.0, np.zeros(len(levels), bool)
    if sureness.max() > SURE:
        best = int(sureness.argmax())
        size, gained = float(gains[best]), sets[best]
    return max(size, _shift(then, now, numeric)), gained


def _sureness(then: Rate, now: Rate) -> float:
    """A rise in standard deviations. A few odd values in a small sample count for nothing."""
    return rise(then, now) if now.favorable >= SMALLEST_SHOWN else 0


def _shift(then: _Values, now: _Values, numeric: Bools) -> float:
    """A sure move of the mean, which bins may hide, as the share of a bell curve that moved."""
    (n, mean, variance), (m, new_mean, new_variance) = then.moments(numeric), now.moments(numeric)
    if min(n, m) < SMALLEST_SHOWN or not variance:
        return 0
    moved = abs(new_mean - mean)
    if moved < SURE * math.sqrt(variance / n + max(variance, new_variance) / m):
        return 0
    return math.erf(moved / math.sqrt(8 * variance))


def _finding(case: Case, move: _Move) -> str:
    whom = "all decisions" if case.group is None else "this group"
    gained = [level for level, chosen in zip(move.levels, move.gained, strict=True) if chosen]
    (_, mean, _), (_, new_mean, _) = move.then.moments(move.numeric), move.now.moments(move.numeric)
    if not gained:
        since = _clock(case.spans["during"][0], case.now)
        return (
            f"The mean of {move.field} for {whom} has been {new_mean:,.6g} since {since},"
            f" and was {mean:,.6g}."
        )
    start, was, share = _since(case, move, gained)
    told = (
        f"{move.field} has been {_described(case, move, gained)} for {share:.0%} of {whom}"
        f" since {_clock(start, case.now)}, against {was:.0%} before."
    )
    if move.numeric[move.gained].any():
        return f"{told} Its mean went from {_figure(mean)} to {_figure(new_mean)}."
    return told


def _described(case: Case, move: _Move, gained: list[str]) -> str:
    if not move.numeric[move.gained].any():
        return "missing" if gained == [UNKNOWN] else f"'{gained[0]}'"
    _, mean, variance = move.now.moments(move.gained)
    if variance <= 1e-9 * mean**2:
        return _figure(mean)
    lows, highs = bins_of(case.model, Facet.feature(move.field)).bounds(gained)
    return f"between {_figure(lows.min())} and {_figure(highs.max())}"


def _since(case: Case, move: _Move, gained: list[str]) -> tuple[float, float, float]:
    """When these levels became commoner, and their share before and since."""
    start, end = case.spans["just_before"][0], case.spans["during"][1]
    counts = case.read(Facet.feature(move.field), start, end)
    chosen = pc.if_else(pc.is_in(counts["level"], pa.array(gained)), counts["n"], 0.0)
    counts = counts.set_column(counts.column_names.index("favorable"), "favorable", chosen)
    times, shares = by_time(counts, case.attribute, case.group)
    first = start_of_rise(shares)
    before, since = (shares.where(part).total for part in (slice(first), slice(first, None)))
    return float(times[first]), before.value or 0, since.value or 0


def _clock(time: float, now: float) -> str:
    moment = datetime.fromtimestamp(time, UTC)
    return f"{moment:%H:%M} UTC" if time // DAY == now // DAY else f"{moment:%Y-%m-%d %H:%M} UTC"


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
