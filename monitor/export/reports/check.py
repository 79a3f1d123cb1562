"""What `fairmon check` found in a sample."""

from collections.abc import Iterator
from typing import Any

from monitor.counting.reasons import MEANINGS
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, numeric, section
from monitor.export.rendering.json import rfc3339
from monitor.onboarding.trial import ModelTrial, Trial

_GROUPS = 25


def as_json(trial: Trial) -> dict[str, Any]:
    models = [
        {
            "model": own.model,
            "period": own.span and list(map(rfc3339, own.span)),
            "first": [
                vars(each) | {"time": each.time and rfc3339(each.time)} for each in own.first
            ],
            "groups": {
                name: {group: rate._asdict() for group, rate in groups.items()}
                for name, groups in own.groups.items()
            },
        }
        for own in trial.models
    ]
    return {"rows": trial.rows, "rejected_records": trial.rejected_records, "models": models}


def document(trial: Trial) -> Document:
    rejected = [
        [
            reason,
            numbers.count(count),
            ", ".join(map(str, trial.rejected_records[reason])),
            MEANINGS.get(reason, ""),
        ]
        for reason, count in trial.rows.rejected.items()
    ]
    parts: list[Part] = [Paragraph(f"{trial.rows}.")]
    parts += section("Rejected", ["Reason", *numeric("Records"), "The first", "Why"], rejected)
    return Document(
        "The settings are valid.", [*parts, *(part for own in trial.models for part in _model(own))]
    )


def _model(own: ModelTrial) -> Iterator[Part]:
    yield Heading(own.model)
    if not own.groups:
        yield Paragraph("No record was counted for this model.", "warn")
        return
    if own.span:
        yield Paragraph("From {} to {}.".format(*map(numbers.moment, own.span)))
    names = list(own.first[0].groups)
    rows = [
        [
            str(each.record),
            numbers.moment(each.time),
            "yes" if each.favorable else "no",
            *(each.groups.get(n, "") for n in names),
        ]
        for each in own.first
    ]
    yield from section(
        "The first records, as read", [*numeric("Record"), "Time", "Favourable", *names], rows
    )
    rows = [
        [
            name,
            group,
            numbers.count(rate.n),
            numbers.count(rate.favorable),
            numbers.percent(rate.value),
        ]
        for name, groups in own.groups.items()
        for group, rate in list(groups.items())[:_GROUPS]
    ]
    yield from section(
        "Groups", ["Attribute", "Group", *numeric("Decisions", "Favourable", "Rate")], rows
    )
