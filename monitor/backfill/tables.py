"""Loads a partition or a query. Its rows are known again one by one, by their fingerprints."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain

from monitor.backfill.files import load_file
from monitor.backfill.loader import Loader
from monitor.backfill.reading import Reading, skipped
from monitor.backfill.recognition import Dataset, content_of, ending_of, stamp_of
from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counter import ALREADY_LOADED, Counter, Rows
from monitor.counting.ids import joined
from monitor.counting.inputs import OnProgress
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import File, Part
from monitor.store.loaded_files import NO_MARK, LoadedFile

PIECE_ROWS = 250_000
"""So many rows are held and committed at a time."""
_LAST_MINUTE = 2**31 - 1


class ChangedTableError(InputError):
    """Rows that were counted have been changed in their table. Other tables can still be loaded."""


def load_table(loader: Loader, table: Dataset, progress: OnProgress) -> Rows:
    files = [part for part in table.parts if isinstance(part, File)]
    stamps = {file: stamp_of(file) for file in files}
    marked = {mark.digest for mark in loader.find([table.key, *stamps.values()])}
    endings = {file: ending_of(file) for file in files if stamps[file] not in marked}
    digests = {file: [stamps[file]] for file in files}
    sizes = set(loader.known_sizes())
    for file, ending in endings.items():
        if table.key not in marked:  # it may be a copy of a table that was loaded
            digests[file].append(ending)
        if file.size in sizes or (sizes and file.compression):  # or have been loaded by itself
            digests[file] += content_of(file, ()).whole
    wanted = [table.key, *endings.values(), *chain.from_iterable(digests.values())]
    # Only its bytes tell what is left of a file that was loaded by itself and partly deleted.
    partly = {mark.digest for mark in loader.find(wanted) if mark.size and mark.deleted}
    restored = sum(
        load_file(loader, file, Kind.DECISIONS, progress).counted
        for file in files
        if partly.intersection(digests[file])
    )
    known = loader.find(wanted)
    # Models differ in what they have of a table if one was added, or had a period deleted.
    alike: dict[tuple[frozenset[File], bool], list[Model]] = defaultdict(list)
    records: dict[File, int] = {}
    for model in loader.settings.models:
        scope = loader.scope(model, Kind.DECISIONS)
        intact = {m.digest: m.records for m in known if m.ledger == scope and not m.deleted}
        counted = {file: intact[d] for file in files for d in digests[file] if d in intact}
        records |= counted
        is_done = table.key in intact and len(counted) == len(table.parts)
        alike[frozenset(counted), is_done].append(model)
    results = [
        skipped(sum(records.values()))
        if is_done
        else _Load(loader, table, models, counted_files, known, endings).run(progress)
        for (counted_files, is_done), models in alike.items()
    ]
    rows = max(results, key=lambda rows: rows.counted)
    return rows + Rows(0, restored, {ALREADY_LOADED: -restored})


class _Load:
    """A table's load for the models that have the same of it."""

    def __init__(
        self,
        loader: Loader,
        table: Dataset,
        models: list[Model],
        counted: frozenset[File],
        known: list[LoadedFile],
        endings: dict[File, str],
    ) -> None:
        self._loader, self._table, self._models, self._counted = loader, table, models, counted
        self._marks = {(mark.ledger, mark.digest): mark for mark in known}
        self._endings = endings
        self._file_records: dict[str, int] = {}

    def run(self, progress: OnProgress) -> Rows:
        commit = partial(self._loader.commit, self._table.name, self._models)
        if any(map(self._can_show_changes, self._models)):
            # Nothing may be committed before all has been compared.
            return commit(
                lambda counter: self._read(self._batches(progress), None, True, counter)
            ).rows
        rows, previous = Rows(), None
        for piece, is_last in _pieces(self._batches(progress)):
            previous = commit(partial(self._read, piece, previous, is_last))
            rows += previous.rows
        return rows

    def _batches(self, progress: OnProgress) -> Iterator[tuple[Part, Batch]]:
        """Files that were counted are read too, and first, since their rows number their likes."""
        parts = sorted(self._table.parts, key=lambda part: part not in self._counted)
        counter = self._loader.counter_for(self._models)
        for done, part in enumerate(parts):
            show, records = partial(within, progress, done, len(parts)), 0
            for batch in self._loader.batches(counter, Kind.DECISIONS, part, show):
                records += batch.size
                yield part, replace(batch, table=self._table.key)
            if isinstance(part, File):
                for digest in filter(None, (stamp_of(part), self._endings.get(part))):
                    self._file_records[digest] = records

    def _read(
        self,
        piece: Iterable[tuple[Part, Batch]],
        previous: Reading | None,
        is_last: bool,
        counter: Counter,
    ) -> Reading:
        reading = Reading(counter, self._loader.now, previous)
        for part, batch in piece:
            if part in self._counted:
                reading.pass_over(batch)
            else:
                reading.count([batch])
        reading.finish()
        marks = [self._mark(model) for model in self._models]
        for model, mark in zip(self._models, marks, strict=True):
            if mark.first is not None and mark.last is not None:
                # The rejected rows of that span have been counted as such.
                outside = [
                    (0, int(mark.first // MINUTE)),
                    (int(mark.last // MINUTE) + 1, _LAST_MINUTE),
                ]
                reading.keep_rejections(model, joined(outside + mark.deleted_spans))
            if is_last and reading.spans:
                self._refuse_changes(reading, model)
                self._renew_marks(reading, model)
        if any(mark is not NO_MARK for mark in marks):
            repeated = reading.rows.rejected.pop("duplicate", 0)
            reading.rows += Rows(0, 0, {ALREADY_LOADED: repeated})
        elif is_last and not previous:
            self._loader.drop_copies(reading, self._table.parts[0])
        return reading

    def _mark(self, model: Model) -> LoadedFile:
        scope = self._loader.scope(model, Kind.DECISIONS)
        return self._marks.get((scope, self._table.key), NO_MARK)

    def _can_show_changes(self, model: Model) -> bool:
        """A query may leave out any row, and a deletion leaves the number of rows unknown."""
        mark = self._mark(model)
        return isinstance(self._table.parts[0], File) and mark.records > 0 and not mark.deleted

    def _refuse_changes(self, reading: Reading, model: Model) -> None:
        mark, name = self._mark(model), model.name
        gone = mark.records - (reading.held[name] - reading.new[name])
        first_new, _ = reading.new_spans.get(name, (math.inf, math.inf))
        if self._can_show_changes(model) and gone > 0 and first_new <= (mark.last or 0):
            raise ChangedTableError(
                f"{self._table.name}: {gone:,} rows that were counted have been changed or removed"
                " since, so nothing more was loaded from here. Take their period out with"
                f" `fairmon counts delete --model {name}`, and load it again"
            )

    def _renew_marks(self, reading: Reading, model: Model) -> None:
        scope, mark = self._loader.scope(model, Kind.DECISIONS), self._mark(model)
        times = [*reading.spans.get(model.name, ()), *filter(None, (mark.first, mark.last))]
        first, last = min(times, default=None), max(times, default=None)
        records = self._file_records | {self._table.key: reading.held[model.name]}
        for digest, count in records.items():
            if (scope, digest) in self._marks:
                reading.old_marks.append(self._marks[scope, digest])
            reading.new_marks.append(LoadedFile(digest, scope, 0, count, first, last))


def _pieces(
    batches: Iterable[tuple[Part, Batch]],
) -> Iterator[tuple[list[tuple[Part, Batch]], bool]]:
    """Each with whether it is the last. A piece is emptied when the next is asked for."""
    piece: list[tuple[Part, Batch]] = []
    rows = 0
    for part, batch in batches:
        if rows >= PIECE_ROWS:
            yield piece, False
            piece.clear()
            rows = 0
        piece.append((part, batch))
        rows += batch.size
    yield piece, True


def within(progress: OnProgress, parts_done: int, parts: int, done: int, total: int) -> None:
    """The progress of one of several parts, as that of all."""
    progress(parts_done * total + done, parts * total)
