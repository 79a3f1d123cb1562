"""What has been committed since a revision, for a reader that holds the rest."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from monitor.config.durations import FOR_EVER
from monitor.counting.counts import Counts, Facet
from monitor.store import segments, tables
from monitor.store.database import Database
from monitor.store.segments import SeriesKey

_LARGEST = 5000
"""Larger segments come from loading history, of which a reader needs only a part."""


class News(NamedTuple):
    revision: int
    unknown_since: dict[SeriesKey, int]
    """The earliest bucket whose change is not all in `added`, and which must be read again."""
    added: Counts
    """Packed, with the attributes under their stored names."""
    rows: dict[SeriesKey, slice]
    """Each series' part of `added`."""


def news_since(
    store: Database, revision: int, facets: Collection[Facet], until: int = FOR_EVER
) -> News:
    """What changed after `revision`, up to and with `until`. Only `facets` are unpacked.

    One statement reads it all, so it is the whole of some commits and nothing of the others.
    """
    segment, deletion = tables.segments.c, tables.deletions.c
    # A sum that roll-up made may hold what the reader already has.
    addable = (revision < segments.FIRST_REVISION) & (segment.cells <= _LARGEST)
    payload = sa.case((addable & segment.facet.in_(facets), segment.counts))
    named = segment.ledger, segment.facet, segment.meaning
    query = sa.select(*named, segment.revision, segment.first_bucket, segment.cells, payload)
    deleted = sa.select(deletion.ledger, deletion.facet, deletion.meaning, deletion.revision)
    deleted = deleted.add_columns(deletion.start, sa.literal_column("0"), sa.null())
    query = query.where(segment.revision > revision, segment.revision <= until)
    deleted = deleted.where(deletion.revision > revision, deletion.revision <= until)
    with store.reading() as connection:
        found: Sequence[Any] = connection.execute(sa.union_all(query, deleted)).all()
    by_series: dict[tuple[str, str, str], list[tuple[int, int, int, bytes | None]]] = {}
    for ledger, facet, meaning, newest, first, cells, counts in found:
        by_series.setdefault((ledger, facet, meaning), []).append((newest, first, cells, counts))

    unknown_since: dict[SeriesKey, int] = {}
    rows, end = {}, 0
    payloads: list[bytes] = []
    # By facet, since segments of one schema are unpacked together when they stand together.
    for (ledger, facet, meaning), parts in sorted(by_series.items(), key=lambda item: item[0][1]):
        series, start = SeriesKey(ledger, Facet(facet), meaning), end
        for newest, first, cells, counts in parts:
            revision = max(revision, newest)
            if counts is None:
                unknown_since[series] = min(first, unknown_since.get(series, first))
            else:
                payloads.append(counts)
                end += cells
        if end > start:
            rows[series] = slice(start, end)
    return News(revision, unknown_since, segments.decode(payloads), rows)
