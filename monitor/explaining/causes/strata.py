"""Splits a change into the mix of strata and the rates within them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from monitor.counting.counts import Facet
from monitor.explaining.alert_counts import AlertCounts, shown_rate
from monitor.explaining.cause import SURE, SUSPECTED, Cause, Mix
from monitor.signals import privacy
from monitor.stats.arrays import Floats
from monitor.stats.rates import Rates
from monitor.stats.significance import log_rates
from monitor.stats.stratified import homogeneity_p, mantel_haenszel, split_difference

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
