"""The load of each kind of source: a file, a partition or a query, or only what the store lacks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.backfill.digests import (
    ContentDigests,
    Dataset,
    content_digests,
    ending_digest,
    grouped_by_dataset,
    stamp_digest,
)
from monitor.backfill.loader import (
    BackfillResult,
    Draft,
    Loader,
    RefusedSourceError,
    progress_of_part,
    skipped,
)
from monitor.config.durations import MINUTE
from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.config.settings import Settings
from monitor.counting.checks import ALREADY_LOADED, DUPLICATE, REPEATS
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import SCHEMA, Counts, Facet, as_stored
from monitor.counting.ids import Archive, joined
from monitor.counting.inputs import OnProgress, read_kind
from monitor.counting.ledger import ledger_of
from monitor.errors import InputError
from monitor.sources.batch import Batch, EarlierQuery
from monitor.sources.files.file import File
from monitor.sources.files.locations import AnyLocation, FileOrQuery, parts_of
from monitor.store.loaded_files import NO_MARK, LoadedFile
from monitor.store.store import Store
from monitor.store.writer import Writer

PIECE_ROWS = 250_000
"""So many rows are held and committed at a time."""
_LAST_MINUTE = 2**31 - 1

_PartBatch = tuple[FileOrQuery, Batch]

_PLACE = ["time", "attribute"]
_LONGEST_BUCKET = 25 * 3600


def load_file(loader: Loader, file: File, kind: Kind, progress: OnProgress) -> Rows:
    """Where models differ in what is new to them, the rows are of those that counted most."""
    content = content_digests(file, loader.known_sizes())
    marks = loader.find_marks([*content.beginnings, *content.whole])
    return _FileLoad(loader, file, kind, content, marks, progress).run()


class _Earlier(NamedTuple):
    """What of a file a model has counted before."""

    records: int
    """The number of them, from the file's start."""
    deleted: tuple[tuple[int, int], ...]
    """The minutes that have been deleted since."""
    is_whole: bool
    has_untried: bool
    """Some of its rows were rejected, under settings that read records otherwise."""


@dataclass(frozen=True)
class _FileLoad:
    loader: Loader
    file: File
    kind: Kind
    content: ContentDigests
    marks: list[LoadedFile]
    progress: OnProgress

    def run(self) -> Rows:
        # Models differ in what they have of a file if one was added, or had a period deleted.
        alike: dict[_Earlier, list[Model]] = defaultdict(list)
        models = self.loader.settings.models
        takers = [model for model in models if self.kind in model.joins.by_kind]
        for model in takers or models:
            alike[self._earlier(model)].append(model)
        results = [self._load(earlier, group) for earlier, group in alike.items()]
        return max(results, key=lambda rows: rows.counted)

    def _marks_of(self, model: Model) -> list[LoadedFile]:
        scope = self.loader.scope(model, self.kind)
        return [mark for mark in self.marks if mark.ledger == scope]

    def _earlier(self, model: Model) -> _Earlier:
        marks = self._marks_of(model)
        longest = max(marks, key=lambda mark: mark.records, default=NO_MARK)
        is_whole = any(mark.digest in self.content.whole for mark in marks)
        rejected, _ = self._trial_digests(model)
        has_untried = is_whole and self._trials_of(model) == {rejected}
        if has_untried and model.fields.id:  # its ids tell which rows have counted
            return _Earlier(0, (), is_whole, has_untried)
        return _Earlier(longest.records, tuple(longest.deleted_spans), is_whole, has_untried)

    def _trial_digests(self, model: Model) -> tuple[str, str]:
        """Of the marks that some rows were rejected, and that these settings have had them."""
        return f"{self.content.digest} rejected", f"{self.content.digest} {ledger_of(model)}"

    def _trials_of(self, model: Model) -> set[str]:
        marks = self.loader.find_marks(self._trial_digests(model))
        return {mark.digest for mark in marks if mark.ledger == self.loader.scope(model, self.kind)}

    def _load(self, earlier: _Earlier, models: list[Model]) -> Rows:
        if earlier.is_whole and earlier.records and not earlier.deleted:
            if earlier.has_untried:
                self.loader.result.refusals.append(
                    f"{self.file.name} was loaded under other settings, which rejected some of its"
                    " rows. To count those, take its period out with `fairmon counts delete`, and"
                    " load it again"
                )
            return skipped(earlier.records)
        return self.loader.commit(self.file.name, models, partial(self._count, earlier)).rows

    def _count(self, earlier: _Earlier, counter: Counter) -> Draft:
        draft = Draft(counter, self.loader.now)
        batches = self.loader.batches(counter.models, self.kind, self.file, self.progress)
        draft.count(batches, counted_before=earlier.records, deleted=list(earlier.deleted))
        draft.finish()
        if earlier.deleted or not earlier.records:
            self.loader.drop_copies(draft, self.file)
        # Equal counts in two partitions are different decisions.
        if not earlier.records and not self.file.folder_values:
            self.loader.refuse_repeats(draft, self.file.name)
        # A file of which nothing counted may be loaded again once the settings are right.
        is_loaded = draft.rows.counted or ALREADY_LOADED in draft.rows.rejected
        for model in counter.models:
            restored = [mark for mark in self._marks_of(model) if mark.deleted]
            draft.old_marks += restored
            draft.new_marks += [mark._replace(deleted=None) for mark in restored]
            mark = self._new_mark(draft, model, earlier)
            if is_loaded and not earlier.is_whole:
                draft.new_marks.append(mark)
            if earlier.has_untried:
                draft.keep_rejections(model, list(earlier.deleted))
            has_rejected = (
                is_loaded and not earlier.is_whole and draft.rows.rejected.keys() - REPEATS
            )
            if self.kind is Kind.DECISIONS and (has_rejected or earlier.has_untried):
                missing = set(self._trial_digests(model)) - self._trials_of(model)
                draft.new_marks += [mark._replace(digest=one, size=0) for one in missing]
        return draft

    def _new_mark(self, draft: Draft, model: Model, earlier: _Earlier) -> LoadedFile:
        scope = self.loader.scope(model, self.kind)
        mark = LoadedFile(self.content.digest, scope, self.content.size, records=draft.rows.read)
        # The times in a file that has grown are not all known, since its start was not counted.
        if self.kind is Kind.DECISIONS and not earlier.records and model.name in draft.spans:
            first, last = draft.spans[model.name]
            return mark._replace(first=first, last=last)
        return mark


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


def load_sources(
    store: Store,
    settings: Settings,
    sources: Sequence[AnyLocation],
    joins: Sequence[tuple[Kind, AnyLocation]],
    now: float,
    progress: OnProgress,
) -> BackfillResult:
    """Joined records are loaded first, so that each decision is counted with all that it has."""
    parts = parts_of(sources)
    work: list[tuple[Kind, File | Dataset]] = []
    for kind, source in joins:
        work += [(kind, file) for file in parts_of([source]) if isinstance(file, File)]
    work += [(Kind.DECISIONS, unit) for unit in grouped_by_dataset(parts)]

    loader = Loader(store, settings, parts, now)
    result = loader.result
    for done, (kind, unit) in enumerate(work):
        show = progress_of_part(progress, done, len(work))
        try:
            if isinstance(unit, Dataset):
                rows = load_table(loader, unit, show)
            else:
                rows = load_file(loader, unit, kind, show)
        except RefusedSourceError as error:
            result.refusals.append(str(error))
            continue
        if kind is Kind.DECISIONS:
            result.rows += rows
        else:
            result.joined_rows[kind.value] = result.joined_rows.get(kind.value, Rows()) + rows
    return result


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
