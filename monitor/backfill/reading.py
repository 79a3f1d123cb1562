"""The counts of what is new in one file or table, before they are committed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from monitor.backfill.recognition import Likeness
from monitor.config.model import Model
from monitor.counting.buckets import as_stored
from monitor.counting.counter import ALREADY_LOADED, REPEATS, Counter, Intake, Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.ids import HashSet, MinuteRanges, minutes_of, within
from monitor.counting.totals import Totals
from monitor.sources.batch import Batch
from monitor.store import rejections
from monitor.store.loaded_files import LoadedFile


@dataclass
class Loaded:
    """What a run of backfill did."""

    rows: Rows = field(default_factory=Rows)
    joined_rows: dict[str, Rows] = field(default_factory=dict)
    outcome_values: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """By model, the values that were read as favourable, unfavourable and missing."""
    examples: dict[str, str] = field(default_factory=dict)
    """By reason for rejection, a value that was at fault."""
    overlapping: set[str] = field(default_factory=set)
    """The models without ids that had decisions, before this run, at times that it added to."""
    refusals: list[str] = field(default_factory=list)
    """Why some tables were not loaded."""
    buckets_filled: int | None = None

    def note_values(self, counter: Counter, examples: dict[str, str]) -> None:
        self.examples = examples | self.examples
        for model in counter.models:
            values = counter.outcome_values(model)
            self.outcome_values |= {model.name: values} if any(values.values()) else {}


class Reading:
    """Making one discards what the counter had drafted. It may follow on a `previous` piece."""

    def __init__(self, counter: Counter, now: float, previous: "Reading | None" = None) -> None:
        counter.forget_draft()
        self.offset: int = 0
        """The records in the pieces before."""
        self.rows = Rows()
        self.counts: dict[tuple[str, Facet], Counts] = {}
        self.rejected: dict[int, str] = {}
        self.examples: dict[str, str] = {}
        self.spans: dict[str, tuple[float, float]] = {}
        """By model, the first and last time of its decisions, whether new or counted before."""
        self.new: dict[str, int] = defaultdict(int)
        self.held: dict[str, int] = defaultdict(int)
        """By model, the records that were counted now, and those counted now or before."""
        self.likenesses: dict[Model, Likeness] = defaultdict(Likeness)
        """Of the models that have no ids to know a decision again by."""
        self.old_marks: list[LoadedFile] = []
        self.new_marks: list[LoadedFile] = []
        """The commit puts these in the place of `old_marks`."""
        self._counter, self._now = counter, now
        self._totals = Totals(counter, as_stored(now))
        self.new_spans = self._totals.spans
        if previous:
            self.offset = previous.offset + previous.rows.read
            self.spans |= previous.spans
            self.held |= previous.held
            counter.state.ids.unnamed = previous.unnamed.copy()
        self.unnamed: HashSet = counter.state.ids.unnamed

    def count(
        self, batches: Iterable[Batch], after: int = 0, deleted: MinuteRanges | None = None
    ) -> None:
        """Of the first `after` records, only those of the `deleted` minutes count again."""
        for batch, is_new in _split_at(after, batches):
            if not is_new and not deleted:
                self.rows += skipped(batch.size)
                continue
            intake = self._read(batch, None if is_new else deleted)
            self._totals.add(intake)
            for screened in intake.models:
                self.new[screened.model.name] += len(screened.accepted)
            for decisions in intake.decisions:
                if not decisions.model.fields.id:
                    self.likenesses[decisions.model].add(decisions)
            if len(self.rejected) < rejections.KEPT:
                unlisted = REPEATS if batch.table else (ALREADY_LOADED,)
                faults = ((n, why) for n, why in intake.rejected.items() if why not in unlisted)
                self.rejected |= {self.offset + self.rows.read + n: why for n, why in faults}
            self.examples = intake.examples | self.examples
            self.rows += intake.rows

    def pass_over(self, batch: Batch) -> None:
        """Notes a table's rows as seen, without counting them."""
        self._read(batch, None)
        self.rows += skipped(batch.size)

    def finish(self) -> None:
        self._counter.check_outcomes()
        self.counts = self._totals.packed()

    def keep_rejections(self, model: Model, minutes: MinuteRanges) -> None:
        """Drops the counts of the model's rejected records at other times."""
        table = self.counts.pop((model.name, Facet.REJECTED), None)
        if table is not None:
            table = table.filter(within(minutes_of(table["time"].to_numpy()), minutes))
            self.counts |= {(model.name, Facet.REJECTED): table} if len(table) else {}

    def _read(self, batch: Batch, only: MinuteRanges | None) -> Intake:
        intake = self._counter.read(batch, self._now, only)
        for screened in intake.models:
            repeats = [screened.rejected[why] for why in REPEATS if why in screened.rejected]
            times = screened.batch_time[np.concatenate([screened.accepted, *repeats])]
            self.held[screened.model.name] += len(times) + len(screened.rejected.get("too_old", ()))
            if len(times):
                first, last = self.spans.get(screened.model.name, (np.inf, -np.inf))
                span = min(first, float(times.min())), max(last, float(times.max()))
                self.spans[screened.model.name] = span
        return intake


def skipped(records: int) -> Rows:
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
