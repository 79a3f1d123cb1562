"""What loading files and tables share: the store's marks of them, and the commit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from monitor.backfill.draft import Draft, skipped
from monitor.backfill.recognition import are_same_decisions
from monitor.config.durations import HOUR, MINUTE
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.settings import Settings
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import Facet
from monitor.counting.inputs import OnProgress, read_kind
from monitor.counting.ledger import facets_of
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import read_files
from monitor.sources.files.locations import FileOrQuery, Location
from monitor.store import loaded_files, rejections
from monitor.store.loaded_files import LoadedFile
from monitor.store.store import Store
from monitor.store.writer import Delta, Writer

_NOT_IN_LIKENESS = ("outcome", "feature")
"""A stored likeness must still match once the settings have added facets of these kinds."""


class RefusedSourceError(InputError):
    """Loading this source would count decisions twice. Other sources can still be loaded."""


@dataclass
class BackfillResult:
    rows: Rows = field(default_factory=Rows)
    joined_rows: dict[str, Rows] = field(default_factory=dict)
    outcome_values: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By model, the values that were read as favourable, unfavourable and missing."""
    examples: dict[str, str] = field(default_factory=dict)
    """By reason for rejection, a value that was at fault."""
    overlapping: set[str] = field(default_factory=set)
    """The models without ids that had decisions, before this run, at times that it added to."""
    refusals: list[str] = field(default_factory=list)
    """Why some sources were not loaded."""
    buckets_filled: int | None = None

    def note_values(self, counter: Counter, examples: dict[str, str]) -> None:
        self.examples = examples | self.examples
        for model in counter.models:
            values = counter.outcome_values(model)
            if any(values.values()):
                self.outcome_values[model.name] = values


class Loader:
    """One run of backfill."""

    def __init__(
        self, store: Store, settings: Settings, parts: Sequence[FileOrQuery], now: float
    ) -> None:
        """`parts` are all the sources of decisions: one may settle how another writes its dates."""
        self.settings = settings
        self.now = now
        self.result = BackfillResult()
        self._store = store
        self._parts = parts
        self._writers: dict[tuple[Model, ...], tuple[Writer, Counter]] = {}
        self._had_decisions = {model.name for model in settings.models if store.span(model)}

    def batches(
        self, models: list[Model], kind: Kind, part: FileOrQuery, progress: OnProgress
    ) -> Iterator[Batch]:
        _, counter = self._writer_for(models)
        times = [model.fields.time[0] for model in models if model.fields.time]
        if isinstance(part, Location) and times:
            # Rows in random order would make each commit write counts for the whole period.
            part = replace(part, time_field=times[0])
        for batch in read_kind(counter, kind, [part], self.settings.files, progress):
            yield replace(batch, rescan=self._rescan) if kind is Kind.DECISIONS else batch

    def commit(self, name: str, models: list[Model], count: Callable[[Counter], Draft]) -> Draft:
        """`count` runs again, with the store locked, if another writer has spoiled its draft."""
        writer, counter = self._writer_for(models)

        def prepare() -> tuple[Draft, Delta]:
            draft = count(counter)
            if not draft.records_before:
                self._note_overlap(draft)
            return draft, writer.pack(draft.counts, self.now)

        def position(record: int) -> str:
            return f"{name}, record {record + 1}"

        writer.look()
        draft, delta = prepare()
        with writer.committing(delta) as commit:
            if commit.delta is None:
                draft, commit.delta = prepare()
            loaded_files.replace(commit.connection, draft.old_marks, draft.new_marks)
            rejections.record(commit.connection, draft.rejected, position, self.now)
        self.result.note_values(counter, draft.examples)
        return draft

    def drop_copies(self, draft: Draft, part: FileOrQuery) -> None:
        """Drops a model's decisions if another source held exactly these, and else marks them."""
        copied = set()
        for model, likeness in draft.likenesses.items():
            facets = [
                facet
                for facet in facets_of(model)
                if not (facet.kind in _NOT_IN_LIKENESS or facet.inner)
            ]
            counted = [facet for facet in facets if (model.name, facet) in draft.counts]
            if not (counted and likeness.is_telling):
                continue
            digest = likeness.digest((draft.counts[model.name, facet] for facet in counted), part)
            scope = self.scope(model, Kind.DECISIONS)
            if any(mark.ledger == scope for mark in self.find_marks([digest])):
                copied.add(model.name)
            else:
                first, last = map(float, draft.new_spans.get(model.name, (0, self.now)))
                mark = LoadedFile(digest, scope, size=0, records=0, first=first, last=last)
                draft.new_marks.append(mark)
        draft.counts = {key: counts for key, counts in draft.counts.items() if key[0] not in copied}
        if copied and all(facet is not Facet.TOTAL for _, facet in draft.counts):
            draft.rows, draft.rejected = skipped(draft.rows.read), {}

    def refuse_repeats(self, draft: Draft, name: str) -> None:
        """Raises if the draft's counts show that the store has some of these very decisions."""
        for model in draft.likenesses:
            if (counts := draft.counts.get((model.name, Facet.TOTAL))) is None:
                continue
            first, last = draft.new_spans[model.name]
            held = self._store.read(model, Facet.TOTAL, first // HOUR * HOUR, last + HOUR)
            if len(held) and are_same_decisions(counts, held):
                raise RefusedSourceError(
                    f"{name} repeats decisions that '{model.name}' has: where their times overlap,"
                    " the counts agree far beyond chance. Nothing more was loaded from it. Take"
                    " its period out with `fairmon counts delete`, and load it again. With"
                    " `fields.id`, or one --source for all such queries, each row counts once"
                )

    def known_sizes(self) -> list[int]:
        """The sizes, in ascending order, of the files that are marked by their bytes."""
        with self._store.reading() as connection:
            return loaded_files.sizes(connection)

    def find_marks(self, digests: Iterable[str]) -> list[LoadedFile]:
        """The marks with these digests, of every model."""
        with self._store.reading() as connection:
            return loaded_files.find(connection, list(set(digests)))

    def marks_beginning_with(self, digest: str) -> list[LoadedFile]:
        with self._store.reading() as connection:
            return loaded_files.beginning_with(connection, digest)

    def scope(self, model: Model, kind: Kind) -> str:
        """The `ledger` of the model's marks for this kind of record."""
        return f"{self._store.ledger_of(model)}/{kind}"

    def _note_overlap(self, draft: Draft) -> None:
        for model in draft.likenesses:
            if model.name in self._had_decisions and (model.name, Facet.TOTAL) in draft.counts:
                first, last = draft.new_spans[model.name]
                if len(self._store.read(model, Facet.TOTAL, first, last - MINUTE)):
                    self.result.overlapping.add(model.name)

    def _writer_for(self, models: list[Model]) -> tuple[Writer, Counter]:
        key = tuple(models)
        if key not in self._writers:
            settings = self.settings.model_copy(update={"models": key})
            writer = Writer(self._store, settings, stream=False, now=self.now)
            counter = Counter(models, state=writer.state, retention=settings.retention)
            self._writers[key] = writer, counter
        return self._writers[key]

    def _rescan(self, name: str) -> Iterator[pa.Array]:
        for batch in read_files(self._parts, [name], self.settings.files):
            yield from batch.columns.values()


def progress_of_part(progress: OnProgress, parts_done: int, parts: int) -> OnProgress:
    """Reports the progress of one of several parts as that of all."""
    return lambda done, total: progress(parts_done * total + done, parts * total)
