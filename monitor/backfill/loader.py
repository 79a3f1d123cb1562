"""What loading files and tables share: the store's marks of them, and the commit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from monitor.backfill.reading import Loaded, Reading, skipped
from monitor.backfill.recognition import placed
from monitor.config.durations import MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import Counter
from monitor.counting.counts import Facet
from monitor.counting.inputs import OnProgress, read_kind
from monitor.counting.ledger import facets_of
from monitor.sources.batch import Batch
from monitor.sources.files import Part, read_files
from monitor.store import loaded_files, rejections
from monitor.store.loaded_files import LoadedFile
from monitor.store.store import Store
from monitor.store.writer import Delta, Writer

_NO_LIKENESS = ("outcome", "feature")
"""They add nothing to a file's likeness, and a stored likeness must outlive their coming."""


class Loader:
    """One run of backfill."""

    def __init__(self, store: Store, settings: Settings, parts: Sequence[Part], now: float) -> None:
        """`parts` are all the sources of decisions: one may settle how another writes its dates."""
        self.loaded = Loaded()
        self._store, self.settings, self._parts, self.now = store, settings, parts, now
        self._writers: dict[tuple[Model, ...], tuple[Writer, Counter]] = {}
        self._had_decisions = {model.name for model in settings.models if store.span(model)}

    def commit(self, name: str, models: list[Model], read: Callable[[Counter], Reading]) -> Reading:
        """`read` runs again, with the store locked, if another writer has spoiled its draft."""
        writer, counter = self._writer_for(tuple(models))

        def draft() -> tuple[Reading, Delta]:
            reading = read(counter)
            if not reading.offset:
                self._note_overlap(reading)
            return reading, writer.pack(reading.counts, self.now)

        writer.look()
        reading, delta = draft()
        with writer.committing(delta) as commit:
            if commit.delta is None:
                reading, commit.delta = draft()
            loaded_files.replace(commit.connection, reading.old_marks, reading.new_marks)
            rejections.record(
                commit.connection, reading.rejected, lambda n: f"{name}, record {n + 1}", self.now
            )
        self.loaded.note_values(counter, reading.examples)
        return reading

    def batches(
        self, counter: Counter, kind: Kind, part: Part, progress: OnProgress
    ) -> Iterator[Batch]:
        for batch in read_kind(counter, kind, [part], self.settings.files, progress):
            yield replace(batch, rescan=self._rescan) if kind is Kind.DECISIONS else batch

    def drop_copies(self, reading: Reading, part: Part) -> None:
        """Drops the decisions that another source held, exactly, and marks the rest."""
        has_copies = False
        for model, likeness in reading.likenesses.items():
            facets = (facet for facet in facets_of(model) if facet.kind not in _NO_LIKENESS)
            tables = [*filter(None, (reading.counts.get((model.name, f)) for f in facets))]
            if not tables:
                continue
            scope = self.scope(model, Kind.DECISIONS)
            digest = placed(likeness.digest(tables), part)
            known = [mark for mark in self.find([digest]) if mark.ledger == scope]
            first, last = map(float, reading.new_spans.get(model.name, (0, self.now)))
            if known:
                has_copies = True
                reading.counts = {
                    key: t for key, t in reading.counts.items() if key[0] != model.name
                }
            else:
                reading.new_marks.append(LoadedFile(digest, scope, 0, 0, first, last))
        if has_copies and all(facet is not Facet.TOTAL for _, facet in reading.counts):
            reading.rows, reading.rejected = skipped(reading.rows.read), {}

    def known_sizes(self) -> list[int]:
        with self._store.reading() as connection:
            return loaded_files.sizes(connection)

    def find(self, digests: Sequence[str]) -> list[LoadedFile]:
        with self._store.reading() as connection:
            return loaded_files.find(connection, list(set(digests)))

    def scope(self, model: Model, kind: Kind) -> str:
        return f"{self._store.ledger_of(model)}/{kind}"

    def counter_for(self, models: list[Model]) -> Counter:
        return self._writer_for(tuple(models))[1]

    def _note_overlap(self, reading: Reading) -> None:
        for model in reading.likenesses:
            if model.name in self._had_decisions and (model.name, Facet.TOTAL) in reading.counts:
                first, last = reading.new_spans[model.name]
                if len(self._store.read(model, Facet.TOTAL, first, last - MINUTE)):
                    self.loaded.overlapping.add(model.name)

    def _writer_for(self, models: tuple[Model, ...]) -> tuple[Writer, Counter]:
        if models not in self._writers:
            settings = self.settings.model_copy(update={"models": models})
            writer = Writer(self._store, settings, stream=False, now=self.now)
            counter = Counter(models, state=writer.state, retention=settings.retention)
            self._writers[models] = writer, counter
        return self._writers[models]

    def _rescan(self, name: str) -> Iterator[pa.Array]:
        for batch in read_files(self._parts, [name], self.settings.files):
            yield from batch.columns.values()
