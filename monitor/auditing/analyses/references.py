"""Which group the others are compared with."""

from dataclasses import dataclass

from monitor.config.model import Grouping, ReferenceRule
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import NO_GROUP
from monitor.stats.floor import LEAST_PERCENT, best_off, contenders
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


def choose_reference(totals: Breakdown, wanted: str, min_sample: int) -> Reference:
    if wanted not in (HIGHEST, LARGEST):
        return Reference(totals.spelling(wanted) or wanted, "as named")
    groups, rates = known_groups(totals)
    if wanted == LARGEST or not groups:
        return Reference(next(iter(groups), None), "the largest")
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
