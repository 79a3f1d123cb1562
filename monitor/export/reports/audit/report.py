"""An audit as people read it: the answer first, then the evidence, then what was measured."""

from collections.abc import Iterator, Mapping, Sequence

from monitor.auditing.analyses.comparisons import FloorVerdict
from monitor.auditing.analyses.measures import GapVerdict
from monitor.auditing.analyses.strata import Pattern
from monitor.auditing.contract import Contract
from monitor.auditing.counterfactual import Flips
from monitor.auditing.findings import Findings, ModelFindings
from monitor.auditing.sampling.from_rows import OUTSIDE_PERIOD
from monitor.counting.counter import Rows
from monitor.counting.reasons import MEANINGS
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    Terms,
    facts,
    numeric,
    software,
)
from monitor.export.reports.audit import details, local_law, verdicts

_REASONS = MEANINGS | {OUTSIDE_PERIOD: "It is dated outside the period that was asked for."}
_TAKEN_AS = {
    "favorable": "Counted as favourable",
    "unfavorable": "Counted as unfavourable",
    "missing": "Taken as missing, and left out",
    "unexpected": "In neither list, and left out",
}
_METHOD = (
    "Intervals of DI are 95%, from a Bayesian bootstrap of the counts. Where the reference was"
    " chosen as the best off, they allow for that choice. p is the exact two-sided permutation"
    " test, adjusted by Holm's method over all groups. Intervals and tests take decisions to be"
    " independent of each other."
)


def document(findings: Findings, drawn: bool, local_law_144: bool = False) -> Document:
    """It is `drawn` for a page, which gets charts and more detail than a terminal."""
    several = len(findings.models) > 1
    parts: list[Part] = []
    if several:
        rows = [[model.contract.model, _finding(model)] for model in findings.models]
        parts.append(Table(["Model", "Finding"], rows))
    for model in findings.models:
        if several:
            parts.append(Heading(f"Model {model.contract.model}", 1))
        parts += _answers(model)
        parts += _evidence(model, findings, drawn)
        if local_law_144:
            parts += local_law.parts(model)
        parts += _measured(model.contract)
    subject = "" if several else f": {findings.models[0].contract.model}"
    return Document(f"Disparate Impact audit{subject}", parts)


def counterfactual_document(flips: Flips) -> Document:
    def with_share(n: int, of: int) -> str:
        return f"{numbers.count(n)} ({numbers.percent(n / of)})"

    rows = [
        [
            row.group,
            numbers.count(row.n),
            with_share(row.would_gain, row.n),
            with_share(row.would_lose, row.n),
        ]
        for row in flips.groups
    ]
    parts: list[Part] = [
        Paragraph(flips.answer, "note"),
        Table(["Group", *numeric("People", "Would gain", "Would lose")], rows),
        *(Paragraph(note, "warn") for note in flips.notes),
    ]
    return Document(f"If everyone had {flips.attribute} = {flips.reference}", parts)


def _finding(model: ModelFindings) -> str:
    answers = model.answers
    measures = answers.measures.values() if model.contract.favorable else ()
    return " ".join(filter(None, [answers.release, answers.headline, answers.besides, *measures]))


def _answers(model: ModelFindings) -> Iterator[Part]:
    answers, contract = model.answers, model.contract
    yield Paragraph(", ".join(filter(None, [_data(contract), _period(contract)])), "muted")
    if model.release and answers.release:
        yield Paragraph(answers.release, verdicts.TONES[model.release.verdict], "The release.")
    if contract.favorable:
        yield Paragraph(answers.besides, _tone(model), answers.headline)
        yield Paragraph(answers.difference, lead="Is there a difference?")
        yield Paragraph(answers.size, lead="How large is it?")
        yield Paragraph(answers.accounted_for, lead="Does anything account for it?")
    for field, answer in answers.measures.items():
        yield Paragraph(answer, _measure_tone(model, field), f"{field}.")
    for note in model.notes:
        yield Paragraph(note, "warn")
    counted = [f"Favourable means: {contract.favorable}."] if contract.favorable else []
    counted += [
        f"{_TAKEN_AS[kind]}: {_listed(values)}."
        for kind, values in contract.outcome_values.items()
        if values and kind != "favorable"
    ]
    yield Paragraph(" ".join([*counted, _rows(contract.rows)]), "muted")
    if contract.favorable:
        yield Terms(
            {
                "DI": "Disparate Impact, a group's rate of favourable decisions divided by the"
                " reference group's. At 1 the rates are equal; at 0.5 the group's is half.",
                "Floor": f"{contract.floor:g}, the DI under which a gap calls for a closer look.",
                "95% interval": "the range in which the true figure very probably lies, given how"
                " many decisions there are.",
            }
        )


def _tone(model: ModelFindings) -> str:
    """Green only where nothing qualifies the headline."""
    if any(row.harmed for row in model.steps or model.comparisons):
        return "bad"
    patterns = {pooled.pattern for attribute in model.attributes for pooled in attribute.strata}
    if model.answers.conclusion is not FloorVerdict.CLEAR or Pattern.HIDDEN_BY_MIX in patterns:
        return "warn"
    return "note" if model.notes else "good"


def _measure_tone(model: ModelFindings, field: str) -> str:
    found = {gap.verdict for gap in model.measures if gap.field == field}
    if GapVerdict.WORSE in found:
        return "bad"
    return "good" if found - {GapVerdict.NOT_A_GROUP} == {GapVerdict.NONE_SHOWN} else "warn"


def _evidence(model: ModelFindings, findings: Findings, drawn: bool) -> Iterator[Part]:
    contract = model.contract
    if model.release:
        yield from verdicts.release(model.release, drawn)
    if findings.compared_with:
        changes = [change for change in findings.changes if change.model == contract.model]
        yield from verdicts.changes(changes, findings.compared_with)
    for attribute in model.attributes:
        name = attribute.attribute
        comparisons = [row for row in model.comparisons if row.attribute == name]
        if contract.favorable:
            reference = contract.references[name]
            yield Heading(f"{name}, against {reference.group or 'no reference'}")
            if comparisons:
                yield Paragraph(f"The reference is {reference.group}, {reference.why}.", "muted")
                yield from verdicts.comparisons(comparisons, contract, drawn)
                steps = [row for row in model.steps if row.attribute == name]
                yield from verdicts.other_steps(steps, contract, drawn)
                yield from verdicts.adjusted(comparisons, attribute.adjustment, contract)
                yield from details.parts(attribute, comparisons, contract, drawn)
            else:
                yield Paragraph("There is no second group to compare.", "warn")
        for field in contract.measures:
            rows = [gap for gap in model.measures if (gap.attribute, gap.field) == (name, field)]
            yield Heading(f"{field} by {name}")
            yield from verdicts.measure(rows, contract, drawn)


def _measured(contract: Contract) -> Iterator[Part]:
    references = (
        f"{name}: {reference.group} ({reference.why})"
        for name, reference in contract.references.items()
    )
    cuts = {field: f", cut at {details.cuts(at)}" for field, at in contract.strata_bins.items()}
    strata = [field + cuts.get(field, "") for field in contract.strata]
    left_out = {
        f"Left out: {reason.replace('_', ' ')}": f"{n:,}. {_REASONS.get(reason, '')}"
        for reason, n in contract.rows.rejected.items()
    }
    values = {_TAKEN_AS[kind]: _listed(seen) for kind, seen in contract.outcome_values.items()}
    yield Heading("What was measured")
    yield facts(
        {
            "Model": contract.model,
            "Versions": _each({name: numbers.count(n) for name, n in contract.versions.items()}),
            "Data": _data(contract),
            "Period": _period(contract) or "Not known: no column of times was named",
            **left_out,
            "Favourable": contract.favorable,
            **values,
            "Outcomes, worst first": ", ".join(contract.order),
            "Also read as not recorded": _listed(contract.missing),
            "Threshold": contract.threshold,
            "Measures": _each({f: f"{side} is better" for f, side in contract.measures.items()}),
            "References": "; ".join(references),
            "Strata": "; ".join(strata),
            "Controls": _each({f: f"as a {kind}" for f, kind in contract.controls.items()}),
            "Merited a favourable decision": contract.merited,
            "Floor": f"{contract.floor:g}",
            "Minimum sample": numbers.count(contract.min_sample),
            "Seed": f"{contract.seed}, for {contract.draws:,} draws",
            "Software": software(),
        }
    )
    if contract.favorable:
        yield Paragraph(_METHOD, "muted")


def _data(contract: Contract) -> str:
    return f"{numbers.plural(contract.decisions, 'decision')} in {contract.data}"


def _period(contract: Contract) -> str:
    times = filter(None, (contract.start, contract.end))
    return " to ".join(numbers.moment(time.timestamp()) for time in times)


def _rows(rows: Rows) -> str:
    reasons = ", ".join(
        f"{n:,} ({reason.replace('_', ' ')})" for reason, n in rows.rejected.items()
    )
    left_out = f"; left out: {reasons}" if reasons else ""
    return f"{rows.read:,} rows read, {rows.counted:,} counted{left_out}."


def _listed(values: Sequence[str]) -> str:
    return ", ".join(value or "(empty)" for value in values)


def _each(remarks: Mapping[str, str]) -> str:
    return ", ".join(f"{name} ({remark})" for name, remark in remarks.items())
