"""An audit for programs: JSON, and the reweighing weights as CSV."""

import csv
import io
from typing import Any

from monitor.auditing.findings import Findings


def as_json(findings: Findings) -> dict[str, Any]:
    models = [
        {
            "contract": own.contract,
            "answers": own.answers,
            "attributes": own.attributes,
            "notes": own.notes,
        }
        for own in findings.models
    ]
    result = {"rows": findings.rows, "comparisons": findings.comparisons, "models": models}
    if findings.compared_with:
        result |= {"compared_with": findings.compared_with, "changes": findings.changes}
    return result


def weights_csv(findings: Findings) -> str:
    writer = csv.writer(output := io.StringIO(), lineterminator="\n")
    writer.writerow(["model", "attribute", "group", "label", "of", "n", "weight"])
    for model in findings.models:
        for attribute in model.attributes:
            for own in attribute.reweighing:
                names = map(_as_text, (model.contract.model, attribute.attribute, own.group))
                writer.writerow([*names, own.label, own.of, own.n, own.weight])
    return output.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{name}" if name.startswith(("=", "+", "-", "@", "\t", "\r")) else name
