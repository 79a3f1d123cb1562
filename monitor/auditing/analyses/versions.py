"""Two versions of a model, over the period that they share."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow.compute as pc

from monitor.auditing.analyses.comparisons import Subject
from monitor.auditing.sample import VERSION_BY_TIME, Sample
from monitor.counting.breakdown import Breakdown
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import Counts
from monitor.counting.parsing.values import version_key
from monitor.counting.references import fixed_reference, known_groups
from monitor.errors import InputError
from monitor.signals.versions import LIVE, Version, VersionPair, Versions
from monitor.stats.arrays import defined
from monitor.stats.intervals import Interval
from monitor.stats.rates import whole
from monitor.stats.releases import (
    ReleaseVerdict,
    compare_versions,
    more_needed,
)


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
    absent: list[str]
    """The groups that could not be compared while both ran, each as `attribute = group`."""


def compare_release(
    sample: Sample, names: tuple[str, str], wanted: Mapping[str, str]
) -> ReleaseComparison:
    """As the daemon compares them. `wanted` is each attribute's reference, or its rule."""
    counts = sample.counts[VERSION_BY_TIME]
    old, new = (Version(False, _spelling(sample, counts, name)) for name in names)
    rows = CountRows.of(counts.filter(pc.field("level").isin([old.name, new.name])))
    versions = Versions(sample.model, LIVE.cube(rows))
    totals = {name: Breakdown.of(counts, name) for name in wanted}
    references = {name: fixed_reference(totals[name].sizes, wanted[name]) or "" for name in wanted}
    known = {name: known_groups(totals[name])[0] for name in wanted}
    comparisons = max(sum(map(len, known.values())), 1)
    pairs = [pair for pair in versions.compared(old, new, references) if len(pair.hours)]
    gaps = [
        gap
        for pair in pairs
        for gap in _gaps(sample.model.name, pair, known[pair.attribute], comparisons)
    ]
    compared = {(gap.attribute, gap.group) for gap in gaps}
    ran = [versions.hours[versions.volumes[one] > 0] for one in (old, new)]
    start, end = max(int(hours[0]) for hours in ran), min(int(hours[-1]) for hours in ran)
    within, dated = (
        (versions.hours >= start) & (versions.hours <= end),
        sample.span and start <= end,
    )
    return ReleaseComparison(
        old=old.name,
        new=new.name,
        verdict=_overall({gap.verdict for gap in gaps}),
        start=datetime.fromtimestamp(start, UTC) if dated else None,
        end=datetime.fromtimestamp(end, UTC) if dated else None,
        old_n=whole(versions.volumes[old][within].sum()),
        new_n=whole(versions.volumes[new][within].sum()),
        groups=gaps,
        absent=[
            f"{name} = {group}"
            for name, its in known.items()
            for group in its
            if (name, group) not in compared
        ],
    )


def _gaps(
    model: str, pair: VersionPair, largest_first: list[str], comparisons: int
) -> Iterator[VersionComparison]:
    ratios = compare_versions(pair.sums[-1], pair.reference, comparisons=comparisons)
    needed = more_needed(pair.sums[-1], pair.reference, comparisons=comparisons)
    for index in [pair.groups.index(group) for group in largest_first if group in pair.groups]:
        yield VersionComparison(
            model=model,
            attribute=pair.attribute,
            group=pair.groups[index],
            reference=None if index == pair.reference else pair.groups[pair.reference],
            old=pair.old.name,
            new=pair.new.name,
            old_di=defined(ratios.old_di[index]),
            new_di=defined(ratios.new_di[index]),
            ratio=defined(ratios.ratio[index]),
            ci=_limits(ratios.low[index], ratios.high[index]),
            verdict=ratios.verdict(index),
            new_n=whole(ratios.new_n[index]),
            more_needed=int(needed[index]) if needed[index] > 0 else None,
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


def _limits(low: float, high: float) -> Interval | None:
    if math.isnan(low):
        return None
    return float(low), math.inf if math.isnan(high) else float(high)
