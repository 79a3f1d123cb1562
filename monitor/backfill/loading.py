"""Loads one file or table a transaction, so that a run that is cut short can simply be repeated.

A file is known again by its bytes. A table's rows are known again one by one, by fingerprints.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from monitor.backfill.reading import Loaded, Reading, skipped
from monitor.backfill.recognition import Content, Table, content_of, placed, stamp_of, units_of
from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import ALREADY_LOADED, Counter, Rows
from monitor.counting.counts import Facet
from monitor.counting.ids import joined
from monitor.counting.inputs import Progress, read_kind
from monitor.counting.ledger import facets_of
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import File, Part, Source, parts_of, read_files
from monitor.store import loaded_files, rejections
from monitor.store.loaded_files import LoadedFile
from monitor.store.store import Store
from monitor.store.writer import Delta, Writer

_NO_LIKENESS = ("outcome", "feature")
"""They add nothing to a file's likeness, and a stored likeness must outlive their coming."""
_NO_MARK = LoadedFile("", "", 0, 0)
_LAST_MINUTE = 2**31 - 1

Models = tuple[Model, ...]


class ChangedTableError(InputError):
    """Rows that were counted have been changed in their table. Other tables can still be loaded."""


class Earlier(NamedTuple):
    """What of a file has been loaded before."""

    records: int
    """So many, from its start."""
    deleted: tuple[tuple[int, int], ...]
    """But for these minutes, which have been deleted since."""
    is_whole: bool


def load(
    store: Store,
    settings: Settings,
    sources: Sequence[Source],
    joins: Sequence[tuple[Kind, Source]],
    now: float,
    progress: Progress,
) -> Loaded:
    """The joined records first, so that each decision is counted with all that it has."""
    parts, work = parts_of(sources), list[tuple[Kind, File | Table]]()
    for kind, source in joins:
        work += [(kind, file) for file in parts_of([source]) if isinstance(file, File)]
    work += [(Kind.DECISIONS, unit) for unit in units_of(parts)]
    loader = Loader(store, settings, parts, now)
    loaded = loader.loaded
    for done, (kind, unit) in enumerate(work):
        show = partial(_within, progress, done, len(work))
        if isinstance(unit, Table):
            try:
                loaded.rows += loader.load_table(unit, show)
            except ChangedTableError as error:
                loaded.refusals.append(str(error))
        elif kind is Kind.DECISIONS:
            loaded.rows += loader.load_file(unit, kind, show)
        else:
            rows = loader.load_file(unit, kind, show)
            loaded.joined_rows[kind.value] = loaded.joined_rows.get(kind.value, Rows()) + rows
    return loaded


class Loader:
    def __init__(self, store: Store, settings: Settings, parts: Sequence[Part], now: float) -> None:
        """`parts` are all the sources of decisions: one may settle how another writes its dates."""
        self.loaded = Loaded()
        self._store, self._settings, self._parts, self._now = store, settings, parts, now
        self._writers: dict[Models, tuple[Writer, Counter]] = {}
        self._had_decisions = {model.name for model in settings.models if store.span(model)}

    def load_file(self, file: File, kind: Kind, progress: Progress) -> Rows:
        content = content_of(file, self._known_sizes())
        known = self._find([*content.beginnings, *content.whole])
        # Models differ in what they have of a file if one was added, or had a period deleted.
        alike: dict[Earlier, list[Model]] = defaultdict(list)
        takers = [model for model in self._settings.models if kind in model.joins.by_kind]
        for model in takers or self._settings.models:
            marks = [mark for mark in known if mark.ledger == self._scope(model, kind)]
            mark = max(marks, key=lambda mark: mark.records, default=_NO_MARK)
            is_whole = any(mark.digest in content.whole for mark in marks)
            alike[Earlier(mark.records, tuple(mark.deleted_spans), is_whole)].append(model)
        results = []
        for earlier, models in alike.items():
            read = partial(self._read_file, file, kind, content, earlier, known, progress)
            is_done = earlier.is_whole and not earlier.deleted
            results.append(
                skipped(earlier.records) if is_done else self._commit(file.name, models, read)
            )
        return max(results, key=lambda rows: rows.counted)

    def load_table(self, table: Table, progress: Progress) -> Rows:
        files = [part for part in table.parts if isinstance(part, File)]
        digests = self._digests_of(files)
        wanted = [table.key, *(digest for some in digests.values() for digest in some)]
        # Only its bytes tell what is left of a file that was loaded by itself and partly deleted.
        partial_marks = {mark.digest for mark in self._find(wanted) if mark.size and mark.deleted}
        restored = sum(
            self.load_file(file, Kind.DECISIONS, progress).counted
            for file in files
            if partial_marks.intersection(digests[file])
        )
        known = self._find(wanted)
        alike: dict[tuple[frozenset[File], bool], list[Model]] = defaultdict(list)
        records: dict[File, int] = {}
        for model in self._settings.models:
            scope = self._scope(model, Kind.DECISIONS)
            intact = {m.digest: m.records for m in known if m.ledger == scope and not m.deleted}
            loaded = {f: intact[d] for f in files for d in digests[f] if d in intact}
            records |= loaded
            is_done = table.key in intact and len(loaded) == len(table.parts)
            alike[frozenset(loaded), is_done].append(model)
        results = []
        for (passed, is_done), models in alike.items():
            read = partial(self._read_table, table, passed, known, progress)
            results.append(
                skipped(sum(records.values()))
                if is_done
                else self._commit(table.name, models, read)
            )
        rows = max(results, key=lambda rows: rows.counted)
        return rows + Rows(0, restored, {ALREADY_LOADED: -restored})

    def _digests_of(self, files: Sequence[File]) -> dict[File, list[str]]:
        """Reads only the files that may have been loaded by themselves, outside their table."""
        digests = {file: [stamp_of(file)] for file in files}
        stamped = {mark.digest for mark in self._find(list(map(stamp_of, files)))}
        sizes = set(self._known_sizes())
        for file in files if sizes else ():
            if stamp_of(file) not in stamped and (file.size in sizes or file.compression):
                digests[file] = content_of(file, ()).whole
        return digests

    def _commit(self, name: str, models: list[Model], read: Callable[[Counter], Reading]) -> Rows:
        writer, counter = self._writer_for(tuple(models))

        def draft() -> tuple[Reading, Delta]:
            reading = read(counter)
            self._note_overlap(reading)
            return reading, writer.pack(reading.counts, self._now)

        writer.look()
        reading, delta = draft()
        with writer.committing(delta) as commit:
            if commit.delta is None:
                reading, commit.delta = draft()
            loaded_files.replace(commit.connection, reading.old_marks, reading.new_marks)
            rejections.record(
                commit.connection, reading.rejected, lambda n: f"{name}, record {n + 1}", self._now
            )
        self.loaded.note_values(counter, reading.examples)
        return reading.rows

    def _read_file(
        self,
        file: File,
        kind: Kind,
        content: Content,
        earlier: Earlier,
        known: list[LoadedFile],
        progress: Progress,
        counter: Counter,
    ) -> Reading:
        reading = Reading(counter, self._now)
        batches = self._batches(counter, kind, file, progress)
        reading.count(batches, earlier.records, list(earlier.deleted))
        reading.finish()
        if earlier.deleted or not earlier.records:
            self._drop_copies(reading, file)
        # A file of which nothing counted may be loaded again once the settings are right.
        is_loaded = reading.rows.counted or ALREADY_LOADED in reading.rows.rejected
        for model in counter.models:
            scope = self._scope(model, kind)
            restored = [mark for mark in known if mark.ledger == scope and mark.deleted]
            reading.old_marks += restored
            reading.new_marks += [mark._replace(deleted=None) for mark in restored]
            if is_loaded and not earlier.is_whole:
                is_dated = kind is Kind.DECISIONS and not earlier.records
                times = reading.spans.get(model.name, ()) if is_dated else ()
                size, records = content.size, reading.rows.read
                reading.new_marks.append(LoadedFile(content.digest, scope, size, records, *times))
        return reading

    def _read_table(
        self,
        table: Table,
        loaded: frozenset[File],
        known: list[LoadedFile],
        progress: Progress,
        counter: Counter,
    ) -> Reading:
        """The `loaded` files are read too, and first, since their rows number their likes."""
        reading, records = Reading(counter, self._now), {}
        for done, part in enumerate(sorted(table.parts, key=lambda part: part not in loaded)):
            show = partial(_within, progress, done, len(table.parts))
            batches = self._batches(counter, Kind.DECISIONS, part, show)
            batches, before = (replace(b, table=table.key) for b in batches), reading.rows.read
            if part in loaded:
                reading.pass_over(batches)
            else:
                reading.count(batches)
            if isinstance(part, File):
                records[stamp_of(part)] = reading.rows.read - before
        reading.finish()
        rows = reading.rows
        for model in counter.models:
            scope = self._scope(model, Kind.DECISIONS)
            records[table.key] = reading.held[model.name]
            old = {m.digest: m for m in known if m.ledger == scope and m.digest in records}
            span = _follow_on(reading, model, table, old.get(table.key, _NO_MARK))
            if reading.spans:
                reading.old_marks += old.values()
                reading.new_marks += [
                    LoadedFile(key, scope, 0, n, *span) for key, n in records.items()
                ]
        if all(mark.digest != table.key for mark in reading.old_marks):
            self._drop_copies(reading, table.parts[0])
        elif "duplicate" in rows.rejected:
            repeated = rows.rejected.pop("duplicate")
            reading.rows += Rows(0, 0, {ALREADY_LOADED: repeated})
        return reading

    def _batches(
        self, counter: Counter, kind: Kind, part: Part, progress: Progress
    ) -> Iterator[Batch]:
        for batch in read_kind(counter, kind, [part], self._settings.files, progress):
            yield replace(batch, rescan=self._rescan) if kind is Kind.DECISIONS else batch

    def _drop_copies(self, reading: Reading, part: Part) -> None:
        """Drops the decisions that another source held, exactly, and marks the rest."""
        has_copies = False
        for model, likeness in reading.likenesses.items():
            facets = (facet for facet in facets_of(model) if facet.kind not in _NO_LIKENESS)
            tables = [*filter(None, (reading.counts.get((model.name, f)) for f in facets))]
            if not tables:
                continue
            scope = self._scope(model, Kind.DECISIONS)
            digest = placed(likeness.digest(tables), part)
            known = [mark for mark in self._find([digest]) if mark.ledger == scope]
            first, last = map(float, reading.new_spans.get(model.name, (0, self._now)))
            if known:
                has_copies = True
                reading.counts = {
                    key: t for key, t in reading.counts.items() if key[0] != model.name
                }
            else:
                reading.new_marks.append(LoadedFile(digest, scope, 0, 0, first, last))
        if has_copies and all(facet is not Facet.TOTAL for _, facet in reading.counts):
            reading.rows, reading.rejected = skipped(reading.rows.read), {}

    def _note_overlap(self, reading: Reading) -> None:
        for model in reading.likenesses:
            if model.name in self._had_decisions and (model.name, Facet.TOTAL) in reading.counts:
                first, last = reading.new_spans[model.name]
                if len(self._store.read(model, Facet.TOTAL, first, last - MINUTE)):
                    self.loaded.overlapping.add(model.name)

    def _writer_for(self, models: Models) -> tuple[Writer, Counter]:
        if models not in self._writers:
            settings = self._settings.model_copy(update={"models": models})
            writer = Writer(self._store, settings, stream=False, now=self._now)
            counter = Counter(models, state=writer.state, retention=settings.retention)
            self._writers[models] = writer, counter
        return self._writers[models]

    def _known_sizes(self) -> list[int]:
        with self._store.reading() as connection:
            return loaded_files.sizes(connection)

    def _find(self, digests: Sequence[str]) -> list[LoadedFile]:
        with self._store.reading() as connection:
            return loaded_files.find(connection, list(set(digests)))

    def _scope(self, model: Model, kind: Kind) -> str:
        return f"{self._store.ledger_of(model)}/{kind}"

    def _rescan(self, name: str) -> Iterator[pa.Array]:
        for batch in read_files(self._parts, [name], self._settings.files):
            yield from batch.columns.values()


def _follow_on(
    reading: Reading, model: Model, table: Table, mark: LoadedFile
) -> tuple[float, float] | tuple[()]:
    """Squares a table with its earlier loads, and gives the span of them all."""
    if mark.first is None or mark.last is None:
        return reading.spans.get(model.name, ())
    # The rejected rows of that span have been counted as such.
    before, after = (0, int(mark.first // MINUTE)), (int(mark.last // MINUTE) + 1, _LAST_MINUTE)
    reading.keep_rejections(model, joined([before, after, *mark.deleted_spans]))
    still_there = reading.held[model.name] - reading.new[model.name]
    first_new = reading.new_spans.get(model.name, (float("inf"),))[0]
    is_whole_table = isinstance(table.parts[0], File) and not mark.deleted
    if is_whole_table and still_there < mark.records and first_new <= mark.last:
        raise ChangedTableError(
            f"{table.name}: {mark.records - still_there:,} rows that were counted have been changed"
            " or removed since, so nothing more was loaded from here. Take their period out with"
            f" `fairmon counts delete --model {model.name}`, and load it again"
        )
    first, last = reading.spans.get(model.name, (mark.first, mark.last))
    return min(first, mark.first), max(last, mark.last)


def _within(progress: Progress, parts_done: int, parts: int, done: int, total: int) -> None:
    progress(parts_done * total + done, parts * total)
