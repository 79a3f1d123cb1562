"""Loads a file in one transaction. It is known again by its bytes."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from monitor.backfill.loader import Loader
from monitor.backfill.reading import Reading, skipped
from monitor.backfill.recognition import Content, content_of
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counter import ALREADY_LOADED, Counter, Rows
from monitor.counting.inputs import OnProgress
from monitor.sources.files import File
from monitor.store.loaded_files import NO_MARK, LoadedFile


class Earlier(NamedTuple):
    """What of a file has been loaded before."""

    records: int
    """So many, from its start."""
    deleted: tuple[tuple[int, int], ...]
    """But for these minutes, which have been deleted since."""
    is_whole: bool


def load_file(loader: Loader, file: File, kind: Kind, progress: OnProgress) -> Rows:
    content = content_of(file, loader.known_sizes())
    known = loader.find([*content.beginnings, *content.whole])
    # Models differ in what they have of a file if one was added, or had a period deleted.
    alike: dict[Earlier, list[Model]] = defaultdict(list)
    takers = [model for model in loader.settings.models if kind in model.joins.by_kind]
    for model in takers or loader.settings.models:
        marks = [mark for mark in known if mark.ledger == loader.scope(model, kind)]
        mark = max(marks, key=lambda mark: mark.records, default=NO_MARK)
        is_whole = any(mark.digest in content.whole for mark in marks)
        alike[Earlier(mark.records, tuple(mark.deleted_spans), is_whole)].append(model)
    results = []
    for earlier, models in alike.items():
        read = partial(_read_file, loader, file, kind, content, earlier, known, progress)
        is_done = earlier.is_whole and not earlier.deleted
        results.append(
            skipped(earlier.records) if is_done else loader.commit(file.name, models, read).rows
        )
    return max(results, key=lambda rows: rows.counted)


def _read_file(
    loader: Loader,
    file: File,
    kind: Kind,
    content: Content,
    earlier: Earlier,
    known: list[LoadedFile],
    progress: OnProgress,
    counter: Counter,
) -> Reading:
    reading = Reading(counter, loader.now)
    batches = loader.batches(counter, kind, file, progress)
    reading.count(batches, earlier.records, list(earlier.deleted))
    reading.finish()
    if earlier.deleted or not earlier.records:
        loader.drop_copies(reading, file)
    # A file of which nothing counted may be loaded again once the settings are right.
    is_loaded = reading.rows.counted or ALREADY_LOADED in reading.rows.rejected
    for model in counter.models:
        scope = loader.scope(model, kind)
        restored = [mark for mark in known if mark.ledger == scope and mark.deleted]
        reading.old_marks += restored
        reading.new_marks += [mark._replace(deleted=None) for mark in restored]
        if is_loaded and not earlier.is_whole:
            is_dated = kind is Kind.DECISIONS and not earlier.records
            times = reading.spans.get(model.name, ()) if is_dated else ()
            size, records = content.size, reading.rows.read
            reading.new_marks.append(LoadedFile(content.digest, scope, size, records, *times))
    return reading
