"""Counting people, where a log has several rows for each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.counting.counter import Counter
from monitor.counting.counts import Facet
from monitor.counting.parsing.values import BLANKS, as_text
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.stats.arrays import Bools

_UNDECIDED = "missing_outcome", "unexpected_outcome"
"""Someone whose latest row is rejected for these has no outcome, and not an earlier one."""


class People:
    """Each person's rows within the period. Of equal times, the one further down is the later."""

    def __init__(self, model: Model, field: str, batches: Sequence[Batch], period: Period) -> None:
        self._field = field
        counter, (start, end) = Counter([model], {Facet.TOTAL}), period.bounds(model.timezone)
        places, times, names, size = [np.empty(0, np.intp)], [np.empty(0)], [], 0
        for batch in batches:
            screened = counter.read(batch).models
            if batch.kind is not Kind.DECISIONS:
                continue
            for one in screened:
                undecided = [
                    one.rejected[reason] for reason in _UNDECIDED if reason in one.rejected
                ]
                rows = np.sort(np.concatenate([one.decisions.rows, *undecided]))
                rows = rows[(one.batch_time[rows] >= start) & (one.batch_time[rows] < end)]
                places.append(size + rows)
                times.append(one.batch_time[rows])
                names.append(as_text(one.columns.raw(field).take(rows)))
            size += batch.size
        keys = pc.utf8_lower(pc.utf8_trim_whitespace(pa.chunked_array(names, pa.string())))
        keys = pc.if_else(pc.is_in(keys, pa.array(BLANKS)), None, keys)
        order = np.argsort(np.concatenate(times), kind="stable")
        self._names = pd.Series(keys.take(order), dtype=pd.ArrowDtype(pa.string()))
        self._repeated = (self._names.duplicated(keep="last") & self._names.notna()).to_numpy()
        self.superseded: Bools = np.zeros(size, bool)
        """For each row of all the batches of decisions, whether its person has a later one."""
        self.superseded[np.concatenate(places)[order][self._repeated]] = True

    def require_one_row_each(self) -> None:
        if self._repeated.any():
            repeated = self._names[self._repeated].unique()
            raise InputError(
                f"Local Law 144 counts people, and {len(repeated):,} values of {self._field} stand"
                f" in several rows, such as {', '.join(map(repr, repeated[:3]))}. To count each"
                f" person's latest row, give --latest-per {self._field}"
            )
