"""The counts of what is new in one file or table, before they are committed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from monitor.backfill.recognition import Likeness
from monitor.config.model import Model
from monitor.counting.buckets import as_stored
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import Counts, Facet
from monitor.counting.ids import HashSet, MinuteRanges, minutes_of, within
from monitor.counting.reasons import ALREADY_LOADED, REPEATS
from monitor.counting.totals import Totals
from monitor.sources.batch import Batch
from monitor.store import rejections
from monitor.store.loaded_files import LoadedFile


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
