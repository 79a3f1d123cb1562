"""Whose decision changes if only their group does."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from monitor.config.model import Outcome
from monitor.counting.checks import FAVORABLE, UNFAVORABLE, OutcomeReader
from monitor.counting.counts import UNKNOWN
from monitor.counting.values import MISSING, Categories, Columns, NoAnswers, group_key
from monitor.errors import InputError
from monitor.sources.batch import concatenate
from monitor.sources.tables import read_frame
from monitor.stats.arrays import Bools
from monitor.stats.means import stray_few

PREDICTION, _GROUP = "predict", "group"
"""The field that `outcome` must name, and the one that groups are read under."""
_SURELY_ALIKE = 20
"""In more rows than this, a column does not follow the group by chance."""
PROXIES = (
    "This cannot see proxies. Only the group was changed, and other inputs, such as a postcode or"
    " an income, can stand in for it. A model that changes no decision here can still have a"
    " disparate impact: audit its decisions too."
)


@dataclass(frozen=True)
class GroupFlips:
    group: str
    n: int
    favorable: int
    would_gain: int
    """Unfavourable as they are, and favourable in the reference group."""
    would_lose: int


@dataclass(frozen=True)
class Flips:
    attribute: str
    reference: str
    groups: list[GroupFlips]
    notes: list[str]

    @property
    def answer(self) -> str:
        gain = sum(row.would_gain for row in self.groups)
        lose = sum(row.would_lose for row in self.groups)
        return (
            f"With {self.attribute} = {self.reference} and nothing else changed, {gain:,} of"
            f" {sum(row.n for row in self.groups):,} other people would gain a favourable decision,"
            f" and {lose:,} would lose one."
        )


def flip_groups(
    predict: Callable[[Any], Any], frame: Any, column: Any, reference: object, outcome: Outcome
) -> tuple[Flips, pd.DataFrame]:
    """Returns the counts, and the people whose decision changes, with a column `change`."""
    frame = _as_frame(frame, column)
    groups = _read(frame[column], _GROUP).groups(_GROUP)
    keys = [group_key(label) for label in groups.labels]
    wanted = group_key(_read(pd.Series([reference]), _GROUP).groups(_GROUP).labels[0])
    if wanted not in keys:
        listed = ", ".join(map(repr, groups.labels[:20]))
        raise InputError(f"reference: nobody has {column} = {reference!r}; its values are {listed}")
    in_reference = groups.codes == keys.index(wanted)
    moved, twins = frame.copy(), _twins(frame, column, groups, in_reference)
    for name in (column, *twins):
        # The frame's own commonest value keeps the type and spelling that the model knows.
        moved[name] = frame[name].where(in_reference, frame[name][in_reference].mode().iloc[0])
    reader = OutcomeReader(outcome)
    actual, otherwise = (_decide(predict, people, reader) for people in (frame.copy(), moved))
    reader.check()
    notes = [PROXIES]
    if twins:
        notes.append(f"These columns say the group too, and changed with it: {_listed(twins)}.")
    unsteady = int((actual != otherwise)[in_reference].sum())
    if unsteady:
        notes.append(
            f"{unsteady:,} decisions in the reference group changed, though their input did not."
            " The model is random, or its decisions depend on each other, so some of the changes"
            " in other groups are not the group's doing."
        )
    gain, lose = ~actual & otherwise & ~in_reference, actual & ~otherwise & ~in_reference
    names = [
        UNKNOWN if group_key(label) in NoAnswers(MISSING) else label for label in groups.labels
    ]
    named = Categories(groups.codes, names).under(list(dict.fromkeys(names)))

    def by_group(rows: Bools) -> list[int]:
        counts: list[int] = np.bincount(named.codes[rows], minlength=len(named.labels)).tolist()
        return counts

    n, favorable = by_group(~in_reference), by_group(actual)
    flips = map(GroupFlips, named.labels, n, favorable, by_group(gain), by_group(lose))
    rows = [row for row in flips if row.n]
    rows.sort(key=lambda row: (-row.would_gain / row.n, -row.n, row.group))
    changes = gain | lose
    changed = frame[changes].assign(change=np.where(gain[changes], "gain", "lose"))
    return Flips(str(column), groups.labels[keys.index(wanted)], rows, notes), changed


def _twins(frame: pd.DataFrame, column: Any, groups: Categories, in_reference: Bools) -> list[Any]:
    """The columns that code the group again: its other dummies, or the same in other words."""
    stem, marked = str(column).rpartition("_")[0], frame[column].isin([1])
    is_dummy = bool(stem) and frame[column].isin([0, 1]).all()
    known = frame[frame[column].notna()]
    first_rows = known.groupby(column, observed=True, sort=False).head(_SURELY_ALIKE)
    twins = []
    for name in frame.columns.drop(column):
        values = frame[name]
        is_sibling = is_dummy and str(name).startswith(f"{stem}_") and values.isin([0, 1]).all()
        if is_sibling and not (values.isin([1]) & marked).any():
            if values[in_reference].nunique() > 1:
                raise InputError(
                    f"{column!r} and {name!r} are dummies of one attribute. Give the reference's"
                    " own dummy as `group`, with reference=True"
                )
            twins.append(name)
        elif len(first_rows) > _SURELY_ALIKE and _follows(first_rows[name], first_rows[column]):
            twins += [name] if _follows(known[name], known[column]) else []
    return twins


def _follows(values: "pd.Series[Any]", groups: "pd.Series[Any]") -> bool:
    """Whether it differs between the groups, and within them only by a stray few slips."""
    cells = pd.DataFrame(
        {"group": pd.factorize(groups)[0], "value": pd.factorize(values.astype(str))[0]}
    )
    usual = cells.value_counts().reset_index(name="n").drop_duplicates("group")
    settled = usual[usual.n > stray_few(0)]
    return bool(settled.value.nunique() > 1 and len(cells) - usual.n.sum() <= stray_few(len(cells)))


def _listed(names: list[Any]) -> str:
    return ", ".join(map(str, names))


def _as_frame(frame: Any, column: Any) -> pd.DataFrame:
    if not isinstance(frame, pd.DataFrame | Mapping):
        raise InputError("frame: give a pandas DataFrame, or a dict of columns")
    people = pd.DataFrame(frame)
    if list(people.columns).count(column) != 1:
        columns = ", ".join(map(repr, people.columns))
        raise InputError(f"group: {column!r} must name one column; the columns are {columns}")
    if people.empty:
        raise InputError("the frame holds no records")
    return people


def _decide(predict: Callable[[Any], Any], people: pd.DataFrame, reader: OutcomeReader) -> Bools:
    size = len(people)
    predictions = np.asarray(predict(people))
    if predictions.shape not in ((size,), (size, 1)):
        raise InputError(
            f"predict must return one decision for each of the {size:,} rows, and gave the shape"
            f" {predictions.shape}. For probabilities, return one column and give `threshold`"
        )
    kinds = reader.read(_read(pd.Series(predictions.ravel()), PREDICTION), slice(None))
    unread = np.flatnonzero(~np.isin(kinds, [FAVORABLE, UNFAVORABLE]))
    if len(unread):
        reader.check()
        raise InputError(
            f"predict gave {predictions.ravel()[unread[:1]].tolist()[0]!r} for row {unread[0]},"
            " which is neither a favourable nor an unfavourable decision"
        )
    favorable: Bools = kinds == FAVORABLE
    return favorable


def _read(values: "pd.Series[Any]", field: str) -> Columns:
    """As the audit reads a column, so that `1`, `1.0` and `True` mean here what they mean there."""
    batches = read_frame({field: values.reset_index(drop=True)}, [field])
    return Columns(concatenate(list(batches)))
