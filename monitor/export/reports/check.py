"""What `fairmon check` found in the store and in a sample."""

from typing import Any

from monitor.counting.reasons import MEANINGS
from monitor.export.rendering.document import Document
from monitor.export.rendering.json import rfc3339
from monitor.onboarding.trial import ModelTrial, Preview, SampleTrial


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
    return Document("check.html", {"preview": preview, "trial": trial, "reasons": MEANINGS})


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
