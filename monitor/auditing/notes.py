"""What an audit was asked for and could not look at. Without a word, that would pass for fine."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.measures import MeasureComparison
from monitor.auditing.findings import Finding
from monitor.auditing.question import Choices
from monitor.auditing.sample import STORE, Sample
from monitor.counting.counts import OVERFLOW, UNKNOWN, Facet
from monitor.counting.references import known_groups
from monitor.sources.names import folded
from monitor.stats.floor import best_off, judge_floor
from monitor.stats.rates import pooled

_GROUPS_SHOWN = 20


def notes_on(
    sample: Sample,
    choices: Choices,
    comparisons: Sequence[Comparison],
    gaps: Sequence[MeasureComparison],
) -> Iterator[str]:
    model = sample.model
    if not sample.breakdown(Facet.TOTAL).groups:
        return
    rows: list[Comparison | MeasureComparison] = [*comparisons, *gaps]
    references = {row.attribute: row.reference for row in reversed(rows)}
    for grouping in model.groupings:
        name = grouping.name
        totals = sample.breakdown(Facet.TOTAL, name).totals
        if totals and references.get(name) not in (None, *totals):
            listed = ", ".join(list(totals)[:_GROUPS_SHOWN])
            yield f"No decision has {name} = {references[name]}. Its groups are {listed}."
        if OVERFLOW in totals:
            share = totals[OVERFLOW].n / pooled(totals.values()).n
            yield (
                f"{name} has too many values to compare them all: {share:.1%} of decisions are"
                f" under {OVERFLOW}, and are not judged. Merge values, or cut numbers into bins."
            )
        if choices.control and grouping.estimated:
            yield f"{name} is not adjusted for the controls: its groups are probabilities."
        if model.strata and model.measures and name not in sample.controlled:
            yield f"Measures by {name} are not compared within strata: that takes their rows."
        yield from _hidden_by_reference(sample, name, comparisons)
    has_steps = model.outcome and len(model.outcome.order) > 2
    if has_steps and (model.strata or choices.control) and sample.source == STORE:
        yield "Only the favourable step is compared like for like: the others take the rows."
    yield from _empty_fields(sample)
    typed = set(map(folded, [*choices.control, *model.strata, *sample.features]))
    for field in choices.categorical:
        if folded(field) not in typed:
            yield f"--categorical {field} changes nothing: it is no control, stratum or feature."


def on_withheld(findings: Sequence[Finding]) -> Iterator[str]:
    for one in findings:
        if one.why and one.held_equal:
            figure = f"gap in {one.quantity}" if one.better else "DI"
            yield f"{one.group} has no adjusted {figure}: {one.why}."
        elif one.why:
            yield f"The figures of {one.group} may mislead: {one.why}."


def _hidden_by_reference(
    sample: Sample, attribute: str, comparisons: Sequence[Comparison]
) -> Iterator[str]:
    """Against a reference that is not the best off, a group under the floor can look fine."""
    rows = {row.group: row for row in comparisons if row.attribute == attribute}
    groups, rates = known_groups(sample.breakdown(Facet.TOTAL, attribute))
    best = int(best_off(rates, sample.model.min_sample)) if groups else -1
    if best < 0 or groups[best] not in rows:  # the reference itself has no row
        return
    standing = judge_floor(rates, sample.model.floor, sample.model.min_sample)
    hidden = [
        f"{groups[index]} (DI {standing.di[index]:.3f})"
        for index in np.flatnonzero(standing.below)
        if _is_unflagged(rows.get(groups[index]))
    ]
    if hidden:
        yield (
            f"The reference for {attribute} is not the best-off group, {groups[best]}. Against"
            f" that, these are below the floor too: {', '.join(hidden)}. Use --reference highest"
            " to see it."
        )


def _is_unflagged(row: Comparison | None) -> bool:
    """The reference has no row, and a card's row has no rate if that would expose people."""
    return row is None or (row.rate is not None and not row.harmed)


def _empty_fields(sample: Sample) -> Iterator[str]:
    model = sample.model
    for attribute in model.attributes:
        if sample.breakdown(Facet.TOTAL, attribute.field).groups == [UNKNOWN]:
            wanted = "a number to put in its bins" if attribute.bins else "a value"
            yield f"No decision's {attribute.field} has {wanted}."
    if model.score_field and not sample.breakdown(Facet.SCORE).levels:
        yield f"No decision has a number in {model.score_field}, so no threshold is tried."
    if model.truth and not sample.breakdown(Facet.TRUTH).levels:
        yield f"No decision has a true outcome in {model.truth.field}, so there are no error rates."
    for measure in model.measures:
        counts = sample.breakdown(Facet.measure(measure.field))
        missing = counts.onto([UNKNOWN]).n.sum()
        if missing == counts.n.sum():
            yield f"No decision has a number in {measure.field}, so there is no gap in it."
        elif missing:
            yield f"{missing:,.0f} decisions have no number in {measure.field}, and are in no mean."
    strata = sample.breakdown(Facet.STRATUM)
    for level, cause in ((UNKNOWN, "lack a stratum"), (OVERFLOW, "are in rare strata")):
        if level in strata.levels:
            size = strata.onto([level]).n.sum()
            yield f"{size:,.0f} decisions {cause}. DI like for like is without them."
