"""What `fairmon check` found in the store and in a sample."""

from typing import Any

from monitor.counting.checks import MEANINGS
from monitor.export.document import Document, rfc3339
from monitor.onboarding.trial import ModelTrial, Preview, SampleTrial


def as_json(preview: Preview, trial: SampleTrial | None) -> dict[str, Any]:
    if trial is None:
        return vars(preview) | {"models": [{"model": name} for name in preview.models]}
    return vars(trial) | vars(preview) | {"models": list(map(_model_json, trial.models))}


def document(preview: Preview, trial: SampleTrial | None) -> Document:
    return Document("check.html", {"preview": preview, "trial": trial, "reasons": MEANINGS})


def _model_json(trial: ModelTrial) -> dict[str, Any]:
    return vars(trial) | {
        "period": trial.period and list(map(rfc3339, trial.period)),
        "first": [vars(row) | {"time": row.time and rfc3339(row.time)} for row in trial.first],
        "groups": {
            name: {group: rate._asdict() for group, rate in groups.items()}
            for name, groups in trial.groups.items()
        },
    }
