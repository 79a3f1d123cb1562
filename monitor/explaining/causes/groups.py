"""Causes in who is counted: a group lost its name, or more of its people came."""

import math
from functools import partial
from typing import NamedTuple

from monitor.counting.counts import NO_GROUP
from monitor.explaining.alert_counts import AlertCounts
from monitor.explaining.cause import SURE, Cause, rise
from monitor.stats.rates import Rate

_NO_DECISIONS = "One of the periods has no decisions."
_NEW = 20
"""A group is new if its share grew by this many times what it was."""
_LEAST_LOSS = 0.03
"""The part of its share that a group must have lost to the strays."""
_NAMED = 3


class _Share(NamedTuple):
    """Some groups' decisions among everyone's, before and during the change."""

    before: Rate
    during: Rate

    @property
    def was(self) -> float:
        return self.before.value or 0

    @property
    def now(self) -> float:
        return self.during.value or 0

    @property
    def gain(self) -> float:
        return self.now - self.was

    @property
    def sureness(self) -> float:
        return rise(self.before, self.during)


def missing_groups(counts: AlertCounts) -> Cause:
    """Whether strays, which are `unknown` and new groups, have taken a usual group's share."""
    cause = partial(Cause, "missing_groups", "Missing or dirty groups")
    shares = _shares(counts)
    if not shares:
        return cause(None, _NO_DECISIONS)
    strays = [
        group
        for group, share in shares.items()
        if share.now and (group in NO_GROUP or share.gain > _NEW * share.was)
    ]
    together = _together(shares, strays)
    was, now = together.was, together.now
    if together.sureness < SURE:
        return cause(0, f"Unknown and new groups are {now:.1%} of decisions, and were {was:.1%}.")
    strays.sort(key=lambda group: -shares[group].gain)
    finding = f"The share of {', '.join(strays[:_NAMED])} rose from {was:.1%} to {now:.1%}"
    usual = [group for group, share in shares.items() if share.was and group not in strays]
    loser = min(usual, key=lambda group: shares[group].gain / shares[group].was)
    lost = shares[loser]
    finding += f", while that of {loser} went from {lost.was:.1%} to {lost.now:.1%}."
    is_involved = not counts.pair or loser in counts.pair or counts.group in strays
    return cause(0.92 if is_involved and -lost.gain > _LEAST_LOSS * lost.was else 0.4, finding)


def influx(counts: AlertCounts) -> Cause:
    """Whether shares moved because one group's decisions grew in number."""
    cause = partial(Cause, "influx", "More people of one group")
    shares = {
        group: share
        for group, share in _shares(counts).items()
        if share.was and share.now and group not in NO_GROUP
    }
    if not shares:
        return cause(None, "No known group has decisions in both periods.")
    grown = max(shares, key=lambda group: shares[group].sureness)
    share = shares[grown]
    (start, stop), (onset, end) = counts.periods["before"], counts.periods["during"]
    growth = (share.during.favorable / (end - onset)) / (share.before.favorable / (stop - start))
    finding = (
        f"{grown} has {growth:.1f} times as many decisions an hour as before, and its share went"
        f" from {share.was:.0%} to {share.now:.0%}."
    )
    others_fell_more = growth < math.sqrt(share.now / share.was)
    if share.sureness < SURE or others_fell_more:
        return cause(0, finding)
    return cause(0.7, f"{finding} Ask about a campaign or a new channel.")


def _shares(counts: AlertCounts) -> dict[str, _Share]:
    """Each group's share. There are none unless both periods have decisions."""
    before, during = counts.of("before"), counts.of("during")
    total_before, total_during = float(before.n.sum()), float(during.n.sum())
    if not total_before or not total_during:
        return {}
    then, now, absent = before.totals, during.totals, Rate(0, 0)
    return {
        group: _Share(
            before=Rate(then.get(group, absent).n, total_before),
            during=Rate(now.get(group, absent).n, total_during),
        )
        for group in then | now
    }


def _together(shares: dict[str, _Share], groups: list[str]) -> _Share:
    any_share = next(iter(shares.values()))
    before = sum(shares[group].before.favorable for group in groups)
    during = sum(shares[group].during.favorable for group in groups)
    return _Share(Rate(before, any_share.before.n), Rate(during, any_share.during.n))
