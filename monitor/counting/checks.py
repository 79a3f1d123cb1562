"""What a record must have to count, and the reasons for which one is rejected."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.durations import DAY, YEAR
from monitor.config.model import Model, Outcome
from monitor.config.records import Kind
from monitor.counting.decisions import Decisions, read_probabilities, read_ratings
from monitor.counting.facts import IS_FAVORABLE, WEIGHT, FactColumns, RecordFields
from monitor.counting.ids import MinuteRanges, minutes_of, within
from monitor.counting.values import (
    MISSING,
    Columns,
    Selection,
    as_text,
    codes_in,
    key_of,
    missing_keys,
    to_numbers,
)
from monitor.errors import InputError
from monitor.stats.arrays import Codes, Floats

DUPLICATE = "duplicate"
ALREADY_LOADED = "already_loaded"
ALREADY_STREAMED = "already_streamed"
REPEATS = (DUPLICATE, ALREADY_LOADED, ALREADY_STREAMED)
"""The reasons that mean that the record has been counted before."""

MEANINGS = {
    "malformed": "It is not a JSON object, or not in the format that the settings state.",
    "empty": "It has no content.",
    "too_large": "It is over 4 MiB, or holds over 100,000 cases.",
    "bad_header": "A Kafka header's name is not UTF-8.",
    "too_deep": "It is nested over 500 deep.",
    "unreadable_batch": "confluent-kafka could not unpack the batch that holds it within 1 GiB.",
    "unknown_schema": "The schema registry does not know its schema.",
    "bad_schema": "Its schema cannot be parsed.",
    "not_an_inference": "It is no request or response of KServe's logger.",
    "rows_differ": "Its request and its response hold different numbers of cases.",
    "binary_payload": "Its captured payload is not text.",
    "no_model": "It passes no model's `match`.",
    "missing_outcome": (
        "The outcome is absent or empty, or is no number where a threshold needs one."
        " It is never taken as unfavourable."
    ),
    "unexpected_outcome": "The outcome is in neither `favorable` nor `unfavorable`.",
    "bad_time": (
        "The time is absent or cannot be read. `fields.time_format` states its form. Without"
        " `fields.time`, Kafka's timestamp is before 1971: the producer may write it in seconds."
    ),
    "future_time": "It is dated over a day ahead.",
    "too_old": "It is older than `retention`.",
    "bad_count": (
        "The count is not a whole number of zero or more. Survey weights are no counts: intervals"
        " would take them for so many decisions."
    ),
    DUPLICATE: "The same record, with the same id, was counted before.",
    ALREADY_LOADED: "An earlier backfill counted it.",
    ALREADY_STREAMED: (
        "A stream counted that minute so long ago that its ids are forgotten. To count the file"
        " instead, take the period out with `fairmon counts delete`."
    ),
    "missing_id": "It is to be joined, and has no id.",
    "missing_groups": "It is a record of groups that names none.",
    "missing_review": "It is a review with neither a verdict nor a rating.",
    "bad_probabilities": "Its probabilities are negative, or add up to more than one.",
    "short_row": "It has fewer cells than the header. `files.short_rows: pad` allows that.",
    "long_row": "It has more cells than the header.",
    "stray_quote": "A quotation mark is never closed.",
    "header_row": "It repeats the header.",
    "totals_row": "It is a row of totals.",
}

UNFAVORABLE, FAVORABLE, ABSENT, UNEXPECTED = range(4)
_NAMES = {
    UNFAVORABLE: "unfavorable",
    FAVORABLE: "favorable",
    ABSENT: "missing",
    UNEXPECTED: "unexpected",
}

# JSON's booleans, and what people write for them in YAML.
_SYNONYMS = {
    "yes": ["true"],
    "no": ["false"],
    "1": ["true"],
    "0": ["false"],
    "true": ["yes", "1"],
    "false": ["no", "0"],
}
_NUMERIC = re.compile(r"[-+]?[\d.]+(e[-+]?\d+)?|true|false")
_VALUES_SHOWN = 20

EARLIEST = YEAR
"""What is dated 1970 is a timestamp that was never set, or one in the wrong unit."""
MAX_AHEAD = DAY
"""No clock or time zone is wrong by more."""
MAX_COUNT = 1e12

Deleted = Mapping[str, MinuteRanges]
"""By ledger, the minutes whose counts have been deleted."""


class OutcomeReader:
    """Tells which records are favourable, and remembers the first values that it has seen."""

    def __init__(self, outcome: Outcome, missing: Collection[str] = MISSING) -> None:
        self._outcome = outcome
        self._missing = missing
        self._missing_numbers = to_numbers(pa.array(list(set(missing) - MISSING), pa.string()))
        self._kinds = _known_kinds(outcome)
        listed = (*outcome.favorable, *outcome.unfavorable)
        self._expects_numbers = all(_NUMERIC.fullmatch(key_of(value)) for value in listed)
        self._seen: dict[str, tuple[str, int]] = {}
        """By key, the value as it was first written, and its kind."""

    def read(self, columns: Columns, rows: Selection) -> NDArray[np.int8]:
        """FAVORABLE, UNFAVORABLE, ABSENT or UNEXPECTED for each row."""
        if self._outcome.threshold is not None:
            return self._read_scores(columns, rows, self._outcome.threshold)
        codes, labels = columns.categories(self._outcome.field).take(rows)
        kinds = np.zeros(len(labels), np.int8)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            key = key_of(labels[code])
            kind = kinds[code] = self.kind_of(key)
            if len(self._seen) < _VALUES_SHOWN or kind == FAVORABLE:
                self._seen.setdefault(key, (labels[code], kind))
        return kinds.take(codes)

    def kind_of(self, key: str) -> int:
        if key in self._kinds:
            return self._kinds[key]
        if key in self._missing or key == "none":
            return ABSENT
        if self._outcome.unfavorable or (self._expects_numbers and not _NUMERIC.fullmatch(key)):
            return UNEXPECTED
        return UNFAVORABLE

    @property
    def values(self) -> dict[str, list[str]]:
        """The first values that were read, by what each was taken for."""
        values: dict[str, list[str]] = {name: [] for name in _NAMES.values()}
        for label, kind in self._seen.values():
            values[_NAMES[kind]].append(label)
        return values

    def check(self) -> None:
        """Raises InputError if all that was read says that `favorable` is mistaken.

        One other value alone may just be a run of refusals.
        """
        values = self.values
        if not values["favorable"] and (len(values["unfavorable"]) > 1 or values["unexpected"]):
            seen = ", ".join(f"'{label}'" for label, kind in self._seen.values() if kind != ABSENT)
            raise InputError(
                f"no record has {' or '.join(map(repr, self._outcome.favorable))} in"
                f" '{self._outcome.field}'; the values seen are {seen}."
                " Add the favourable ones among these to `favorable`"
            )

    def _read_scores(self, columns: Columns, rows: Selection, threshold: float) -> NDArray[np.int8]:
        # 45% must not pass a threshold of 0.5.
        scores = columns.numbers(self._outcome.field, units=not 0 < threshold < 1)[rows]
        at_least = self._outcome.favorable_if == "at_least"
        kinds = (scores >= threshold if at_least else scores <= threshold).astype(np.int8)
        kinds[np.isnan(scores)] = ABSENT
        if len(self._missing_numbers):
            kinds[np.isin(scores, self._missing_numbers)] = ABSENT
        return kinds


def _known_kinds(outcome: Outcome) -> dict[str, int]:
    """By key, the kind of each value that the settings list or imply."""
    listed = {key_of(value): UNFAVORABLE for value in outcome.unfavorable}
    listed |= {key_of(value): FAVORABLE for value in outcome.favorable}
    implied: dict[str, int] = {}
    for key, kind in listed.items():
        implied |= dict.fromkeys(_SYNONYMS.get(key, []), kind)
        if not outcome.unfavorable:
            # Beside `given`, `not given` is an answer and no mark of a missing value.
            opposites = ["-"] if key == "+" else [f"not{gap}{key}" for gap in " _-"]
            implied |= dict.fromkeys(MISSING.intersection(opposites), UNFAVORABLE)
    return implied | listed


class OutcomeReaders(NamedTuple):
    """One model's readers. Each is None where the settings have no such outcome."""

    decision: OutcomeReader | None
    truth: OutcomeReader | None
    verdict: OutcomeReader | None

    @classmethod
    def of(cls, model: Model) -> "OutcomeReaders":
        outcomes = model.outcome, model.truth, model.review.verdict if model.review else None
        return cls._make(
            one and OutcomeReader(one, missing_keys(codes_in(one.field, model.missing)))
            for one in outcomes
        )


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
