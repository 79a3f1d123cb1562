"""Loads one file a transaction, so that a run that is cut short can simply be repeated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from monitor.backfill.recognition import Content, Likeness, content_of
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import ALREADY_LOADED, REPEATS, Counter, Rows
from monitor.counting.counts import Facet
from monitor.counting.ids import Spans, minutes_of, within
from monitor.counting.inputs import Progress, read_kind
from monitor.counting.ledger import facets_of
from monitor.counting.totals import Totals
from monitor.sources.batch import Batch
from monitor.sources.files import read_files
from monitor.store import loaded_files, rejections
from monitor.store.loaded_files import LoadedFile
from monitor.store.store import Store
from monitor.store.writer import Delta, Writer

__all__ = ["ALREADY_LOADED", "Loader"]

_NO_LIKENESS = ("outcome", "feature")
"""They add nothing to a file's likeness, and a stored likeness must outlive their coming."""


class Earlier(NamedTuple):
    """What of a file has been loaded before."""

    records: int = 0
    """So many, from its start."""
    deleted: tuple[tuple[int, int], ...] = ()
    """But for these minutes, which have been deleted since."""
    is_whole: bool = False


class Loader:
    def __init__(self, store: Store, settings: Settings, paths: Sequence[Path], now: float) -> None:
        """`paths` are all the files of decisions: one may settle how another writes its dates."""
        self.overlapping: set[str] = set()
        """The models without ids that had decisions, before this run, at times that it added to."""
        self._store, self._settings, self._paths, self._now = store, settings, paths, now
        self._writers: dict[tuple[Model, ...], tuple[Writer, Counter]] = {}
        self._had_decisions = {model.name for model in settings.models if store.span(model)}

    def load(self, path: Path, kind: Kind, progress: Progress) -> Rows:
        with self._store.reading() as connection:
            content = content_of(path, loaded_files.sizes(connection))
            known = loaded_files.find(connection, content.beginnings)
        # Models differ in what they have of a file if one was added, or had a period deleted.
        alike: dict[Earlier, list[Model]] = defaultdict(list)
        takers = [model for model in self._settings.models if kind in model.joins.by_kind]
        for model in takers or self._settings.models:
            marks = [mark for mark in known if mark.ledger == self._scope(model, kind)]
            mark = max(marks, key=lambda mark: mark.size, default=LoadedFile("", "", 0, 0))
            is_whole = mark.digest == content.digest
            alike[Earlier(mark.records, tuple(mark.deleted_spans), is_whole)].append(model)
        results = [
            _skipped(earlier.records)
            if earlier.is_whole and not earlier.deleted
            else self._load_rest(path, kind, content, tuple(models), earlier, known, progress)
            for earlier, models in alike.items()
        ]
        return max(results, key=lambda rows: rows.counted)

    def _load_rest(
        self,
        path: Path,
        kind: Kind,
        content: Content,
        models: tuple[Model, ...],
        earlier: Earlier,
        known: list[LoadedFile],
        progress: Progress,
    ) -> Rows:
        writer, counter = self._writer_for(models)

        def count() -> tuple[_Reading, Delta]:
            counter.forget_draft()
            batches = read_kind(counter, kind, [path], self._settings.files, progress)
            if kind is Kind.DECISIONS:
                batches = (replace(batch, rescan=self._rescan) for batch in batches)
            reading = _Reading(counter, batches, earlier, self._now)
            if not earlier.records:
                self._drop_copies(reading)
            self._note_overlap(reading)
            return reading, writer.pack(reading.counts, self._now)

        writer.look()
        reading, delta = count()
        with writer.committing(delta) as commit:
            if commit.delta is None:
                reading, commit.delta = count()
            scopes = {self._scope(model, kind): model for model in models}
            restored = [mark for mark in known if mark.ledger in scopes and mark.deleted]
            loaded_files.mark_restored(commit.connection, restored + reading.restored)
            marks = reading.marks
            # A file of which nothing counted may be loaded again once the settings are right.
            is_loaded = reading.rows.counted or ALREADY_LOADED in reading.rows.rejected
            for scope, model in scopes.items() if is_loaded and not earlier.is_whole else ():
                times = (None, None) if earlier.records else reading.times_of(model)
                size, records = content.size, reading.rows.read
                marks.append(LoadedFile(content.digest, scope, size, records, *times))
            loaded_files.record(commit.connection, marks)
            rejections.record(
                commit.connection, reading.rejected, lambda n: f"{path}, record {n + 1}", self._now
            )
        return reading.rows

    def _writer_for(self, models: tuple[Model, ...]) -> tuple[Writer, Counter]:
        if models not in self._writers:
            settings = self._settings.model_copy(update={"models": models})
            writer = Writer(self._store, settings, stream=False, now=self._now)
            counter = Counter(models, state=writer.state, retention=settings.retention)
            self._writers[models] = writer, counter
        return self._writers[models]

    def _drop_copies(self, reading: "_Reading") -> None:
        """Drops the decisions that another file held, exactly, and marks the rest."""
        copies = set()
        for model, likeness in reading.likenesses.items():
            facets = (facet for facet in facets_of(model) if facet.kind not in _NO_LIKENESS)
            tables = [*filter(None, (reading.counts.get((model.name, f)) for f in facets))]
            if not tables:
                continue
            scope, digest = self._scope(model, Kind.DECISIONS), likeness.digest(tables)
            with self._store.reading() as connection:
                known = [m for m in loaded_files.find(connection, [digest]) if m.ledger == scope]
            if not known:
                reading.marks.append(LoadedFile(digest, scope, 0, 0, *reading.times_of(model)))
                continue
            copies.add(model.name)
            reading.keep_only(model, known[0].deleted_spans)
            reading.restored += known if known[0].deleted else []
        if copies and all(facet is not Facet.TOTAL for _, facet in reading.counts):
            reading.rows, reading.rejected = _skipped(reading.rows.read), {}

    def _note_overlap(self, reading: "_Reading") -> None:
        for model in reading.likenesses:
            if model.name in self._had_decisions and (model.name, Facet.TOTAL) in reading.counts:
                first, last = reading.spans[model.name]
                if len(self._store.read(model, Facet.TOTAL, first, last - 60)):
                    self.overlapping.add(model.name)

    def _scope(self, model: Model, kind: Kind) -> str:
        return f"{self._store.ledger_of(model)}/{kind}"

    def _rescan(self, name: str) -> Iterator[pa.Array]:
        for batch in read_files(self._paths, [name], self._settings.files):
            yield from batch.columns.values()


class _Reading:
    """The counts of what is new in a file."""

    def __init__(
        self, counter: Counter, batches: Iterable[Batch], earlier: Earlier, now: float
    ) -> None:
        self.rows = _skipped(0 if earlier.deleted else earlier.records)
        self.rejected: dict[int, str] = {}
        self.marks: list[LoadedFile] = []
        self.restored: list[LoadedFile] = []
        self.likenesses: dict[Model, Likeness] = defaultdict(Likeness)
        """Of the models that have no ids to know a decision again by."""
        totals = Totals(counter, as_stored(now))
        for batch, is_new in _split_at(earlier.records, batches):
            if not (is_new or earlier.deleted):
                continue
            intake = counter.read(batch, now, None if is_new else list(earlier.deleted))
            totals.add(intake)
            for decisions in intake.decisions:
                if not decisions.model.fields.id:
                    self.likenesses[decisions.model].add(decisions)
            if len(self.rejected) < rejections.KEPT:
                faults = ((n, why) for n, why in intake.rejected.items() if why != ALREADY_LOADED)
                self.rejected |= {self.rows.read + n: why for n, why in faults}
            self.rows += intake.rows
        counter.check_outcomes()
        self.counts, self.spans = totals.packed(), totals.spans

    def times_of(self, model: Model) -> tuple[float | None, float | None]:
        """Of its first and last decision, unless some were passed over."""
        if model.name not in self.spans or self.rows.rejected.keys() & REPEATS:
            return None, None
        first, last = self.spans[model.name]
        return float(first), float(last)

    def keep_only(self, model: Model, minutes: Spans) -> None:
        for key in [key for key in self.counts if key[0] == model.name]:
            table = self.counts.pop(key)
            table = table.filter(within(minutes_of(table["time"].to_numpy()), minutes))
            self.counts |= {key: table} if len(table) else {}


def _skipped(records: int) -> Rows:
    return Rows(records, 0, {ALREADY_LOADED: records} if records else {})


def _split_at(record: int, batches: Iterable[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Each batch or part of one, with whether it comes from that record on."""
    for batch in batches:
        if 0 < record < batch.size:
            yield _slice(batch, 0, record), False
            yield _slice(batch, record, batch.size), True
        else:
            yield batch, record <= 0
        record -= batch.size


def _slice(batch: Batch, start: int, end: int) -> Batch:
    columns = {name: column[start:end] for name, column in batch.columns.items()}
    unreadable = {row - start: why for row, why in batch.unreadable.items() if start <= row < end}
    return replace(batch, size=end - start, columns=columns, unreadable=unreadable)
