"""The model card, in YAML."""

from dataclasses import replace
from datetime import UTC, datetime

import msgspec
import yaml

from monitor.auditing.findings import HARMS, UNSETTLED
from monitor.auditing.investigation import Findings, ModelFindings, investigate, published
from monitor.auditing.question import Choices
from monitor.auditing.store_sample import from_store
from monitor.config.durations import HOUR, WEEK, Period
from monitor.config.model import Model
from monitor.export.document import software
from monitor.signals.census import Census
from monitor.store.store import Store

_CURRENT = 4 * WEEK
_SHOWN = (
    "attribute", "group", "reference", "n", "favorable", "reference_n", "reference_favorable",
    "di", "ci", "p_adjusted", "below_floor", "verdict", "stratified_di",
    "adverse_ratio", "adverse_ci", "adjusted_di", "adjusted_ci", "step",
)  # fmt: skip
_OF_A_FINDING = "attribute", "group", "reference", "quantity", "basis", "verdict"


def card(findings: Findings) -> str:
    """A YAML document for each model."""
    cards = [msgspec.to_builtins(_card(model)) for model in findings.models]
    return yaml.safe_dump_all(map(_rounded, cards), sort_keys=False, allow_unicode=True)


def current_card(store: Store, model: Model, now: float) -> str | None:
    """The daemon's card, for the model's last four weeks of decisions. None if it has none."""
    span = store.span(model)
    if not span:
        return None
    start = datetime.fromtimestamp((min(now, span[1]) - _CURRENT) // HOUR * HOUR, UTC)
    census = Census.of_store(store, model)
    gathered = from_store(store, [model], Period(start), Choices(), census.named)
    findings = investigate(gathered, Choices())
    return card(replace(findings, models=[published(findings.models[0], gathered.samples[0])]))


def _card(findings: ModelFindings) -> dict[str, object]:
    contract = findings.contract
    elsewhere = "model", "versions", "owner"
    evaluation = {name: value for name, value in vars(contract).items() if name not in elsewhere}
    rows = findings.steps or findings.comparisons
    sections: dict[str, object] = {
        "model": {"name": contract.model, "versions": contract.versions},
        "evaluation": evaluation | {"software": software()},
        "disparate_impact": [{name: getattr(row, name) for name in _SHOWN} for row in rows],
    }
    sections["findings"] = [
        {name: getattr(one, name) for name in _OF_A_FINDING}
        for one in findings.findings
        if one.verdict in (*HARMS, *UNSETTLED)
    ]
    if findings.measures:
        sections["measures"] = findings.measures
    sections["review"] = vars(findings.answers) | {"owner": contract.owner, "notes": findings.notes}
    return sections


def _rounded(value: object) -> object:
    if isinstance(value, dict):
        return {name: _rounded(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_rounded(part) for part in value]
    return float(f"{value:.6g}") if isinstance(value, float) else value
