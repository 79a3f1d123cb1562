"""Which group the others are compared with, in the daemon, its reports and the audit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monitor.config.model import Grouping, ReferenceRule
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP
from monitor.counting.parsing.values import group_key
from monitor.stats.floor import ABSENT, LEAST_PERCENT, best_off, contenders
from monitor.stats.rates import Rates

HIGHEST, LARGEST = "highest", "largest"


@dataclass(frozen=True)
class Reference:
    group: str | None
    why: str
    contenders: int = 0
    """Where it was chosen as the best off, how many groups could be that."""


def wanted_reference(grouping: Grouping, rule: ReferenceRule | None = None) -> str:
    """A group's name, HIGHEST or LARGEST. A `rule` overrides the settings."""
    return rule or grouping.reference or grouping.reference_rule or HIGHEST


def fixed_reference(sizes: Mapping[str, float], wanted: str) -> str | None:
    """The named group in the data's spelling, or else the largest. No luck has a say in it."""
    if wanted in (HIGHEST, LARGEST):
        known = [group for group, size in sizes.items() if size > 0 and group not in NO_GROUP]
        return max(known, key=sizes.__getitem__, default=None)
    named = group_key(wanted)
    return next((group for group in sizes if group_key(group) == named), wanted)


def floor_reference(groups: Sequence[str], wanted: str, fixed: str | None) -> int | None:
    """Its place as `judge_floor` takes it: None for the best off."""
    if wanted == HIGHEST:
        return None
    return groups.index(fixed) if fixed in groups else ABSENT


def choose_reference(totals: Breakdown, wanted: str, min_sample: int) -> Reference:
    groups, rates = known_groups(totals)
    if wanted != HIGHEST or not groups:
        why = "the largest" if wanted in (HIGHEST, LARGEST) else "as named"
        return Reference(fixed_reference(totals.sizes, wanted), why)
    best = int(best_off(rates, min_sample))
    if best < 0:  # every group is under `min_sample`
        return Reference(groups[int(best_off(rates, 0))] if rates.n.any() else None, "the best off")
    why = "the best off"
    if (rates.favorable * rates.n[best] > rates.favorable[best] * rates.n).any():
        why += f" with at least {min_sample:,} decisions and {LEAST_PERCENT}% of the known ones"
    return Reference(groups[best], why, int(contenders(rates, min_sample).sum()))


def known_groups(totals: Breakdown) -> tuple[list[str], Rates]:
    """Largest first, without UNKNOWN and OVERFLOW."""
    known = {group: rate for group, rate in totals.totals.items() if group not in NO_GROUP}
    return list(known), Rates.of(known.values())
