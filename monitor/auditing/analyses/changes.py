"""Each group's DI, in the audited data and in other data that is set beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from monitor.auditing.analyses.comparisons import Comparison, Subject, compare_groups
from monitor.auditing.sample import Sample
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.references import Reference
from monitor.stats.significance import ALPHA, change_p, holm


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


def changes_in(
    comparisons: Sequence[Comparison], references: Mapping[str, Reference], other: Sample, seed: int
) -> list[Change]:
    """The other data is divided by the same references, however it spells them."""
    changes = []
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
            changes.append(_change(subject, here.get(group), there.get(group)))
    adjusted = holm([change.p_adjusted for change in changes])
    return [replace(change, p_adjusted=p) for change, p in zip(changes, adjusted, strict=True)]


def _change(subject: Subject, here: Comparison | None, there: Comparison | None) -> Change:
    """Either side may lack the group."""
    di, n = (here.di, here.n) if here else (None, 0)
    other_di, other_n = (there.di, there.n) if there else (None, 0)
    p = change_p(here.rates, there.rates) if here and there and None not in (di, other_di) else None
    return Change(**vars(subject), di=di, n=n, other_di=other_di, other_n=other_n, p_adjusted=p)
