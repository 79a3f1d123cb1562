"""An audit for programs: JSON, and the reweighing weights as CSV."""

import csv
import io
from typing import Any

from monitor.auditing.findings import Finding
from monitor.auditing.investigation import Findings
from monitor.export.rendering.document import software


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
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(["model", "attribute", "group", "label", "of", "n", "weight"])
    for model in findings.models:
        for attribute in model.attributes:
            for row in attribute.reweighing:
                names = model.contract.model, attribute.attribute, row.group
                writer.writerow([*map(_not_a_formula, names), row.label, row.of, row.n, row.weight])
    return output.getvalue()


def _not_a_formula(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
