"""An audit for programs: JSON, and the reweighing weights as CSV."""

import io
from typing import Any

import pyarrow as pa

from monitor.auditing.findings import Finding
from monitor.auditing.investigation import Findings
from monitor.export.document import software
from monitor.export.spreadsheet import write_csv


def as_json(findings: Findings) -> dict[str, Any]:
    models = [
        {
            "contract": model.contract,
            "answers": model.answers,
            "attributes": model.attributes,
            "release": model.release,
            "notes": model.notes,
        }
        for model in findings.models
    ]
    result = {
        "rows": findings.rows,
        "findings": [_finding(one) for model in findings.models for one in model.findings],
        "comparisons": findings.comparisons,
        "steps": findings.steps,
        "measures": findings.measures,
        "versions": findings.versions,
        "models": models,
        "software": software(),
    }
    if findings.compared_with:
        changes = [change for model in findings.models for change in model.changes]
        result |= {"compared_with": findings.compared_with, "changes": changes}
    return result


def _finding(one: Finding) -> dict[str, Any]:
    return {name: value for name, value in vars(one).items() if name != "size"}


def weights_csv(findings: Findings) -> str:
    rows = [
        {"model": model.contract.model, "attribute": attribute.attribute} | vars(weight)
        for model in findings.models
        for attribute in model.attributes
        for weight in attribute.reweighing
    ]
    names = dict.fromkeys(["model", "attribute", "group", "label", "of"], pa.string())
    schema, output = pa.schema(names | {"n": pa.float64(), "weight": pa.float64()}), io.BytesIO()
    write_csv(output, schema, [pa.Table.from_pylist(rows, schema)])
    return output.getvalue().decode()
