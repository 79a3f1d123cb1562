"""Causes in the model's inputs: a changed feature, or the mix of strata and their rates."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.config.durations import DAY
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.decisions import bins_of
from monitor.explaining.alert_counts import AlertCounts, by_time, shown_rate, start_of_rise
from monitor.explaining.cause import SURE, SUSPECTED, Cause, Mix, rises
from monitor.signals import privacy
from monitor.stats.arrays import Bools, Floats
from monitor.stats.rates import Rates
from monitor.stats.significance import homogeneity_p, log_rates, mantel_haenszel, split_difference

_LEAST_MOVE = 0.05
"""The share of decisions whose value must have changed."""
_LARGE_MOVE = 0.2
"""Smaller moves come with the time of day, so they weigh less unless they are a break."""
_NEW = 4
"""Values that have become this many times as common are a break, and not other applicants."""
_LISTED = 3

_Histogram = Floats
"""One feature's `n`, `sum` and `squares` in one period, with a column for each level."""

_FULL_WEIGHT = 0.8
_FULLY_EXPLAINED = 0.75
"""A cause that accounts for this share of the change gets the full weight."""
_LARGE_GAIN = 0.1
"""A stratum whose share of the decisions gained this much has changed the mix."""
_STANDS_OUT = 0.001
"""The p-value under which strata surely differ."""
_TOO_FEW = "A period has too few decisions."
_mix = partial(Cause, "mix", "A changed mix of applicants")
_one_stratum = partial(Cause, "one_stratum", "The rate in one stratum")
_all_strata = partial(Cause, "all_strata", "The rate in all strata alike")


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


class _ByStratum(NamedTuple):
    """One group's counts in each stratum."""

    before: Rates
    during: Rates


def mix_and_rates(counts: AlertCounts) -> list[Cause]:
    stratum = counts.alert.evidence.stratum
    if stratum:
        finding = f"The change is confined to {stratum}. {_whose_rate(counts)}"
        return [_one_stratum(_FULL_WEIGHT, finding.strip())]
    if not counts.is_whole_di:
        return [_mix_alone(counts)]
    before, during = counts.both(Facet.STRATUM)
    group, reference = (_ByStratum(before[name], during[name]) for name in counts.pair)
    if not all(rates.n.any() for rates in (*group, *reference)):
        finding = _whose_rate(counts)
        if not counts.model.strata:
            finding += " Set `strata` to tell a changed mix from changed treatment."
        return [Cause("all_strata", "The group's rate", SUSPECTED, finding.strip() or _TOO_FEW)]

    by_mix, by_rates = _relative_change(group) - _relative_change(reference)
    change = by_mix + by_rates or 1
    mix_share = float(np.clip(by_mix / change, 0, 1))
    rates_share = 1 - mix_share
    _, has_moved, move = _largest_move(counts)
    told = f"{mix_share:.0%} of the change comes of the mix. {move}"
    mix = _mix(_weight(mix_share), told).if_shown(has_moved)
    in_rates = f"{rates_share:.0%} of the change is in rates within strata"
    lone, p = _lone_stratum(group, reference, direction=np.sign(change))
    if lone is None:
        told = f"{in_rates}, with no stratum standing out. {_whose_rate(counts)}"
        # With few decisions, no stratum could stand out.
        fewest = np.median(np.minimum(group.during.n, reference.during.n)[before.everyone.n > 0])
        alike = _all_strata(_weight(rates_share), told).if_shown(fewest >= counts.model.min_sample)
        return [mix, _one_stratum(0.0, "No stratum stands out."), alike]
    one = _one_stratum(_weight(rates_share), f"{in_rates}, nearly all in {during.levels[lone]}.")
    return [mix, one.if_shown(p < _STANDS_OUT), _all_strata(0.0, "One stratum stands out.")]


def standing_mix(counts: AlertCounts) -> Cause:
    """How much of a standing gap comes of the two groups' different strata."""
    cause = partial(Cause, "mix", "A different mix of applicants")
    if not counts.model.strata:
        return cause(None, "Set `strata` to compare like with like.")
    by_stratum = counts.of("during", Facet.STRATUM)
    group, reference = (by_stratum[name] for name in counts.pair)
    shared = (group.n > 0) & (reference.n > 0)
    people = min(group.n[shared].sum(), reference.n[shared].sum())
    like_for_like = privacy.figure(mantel_haenszel(group, reference).di, people)
    if like_for_like is None:
        return cause(None, "The two groups have too few decisions in the same strata.")
    by_mix, by_rates = (float(part.sum()) for part in split_difference(group, reference))
    share = float(np.clip(by_mix / (by_mix + by_rates or 1), 0, 1))
    finding = (
        f"{share:.0%} of the gap comes of the groups' different {', '.join(counts.model.strata)}."
        f" Like for like, DI is {like_for_like:.3f}."
    )
    return cause(_FULL_WEIGHT * share, finding)


def _weight(share: float) -> float:
    return _FULL_WEIGHT * min(share / _FULLY_EXPLAINED, 1)


def _relative_change(side: _ByStratum) -> Floats:
    """The change in a group's rate that is due to the mix, and that due to the rates in strata."""
    usual = ((side.before.total.value or 0) + (side.during.total.value or 0)) / 2 or 1
    by_mix, by_rates = split_difference(side.during, side.before)
    return np.array([by_mix.sum() / usual, by_rates.sum() / usual])


def _lone_stratum(
    group: _ByStratum, reference: _ByStratum, direction: float
) -> tuple[int | None, float]:
    """The stratum in which DI moved that way, if it hardly did in the others, with a p-value."""
    tables: Sequence[Rates] = (*group, *reference)
    logs, log_variances = np.array([log_rates(rates) for rates in tables]).swapaxes(0, 1)
    group_before, group_during, reference_before, reference_during = logs
    effects = direction * ((group_during - group_before) - (reference_during - reference_before))
    variances = log_variances.sum(axis=0)
    seen = np.all([rates.n > 0 for rates in tables], axis=0)
    p = homogeneity_p(effects[seen], variances[seen])
    if p is None or p > 0.05:
        return None, 1
    top = int(np.where(seen, effects / np.sqrt(variances), -np.inf).argmax())
    rest = seen & (np.arange(len(seen)) != top)
    in_the_rest = np.average(effects[rest], weights=1 / variances[rest])
    return top if in_the_rest < effects[top] / 4 else None, p


def _mix_alone(counts: AlertCounts) -> Cause:
    """Where there is no DI to split, a large move of the mix is only reported."""
    if not counts.model.strata:
        return _mix(None, "Set `strata` to see this.")
    gain, has_moved, finding = _largest_move(counts)
    if not finding:
        return _mix(None, _TOO_FEW)
    return _mix(0.6 if gain > _LARGE_GAIN else 0.0, finding).if_shown(has_moved)


def _largest_move(counts: AlertCounts) -> tuple[float, bool, str]:
    """The most that a stratum gained of a group's decisions, whether that is sure, and in words."""
    before, during = counts.both(Facet.STRATUM)
    mixes = {"all": Mix(before.everyone.n, during.everyone.n)}
    if counts.group is not None:
        mixes = {one: Mix(before[one].n, during[one].n) for one in counts.pair or [counts.group]}
    moves = []
    for whom, mix in mixes.items():
        if not privacy.are_few(min(mix.before.sum(), mix.during.sum())):
            top = int((mix.now - mix.was).argmax())
            was, now = float(mix.was[top]), float(mix.now[top])
            told = f"{during.levels[top]} went from {was:.0%} to {now:.0%} of {whom}"
            moves.append((now - was, mix.rise_of(top) > SURE, f"The largest move: {told}."))
    return max(moves, key=lambda move: (move[1], move[0]), default=(0.0, False, ""))


def _whose_rate(counts: AlertCounts) -> str:
    told = []
    for group in counts.pair:
        then, now = (shown_rate(counts.rate(when, group)) for when in ("before", "during"))
        if then is not None and now is not None:
            told.append(f"{group} from {then:.1%} to {now:.1%}")
    return f"The favourable rate went, for {', and for '.join(told)}." if told else ""
