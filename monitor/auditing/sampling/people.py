"""Counting people, where a log has several rows for each."""

import shlex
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
from monitor.counting.parsing.values import BLANKS, as_text, codes_in
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.oddities import stray_few

_FAR_MORE = 50
"""Times the rows of the usual person."""
_UNDECIDED = "missing_outcome", "unexpected_outcome"
"""Someone whose latest row is rejected for these has no outcome, and not an earlier one."""


class People:
    """Each person's rows within the period. Of equal times, the one further down is the later."""

    def __init__(self, model: Model, field: str, batches: Sequence[Batch], period: Period) -> None:
        self._field = field
        counter, (start, end) = Counter([model], {Facet.TOTAL}), period.bounds(model.timezone)
        places, times, names, size = [np.empty(0, np.intp)], [np.empty(0)], [], 0
        favorable = [np.empty(0, bool)]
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
                favorable.append(np.isin(rows, one.decisions.rows[one.decisions.favorable]))
                names.append(as_text(one.columns.raw(field).take(rows)))
            size += batch.size
        written = pc.utf8_trim_whitespace(pa.chunked_array(names, pa.string()))
        keys, blanks = pc.utf8_lower(written), (*BLANKS, *codes_in(field, model.missing))
        keys = pc.if_else(pc.is_in(keys, pc.utf8_lower(pa.array(blanks))), None, keys)
        order = np.argsort(np.concatenate(times), kind="stable")
        self._names = pd.Series(keys.take(order), dtype=pd.ArrowDtype(pa.string()))
        self._repeated = (self._names.duplicated(keep="last") & self._names.notna()).to_numpy()
        if self._repeated.any():
            self._check_names(written.filter(keys.is_valid()))
            self._check_ties(order, np.concatenate(times), np.concatenate(favorable))
        self.superseded: Bools = np.zeros(size, bool)
        """For each row of all the batches of decisions, whether its person has a later one."""
        self.superseded[np.concatenate(places)[order][self._repeated]] = True

    def _check_names(self, written: pa.ChunkedArray) -> None:
        """Raises where one name may stand for many people."""
        field, rows = self._field, self._names.value_counts()
        if rows.iloc[0] > max(float(stray_few(rows.sum())), _FAR_MORE * rows.median()):
            mark = shlex.quote(f"{field}={rows.index[0]}")
            raise InputError(
                f"{field}: {rows.index[0]!r} stands in {rows.iloc[0]:,} rows, far more than other"
                f" values. If it means 'not recorded', give --missing {mark}, and each of those"
                " rows counts as a person. If it is one person, take their older rows out"
            )
        if (merged := len(written.unique()) - len(rows)) > stray_few(len(rows)):
            raise InputError(
                f"{field}: {merged:,} values differ from another only in letter case. If those are"
                " the same people, write each in one way. If not, give each person a number"
            )

    def _check_ties(self, order: Places, times: Floats, favorable: Bools) -> None:
        """A row's place says which is the later only if people's other rows stand oldest first."""
        rows = pd.DataFrame({"place": order, "time": times[order], "won": favorable[order]})
        people = rows.groupby(self._names)
        latest = rows[rows.time == people.time.transform("max")]
        tied = int((latest.groupby(self._names).won.nunique() > 1).sum())
        few = stray_few(people.ngroups)
        if tied > few and (people.place.diff() < 0).sum() > few:
            raise InputError(
                f"{self._field}: the latest rows of {tied:,} people have the same time and"
                " different outcomes, and the file is not in order of time. Give clock times, or"
                " sort it with the oldest row first"
            )

    def require_one_row_each(self) -> None:
        if self._repeated.any():
            repeated = self._names[self._repeated].unique()
            raise InputError(
                f"Local Law 144 counts people, and {len(repeated):,} values of {self._field} stand"
                f" in several rows, such as {', '.join(map(repr, repeated[:3]))}. To count each"
                f" person's latest row, give --latest-per {self._field}"
            )
