"""What each field of a sample holds."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.values import MISSING, as_text, categorize, key_of
from monitor.stats.arrays import Floats

_FEW = 30
_MANY = 1000
"""Among so many values, as of ids and times, merging spellings is slow and tells nothing."""


@dataclass(frozen=True, eq=False)
class Field:
    """One column of a sample."""

    name: str
    column: pa.Array

    @cached_property
    def words(self) -> list[str]:
        """The words in its name: `applicant.ageBand` has applicant, age and band."""
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @cached_property
    def values(self) -> dict[str, int]:
        """How often each value stands, the commonest first, without those that are missing."""
        counted = self.column.value_counts()
        if len(counted) <= _MANY:
            codes, labels = categorize(self.column)
            counts = np.bincount(codes, minlength=len(labels)).tolist()
            keys = list(map(key_of, labels))
        else:
            texts = pc.utf8_trim_whitespace(as_text(counted.field("values")).fill_null(""))
            labels, counts = texts.to_pylist(), counted.field("counts").to_pylist()
            keys = pc.utf8_lower(texts).to_pylist()
        present: Counter[str] = Counter()
        for label, key, count in zip(labels, keys, counts, strict=True):
            if count and key not in MISSING:
                present[label] += count
        return dict(present.most_common())

    @cached_property
    def numbers(self) -> Floats | None:
        """Its numbers, or None unless nearly all of its values are numbers."""
        numbers = to_numbers(self.column, units=True)
        numbers = numbers[np.isfinite(numbers)]
        others = sum(self.values.values()) - len(numbers)
        has_row_of_units = others == 1 and len(numbers) > 2
        return numbers if others < 0.05 * len(numbers) or has_row_of_units else None

    @property
    def commonest(self) -> str:
        return next(iter(self.values))

    @property
    def is_age(self) -> bool:
        """Whether it is an age in years, and not in bands."""
        return self.named("age") and self.numbers is not None

    @property
    def is_categorical(self) -> bool:
        return 2 <= len(self.values) <= _FEW

    @property
    def is_scale(self) -> bool:
        return self.numbers is not None and len(self.values) > 2

    @property
    def is_count(self) -> bool:
        numbers = self.numbers
        return numbers is not None and bool(((numbers >= 0) & (numbers % 1 == 0)).all())

    def named(self, pattern: str) -> bool:
        """Whether any word of its name is one of these."""
        return any(re.fullmatch(pattern, word) for word in self.words)
