"""The model card, in YAML."""

from datetime import UTC, datetime

import msgspec
import yaml

from monitor.auditing.findings import Findings, ModelFindings, investigate
from monitor.auditing.question import Choices
from monitor.auditing.sampling.from_store import from_store
from monitor.config.durations import HOUR, WEEK
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.export.rendering.document import software
from monitor.store.store import Store

CURRENT = 4 * WEEK
_SHOWN = (
    "attribute", "group", "reference", "n", "favorable", "reference_n", "reference_favorable",
    "di", "ci", "p_adjusted", "below_floor", "verdict", "stratified_di",
    "adverse_ratio", "adverse_ci", "adjusted_di", "adjusted_ci", "step",
)  # fmt: skip


def card(findings: Findings) -> str:
    """A YAML document for each model."""
    cards = [msgspec.to_builtins(_card(model)) for model in findings.models]
    return yaml.safe_dump_all(map(_rounded, cards), sort_keys=False, allow_unicode=True)


def current_card(store: Store, model: Model, now: float) -> str | None:
    """Of the last four weeks that the model decided in; None if it never has."""
    span = store.span(model)
    if not span:
        return None
    start = datetime.fromtimestamp((min(now, span[1]) - CURRENT) // HOUR * HOUR, UTC)
    return card(investigate(from_store(store, [model], Period(start), Choices()), Choices()))


def _card(findings: ModelFindings) -> dict[str, object]:
    evaluation, answers = vars(findings.contract) | {"software": software()}, findings.answers
    return {
        "model": {"name": evaluation.pop("model"), "versions": evaluation.pop("versions")},
        "evaluation": {name: value for name, value in evaluation.items() if name != "owner"},
        "disparate_impact": [
            {name: getattr(row, name) for name in _SHOWN}
            for row in findings.steps or findings.comparisons
        ],
        **({"measures": findings.measures} if findings.measures else {}),
        "review": {**vars(answers), "owner": evaluation["owner"], "notes": findings.notes},
    }


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(part) for part in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
