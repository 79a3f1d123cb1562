"""Loads only what the store lacks: an outage, the time before a stream, or a new attribute."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.backfill.draft import Draft
from monitor.backfill.loader import BackfillResult
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Counter
from monitor.counting.counts import SCHEMA, Counts, Facet
from monitor.counting.ids import Archive
from monitor.counting.inputs import OnProgress, read_kind
from monitor.errors import InputError
from monitor.sources.files.locations import AnyLocation
from monitor.store.store import Store
from monitor.store.writer import Writer

_PLACE = ["time", "attribute"]
_LONGEST_BUCKET = 25 * 3600


def fill_gaps(
    store: Store, settings: Settings, paths: Sequence[AnyLocation], now: float, progress: OnProgress
) -> BackfillResult:
    """Adds the buckets in which an attribute has no counts."""
    joining = [model.name for model in settings.models if model.joins.by_kind]
    if joining:
        raise InputError(f"--fill: '{joining[0]}' has joins, whose waiting records it would repeat")
    writer = Writer(store, settings, stream=False, now=now)
    models = {model.name: model for model in settings.models}
    counter = Counter(settings.models, state=writer.state, retention=settings.retention)
    # An id that was counted under one attribute may still be missing under another.
    seen = writer.state.ids
    seen.spans = {}
    seen.archive = Archive(lambda page: np.empty(0, np.uint64))
    draft = Draft(counter, now)
    draft.count(read_kind(counter, Kind.DECISIONS, paths, settings.files, progress))
    draft.finish()

    def lacking(counts: Mapping[tuple[str, Facet], Counts]) -> dict[tuple[str, Facet], Counts]:
        return {
            (name, facet): _lacking(store, models[name], facet, table, now)
            for (name, facet), table in counts.items()
        }

    counts = lacking({key: table.cast(SCHEMA) for key, table in draft.counts.items()})
    with writer.committing(writer.pack(counts, now)) as commit:
        still_lacking = lacking(counts)
        has_shrunk = any(len(still_lacking[key]) != len(counts[key]) for key in counts)
        if commit.delta is None or has_shrunk:
            raise InputError("--fill: these times were written to meanwhile; run it again")
    buckets = {
        (name, start) for (name, _), table in counts.items() for start in table["time"].unique()
    }
    result = BackfillResult(draft.rows, buckets_filled=len(buckets))
    result.note_values(counter, draft.examples)
    return result


def _lacking(store: Store, model: Model, facet: Facet, counts: Counts, now: float) -> Counts:
    if not len(counts):
        return counts
    span = pc.min_max(counts["time"]).as_py()
    held = store.read(model, facet, span["min"], span["max"] + _LONGEST_BUCKET)
    if not len(held):
        return counts
    # Roll-up may not have coarsened the stored buckets yet.
    starts = as_stored(now)(held["time"].to_numpy(), model.timezone, facet)
    places = pa.table([starts, held["attribute"]], _PLACE)
    return counts.join(places, _PLACE, join_type="left anti").select(counts.column_names)
