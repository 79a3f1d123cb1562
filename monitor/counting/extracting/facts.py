"""What counting needs to know of each decision, under names that say what it means.

A fact's name changes with the settings that define it. So a decision that has waited through a
change of settings is never counted under a definition that it was not read by.
"""

from collections.abc import Collection, Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.model import Model
from monitor.counting.counts import Facet
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.counting.parsing.values import Categories, Codes
from monitor.stats.arrays import Floats

TIME, REVIEW_TIME, FAVORABLE, WEIGHT = "time", "time of review", "favorable", "weight"


class Facts:
    """Columns of equal length. What is not known is NaN or the code -1, as is an absent column."""

    def __init__(self, size: int, columns: Mapping[str, Categories | Floats] | None = None) -> None:
        self.size = size
        self.columns = dict(columns or {})

    def __or__(self, other: "Facts") -> "Facts":
        return Facts(self.size, self.columns | other.columns)

    def categories(self, name: str) -> Categories:
        column = self.columns.get(name)
        return column if isinstance(column, Categories) else Categories(np.full(self.size, -1), [])

    def numbers(self, name: str) -> Floats:
        column = self.columns.get(name)
        return column if isinstance(column, np.ndarray) else np.full(self.size, np.nan)

    def take(self, chosen: NDArray[np.bool_]) -> "Facts":
        return self if chosen.all() else self.at(np.flatnonzero(chosen))

    def at(self, rows: Codes) -> "Facts":
        return Facts(len(rows), {name: column.take(rows) for name, column in self.columns.items()})

    def to_arrow(self, names: Collection[str]) -> dict[str, pa.Array]:
        """In the narrowest types that lose nothing that is counted."""
        return {name: _packed(name, self.columns[name]) for name in self.columns if name in names}

    @classmethod
    def from_arrow(cls, table: pa.Table, size: int, names: Collection[str]) -> "Facts":
        present = (name for name in table.column_names if name in names)
        return cls(size, {name: _unpacked(table[name].chunk(0)) for name in present})


class Names:
    """The names of one model's facts, but for the four constants above."""

    def __init__(self, model: Model, facets: Collection[Facet] | None) -> None:
        self.facets = {
            facet: f"{facet}#{facet_meaning(model, facet)}"
            for facet in facets_of(model)
            if facets is None or facet in facets
        }
        self.live_facets = set(self.facets) - {Facet.SHADOW}
        self.numbers = {f: f"number {name}" for f, name in self.facets.items() if f.has_moments}
        self.groupings = {g.name: attribute_meaning(g) for g in model.groupings}
        self.shares = {
            self.groupings[attribute.field]: [
                f"share {group} of {self.groupings[attribute.field]}"
                for group in attribute.probabilities
            ]
            for attribute in model.attributes
        }
        """By attribute's fact, those of its probabilities."""
        strata = model.strata if Facet.STRATUM in self.facets else ()
        self.strata = {field: f"stratum {field}" for field in strata}
        self.outcome_time = f"time of {self.facets.get(Facet.TRUTH_DUE)}"
        self.truth = f"truth#{facet_meaning(model, Facet.TRUTH)}"
        self.verdict = f"review#{facet_meaning(model, Facet.REVIEW)}"
        self.model_rating = f"model's {self.facets.get(Facet.RATING)}"
        self.rater = f"maker of {self.facets.get(Facet.RATING)}"

        self.joinable = [*self.shares, *self.strata.values()]
        """What a record of groups can fill in."""
        shares = (name for names in self.shares.values() for name in names)
        self.lasting = {TIME, FAVORABLE, WEIGHT, self.model_rating, *shares}
        """What a decision needs once it has its groups, to count its review and outcome."""
        self.lasting |= set(self.groupings.values())
        self.all = self.lasting | {*self.facets.values(), *self.numbers.values(), *self.joinable}
        self.all |= {REVIEW_TIME, self.outcome_time, self.truth, self.verdict, self.rater}


def _packed(name: str, column: Categories | Floats) -> pa.Array:
    if isinstance(column, Categories):
        used = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:] > 0
        labels = [column.labels[code] for code in np.flatnonzero(used).tolist()]
        recoded = np.r_[np.cumsum(used) - 1, 0].astype(np.int16)
        indices = pa.array(recoded[column.codes], mask=column.codes < 0)
        return pa.DictionaryArray.from_arrays(indices, pa.array(labels, pa.string()))
    narrow = {TIME: pa.uint32(), FAVORABLE: pa.bool_(), "share": pa.float32()}
    kind = narrow.get(name.partition(" ")[0], pa.float64())
    return pa.array(column, from_pandas=True).cast(kind, safe=False)


def _unpacked(column: pa.Array) -> Categories | Floats:
    if pa.types.is_dictionary(column.type):
        codes = column.indices.fill_null(-1).to_numpy().astype(np.intp)
        return Categories(codes, column.dictionary.to_pylist())
    numbers: Floats = column.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return numbers
