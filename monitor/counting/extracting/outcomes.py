"""Which records are favourable."""

import re
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import Outcome
from monitor.counting.parsing.columns import Columns
from monitor.counting.parsing.values import MISSING, Codes, key_of
from monitor.errors import InputError

UNFAVORABLE, FAVORABLE, ABSENT, UNEXPECTED = range(4)

# JSON's booleans, and what people write for them in YAML.
_ALSO = {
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
    def __init__(self, outcome: Outcome, missing: Collection[str] = MISSING) -> None:
        self._missing = missing
        self._outcome = outcome
        declared = {key_of(value): UNFAVORABLE for value in outcome.unfavorable}
        declared |= {key_of(value): FAVORABLE for value in outcome.favorable}
        implied = {also: kind for key, kind in declared.items() for also in _ALSO.get(key, [])}
        # Beside `given`, `not given` is an answer and no missing mark.
        opposites = ["-" if key == "+" else f"not{gap}{key}" for key in declared for gap in " _-"]
        answers = [] if outcome.unfavorable else [key for key in opposites if key in MISSING]
        self._kinds = dict.fromkeys(answers, UNFAVORABLE) | implied | declared
        self._numeric = all(_NUMERIC.fullmatch(key) for key in declared)
        self._seen: dict[str, tuple[str, int]] = {}
        self._any_favorable = False

    def read(self, columns: Columns, rows: Codes | slice) -> NDArray[np.int8]:
        """FAVORABLE, UNFAVORABLE, ABSENT or UNEXPECTED for each row."""
        outcome = self._outcome
        if outcome.threshold is not None:
            scores = columns.numbers(outcome.field)[rows]
            beyond = np.greater_equal if outcome.favorable_if == "at_least" else np.less_equal
            kinds: NDArray[np.int8] = beyond(scores, outcome.threshold).astype(np.int8)
            kinds[np.isnan(scores)] = ABSENT
            return kinds
        codes, labels = columns.categories(outcome.field).take(rows)
        by_code = np.zeros(len(labels), np.int8)
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            key = key_of(labels[code])
            by_code[code] = kind = self.kind_of(key)
            self._any_favorable |= kind == FAVORABLE
            if len(self._seen) < _VALUES_SHOWN or kind == FAVORABLE:
                self._seen.setdefault(key, (labels[code], kind))
        return by_code[codes]

    @property
    def values(self) -> dict[str, list[str]]:
        """The first values that were read, by what each was taken for."""
        seen = self._seen.values()
        return {
            name: [label for label, kind in seen if kind == wanted]
            for wanted, name in enumerate(("unfavorable", "favorable", "missing", "unexpected"))
        }

    def check(self) -> None:
        """Refuse `favorable` if all that was read says that it is mistaken.

        One other value alone may just be a run of refusals.
        """
        values = self.values
        if not self._any_favorable and (len(values["unfavorable"]) > 1 or values["unexpected"]):
            seen = ", ".join(f"'{label}'" for label, kind in self._seen.values() if kind != ABSENT)
            raise InputError(
                f"no record has {' or '.join(map(repr, self._outcome.favorable))} in"
                f" '{self._outcome.field}'; the values seen are {seen}."
                " Name the favourable ones among these instead"
            )

    def kind_of(self, key: str) -> int:
        if key in self._kinds:
            return self._kinds[key]
        if key in self._missing or key == "none":
            return ABSENT
        if self._outcome.unfavorable or (self._numeric and not _NUMERIC.fullmatch(key)):
            return UNEXPECTED
        return UNFAVORABLE
