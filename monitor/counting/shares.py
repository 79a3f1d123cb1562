"""Groups that are given as probabilities, as BISG gives them."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import Attribute
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions, Shares
from monitor.counting.parsing.values import Categories, Columns
from monitor.stats.arrays import Floats

ESTIMATED = "\0estimated"
"""Stands for the group of a record that has probabilities instead. No value is spelled so."""
OTHER = "other"
"""Takes what the listed probabilities leave."""

_ROUNDING = 0.02
_GRID = 2.0**24
"""Multiples of its inverse fit 32 bits, and add up exactly in any order."""


def read_probabilities(attribute: Attribute, columns: Columns) -> tuple[Floats, NDArray[np.bool_]]:
    """Returns the shares, and marks the records whose probabilities are impossible.

    The shares have a row for each group, and are NaN for a record without any. Probabilities that
    add up to about one are made to add up to exactly one.
    """
    fields = tuple(attribute.probabilities.values())

    def read() -> tuple[Floats, NDArray[np.bool_]]:
        given = np.nan_to_num(np.stack([columns.numbers(field) for field in fields]))
        total = given.sum(axis=0)
        wrong = (given < 0).any(axis=0) | (total > 1 + _ROUNDING)
        whole = total >= 1 - _ROUNDING
        shares = np.floor(given / np.where(whole, total, 1) * _GRID) / _GRID
        shares[given.argmax(axis=0), np.arange(len(total))] += whole * (1 - shares.sum(axis=0))
        shares[:, wrong | (total == 0)] = np.nan
        return shares, wrong

    return columns.once(("probabilities", fields), read)


def shares_of(certain: Categories, probabilities: Floats, groups: Categories) -> Shares:
    """Gives each decision wholly to its certain group, or divides it by its probabilities.

    `groups` has a code for each row of `probabilities`, and a last one for OTHER.
    """
    estimated = certain.equals(ESTIMATED)
    listed = np.where(estimated, np.nan_to_num(probabilities), 0)
    weight = np.vstack([~estimated, listed, estimated * (1 - listed.sum(axis=0))])
    labels = list(dict.fromkeys([*groups.labels, *certain.labels]))
    certain_codes = np.where(estimated, 0, certain.under(labels).codes)
    codes = np.vstack([certain_codes, np.repeat(groups.codes[:, None], len(certain_codes), axis=1)])
    used = weight.any(axis=1)
    return Shares(Categories(codes[used], labels), weight[used])


def overlaps(decisions: Decisions) -> Iterator[Decisions]:
    """What OVERLAP counts: the decisions once for each group that they may be in."""
    for name, shares in decisions.shares.items():
        for codes, weight in zip(shares.groups.codes, shares.weight, strict=True):
            yield replace(
                decisions,
                weight=weight if decisions.weight is None else weight * decisions.weight,
                groups={},
                shares={name: shares},
                levels={Facet.OVERLAP: Categories(codes, shares.groups.labels)},
            )
