"""Cuts counts into rows of the segments table, one for each period that they touch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.counting.buckets import fine_since
from monitor.counting.counts import Counts, Facet, Packed, pack, unpack
from monitor.store.names import renamed
from monitor.store.segments import Series, encode

_FEW_CELLS = 100
"""So few are not worth compressing."""
_FEW_CELLS_FOR_NOW = 1000
"""Nor are so many in the present hour, which roll-up is about to write again."""


class _Period(NamedTuple):
    step: int
    """The length of its buckets."""
    start: int


def to_rows(
    series: Series, counts: Counts, now: float, names: Mapping[str, str] | None = None
) -> Iterator[dict[str, Any]]:
    """The rows but for `revision`, from counts in the buckets of `now`.

    `names` are those under which the attributes are stored, if they do not have them yet.
    """
    by_period = defaultdict(list)
    for piece in filter(len, pack(counts)):
        for period, first, last, part in _cut(piece, series.facet, now):
            by_period[period].append((first, last, part))
    for period, parts in by_period.items():
        firsts, lasts, pieces = zip(*parts, strict=True)
        (piece,) = pack(unpack(pieces).combine_chunks()) if len(pieces) > 1 else pieces
        is_open = period.step == MINUTE and now < period.start + HOUR
        compress = len(piece) > (_FEW_CELLS_FOR_NOW if is_open else _FEW_CELLS)
        yield {
            **series._asdict(),
            "step": period.step,
            "period": period.start,
            "first_bucket": min(firsts),
            "last_bucket": max(lasts),
            "cells": len(piece),
            "counts": encode(renamed(piece, names) if names else piece, series.facet, compress),
        }


def _cut(piece: Packed, facet: Facet, now: float) -> Iterator[tuple[_Period, int, int, Packed]]:
    """Each period, with its first and last bucket and its counts."""
    time = piece.column(0).to_numpy()
    first, last = int(time.min()), int(time.max())
    if (period := _period_of(first, facet, now)) == _period_of(last, facet, now):
        yield period, first, last, piece
        return
    buckets = np.unique(time)
    by_period = defaultdict(list)
    for bucket in buckets.tolist():
        by_period[_period_of(bucket, facet, now)].append(bucket)
    number = np.searchsorted([own[0] for own in by_period.values()], time, side="right")
    if (number[1:] < number[:-1]).any():
        piece = piece.take(np.argsort(number, kind="stable"))
    edges = pairwise(np.bincount(number).cumsum().tolist())
    for (period, own), (start, end) in zip(by_period.items(), edges, strict=True):
        yield period, own[0], own[-1], piece.slice(start, end - start)


def _period_of(bucket: int, facet: Facet, now: float) -> _Period:
    hours_since, minutes_since = fine_since(facet, now)
    if bucket >= minutes_since:
        step, length = MINUTE, HOUR
    elif bucket >= hours_since:
        step, length = HOUR, WEEK if facet is Facet.TOTAL else DAY
    else:
        step, length = DAY, 4 * WEEK
    return _Period(step, bucket // length * length)
