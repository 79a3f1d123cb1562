"""A group's share of decisions leaves its band: the unknown group and new groups too."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from monitor.config.durations import WEEK
from monitor.signals.gauges.rates import Budget
from monitor.signals.gauges.volume import Share
from monitor.signals.judging.baseline import Baseline
from monitor.signals.judging.check import BandCheck
from monitor.signals.judging.signal import Signal
from monitor.signals.judging.view import View
from monitor.signals.report import Metric, Series
from monitor.signals.series.keys import Keys, groups_in, places_in, totals_of
from monitor.stats.budget import Limits
from monitor.stats.deviation import Comparison

GROUP_SHARE = Metric("group_share", "The group's part of the attribute's decisions.")

_MIN_CHANGE = 0.1
_LEAST_SHARE, _LEAST_COUNT = 0.01, 20
"""A group that rises to less than this is not worth a ticket."""
_NEW_LIMIT, _NEW_DISPERSION = 5.0, 3.0


class Mix(Share):
    name = GROUP_SHARE.name
    signals = ("group_mix",)
    reach = 2 * WEEK
    budget = Budget(0.8)

    def subjects(self, keys: Keys, references: Mapping[str, str]) -> Keys:
        return groups_in(keys)

    def finish(self, check: BandCheck, view: View, baseline: Baseline) -> BandCheck:
        return replace(_as_share(check), min_change=_MIN_CHANGE)


MIX = Mix()


class GroupMix(Signal):
    name = "group_mix"
    gauges = (MIX,)

    def checks(self, view: View) -> list[BandCheck]:
        if not (check := MIX.check(view)):
            return []
        return [check, *_of_new_groups(view, view.baselines[MIX.name])]

    def readings(self, view: View) -> Iterator[tuple[Metric, Series]]:
        keys = view.groups(MIX)
        totals = view.shown(MIX, totals_of(keys))[0]
        shares = view.shown(MIX, keys)[0] / totals
        yield GROUP_SHARE, view.series(MIX, keys, shares, MIX.check(view))


def _as_share(check: BandCheck) -> BandCheck:
    x, n = check.comparison.x, check.comparison.n
    least = np.maximum(_LEAST_SHARE * n, _LEAST_COUNT)
    return replace(check, scale=1 / n, at_least=least, decisions=x, min_sample=0)


def _of_new_groups(view: View, baseline: Baseline) -> list[BandCheck]:
    """History without a group puts its share under three in that many decisions."""
    look, known = view.look(MIX), places_in(baseline.keys)
    if not (new := [key for key in view.groups(MIX) if key not in known]):
        return []
    history: dict[str, float] = {}
    for own in baseline.header.series:
        history[own.attribute] = history.get(own.attribute, 0) + own.decisions
    keys = tuple(key for key in new if key.attribute in history)
    x, n = look.totals(keys)[0], look.totals(totals_of(keys))[0]
    rate = np.array([3 / (history[key.attribute] + 6) for key in keys])
    comparison = Comparison(x, n, rate, np.full(1, _NEW_DISPERSION), np.zeros(1))
    each = np.ones((len(look.windows.lengths), 1))
    limits = Limits(each * np.inf, each * _NEW_LIMIT, each / 2)
    return [_as_share(BandCheck(MIX.name, keys, look.windows, comparison, limits, n))]


SIGNAL = GroupMix()
