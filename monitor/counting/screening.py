"""Sets aside the records that say nothing or nonsense, each with the first reason found."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.durations import DAY, YEAR
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.decisions import Decisions
from monitor.counting.facts import IS_FAVORABLE, WEIGHT, FactColumns
from monitor.counting.fields import RecordFields
from monitor.counting.ids import MinuteRanges, minutes_of, within
from monitor.counting.outcomes import ABSENT, FAVORABLE, UNEXPECTED, OutcomeReader, OutcomeReaders
from monitor.counting.parsing.values import Columns, as_text
from monitor.counting.ratings import read_ratings
from monitor.counting.reasons import ALREADY_LOADED
from monitor.counting.shares import read_probabilities
from monitor.stats.arrays import Codes, Floats

EARLIEST = YEAR
"""What is dated 1970 is a timestamp that was never set, or one in the wrong unit."""
MAX_AHEAD = DAY
"""No clock or time zone is wrong by more."""
MAX_COUNT = 1e12

Deleted = Mapping[str, MinuteRanges]
"""By ledger, the minutes whose counts have been deleted."""


class TimeLimits(NamedTuple):
    """The times that a record may have."""

    now: float
    retained_since: float
    only: Deleted | None
    """If given, all other records have been loaded before."""


class Screened:
    """One model's records in a batch: which are still sound, and by reason those that are not.

    Every array that is passed along with it has an entry for each of its `rows`.
    """

    def __init__(self, model: Model, columns: Columns, rows: Codes, batch_time: Floats) -> None:
        self.model = model
        self.columns = columns
        """The batch as this model reads it, with its aliases followed."""
        self.batch_time = batch_time
        """The time of every row in the batch, as this model reads it."""
        self.rows = rows
        self.selection = columns.selection(rows)
        self.times = batch_time[self.selection]
        self.sound = np.ones(len(rows), bool)
        self.rejected: dict[str, Codes] = {}
        self.entries: list[Decisions] = []
        """All that is to be counted. In a batch of decisions, the first is the live decisions."""

    @property
    def accepted(self) -> Codes:
        return self.rows[self.sound] if self.rejected else self.rows

    @property
    def decisions(self) -> Decisions:
        return self.entries[0]

    def reject(self, reason: str, faulty: NDArray[np.bool_]) -> None:
        faulty = faulty & self.sound
        if np.count_nonzero(faulty):
            earlier = self.rejected.get(reason, self.rows[:0])
            self.rejected[reason] = np.concatenate([earlier, self.rows[faulty]])
            self.sound = self.sound & ~faulty

    def example(self, reason: str) -> str | None:
        """An outcome or a time that was rejected for this reason."""
        fields: tuple[str, ...] = ()
        if reason in ("bad_time", "future_time", "too_old"):
            fields = self.model.fields.time
        elif reason in ("missing_outcome", "unexpected_outcome") and self.model.outcome:
            fields = (self.model.outcome.field,)
        rows = self.rejected[reason][:100]
        cells = [as_text(self.columns.raw(name).take(rows)).to_pylist() for name in fields]
        texts = (" ".join(filter(None, row)).strip()[:80] for row in zip(*cells, strict=True))
        return next(filter(None, texts), None)


def check_records(
    screen: Screened, fields: RecordFields, outcomes: OutcomeReaders, limits: TimeLimits
) -> FactColumns:
    """Rejects the faulty records. Returns what it read on the way: the outcome and the weight."""
    batch = screen.columns.batch
    facts: FactColumns = {}
    if batch.kind is Kind.DECISIONS:
        facts = _check_decisions(screen, outcomes.decision)
        _check_probabilities(screen)
    elif batch.kind is Kind.GROUPS:
        absent = [screen.columns.raw(field).is_null() for field in fields.of_facts]
        screen.reject("missing_groups", np.all(absent, axis=0)[screen.selection])
        _check_probabilities(screen)
    elif batch.kind is Kind.REVIEWS:
        _check_reviews(screen, outcomes.verdict)
    elif outcomes.truth:
        _check_outcomes(screen, outcomes.truth)
    if fields.dating and (fields.dating.time or batch.arrived is not None):
        screen.reject("bad_time", ~(screen.times >= EARLIEST))  # NaN too
        screen.reject("future_time", screen.times > limits.now + MAX_AHEAD)
        screen.reject("too_old", screen.times < limits.retained_since)
    return facts


def _check_decisions(screen: Screened, reader: OutcomeReader | None) -> FactColumns:
    """In a table of counts, IS_FAVORABLE is the number of a row's favourable decisions."""
    columns, rows, outcome = screen.columns, screen.selection, screen.model.outcome
    favorable = np.zeros(len(screen.rows))
    weight = None
    if screen.model.fields.count:
        weight = columns.numbers(screen.model.fields.count)[rows]
    if outcome and outcome.favorable_count:
        favorable = columns.numbers(outcome.favorable_count)[rows]
        if weight is None:
            weight = favorable + columns.numbers(str(outcome.unfavorable_count))[rows]
        _check_counts(screen, favorable)
        _check_counts(screen, weight - favorable)
    elif reader:
        favorable = (_check_outcomes(screen, reader) == FAVORABLE).astype(np.float64)
    if weight is None:
        return {IS_FAVORABLE: favorable}
    _check_counts(screen, weight)
    return {IS_FAVORABLE: favorable, WEIGHT: weight}


def _check_probabilities(screen: Screened) -> None:
    for attribute in screen.model.attributes:
        if attribute.probabilities:
            _, wrong = read_probabilities(attribute, screen.columns)
            screen.reject("bad_probabilities", wrong[screen.selection])


def _check_reviews(screen: Screened, reader: OutcomeReader | None) -> None:
    verdicts = np.full(len(screen.rows), ABSENT, np.int8)
    if reader:
        verdicts = reader.read(screen.columns, screen.selection)
    says_nothing = verdicts == ABSENT
    if (review := screen.model.review) and review.rating:
        says_nothing &= np.isnan(read_ratings(screen.columns, review.rating)[screen.selection])
    screen.reject("missing_review", says_nothing)
    screen.reject("unexpected_outcome", verdicts == UNEXPECTED)


def _check_outcomes(screen: Screened, reader: OutcomeReader) -> NDArray[np.int8]:
    kinds = reader.read(screen.columns, screen.selection)
    screen.reject("missing_outcome", kinds == ABSENT)
    screen.reject("unexpected_outcome", kinds == UNEXPECTED)
    return kinds


def reject_undeleted(screen: Screened, deleted: MinuteRanges) -> None:
    """A joined record's own time says nothing of its decision's, so any deletion lets it in."""
    again = np.full(len(screen.rows), bool(deleted))
    if deleted and screen.columns.batch.kind is Kind.DECISIONS:
        again = within(minutes_of(np.where(screen.sound, screen.times, 0)), deleted)
    screen.reject(ALREADY_LOADED, ~again)


def _check_counts(screen: Screened, counts: Floats) -> None:
    is_whole = np.floor(counts) == counts
    screen.reject("bad_count", ~((counts >= 0) & (counts <= MAX_COUNT) & is_whole))
