"""What `fairmon check` found in a sample."""

from collections.abc import Iterator
from typing import Any

from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, section
from monitor.export.rendering.json import rfc3339
from monitor.onboarding.trial import ModelTrial, Trial

REASONS = {
    "malformed": "It is not a JSON object, or not in the format that the settings state.",
    "no_model": "It passes no model's `match`.",
    "missing_outcome": "The outcome's field is absent or empty. It is never taken as unfavourable.",
    "unexpected_outcome": "The outcome is in neither `favorable` nor `unfavorable`.",
    "bad_time": "The time is absent or cannot be read. `fields.time_format` states its form.",
    "future_time": "It is dated over a day ahead.",
    "too_old": "It is older than `retention`.",
    "bad_count": "The count is not a whole number of zero or more.",
    "duplicate": "Its id was counted before.",
    "short_row": "It has fewer cells than the header. `files.short_rows: pad` allows that.",
    "long_row": "It has more cells than the header.",
    "stray_quote": "A quotation mark is never closed.",
    "header_row": "It repeats the header.",
    "totals_row": "It is a row of totals.",
}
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
            REASONS.get(reason, ""),
        ]
        for reason, count in trial.rows.rejected.items()
    ]
    parts: list[Part] = [Paragraph(f"{trial.rows}.")]
    parts += section("Rejected", ["Reason", ">Records", "The first", "Why"], rejected)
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
        "The first records, as read", [">Record", "Time", "Favourable", *names], rows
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
    yield from section("Groups", ["Attribute", "Group", ">Decisions", ">Favourable", ">Rate"], rows)
