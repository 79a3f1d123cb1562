"""Causes in who is counted: a group lost its name, or more of its people came."""

import math
from functools import partial

import numpy as np

from monitor.counting.counts import NO_GROUP
from monitor.explaining.alert_counts import AlertCounts
from monitor.explaining.cause import SURE, Cause, Mix

_NEW = 20
"""A group is new if its share grew by this many times what it was."""
_LEAST_LOSS = 0.03
"""The part of its share that a group must have lost to the strays."""
_NAMED = 3


def missing_groups(counts: AlertCounts) -> Cause:
    """Whether strays, which are `unknown` and new groups, have taken a usual group's share."""
    cause = partial(Cause, "missing_groups", "Missing or dirty groups")
    groups, mix = _mix_of_groups(counts)
    if not mix.is_known:
        return cause(None, "One of the periods has no decisions.")
    gain = mix.now - mix.was
    is_stray = (mix.now != 0) & (np.isin(groups, NO_GROUP) | (gain > _NEW * mix.was))
    was, now = (n[is_stray].sum() / n.sum() for n in mix)
    if mix.rise_of(is_stray) < SURE:
        return cause(0, f"Unknown and new groups are {now:.1%} of decisions, and were {was:.1%}.")
    strays = [groups[at] for at in np.argsort(-gain, kind="stable") if is_stray[at]]
    loser = min(np.flatnonzero((mix.was != 0) & ~is_stray), key=lambda at: gain[at] / mix.was[at])
    finding = (
        f"The share of {', '.join(strays[:_NAMED])} rose from {was:.1%} to {now:.1%}, while that"
        f" of {groups[loser]} went from {mix.was[loser]:.1%} to {mix.now[loser]:.1%}."
    )
    is_involved = not counts.pair or groups[loser] in counts.pair or counts.group in strays
    has_lost = -gain[loser] > _LEAST_LOSS * mix.was[loser]
    return cause(0.92 if is_involved and has_lost else 0.4, finding)


def influx(counts: AlertCounts) -> Cause:
    """Whether shares moved because one group's decisions grew in number."""
    cause = partial(Cause, "influx", "More people of one group")
    groups, mix = _mix_of_groups(counts)
    in_both = np.flatnonzero((mix.before != 0) & (mix.during != 0) & ~np.isin(groups, NO_GROUP))
    if not len(in_both):
        return cause(None, "No known group has decisions in both periods.")
    grown = max(in_both.tolist(), key=mix.rise_of)
    was, now = mix.was[grown], mix.now[grown]
    (start, stop), (onset, end) = counts.periods["before"], counts.periods["during"]
    growth = (mix.during[grown] / (end - onset)) / (mix.before[grown] / (stop - start))
    finding = (
        f"{groups[grown]} has {growth:.1f} times as many decisions an hour as before, and its share"
        f" went from {was:.0%} to {now:.0%}."
    )
    others_fell_more = growth < math.sqrt(now / was)
    if mix.rise_of(grown) < SURE or others_fell_more:
        return cause(0, finding)
    return cause(0.7, f"{finding} Ask about a campaign or a new channel.")


def _mix_of_groups(counts: AlertCounts) -> tuple[list[str], Mix]:
    then, now = counts.of("before").sizes, counts.of("during").sizes
    groups = list(then | now)
    return groups, Mix(*(np.array([side.get(one, 0.0) for one in groups]) for side in (then, now)))
