"""Reads a decision, a reviewer's verdict or a true outcome as favourable or not."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.model import Model, Outcome
from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import (
    MISSING,
    Columns,
    Selection,
    codes_in,
    key_of,
    missing_keys,
)
from monitor.errors import InputError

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
