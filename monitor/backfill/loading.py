"""Loads one file a transaction, so that a run that is cut short can simply be repeated."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
from sqlalchemy import Connection

from monitor.backfill.recognition import Content, Likeness, content_of
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Facet
from monitor.counting.inputs import Progress, read_kind
from monitor.counting.ledger import facets_of, ledger_of
from monitor.counting.summing.totals import Totals
from monitor.sources.batch import Batch
from monitor.sources.files import read_files
from monitor.store import loaded_files, rejections
from monitor.store.loaded_files import LoadedFile
from monitor.store.store import Store
from monitor.store.writer import Draft, Writer

ALREADY_LOADED = "already_loaded"


class Loader:
    def __init__(self, store: Store, settings: Settings, paths: Sequence[Path], now: float) -> None:
        """`paths` are all the files of decisions: one may settle how another writes its dates."""
        self.overlapping: set[str] = set()
        """The models that had decisions, before this run, at times that it added to."""
        self._store, self._settings, self._paths, self._now = store, settings, paths, now
        self._writers: dict[tuple[Model, ...], Writer] = {}
        self._had_decisions = {model.name for model in settings.models if store.span(model)}

    def load(self, path: Path, kind: Kind, progress: Progress) -> Rows:
        with self._store.reading() as connection:
            content = content_of(path, loaded_files.sizes(connection))
            earlier = loaded_files.find(connection, content.beginnings)
        # Models differ in what they have of a file only if one was added since it was loaded.
        by_records_done: dict[int, list[Model]] = defaultdict(list)
        results = []
        takers = [model for model in self._settings.models if kind in model.joins.by_kind]
        for model in takers or self._settings.models:
            own = [file for file in earlier if file.ledger == scope_of(model, kind)]
            done = max((file.records for file in own), default=0)
            if any(file.digest == content.digest for file in own):
                results.append(_skipped(done))
            else:
                by_records_done[done].append(model)
        for done, models in by_records_done.items():
            results.append(self._load_rest(path, kind, content, tuple(models), done, progress))
        return max(results, key=lambda rows: rows.counted)

    def _load_rest(
        self,
        path: Path,
        kind: Kind,
        content: Content,
        models: tuple[Model, ...],
        done: int,
        progress: Progress,
    ) -> Rows:
        if models not in self._writers:
            settings = self._settings.model_copy(update={"models": models})
            self._writers[models] = Writer(self._store, settings, stream=False)
        writer = self._writers[models]
        readings: list[_Reading] = []

        def draft() -> Draft:
            batches = read_kind(writer.counter, kind, [path], self._settings.files, progress)
            if kind is Kind.DECISIONS:
                batches = (replace(batch, rescan=self._rescan) for batch in batches)
            readings[:] = [reading := _Reading(writer.counter, batches, done, self._now)]
            marks = self._drop_copies(reading) if not done else []
            self._note_overlap(reading)
            # A file of which nothing counted may be loaded again once the settings are right.
            if reading.rows.counted or ALREADY_LOADED in reading.rows.rejected:
                whole = content.size, reading.rows.read
                marks += [LoadedFile(content.digest, scope_of(m, kind), *whole) for m in models]

            def checkpoint(connection: Connection) -> None:
                loaded_files.record(connection, marks)
                rejections.record(
                    connection, reading.rejected, lambda row: f"{path}, record {row + 1}", self._now
                )

            return Draft(reading.counts, checkpoint)

        writer.commit(draft, self._now)
        return readings[0].rows

    def _drop_copies(self, reading: "_Reading") -> list[LoadedFile]:
        """Drops the decisions that another file held, exactly. Returns the marks of the rest."""
        marks = {}
        for model, likeness in reading.likenesses.items():
            facets = [reading.counts.get((model.name, facet)) for facet in facets_of(model)]
            if any(facets):
                digest = likeness.digest(filter(None, facets))
                marks[model.name] = LoadedFile(digest, scope_of(model, Kind.DECISIONS), 0, 0)
        with self._store.reading() as connection:
            known = loaded_files.find(connection, [mark.digest for mark in marks.values()])
        if copies := {name for name, mark in marks.items() if mark in known}:
            reading.counts = {k: own for k, own in reading.counts.items() if k[0] not in copies}
            if all(facet is not Facet.TOTAL for _, facet in reading.counts):
                reading.rows, reading.rejected = _skipped(reading.rows.read), {}
        return [mark for mark in marks.values() if mark not in known]

    def _note_overlap(self, reading: "_Reading") -> None:
        for model in self._settings.models:
            if model.name in self._had_decisions and (model.name, Facet.TOTAL) in reading.counts:
                first, last = reading.spans[model.name]
                if len(self._store.read(model, Facet.TOTAL, first, last - 60)):
                    self.overlapping.add(model.name)

    def _rescan(self, name: str) -> Iterator[pa.Array]:
        for batch in read_files(self._paths, [name], self._settings.files):
            yield from batch.columns.values()


class _Reading:
    """A file's counts, from the record after the first `done`."""

    def __init__(self, counter: Counter, batches: Iterable[Batch], done: int, now: float) -> None:
        self.rows = _skipped(done)
        self.rejected: dict[int, str] = {}
        self.likenesses: dict[Model, Likeness] = defaultdict(Likeness)
        """Of the models that have no ids to know a decision again by."""
        totals = Totals(counter, as_stored(now))
        for batch in _after(done, batches):
            totals.add(intake := counter.read(batch, now))
            for decisions in intake.decisions:
                if not decisions.model.fields.id:
                    self.likenesses[decisions.model].add(decisions)
            if len(self.rejected) < rejections.KEPT:
                self.rejected |= {self.rows.read + n: why for n, why in intake.rejected.items()}
            self.rows += intake.rows
        counter.check_outcomes()
        self.counts, self.spans = totals.packed(), totals.spans


def scope_of(model: Model, kind: Kind) -> str:
    return f"{ledger_of(model)}/{kind}"


def _skipped(records: int) -> Rows:
    return Rows(records, 0, {ALREADY_LOADED: records} if records else {})


def _after(skip: int, batches: Iterable[Batch]) -> Iterator[Batch]:
    for batch in batches:
        if skip <= 0:
            yield batch
        elif skip < batch.size:
            columns = {name: column.slice(skip) for name, column in batch.columns.items()}
            unreadable = {row - skip: why for row, why in batch.unreadable.items() if row >= skip}
            yield replace(batch, size=batch.size - skip, columns=columns, unreadable=unreadable)
        skip -= batch.size
