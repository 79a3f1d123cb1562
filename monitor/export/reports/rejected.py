"""The latest records that were not counted."""

from collections.abc import Sequence
from typing import Any

from monitor.export.document import rfc3339
from monitor.store.positions import Gap
from monitor.store.rejections import Rejection

Listing = dict[str, list[dict[str, Any]]]


def as_json(records: Sequence[Rejection], gaps: Sequence[Gap]) -> Listing:
    def entry(row: Rejection | Gap) -> dict[str, Any]:
        return row._asdict() | {"time": rfc3339(row.time)}

    return {"rejected": list(map(entry, records)), "gaps": list(map(entry, gaps))}
