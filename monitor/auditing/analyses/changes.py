"""Each group's DI, in the audited data and in other data that is set beside it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.auditing.analyses.comparisons import Comparison, Subject, compare_groups
from monitor.auditing.sample import Sample
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.references import Reference
from monitor.stats.significance import ALPHA, change_p, holm


class Match(NamedTuple):
    """A group's comparison here and there. Either side may lack the group."""

    subject: Subject
    here: Comparison | None
    there: Comparison | None


@dataclass(frozen=True)
class Change(Subject):
    di: float | None
    n: float
    other_di: float | None
    other_n: float
    p_adjusted: float | None
    """That DI is the same in both; by Holm's method, over all rows."""

    @property
    def compared(self) -> bool:
        """Whether it is a real group that has a DI on both sides."""
        return self.p_adjusted is not None and self.group not in NO_GROUP

    @property
    def differs(self) -> bool:
        return self.p_adjusted is not None and self.p_adjusted < ALPHA


def match_groups(
    comparisons: Sequence[Comparison], references: Mapping[str, Reference], other: Sample, seed: int
) -> Iterator[Match]:
    """The other data is divided by the same references, however it spells them."""
    for grouping in other.model.groupings:
        here = {row.group: row for row in comparisons if row.attribute == grouping.name}
        totals = other.breakdown(Facet.TOTAL, grouping.name)
        reference = Reference(totals.spelling(references[grouping.name].group or ""), "as here")
        as_here = {totals.spelling(group): group for group in here}
        there = {
            as_here.get(row.group, row.group): row
            for row in compare_groups(other.model, grouping, totals, reference, seed)
        }
        for group in here | there:
            subject = Subject(other.model.name, grouping.name, group)
            yield Match(subject, here.get(group), there.get(group))


def changes_in(matches: Sequence[Match]) -> list[Change]:
    adjusted = holm([_p_value(here, there) for _, here, there in matches])
    return [
        Change(
            **vars(subject),
            di=here.di if here else None,
            n=here.n if here else 0,
            other_di=there.di if there else None,
            other_n=there.n if there else 0,
            p_adjusted=p,
        )
        for (subject, here, there), p in zip(matches, adjusted, strict=True)
    ]


def _p_value(here: Comparison | None, there: Comparison | None) -> float | None:
    if here is None or there is None or here.di is None or there.di is None:
        return None
    return change_p(here.rates, there.rates)
