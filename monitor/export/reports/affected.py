"""What `fairmon affected` wrote."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from monitor.export.rendering.json import rfc3339
from monitor.export.reports.alerts import incident_json

if TYPE_CHECKING:
    from monitor.incidents.affected import Search


def search_json(search: "Search", file: Path, listed: int) -> dict[str, Any]:
    scope, (start, end) = search.scope, search.span
    return {
        "incident": incident_json(search.incident, search.alert),
        "file": str(file),
        "candidates": listed,
        "lacking": search.lacking,
        "from": rfc3339(start),
        "to": rfc3339(end),
        "attribute": scope.attribute or None,
        "groups": list(filter(None, search.periods)),
        "quantity": scope.quantity,
        "stratum": scope.stratum,
        "version": scope.version,
        "rows": search.rows,
    }
