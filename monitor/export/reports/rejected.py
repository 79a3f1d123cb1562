"""The latest records that were not counted."""

from collections.abc import Sequence
from typing import Any

from monitor.export.rendering.document import Document, Paragraph, Part, section
from monitor.export.rendering.json import rfc3339
from monitor.store.positions import Gap
from monitor.store.rejections import Rejection

Listing = dict[str, list[dict[str, Any]]]


def as_json(records: Sequence[Rejection], gaps: Sequence[Gap]) -> Listing:
    def entry(row: Rejection | Gap) -> dict[str, Any]:
        return row._asdict() | {"time": rfc3339(row.time)}

    return {"rejected": list(map(entry, records)), "gaps": list(map(entry, gaps))}


def document(listing: Listing) -> Document:
    parts: list[Part] = [] if listing["rejected"] else [Paragraph("No rejected record is listed.")]
    for name, entries in listing.items():
        if entries:
            rows = [[str(value) for value in entry.values()] for entry in entries]
            parts += section(name.title(), list(entries[0]), rows)
    return Document("What was not counted", parts)
