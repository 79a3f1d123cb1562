"""The baselines in use."""

from collections.abc import Sequence
from typing import Any

from monitor.config.model import Model
from monitor.counting.ledger import ledger_of
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, numeric, section
from monitor.export.rendering.json import rfc3339
from monitor.signals.judging.baseline import Baseline
from monitor.signals.memory import Kept
from monitor.signals.report import DISPARATE_IMPACT
from monitor.store import watches
from monitor.store.store import Store

Json = dict[str, Any]


def summary(store: Store, model: Model, now: float) -> Json:
    baselines = Kept(store, model, now).memory.baselines
    with store.reading() as connection:
        accepted = watches.accepted(connection, ledger_of(model))
    main = baselines.get(DISPARATE_IMPACT.name)
    return {
        "model": model.name,
        "version": main and main.header.version,
        "disparate_impact": _groups(main) if main else [],
        "baselines": [
            {
                "of": name,
                "version": own.header.version,
                "start": rfc3339(min(each.start for each in own.header.series)),
                "end": rfc3339(own.end),
                "frozen": all(each.frozen for each in own.header.series),
            }
            for name, own in sorted(baselines.items())
        ],
        "accepted": [
            {name: row[name] and rfc3339(row[name]) for name in ("time", "start", "end")}
            | {"reason": row["reason"]}
            for row in accepted
        ],
    }


def _groups(baseline: Baseline) -> list[Json]:
    return [
        {
            "attribute": own.attribute,
            "group": own.group,
            "di": usual,
            "decisions": own.decisions,
            "dispersion": dispersion,
            "frozen": own.frozen,
        }
        for own, usual, dispersion in zip(
            baseline.header.series,
            baseline.fitted["usual"],
            baseline.fitted["dispersion"],
            strict=True,
        )
    ]


def document(models: Sequence[Json]) -> Document:
    parts: list[Part] = []
    for model in models:
        parts.append(Heading(model["model"]))
        if not model["baselines"]:
            parts.append(
                Paragraph("None yet: the daemon learns one from a day of decisions.", "warn")
            )
        rows = [
            [
                own["attribute"],
                own["group"],
                numbers.ratio(own["di"]),
                numbers.count(own["decisions"]),
                "frozen" if own["frozen"] else "growing",
            ]
            for own in model["disparate_impact"]
        ]
        parts += section(
            "Usual DI", ["Attribute", "Group", *numeric("DI", "Decisions"), "State"], rows
        )
        rows = [
            [
                own["of"],
                str(own["version"]),
                own["start"],
                own["end"],
                "yes" if own["frozen"] else "no",
            ]
            for own in model["baselines"]
        ]
        parts += section("In use", ["Of", *numeric("Version"), "From", "To", "Frozen"], rows)
        rows = [
            [own["time"], own["start"], own["end"] or "-", own["reason"]]
            for own in model["accepted"]
        ]
        parts += section("Accepted", ["When", "From", "To", "Reason"], rows)
    return Document("Baselines", parts)
