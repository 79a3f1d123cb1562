"""Two versions of a model, over the period that they share."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow.compute as pc

from monitor.auditing.analyses.comparisons import Subject
from monitor.auditing.analyses.references import choose_reference, known_groups
from monitor.auditing.sample import VERSION_BY_TIME, Sample
from monitor.config.durations import HOUR
from monitor.counting.breakdown import Breakdown
from monitor.counting.counts import Counts, text_of
from monitor.counting.parsing.values import version_key
from monitor.errors import InputError
from monitor.stats.arrays import Floats, defined
from monitor.stats.intervals import Interval
from monitor.stats.rates import Rates, whole
from monitor.stats.releases import (
    ReleaseVerdict,
    bucket_length,
    compare_versions,
    more_needed,
    shared_sums,
)

_LARGE = 1 / 4
"""A reference has this share of the largest group's decisions: a canary sees few of a small one."""


@dataclass(frozen=True)
class VersionComparison(Subject):
    reference: str | None
    """None for the reference itself, which is compared with all other groups together."""
    old: str
    new: str
    old_di: float | None
    new_di: float | None
    ratio: float | None
    """New DI / old DI, which `ci` is about."""
    ci: Interval | None
    verdict: ReleaseVerdict
    new_n: float
    more_needed: int | None
    """About how many more of the group's decisions the new version must make for a verdict."""


@dataclass(frozen=True)
class ReleaseComparison:
    old: str
    new: str
    verdict: ReleaseVerdict
    """`worse` if it is for any group, and `no_worse` only if it is for all."""
    start: datetime | None
    end: datetime | None
    """The first and the last hour of the period that they share."""
    old_n: float
    new_n: float
    """The decisions of each in that period."""
    groups: list[VersionComparison]


def compare_release(
    sample: Sample, versions: tuple[str, str], wanted: Mapping[str, str]
) -> ReleaseComparison:
    """`wanted` is each attribute's reference, or its rule."""
    counts = sample.counts[VERSION_BY_TIME]
    old, new = (_spelling(sample, counts, version) for version in versions)
    sides = [counts.filter(pc.equal(counts["level"], version)) for version in (old, new)]
    start = max(pc.min(side["time"]).as_py() for side in sides) // HOUR * HOUR
    end = min(pc.max(side["time"]).as_py() for side in sides) // HOUR * HOUR
    within = (pc.field("time") >= start) & (pc.field("time") < end + HOUR)
    old_counts, new_counts = sides = [side.filter(within) for side in sides]
    first_attribute = sample.model.attributes[0].field
    bucket = _bucket(sides, first_attribute)
    groups_of = {name: known_groups(Breakdown.of(counts, name))[0] for name in wanted}
    comparisons = max(sum(map(len, groups_of.values())), 1)
    gaps = []
    for name, groups in groups_of.items():
        if len(groups) < 2:
            continue
        reference = _reference(Breakdown.of(old_counts, name), wanted[name])
        at = groups.index(reference) if reference in groups else -1
        sums = _sums(sides, name, groups, bucket)
        ratios = compare_versions(sums, at, comparisons=comparisons)
        needed = more_needed(sums, at, comparisons=comparisons)
        gaps += [
            VersionComparison(
                model=sample.model.name,
                attribute=name,
                group=group,
                reference=None if index == at else reference,
                old=old,
                new=new,
                old_di=defined(ratios.old_di[index]),
                new_di=defined(ratios.new_di[index]),
                ratio=defined(ratios.ratio[index]),
                ci=_limits(ratios.low[index], ratios.high[index]),
                verdict=ratios.verdict(index),
                new_n=whole(ratios.new_n[index]),
                more_needed=int(needed[index]) if needed[index] > 0 else None,
            )
            for index, group in enumerate(groups)
        ]
    dated = sample.span is not None and start <= end
    return ReleaseComparison(
        old=old,
        new=new,
        verdict=_overall({gap.verdict for gap in gaps}),
        start=datetime.fromtimestamp(start, UTC) if dated else None,
        end=datetime.fromtimestamp(end, UTC) if dated else None,
        old_n=whole(Breakdown.of(old_counts, first_attribute).n.sum()),
        new_n=whole(Breakdown.of(new_counts, first_attribute).n.sum()),
        groups=gaps,
    )


def _overall(verdicts: set[ReleaseVerdict]) -> ReleaseVerdict:
    if ReleaseVerdict.WORSE in verdicts:
        return ReleaseVerdict.WORSE
    if verdicts == {ReleaseVerdict.NO_WORSE}:
        return ReleaseVerdict.NO_WORSE
    return ReleaseVerdict.INCONCLUSIVE


def _spelling(sample: Sample, counts: Counts, version: str) -> str:
    seen: list[str] = pc.unique(counts["level"]).sort().to_pylist()
    for name in seen:
        if version_key(name) == version_key(version):
            return name
    raise InputError(
        f"--versions: {sample.model.name} has no decision of version '{version}' in"
        f" {sample.source}; its versions are {', '.join(map(repr, seen[:20])) or 'none'}"
    )


def _bucket(sides: list[Counts], attribute: str) -> float:
    rows = [side.filter(pc.equal(side["attribute"], attribute)) for side in sides]
    times, n = (np.concatenate([part[name].to_numpy() for part in rows]) for name in ("time", "n"))
    return bucket_length(times, n.sum())


def _reference(old: Breakdown, wanted: str) -> str | None:
    """It is chosen by the old version alone, so that the new one's luck has no say."""
    least = math.ceil(_LARGE * known_groups(old)[1].n.max(initial=0))
    return choose_reference(old, wanted, least).group


def _sums(sides: list[Counts], attribute: str, groups: list[str], bucket: float) -> Floats:
    wanted = (pc.field("attribute") == attribute) & pc.field("group").isin(groups)
    rows = [side.filter(wanted) for side in sides]
    starts = [part["time"].to_numpy() // bucket for part in rows]
    buckets = np.unique(np.concatenate(starts))
    shape, rates = (len(buckets), len(groups)), []
    for part, start in zip(rows, starts, strict=True):
        group = pc.index_in(part["group"], text_of(tuple(groups))).to_numpy()
        cell = np.searchsorted(buckets, start), group
        favorable, n = np.zeros(shape), np.zeros(shape)
        np.add.at(favorable, cell, part["favorable"].to_numpy())
        np.add.at(n, cell, part["n"].to_numpy())
        rates.append(Rates(favorable, n))
    sums: Floats = shared_sums(rates[0], rates[1]).sum(axis=0)
    return sums


def _limits(low: float, high: float) -> Interval | None:
    if math.isnan(low):
        return None
    return float(low), math.inf if math.isnan(high) else float(high)
