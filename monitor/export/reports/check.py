"""What `fairmon check` found in the store and in a sample."""

from collections.abc import Iterable, Iterator
from typing import Any

from monitor.counting.reasons import MEANINGS
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, numeric, section
from monitor.export.rendering.json import rfc3339
from monitor.onboarding.trial import ModelTrial, Preview, SampleRecord, SampleTrial

_GROUPS_SHOWN = 25
_TAKEN_FOR = {
    "favorable": "Favourable",
    "unfavorable": "Unfavourable",
    "missing": "Missing, and rejected",
    "unexpected": "Unexpected, and rejected",
}


def as_json(preview: Preview, trial: SampleTrial | None) -> dict[str, Any]:
    history = {
        "starts_afresh": preview.afresh,
        "to_correct": preview.to_correct,
        "store_problem": preview.store_problem,
    }
    if trial is None:
        return {"models": [{"model": name} for name in preview.models]} | history
    return {
        "rows": trial.rows,
        "rejected_records": trial.rejected_records,
        "rejected_values": trial.rejected_values,
        "models": list(map(_model_json, trial.models)),
    } | history


def document(preview: Preview, trial: SampleTrial | None) -> Document:
    parts: list[Part] = []
    for name, consequences in preview.afresh.items():
        parts += (Paragraph(text, "warn", f"{name}:") for text in consequences)
    for name, text in preview.to_correct.items():
        parts.append(Paragraph(f"The history is kept. {text}", "warn", f"{name}:"))
    if preview.store_problem:
        unknown = f"Whether they keep the history is not known: {preview.store_problem}"
        parts.append(Paragraph(unknown, "warn"))
    if trial is None:
        return Document(f"The settings are valid. Models: {', '.join(preview.models)}.", parts)
    rejected = [
        [
            reason,
            numbers.count(count),
            ", ".join(map(str, trial.rejected_records[reason])),
            MEANINGS.get(reason, ""),
            trial.rejected_values.get(reason, ""),
        ]
        for reason, count in trial.rows.rejected.items()
    ]
    parts.append(Paragraph(f"{trial.rows}."))
    headings = ["Reason", *numeric("Records"), "The first", "Why", "A value"]
    parts += section("Rejected", headings, rejected)
    parts += (part for model in trial.models for part in _model_parts(model))
    return Document("The settings are valid.", parts)


def _model_json(trial: ModelTrial) -> dict[str, Any]:
    return {
        "model": trial.model,
        "period": trial.span and list(map(rfc3339, trial.span)),
        "first": [vars(row) | {"time": row.time and rfc3339(row.time)} for row in trial.first],
        "groups": {
            name: {group: rate._asdict() for group, rate in groups.items()}
            for name, groups in trial.groups.items()
        },
        "values": trial.values,
        "means": trial.means,
        "no_numbers": trial.no_numbers,
    }


def _model_parts(trial: ModelTrial) -> Iterator[Part]:
    yield Heading(trial.model)
    if not trial.first:
        yield Paragraph("No record was counted for this model.", "warn")
        return
    if trial.span:
        yield Paragraph("From {} to {}.".format(*map(numbers.moment, trial.span)))
    for kind, name in _TAKEN_FOR.items():
        if kind in trial.values:
            yield Paragraph(", ".join(map(repr, trial.values[kind])), lead=f"{name}:")
    for field, mean in trial.means.items():
        text = f"{field} has no number." if mean is None else f"{field} averages {mean:g}."
        yield Paragraph(text)
    for field, value in trial.no_numbers.items():
        text = f"{field} holds values such as {value!r} that are no numbers. They count as unknown."
        yield Paragraph(text, "warn")
    has_outcome = trial.first[0].favorable is not None
    yield from _first_records(trial.first, has_outcome)
    yield from _groups(trial, has_outcome)


def _first_records(records: list[SampleRecord], has_outcome: bool) -> Iterable[Part]:
    attributes = list(records[0].groups)
    rows = []
    for record in records:
        row = [str(record.record), numbers.moment(record.time)]
        if has_outcome:
            row.append("yes" if record.favorable else "no")
        rows.append(row + [record.groups.get(name, "") for name in attributes])
    outcome_heading = ["Favourable"] if has_outcome else []
    headings = [*numeric("Record"), "Time", *outcome_heading, *attributes]
    return section("The first records, as read", headings, rows)


def _groups(trial: ModelTrial, has_outcome: bool) -> Iterator[Part]:
    rows = []
    for name, groups in trial.groups.items():
        for group, rate in list(groups.items())[:_GROUPS_SHOWN]:
            row = [name, group, numbers.count(rate.n)]
            if has_outcome:
                row += [numbers.count(rate.favorable), numbers.percent(rate.value)]
            rows.append(row)
    outcome_headings = numeric("Favourable", "Rate") if has_outcome else []
    headings = ["Attribute", "Group", *numeric("Decisions"), *outcome_headings]
    yield from section("Groups", headings, rows)
    for name, groups in trial.groups.items():
        hidden = len(groups) - _GROUPS_SHOWN
        if hidden > 0:
            yield Paragraph(f"{name} has {hidden:,} smaller groups besides.", "muted")
