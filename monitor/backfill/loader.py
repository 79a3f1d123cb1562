"""Counts what is new in a source as a draft, and commits it with the source's marks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from monitor.backfill.digests import Likeness, are_same_decisions
from monitor.config.durations import HOUR, MINUTE
from monitor.config.model import Model
from monitor.config.records import Kind
from monitor.config.settings import Settings
from monitor.counting.checks import ALREADY_LOADED, REPEATS
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import Counts, Facet, as_stored
from monitor.counting.ids import HashSet, MinuteRanges, minutes_of, within
from monitor.counting.inputs import OnProgress, read_kind
from monitor.counting.ledger import facets_of
from monitor.counting.totals import Totals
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


class Draft:
    """The counts of one commit, with the marks that go with them.

    Making one discards whatever the counter had drafted. A long table is committed in pieces, and
    each piece's draft follows on the `previous` one.
    """

    def __init__(self, counter: Counter, now: float, previous: "Draft | None" = None) -> None:
        counter.forget_draft()
        self._counter, self._now = counter, now
        self._totals = Totals(counter, as_stored(now))

        self.records_before: int = 0
        """The records in the earlier pieces."""
        self.rows = Rows()
        self.counts: dict[tuple[str, Facet], Counts] = {}
        """Empty until `finish` is called."""
        self.rejected: dict[int, str] = {}
        """By record, the reasons that `fairmon rejected` is to list."""
        self.examples: dict[str, str] = {}

        # These are by model. Of a table, `spans` and `held` cover the earlier pieces too.
        self.spans: dict[str, tuple[float, float]] = {}
        """The first and last time of its decisions, whether new or counted before."""
        self.new_spans = self._totals.spans
        self.held: dict[str, int] = defaultdict(int)
        """How many of its decisions are new or were counted before."""
        self.new: dict[str, int] = defaultdict(int)
        self.likenesses: dict[Model, Likeness] = defaultdict(Likeness)
        """Only of the models that have no ids to know a decision again by."""

        self.old_marks: list[LoadedFile] = []
        self.new_marks: list[LoadedFile] = []
        """The commit puts these in the place of `old_marks`."""

        if previous:
            self.records_before = previous.records_before + previous.rows.read
            self.spans |= previous.spans
            self.held |= previous.held
            counter.state.ids.unnamed = previous._unnamed.copy()
        self._unnamed: HashSet = counter.state.ids.unnamed

    def count(
        self, batches: Iterable[Batch], counted_before: int = 0, deleted: MinuteRanges | None = None
    ) -> None:
        """Of the first `counted_before` records, only those of `deleted` minutes count again."""
        for batch, is_new in _split_at(counted_before, batches):
            if is_new:
                self._add(self._read(batch, only=None))
            elif deleted:
                self._add(self._read(batch, only=deleted))
            else:
                self.rows += skipped(batch.size)

    def pass_over(self, batch: Batch) -> None:
        """Notes a table's rows as seen, without counting them."""
        self._read(batch, only=None)
        self.rows += skipped(batch.size)

    def finish(self) -> None:
        """Sums the counts. Raises InputError if a model's `favorable` has matched nothing."""
        self._counter.check_outcomes()
        self.counts = self._totals.packed()

    def keep_rejections(self, model: Model, minutes: MinuteRanges) -> None:
        """Drops the counts of the model's rejected records, but for those of these minutes."""
        counts = self.counts.pop((model.name, Facet.REJECTED), None)
        if counts is not None:
            kept = counts.filter(within(minutes_of(counts["time"].to_numpy()), minutes))
            if len(kept):
                self.counts[model.name, Facet.REJECTED] = kept

    def _add(self, intake: Intake) -> None:
        self._totals.add(intake)
        for screened in intake.models:
            self.new[screened.model.name] += len(screened.accepted)
        for decisions in intake.decisions:
            if not decisions.model.fields.id:
                self.likenesses[decisions.model].add(decisions)
        if len(self.rejected) < rejections.KEPT:
            harmless = REPEATS if intake.batch.table else (ALREADY_LOADED,)
            first = self.records_before + self.rows.read
            for row, reason in intake.rejected.items():
                if reason not in harmless:
                    self.rejected[first + row] = reason
        self.examples = intake.examples | self.examples
        self.rows += intake.rows

    def _read(self, batch: Batch, only: MinuteRanges | None) -> Intake:
        ledgers = (ledger.key for ledger in self._counter.state.ledgers.values())
        intake = self._counter.read(
            batch, self._now, dict.fromkeys(ledgers, only) if only else None
        )
        for screened in intake.models:
            name, rejected = screened.model.name, screened.rejected
            repeats = [rejected[reason] for reason in REPEATS if reason in rejected]
            times = screened.batch_time[np.concatenate([screened.accepted, *repeats])]
            self.held[name] += len(times) + len(rejected.get("too_old", ()))
            if len(times):
                first, last = self.spans.get(name, (np.inf, -np.inf))
                self.spans[name] = min(first, float(times.min())), max(last, float(times.max()))
        return intake


def skipped(records: int) -> Rows:
    """The account of records that were all loaded before."""
    return Rows(read=records, rejected={ALREADY_LOADED: records} if records else {})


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
