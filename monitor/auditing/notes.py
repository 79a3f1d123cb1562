"""What an audit was asked for and could not look at. Without a word, that would pass for fine."""

from collections.abc import Iterator, Mapping

from monitor.auditing.analyses.comparisons import Reference
from monitor.auditing.sample import Sample
from monitor.counting.counts import OVERFLOW, UNKNOWN, Facet
from monitor.stats.rates import pooled

_GROUPS_SHOWN = 20


def notes_on(sample: Sample, references: Mapping[str, Reference]) -> Iterator[str]:
    model = sample.model
    if not sample.breakdown(Facet.TOTAL).groups:
        return
    for name, reference in references.items():
        totals = sample.breakdown(Facet.TOTAL, name).totals
        groups = list(totals)
        if groups and reference.group not in (None, *groups):
            listed = ", ".join(groups[:_GROUPS_SHOWN])
            yield f"No decision has {name} = {reference.group}. Its groups are {listed}."
        if OVERFLOW in totals:
            share = totals[OVERFLOW].n / pooled(totals.values()).n
            yield (
                f"{name} has too many values to compare them all: {share:.1%} of decisions are"
                f" under {OVERFLOW}, and are not judged. Merge values, or cut numbers into bins."
            )
    for attribute in model.attributes:
        if sample.breakdown(Facet.TOTAL, attribute.field).groups == [UNKNOWN]:
            wanted = "a number to put in its bins" if attribute.bins else "a value"
            yield f"No decision's {attribute.field} has {wanted}."
    if model.score_field and not sample.breakdown(Facet.SCORE).levels:
        yield f"No decision has a number in {model.score_field}, so no threshold is tried."
    if model.truth and not sample.breakdown(Facet.TRUTH).levels:
        yield f"No decision has a true outcome in {model.truth.field}, so there are no error rates."
