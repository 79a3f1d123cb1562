"""A new version of the model as the cause."""

from functools import partial

import numpy as np

from monitor.counting.counts import RARE, Facet
from monitor.explaining.alert_counts import AlertCounts, shown_di, shown_rate
from monitor.explaining.cause import CHANGED, Cause, Mix
from monitor.signals.report import DI
from monitor.signals.table import Topic
from monitor.stats.arrays import Bools
from monitor.stats.rates import Rate
from monitor.stats.significance import change_p

_VERSION_EXPLAINS = 0.6
"""A version that accounts for this share of the change in DI gets its full weight."""


def model_version(counts: AlertCounts) -> Cause:
    if counts.topic is Topic.RELEASE:
        return _worse_than_another(counts)
    cause = partial(Cause, "model_version", "A changed model version")
    if not counts.model.fields.version:
        return cause(None, "Set `fields.version` to see this.")
    before, during = counts.both(Facet.VERSION, "lead_up")
    mix = Mix(before.everyone.n, during.everyone.n)
    if not mix.is_known:
        return cause(None, "One of the periods has no decisions.")
    new = _has_arrived(mix) & (np.array(during.levels) != RARE)
    if not new.any():
        return cause(0, f"Version {during.levels[mix.now.argmax()]} ran before it too.")
    name = during.levels[np.where(new, mix.now - mix.was, -1).argmax()]
    share = mix.now[new].sum()
    finding = f"Version {name} came with the change, and made {share:.0%} of its decisions."
    if not counts.is_whole_di:
        return cause(0.9, finding)

    # Where older versions still run beside it, they show whether the version is to blame.
    old_rates = [during[group].where(~new).total for group in counts.pair]
    new_rates = [during[group].where(new).total for group in counts.pair]
    old_di, new_di = shown_di(*old_rates), shown_di(*new_rates)
    if share >= 0.9:
        return cause(0.97, finding)
    if old_di is None or new_di is None:
        return cause(0.97, finding).if_shown(False)
    finding += f" Its DI is {new_di:.3f}; beside it, the older ones' is {old_di:.3f}."
    p = change_p((old_rates[0], old_rates[1]), (new_rates[0], new_rates[1]))
    weight = 0.97 * min(counts.share_explained(*old_rates) / _VERSION_EXPLAINS, 1)
    return cause(weight, finding).if_shown(p is not None and p <= CHANGED)


def _has_arrived(mix: Mix) -> Bools:
    """Whether each version gained a quarter of the traffic, or grew fivefold to at least 1%."""
    return (mix.now - mix.was > 0.25) | ((mix.now > 0.01) & (mix.now > 5 * mix.was))


def versions_side_by_side(counts: AlertCounts) -> dict[str, tuple[Rate, Rate]]:
    """By version, shadows too, the rates of the group and its reference during the change."""
    if not counts.pair:
        return {}
    group, reference = counts.pair
    rates = {}
    for facet in (Facet.SHADOW, Facet.VERSION):
        by_version = counts.of("during", facet)
        for place, version in enumerate(by_version.levels):
            pair = by_version[group].at(place), by_version[reference].at(place)
            if None not in map(shown_rate, pair):
                rates[version] = pair
    return rates


def _worse_than_another(counts: AlertCounts) -> Cause:
    new = counts.alert.evidence.detail or ""
    rates = {version: group for version, (group, _) in versions_side_by_side(counts).items()}
    live = rates.keys() - {new, *counts.of("during", Facet.SHADOW).levels}
    old = max(live, key=lambda version: rates[version].n, default=None)
    finding = f"Version {new} is worse than the one that runs beside it, on the same days."
    evidence = counts.alert.evidence
    if evidence.quantity and evidence.quantity != DI:
        what = (
            evidence.quantity if counts.alert.is_of_measure else f"'{evidence.quantity}' or better"
        )
        finding = f"In {what}, version {new} is worse than the one that runs beside it."
    elif old and new in rates:
        finding = (
            f"Version {new} gives {rates[new].value:.0%} of this group a favourable decision."
            f" On the same days, version {old} gives {rates[old].value:.0%}."
        )
    return Cause("model_version", "The new version", 0.97, finding)
