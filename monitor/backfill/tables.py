"""Loads a partition or a query. Its rows are known again one by one, by their fingerprints."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

from monitor.backfill.draft import Draft, skipped
from monitor.backfill.files import load_file
from monitor.backfill.loader import Loader, RefusedSourceError, progress_of_part
from monitor.backfill.recognition import Dataset, content_digests, ending_digest, stamp_digest
from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.counter import Counter, Rows
from monitor.counting.ids import joined
from monitor.counting.inputs import OnProgress
from monitor.counting.reasons import ALREADY_LOADED, DUPLICATE
from monitor.sources.batch import Batch, EarlierQuery
from monitor.sources.files.locations import FileOrQuery
from monitor.sources.files.opening import File
from monitor.store.loaded_files import NO_MARK, LoadedFile

PIECE_ROWS = 250_000
"""So many rows are held and committed at a time."""
_LAST_MINUTE = 2**31 - 1

_PartBatch = tuple[FileOrQuery, Batch]


class _FileDigests(NamedTuple):
    known_by: list[str]
    """A mark with one of these means that the file has been counted."""
    to_mark: list[str]


def load_table(loader: Loader, table: Dataset, progress: OnProgress) -> Rows:
    """Where models differ in what is new to them, the rows are of those that counted most."""
    digests = _digests_by_file(loader, table)
    wanted = [table.key, *table.former_keys]
    for of_file in digests.values():
        wanted += of_file.known_by + of_file.to_mark

    # Only its bytes tell what is left of a file that was loaded by itself and partly deleted.
    damaged = {mark.digest for mark in loader.find_marks(wanted) if mark.size and mark.deleted}
    restored = 0
    for file, of_file in digests.items():
        if damaged.intersection(of_file.known_by):
            restored += load_file(loader, file, Kind.DECISIONS, progress).counted

    marks = loader.find_marks(wanted)
    # Models differ in what they have of a table if one was added, or had a period deleted.
    alike: dict[tuple[frozenset[File], bool], list[Model]] = defaultdict(list)
    records: dict[File, int] = {}
    for model in loader.settings.models:
        scope = loader.scope(model, Kind.DECISIONS)
        intact = {mark.digest: mark for mark in marks if mark.ledger == scope and not mark.deleted}
        counted = {
            file: intact[digest].records
            for file, of_file in digests.items()
            for digest in of_file.known_by
            if digest in intact
        }
        records |= counted
        is_done = table.key in intact and len(counted) == len(table.parts)
        alike[frozenset(counted), is_done].append(model)

    by_key = {(mark.ledger, mark.digest): mark for mark in marks}
    results = []
    for (counted_files, is_done), models in alike.items():
        if is_done:
            results.append(skipped(sum(records.values())))
        else:
            load = _TableLoad(loader, table, models, counted_files, digests, by_key)
            results.append(load.run(progress))
    rows = max(results, key=lambda rows: rows.counted)
    return rows + Rows(counted=restored, rejected={ALREADY_LOADED: -restored})


def _digests_by_file(loader: Loader, table: Dataset) -> dict[File, _FileDigests]:
    """Reads as little of each file as it can, and nothing of one that is untouched."""
    stamps = {part: stamp_digest(part) for part in table.parts if isinstance(part, File)}
    marked = {mark.digest for mark in loader.find_marks([table.key, *stamps.values()])}
    sizes = set(loader.known_sizes())
    digests = {}
    for file, stamp in stamps.items():
        known_by, to_mark = [stamp], [stamp]
        if stamp not in marked:
            ending = ending_digest(file)
            to_mark.append(ending)
            if table.key not in marked:  # it may be in a copy of a table that was loaded
                known_by.append(ending)
            if file.size in sizes or (sizes and file.compression):  # or have been loaded by itself
                known_by += content_digests(file, ()).whole
        digests[file] = _FileDigests(known_by, to_mark)
    return digests


@dataclass
class _TableLoad:
    """A table's load for the models that have the same of it."""

    loader: Loader
    table: Dataset
    models: list[Model]
    counted_files: frozenset[File]
    digests: dict[File, _FileDigests]
    marks: dict[tuple[str, str], LoadedFile]
    """By scope and digest."""
    records_read: dict[File, int] = field(default_factory=dict)
    renewed: dict[tuple[str, str], LoadedFile] = field(default_factory=dict)
    """The marks that the earlier pieces of this load have stored."""

    def run(self, progress: OnProgress) -> Rows:
        commit = partial(self.loader.commit, self.table.name, self.models)

        def count_whole(counter: Counter) -> Draft:
            return self._count(counter, self._batches(progress), previous=None, is_last=True)

        if any(map(self._can_show_changes, self.models)):
            return commit(count_whole).rows  # nothing may be committed before all is compared
        rows, previous = Rows(), None
        for piece, is_last in _pieces(self._batches(progress)):
            previous = commit(partial(self._count, piece=piece, previous=previous, is_last=is_last))
            self.renewed |= {(mark.ledger, mark.digest): mark for mark in previous.new_marks}
            rows += previous.rows
        return rows

    def _batches(self, progress: OnProgress) -> Iterator[_PartBatch]:
        """Files that were counted are read too, and first.

        Rows that are exactly alike are told apart by how many came before them.
        """
        parts = sorted(self.table.parts, key=lambda part: part not in self.counted_files)
        key, former, others = self.table.key, self._former_keys(), self._other_queries
        for done, part in enumerate(parts):
            show = progress_of_part(progress, done, len(parts))
            records = 0
            for batch in self.loader.batches(self.models, Kind.DECISIONS, part, show):
                records += batch.size
                yield part, replace(batch, table=key, former_tables=former, other_queries=others)
            if isinstance(part, File):
                self.records_read[part] = records

    def _count(
        self, counter: Counter, piece: Iterable[_PartBatch], previous: Draft | None, is_last: bool
    ) -> Draft:
        draft = Draft(counter, self.loader.now, previous)
        for part, batch in piece:
            if part in self.counted_files:
                draft.pass_over(batch)
            else:
                draft.count([batch])
        draft.finish()
        for model in self.models:
            self._drop_known_rejections(draft, model)
            # A query that is cut short may be followed by another, which must find its rows.
            if draft.spans and (is_last or self.table.wording):
                self._refuse_changes(draft, model)
                self._renew_marks(draft, model)
        is_marked = any(self._mark(model) is not NO_MARK for model in self.models)
        was_queried = self._former_keys() or self._other_queries
        if is_marked or (was_queried and DUPLICATE in draft.rows.rejected):
            repeated = draft.rows.rejected.pop(DUPLICATE, 0)
            draft.rows += Rows(rejected={ALREADY_LOADED: repeated})
        elif is_last and not previous:
            self.loader.drop_copies(draft, self.table.parts[0])
        if self._other_queries:
            self.loader.refuse_repeats(draft, self.table.name)
        return draft

    def _mark(self, model: Model) -> LoadedFile:
        """The model's mark of the table as a whole."""
        scope = self.loader.scope(model, Kind.DECISIONS)
        return self.marks.get((scope, self.table.key), NO_MARK)

    def _former_keys(self) -> tuple[str, ...]:
        """Those under which the store has rows."""
        marked = {digest for _, digest in self.marks} - {self.table.key}
        return tuple(key for key in self.table.former_keys if key in marked)

    @cached_property
    def _other_queries(self) -> tuple[EarlierQuery, ...]:
        table = self.table
        marks = self.loader.marks_beginning_with(table.wording) if table.wording else ()
        found = {
            EarlierQuery(mark.digest, mark.first, mark.last)
            for mark in marks
            if mark.first and mark.last and mark.digest != table.key
        }
        return tuple(found)

    def _drop_known_rejections(self, draft: Draft, model: Model) -> None:
        """Rejected rows have no fingerprint, but those of the marked span have been counted."""
        mark = self._mark(model)
        if mark.first is not None and mark.last is not None:
            before = (0, int(mark.first // MINUTE))
            after = (int(mark.last // MINUTE) + 1, _LAST_MINUTE)
            draft.keep_rejections(model, joined([before, after, *mark.deleted_spans]))

    def _can_show_changes(self, model: Model) -> bool:
        """A query may leave out any row, and a deletion leaves the number of rows unknown."""
        mark = self._mark(model)
        return isinstance(self.table.parts[0], File) and mark.records > 0 and not mark.deleted

    def _refuse_changes(self, draft: Draft, model: Model) -> None:
        """A row has changed if one is gone, and a new one stands in the span that was counted."""
        mark, name = self._mark(model), model.name
        still_there = draft.held[name] - draft.new[name]
        gone = mark.records - still_there
        first_new, _ = draft.new_spans.get(name, (math.inf, math.inf))
        if self._can_show_changes(model) and gone > 0 and first_new <= (mark.last or 0):
            raise RefusedSourceError(
                f"{self.table.name}: {gone:,} rows that were counted have been changed or removed"
                " since, so nothing more was loaded from here. Take their period out with"
                f" `fairmon counts delete --model {name}`, and load it again"
            )

    def _renew_marks(self, draft: Draft, model: Model) -> None:
        scope, mark = self.loader.scope(model, Kind.DECISIONS), self._mark(model)
        times = [*draft.spans.get(model.name, ()), *filter(None, (mark.first, mark.last))]
        first, last = min(times, default=None), max(times, default=None)
        by_digest = {self.table.key: draft.held[model.name]}
        for file, records in self.records_read.items():
            by_digest |= dict.fromkeys(self.digests[file].to_mark, records)
        for digest, records in by_digest.items():
            if old := self.renewed.get((scope, digest), self.marks.get((scope, digest))):
                draft.old_marks.append(old)
            renewed = LoadedFile(digest, scope, size=0, records=records, first=first, last=last)
            draft.new_marks.append(renewed)


def _pieces(batches: Iterable[_PartBatch]) -> Iterator[tuple[list[_PartBatch], bool]]:
    """Each piece, with whether it is the last. It is emptied when the next is asked for."""
    piece: list[_PartBatch] = []
    rows = 0
    for part, batch in batches:
        if rows >= PIECE_ROWS:
            yield piece, False
            piece.clear()
            rows = 0
        piece.append((part, batch))
        rows += batch.size
    yield piece, True
