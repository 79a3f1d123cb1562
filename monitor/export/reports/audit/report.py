"""An audit as people read it: the answers first, then the evidence."""

from collections.abc import Iterator, Sequence

from monitor.auditing.analyses.comparisons import Comparison, Verdict
from monitor.auditing.contract import Contract
from monitor.auditing.findings import Findings, ModelFindings
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Charts,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    numeric,
)
from monitor.export.reports.audit import details

_TONES = {Verdict.BELOW_FLOOR: "bad", Verdict.CLEAR: "good", Verdict.NOT_A_GROUP: ""}
_WORDS = {Verdict.BELOW_FLOOR: "below the floor", Verdict.CLEAR: "clear of the floor"}
_METHOD = (
    "Intervals are 95%, from a Bayesian bootstrap of the counts. p is the exact two-sided"
    " permutation test, adjusted by Holm's method over all groups. Both take decisions to be"
    " independent. A verdict compares the interval with the floor."
)


def document(findings: Findings, drawn: bool) -> Document:
    several = len(findings.models) > 1
    parts: list[Part] = []
    for own in findings.models:
        if several:
            parts.append(Heading(f"Model {own.contract.model}", 1))
        parts += _model(own, findings, drawn)
    subject = "" if several else f": {findings.models[0].contract.model}"
    return Document(f"Disparate Impact audit{subject}", parts)


def _model(own: ModelFindings, findings: Findings, drawn: bool) -> Iterator[Part]:
    answers, contract = own.answers, own.contract
    yield Paragraph(f"Favourable means: {contract.favorable}. {contract.rows}.", "muted")
    yield Paragraph(answers.difference, "note", "Is there a difference?")
    yield Paragraph(answers.size, _TONES.get(answers.conclusion, "warn"), "How large is it?")
    yield Paragraph(answers.accounted_for, "note", "Does the data or the mix account for it?")
    for note in own.notes:
        yield Paragraph(note, "muted")
    if findings.compared_with:
        yield from _changes(findings, contract.model)
    for attribute in own.attributes:
        comparisons = [each for each in own.comparisons if each.attribute == attribute.attribute]
        reference = contract.references[attribute.attribute]
        yield Heading(f"{attribute.attribute}, against {reference.group or 'no reference'}")
        if not comparisons:
            yield Paragraph("There is no second group to compare.", "warn")
            continue
        if drawn and any(each.ci for each in comparisons):
            from monitor.export.reports.audit.charts import interval_chart

            caption = "DI with its 95% interval; the dashed line is the floor"
            yield Charts([(caption, interval_chart(comparisons, contract.floor))])
        yield _comparisons(comparisons)
        yield from details.parts(attribute, comparisons, contract, drawn)
    yield Heading("What was measured")
    yield _contract(contract)
    yield Paragraph(_METHOD, "muted")


def _comparisons(comparisons: Sequence[Comparison]) -> Table:
    first = comparisons[0]
    counts = numbers.count(first.reference_n), numbers.count(first.reference_favorable)
    rate = numbers.percent(first.reference_rate)
    rows: list[list[Cell]] = [[first.reference or "-", *counts, rate, *[""] * 4, "reference", ""]]
    for own in comparisons:
        rows.append(
            [
                own.group,
                numbers.count(own.n),
                numbers.count(own.favorable),
                numbers.percent(own.rate),
                numbers.points(own.rate_difference),
                numbers.ratio(own.di, 4),
                numbers.interval(own.ci),
                numbers.p_value(own.p_adjusted),
                Badge(
                    _WORDS.get(own.verdict, own.verdict.replace("_", " ")),
                    _TONES.get(own.verdict, "warn"),
                ),
                _advice(own),
            ]
        )
    headings = ["Group", *numeric("n", "Favourable", "Rate", "Points", "DI", "95% interval", "p")]
    return Table([*headings, "Verdict", "Note"], rows)


def _advice(own: Comparison) -> str:
    notes = [own.advice] if own.advice else []
    if own.more_needed:
        notes.append(f"{'about ' if own.judged else ''}{own.more_needed:,} more needed")
    if own.unknown_range:
        notes.append(f"with the unknowns, {numbers.interval(own.unknown_range, 2)}")
    if own.unmixed_di is not None:
        notes.append(f"{numbers.ratio(own.unmixed_di)} with the probabilities unmixed")
    return "; ".join(notes)


def _changes(findings: Findings, model: str) -> Iterator[Part]:
    yield Heading(f"Beside {findings.compared_with}")
    rows: list[list[Cell]] = []
    for own in findings.changes:
        if own.model == model:
            verdict = Badge("cannot tell", "warn")
            if own.p_adjusted is not None:
                verdict = Badge("differs", "bad") if own.differs else Badge("none shown")
            here = numbers.ratio(own.di), numbers.count(own.n)
            there = numbers.ratio(own.other_di), numbers.count(own.other_n)
            rows.append(
                [own.attribute, own.group, *here, *there, numbers.p_value(own.p_adjusted), verdict]
            )
    yield Table(
        ["Attribute", "Group", *numeric("DI here", "n here", "DI there", "n there", "p"), "Change"],
        rows,
    )


def _contract(own: Contract) -> Table:
    period = " to ".join(numbers.moment(time.timestamp()) for time in (own.start, own.end) if time)
    references = (f"{name}: {each.group} ({each.why})" for name, each in own.references.items())
    facts = {
        "Model": own.model,
        "Versions": ", ".join(f"{name} ({numbers.count(n)})" for name, n in own.versions.items()),
        "Data": f"{own.data}: {numbers.plural(own.decisions, 'decision')}",
        "Period": period,
        "Favourable": own.favorable,
        "Threshold": own.threshold,
        "References": "; ".join(references),
        "Strata": ", ".join(own.strata),
        "Merited a favourable decision": own.merited,
        "Floor": f"{own.floor:g}",
        "Minimum sample": numbers.count(own.min_sample),
        "Seed": f"{own.seed}, for {own.draws:,} draws",
    }
    return Table(["", ""], [[name, value] for name, value in facts.items() if value])
