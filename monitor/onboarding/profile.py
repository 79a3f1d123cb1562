"""What each field of a sample holds."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import MISSING, categorize, key_of
from monitor.stats.arrays import Floats

_FEW = 30


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    column: pa.Array

    @cached_property
    def words(self) -> list[str]:
        """Of `applicant.ageBand`: applicant, age, band."""
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @cached_property
    def values(self) -> dict[str, int]:
        """How often each stands, the commonest first, without those that are missing."""
        codes, labels = categorize(self.column)
        counts = zip(labels, np.bincount(codes, minlength=len(labels)).tolist(), strict=True)
        present = [(label, n) for label, n in counts if n and key_of(label) not in MISSING]
        return dict(sorted(present, key=lambda entry: -entry[1]))

    @cached_property
    def numbers(self) -> Floats | None:
        """If nearly all of its values are numbers. Even a short table may have a row of units."""
        numbers = to_numbers(self.column, units=True)
        numbers = numbers[np.isfinite(numbers)]
        others = sum(self.values.values()) - len(numbers)
        return (
            numbers if others < 0.05 * len(numbers) or (others == 1 and len(numbers) > 2) else None
        )

    @property
    def commonest(self) -> str:
        return next(iter(self.values))

    @property
    def is_age(self) -> bool:
        """In years, and not in bands."""
        return self.named("age") and self.numbers is not None

    @property
    def is_categorical(self) -> bool:
        return 2 <= len(self.values) <= _FEW

    @property
    def is_count(self) -> bool:
        return self.numbers is not None and bool(
            ((self.numbers >= 0) & (self.numbers % 1 == 0)).all()
        )

    def named(self, pattern: str) -> bool:
        """Whether any word of its name is one of these."""
        return any(re.fullmatch(pattern, word) for word in self.words)
