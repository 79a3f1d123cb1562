"""What `fairmon check` found in the store and in a sample."""

from collections.abc import Iterator
from typing import Any

from monitor.counting.reasons import MEANINGS
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, numeric, section
from monitor.export.rendering.json import rfc3339
from monitor.onboarding.trial import ModelTrial, Preview, SampleTrial

_GROUPS = 25
_TAKEN_FOR = {
    "favorable": "Favourable",
    "unfavorable": "Unfavourable",
    "missing": "Missing, and rejected",
    "unexpected": "Unexpected, and rejected",
}


def as_json(preview: Preview, trial: SampleTrial | None) -> dict[str, Any]:
    history = {"starts_afresh": preview.afresh, "store_problem": preview.store_problem}
    if trial is None:
        return {"models": [{"model": name} for name in preview.models]} | history
    return {
        "rows": trial.rows,
        "rejected_records": trial.rejected_records,
        "rejected_values": trial.rejected_values,
        "models": list(map(_model_json, trial.models)),
    } | history


def document(preview: Preview, trial: SampleTrial | None) -> Document:
    parts: list[Part] = [
        Paragraph(text, "warn", f"{name}:")
        for name in preview.afresh
        for text in preview.afresh[name]
    ]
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
        yield Paragraph(
            f"{field} has no number." if mean is None else f"{field} averages {mean:g}."
        )
    for field, value in trial.no_numbers.items():
        text = f"{field} holds values such as {value!r} that are no numbers. They count as unknown."
        yield Paragraph(text, "warn")
    names, has_outcome = list(trial.first[0].groups), trial.first[0].favorable is not None
    rows = [
        [
            str(row.record),
            numbers.moment(row.time),
            *(["yes" if row.favorable else "no"] * has_outcome),
            *(row.groups.get(name, "") for name in names),
        ]
        for row in trial.first
    ]
    headings = [*numeric("Record"), "Time", *(["Favourable"] * has_outcome), *names]
    yield from section("The first records, as read", headings, rows)
    headings = ["Attribute", "Group", *numeric("Decisions", "Favourable", "Rate")]
    shown = len(headings) if has_outcome else 3
    rows = [
        [name, group, *map(numbers.count, (rate.n, rate.favorable)), numbers.percent(rate.value)]
        for name, groups in trial.groups.items()
        for group, rate in list(groups.items())[:_GROUPS]
    ]
    yield from section("Groups", headings[:shown], [row[:shown] for row in rows])
    for name, groups in trial.groups.items():
        if len(groups) > _GROUPS:
            yield Paragraph(
                f"{name} has {len(groups) - _GROUPS:,} smaller groups besides.", "muted"
            )
