"""What the pages tell the owner of a model that has no decisions yet."""

import json
import shlex

from monitor.config.model import Model
from monitor.export.rendering.json import rfc3339
from monitor.web.monitor import Snapshot


def first_command(shown: Snapshot, url: str, model: Model) -> str:
    """It posts a record that the model counts."""
    needs_token = shown.settings.token or shown.settings.tokens
    header = ' -H "Authorization: Bearer $FAIRMON_TOKEN"' if needs_token else ""
    record = shlex.quote(json.dumps(_example(model, shown.now)))
    return f"curl {url}v1/decisions{header} -d {record}"


def _example(model: Model, now: float) -> dict[str, object]:
    example: dict[str, object] = {field: values[0] for field, values in model.match.items()}
    if model.fields.time:
        example[model.fields.time[0]] = rfc3339(now)
    for attribute in model.attributes:
        example[attribute.field] = next(iter(attribute.bins or attribute.declared), "a")
    if model.fields.count:
        example[model.fields.count] = 1
    for measure in model.measures:
        example[measure.field] = 1
    if outcome := model.outcome:
        threshold = 1 if outcome.threshold is None else outcome.threshold
        example[outcome.field] = next(iter(outcome.favorable), threshold)
        if outcome.unfavorable_count:
            example[outcome.unfavorable_count] = 0
    return example
