"""Sets aside the records that say nothing or nonsense, each with the first reason found."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.durations import DAY, YEAR
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.counting.facts import IS_FAVORABLE, REVIEW_TIME, TIME, WEIGHT, FactColumns, Facts
from monitor.counting.fields import ModelFields
from monitor.counting.ids import MinuteRanges, minutes_of, within
from monitor.counting.outcomes import ABSENT, FAVORABLE, UNEXPECTED, OutcomeReaders
from monitor.counting.parsing.values import Columns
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


class Screen:
    """One model's records in a batch, and which of them are still sound.

    Every array that is passed along with a screen has an entry for each of its `rows`.
    """

    def __init__(self, columns: Columns, rows: Codes) -> None:
        self.columns = columns
        self.rows = rows
        self.selection = columns.selection(rows)
        self.sound = np.ones(len(rows), bool)
        self.rejected: dict[str, Codes] = {}

    def reject(self, reason: str, faulty: NDArray[np.bool_]) -> None:
        faulty = faulty & self.sound
        if faulty.any():
            earlier = self.rejected.get(reason, self.rows[:0])
            self.rejected[reason] = np.concatenate([earlier, self.rows[faulty]])
            self.sound = self.sound & ~faulty


class RecordChecks:
    """What one model demands of each kind of record."""

    def __init__(
        self, model: Model, fields: ModelFields, outcomes: OutcomeReaders, outcome_time: str
    ) -> None:
        self._model = model
        self._fields = fields
        self._outcomes = outcomes
        self._time_facts = {
            Kind.DECISIONS: TIME,
            Kind.REVIEWS: REVIEW_TIME,
            Kind.OUTCOMES: outcome_time,
        }

    def apply(self, screen: Screen, times: Floats, limits: TimeLimits) -> Facts:
        """Rejects the faulty records. Returns what it read on the way: time, outcome and weight."""
        batch = screen.columns.batch
        facts: FactColumns = {}
        if batch.kind is Kind.DECISIONS:
            facts = self._check_decisions(screen)
            self._check_probabilities(screen)
        elif batch.kind is Kind.GROUPS:
            self._check_groups(screen)
            self._check_probabilities(screen)
        elif batch.kind is Kind.REVIEWS:
            self._check_reviews(screen)
        elif self._outcomes.truth:
            _check_outcomes(screen, self._outcomes.truth.read(screen.columns, screen.selection))
        dating = self._fields.dating.get(batch.kind)
        if dating:
            if dating.time or batch.arrived is not None:
                _check_times(screen, times, limits)
            facts[self._time_facts[batch.kind]] = times
        return Facts(len(screen.rows), facts)

    def _check_decisions(self, screen: Screen) -> FactColumns:
        """In a table of counts, IS_FAVORABLE is the number of a row's favourable decisions."""
        columns, rows, outcome = screen.columns, screen.selection, self._model.outcome
        favorable = np.zeros(len(screen.rows))
        weight = None
        if self._model.fields.count:
            weight = columns.numbers(self._model.fields.count)[rows]
        if outcome and outcome.favorable_count:
            favorable = columns.numbers(outcome.favorable_count)[rows]
            if weight is None:
                weight = favorable + columns.numbers(str(outcome.unfavorable_count))[rows]
            _check_counts(screen, favorable)
            _check_counts(screen, weight - favorable)
        elif self._outcomes.decision:
            kinds = self._outcomes.decision.read(columns, rows)
            _check_outcomes(screen, kinds)
            favorable = (kinds == FAVORABLE).astype(np.float64)
        if weight is None:
            return {IS_FAVORABLE: favorable}
        _check_counts(screen, weight)
        return {IS_FAVORABLE: favorable, WEIGHT: weight}

    def _check_groups(self, screen: Screen) -> None:
        names_none = np.ones(len(screen.rows), bool)
        for field in self._fields.of_groups():
            is_null = screen.columns.raw(field).is_null().to_numpy(zero_copy_only=False)
            names_none &= is_null[screen.selection]
        screen.reject("missing_groups", names_none)

    def _check_probabilities(self, screen: Screen) -> None:
        for attribute in self._model.attributes:
            if attribute.probabilities:
                _, wrong = read_probabilities(attribute, screen.columns)
                screen.reject("bad_probabilities", wrong[screen.selection])

    def _check_reviews(self, screen: Screen) -> None:
        review = self._model.review
        verdicts = np.full(len(screen.rows), ABSENT, np.int8)
        if self._outcomes.verdict:
            verdicts = self._outcomes.verdict.read(screen.columns, screen.selection)
        says_nothing = verdicts == ABSENT
        if review and review.rating:
            says_nothing &= np.isnan(read_ratings(screen.columns, review.rating)[screen.selection])
        screen.reject("missing_review", says_nothing)
        screen.reject("unexpected_outcome", verdicts == UNEXPECTED)


def _check_outcomes(screen: Screen, kinds: NDArray[np.int8]) -> None:
    screen.reject("missing_outcome", kinds == ABSENT)
    screen.reject("unexpected_outcome", kinds == UNEXPECTED)


def _check_times(screen: Screen, times: Floats, limits: TimeLimits) -> None:
    screen.reject("bad_time", ~(times >= EARLIEST))  # NaN too
    screen.reject("future_time", times > limits.now + MAX_AHEAD)
    screen.reject("too_old", times < limits.retained_since)


def reject_undeleted(screen: Screen, times: Floats, deleted: MinuteRanges) -> None:
    """A joined record's own time says nothing of its decision's, so any deletion lets it in."""
    again = np.full(len(times), bool(deleted))
    if deleted and screen.columns.batch.kind is Kind.DECISIONS:
        again = within(minutes_of(np.where(screen.sound, times, 0)), deleted)
    screen.reject(ALREADY_LOADED, ~again)


def _check_counts(screen: Screen, counts: Floats) -> None:
    is_whole = np.floor(counts) == counts
    screen.reject("bad_count", ~((counts >= 0) & (counts <= MAX_COUNT) & is_whole))
