"""The baselines in use."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Document, Heading, Paragraph, Part, numeric, section
from monitor.export.rendering.json import rfc3339
from monitor.export.reports.status import Json
from monitor.signals import stored
from monitor.signals.report import DISPARATE_IMPACT
from monitor.signals.state import Learned
from monitor.stats.arrays import defined
from monitor.stats.families import Ratio
from monitor.store.store import Store


def summary(store: Store, model: Model, now: float) -> Json:
    state = stored.load(store, model).state
    baseline = state.baseline
    statistics = baseline.statistics if baseline else {}
    impact = statistics.get(DISPARATE_IMPACT.name)
    return {
        "model": model.name,
        "version": baseline and baseline.version,
        "disparate_impact": _groups(impact) if impact else [],
        "baselines": [
            {
                "of": name,
                "version": baseline.version,
                "start": rfc3339(float(learned.accepted_start.min())),
                "end": rfc3339(min(float(learned.accepted_end.max()), baseline.time)),
                "frozen": bool(learned.frozen.all()),
            }
            for name, learned in sorted(statistics.items())
            if baseline
        ],
        "accepted": [
            {
                "time": rfc3339(accepted.time),
                "start": rfc3339(accepted.start),
                "end": accepted.end and rfc3339(accepted.end),
                "reason": accepted.reason,
            }
            for accepted in state.acceptances
        ],
    }


@np.errstate(all="ignore")
def _groups(learned: Learned) -> list[Json]:
    ratios, sizes = Ratio().value(learned.accepted[:4]).tolist(), learned.accepted[0].tolist()
    return [
        {
            "attribute": key.attribute,
            "group": key.group,
            "di": defined(ratios[place]),
            "decisions": sizes[place],
            "dispersion": 1 + float(learned.noise.excess[place, 0]),
            "frozen": bool(learned.frozen[place]),
        }
        for place, key in enumerate(learned.keys)
        if key.group not in NO_GROUP
    ]


def document(models: Sequence[Json]) -> Document:
    return Document("Baselines", [part for model in models for part in _of_model(model)])


def _of_model(model: Json) -> Iterator[Part]:
    yield Heading(model["model"])
    if not model["baselines"]:
        yield Paragraph("None yet: the daemon learns one from a day of decisions.", "warn")
    groups = [
        [
            row["attribute"],
            row["group"],
            numbers.ratio(row["di"]),
            numbers.count(row["decisions"]),
            "frozen" if row["frozen"] else "growing",
        ]
        for row in model["disparate_impact"]
    ]
    in_use = [
        [row["of"], str(row["version"]), row["start"], row["end"], "yes" if row["frozen"] else "no"]
        for row in model["baselines"]
    ]
    accepted = [
        [row["time"], row["start"], row["end"] or "-", row["reason"]] for row in model["accepted"]
    ]
    yield from section(
        "Usual DI", ["Attribute", "Group", *numeric("DI", "Decisions"), "State"], groups
    )
    yield from section("In use", ["Of", *numeric("Version"), "From", "To", "Frozen"], in_use)
    yield from section("Accepted", ["When", "From", "To", "Reason"], accepted)
