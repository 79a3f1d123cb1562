"""Loads only what the store lacks: an outage, the time before a stream, or a new attribute."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Connection

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.extracting.repeats import RecentIds
from monitor.counting.inputs import Progress, read_kind
from monitor.counting.summing.totals import Totals
from monitor.errors import InputError
from monitor.store.store import Store
from monitor.store.writer import Draft, Writer

_PLACE = ["time", "attribute"]
_LONGEST_BUCKET = 25 * 3600


def fill(
    store: Store, settings: Settings, paths: Sequence[Path], now: float, progress: Progress
) -> tuple[Rows, int]:
    """Adds the buckets in which an attribute has no counts, and returns how many those were."""
    if joining := [model.name for model in settings.models if model.joins.by_kind]:
        raise InputError(f"--fill: '{joining[0]}' has joins, whose waiting records it would repeat")
    writer = Writer(store, settings, stream=False)
    models = {model.name: model for model in settings.models}
    results: list[tuple[Rows, int]] = []

    def lacking(counts: Mapping[tuple[str, Facet], Counts]) -> dict[tuple[str, Facet], Counts]:
        return {
            (name, facet): _lacking(store, models[name], facet, own, now)
            for (name, facet), own in counts.items()
        }

    def draft() -> Draft:
        counter = writer.counter
        # An id that was counted under one attribute may still be missing under another.
        counter.ids.stored = RecentIds(settings.remember_ids)
        totals = Totals(counter, as_stored(now))
        for batch in read_kind(counter, Kind.DECISIONS, paths, settings.files, progress):
            totals.add(counter.read(batch, now))
        counter.check_outcomes()
        tally = totals.tally()
        counts = lacking(tally.counts)
        buckets = {(name, t) for (name, _), own in counts.items() for t in own["time"].unique()}
        results.append((tally.rows, len(buckets)))

        def checkpoint(_: Connection) -> None:
            if any(len(own) != len(counts[key]) for key, own in lacking(counts).items()):
                raise InputError("--fill: these times were written to meanwhile; run it again")

        return Draft(counts, checkpoint)

    writer.commit(draft, now)
    return results[-1]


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
