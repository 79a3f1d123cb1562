"""Why an alert fired, as JSON and as a document."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from monitor.config.durations import HOUR, format_duration
from monitor.config.settings import Settings
from monitor.explaining.cause import LIKELY, Cause
from monitor.explaining.explanation import Explanation
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    numeric,
)
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import alert_json, finding, subject
from monitor.signals.evaluator import Evaluator
from monitor.store.store import Store

_WRITTEN = {"count": numbers.count, "share": numbers.percent, "number": numbers.figure}
_POINTS = 200


def as_json(own: Explanation) -> dict[str, Any]:
    return {
        "incident": alert_json(own.incident),
        "before": list(map(rfc3339, own.before)),
        "during": list(map(rfc3339, own.during)),
        "figures": own.figures,
        "causes": own.causes,
    }


def document(own: Explanation, settings: Settings, store: Store, drawn: bool) -> Document:
    incident, first = own.incident, own.causes[0]
    state = "Still firing" if incident.end is None else f"Ended {numbers.moment(incident.end)}"
    parts: list[Part] = [
        Paragraph(
            f"{subject(incident)}: {finding(incident.evidence)}."
            f" It began {numbers.moment(incident.start)}.",
            "bad" if incident.end is None else "note",
            f"{state}.",
        ),
        Paragraph(first.finding, "note", f"Likeliest cause: {first.title.lower()}.")
        if (first.weight or 0) >= LIKELY
        else Paragraph(first.finding, "note", "The counts show no clear cause."),
        *(_chart(own, settings, store) if drawn else ()),
        Heading("Before and during"),
        Paragraph(
            "Before is {} to {}. During is {} to {}.".format(
                *map(numbers.moment, (*own.before, *own.during))
            ),
            "muted",
        ),
        Table(
            ["", *numeric("Before", "During")],
            [
                [each.name, *map(_WRITTEN[each.unit], (each.before, each.during))]
                for each in own.figures
            ],
        ),
        Heading("Causes, the likeliest first"),
        Table(["Cause", "", "What the counts show"], [_row(cause) for cause in own.causes]),
        Paragraph(
            f"Incident {incident.id}; owner {own.model.owner}; baseline version"
            f" {incident.baseline_version or 'none'}; settings {incident.settings_hash}.",
            "muted",
        ),
    ]
    return Document(f"{incident.signal} in {incident.model}", parts)


def _row(cause: Cause) -> list[Cell]:
    if cause.cause == "business":
        badge = Badge("open")
    elif cause.weight is None:
        badge = Badge("cannot tell", "warn")
    elif cause.weight >= LIKELY:
        badge = Badge("likely", "bad")
    else:
        badge = Badge("in part", "warn") if cause.weight >= LIKELY / 2 else Badge("no sign")
    return [cause.title, badge, cause.finding]


def _chart(own: Explanation, settings: Settings, store: Store) -> Iterator[Part]:
    from monitor.export.reports.band_charts import band_charts

    incident, (start, end) = own.incident, own.during
    if not incident.signal.startswith("di_"):
        return
    window = incident.evidence.window
    first = start - max(3 * (end - start), 6 * window, HOUR / 2)
    curves = Evaluator(settings, store).curves(
        own.model.name, np.linspace(first, end, _POINTS), window
    )
    curves = [curve for curve in curves if curve.key == (incident.attribute, incident.group)]
    if (charts := band_charts(curves, own.model.floor, [incident])).figures:
        yield Heading(f"DI over the last {format_duration(window)}, in its present band")
        yield charts
