"""Two versions of a model, over the period that they share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby

import pyarrow.compute as pc

from monitor.auditing.comparisons import Subject
from monitor.auditing.sample import Sample
from monitor.config.model import Model
from monitor.counting.breakdown import Breakdown, fixed_reference, known_groups
from monitor.counting.counts import CountRows, Counts, Facet, add
from monitor.counting.values import version_key
from monitor.errors import InputError
from monitor.signals.cube import ByVersion, Cube, Source, fences_of
from monitor.signals.report import Judgement
from monitor.signals.versions import LIVE, Version, VersionPair, Versions, gravest, quantities_of
from monitor.stats.rates import Interval, whole
from monitor.stats.releases import ERROR, ReleaseVerdict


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
    quantity: str
    """The one that gives the verdict: `di`, a step, or a measure's field."""
    quantities: list[Judgement]
    not_counted: list[str]
    """The quantities that a store did not yet keep by version, and so are not judged."""

    @property
    def deciding(self) -> Judgement:
        return gravest(self.quantities)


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
    measures: dict[str, str]
    """By field, whether `lower` or `higher` is better."""
    absent: list[str]
    """The groups that could not be compared while both ran, each as `attribute = group`."""


def compare_release(
    sample: Sample, names: Sequence[str], wanted: Mapping[str, str]
) -> ReleaseComparison:
    """As the daemon compares them. `wanted` is each attribute's reference, or its rule."""
    counts = _live_and_shadow(sample)
    old, new = (Version(False, _spelling(sample, counts, name)) for name in names)
    rows = CountRows.of(counts.filter(pc.field("level").isin([old.name, new.name])))
    quantities = quantities_of(sample.model, dict(_fences(sample)))

    def read(source: Source, _: bool) -> Cube:
        its = CountRows.of(_live_and_shadow(sample, source.facet))
        return ByVersion(source.facet.by(Facet.VERSION), inner=source).cube(its)

    versions = Versions(sample.model, quantities, read, LIVE.cube(rows))
    totals = {name: Breakdown.of(counts, name) for name in wanted}
    references = {name: fixed_reference(totals[name].sizes, wanted[name]) or "" for name in wanted}
    known = {name: known_groups(totals[name])[0] for name in wanted}
    comparisons = max(sum(map(len, known.values())), 1) * len(quantities)
    pairs = [pair for pair in versions.compared(old, new, references) if len(pair.hours)]
    gaps = [
        gap
        for attribute, its in groupby(pairs, lambda pair: pair.attribute)
        for gap in _gaps(sample.model, list(its), known[attribute], comparisons)
    ]
    compared = {(gap.attribute, gap.group) for gap in gaps}
    ran = [versions.hours[versions.volumes[one] > 0] for one in (old, new)]
    start, end = max(int(hours[0]) for hours in ran), min(int(hours[-1]) for hours in ran)
    within = (versions.hours >= start) & (versions.hours <= end)
    dated = sample.span and start <= end
    return ReleaseComparison(
        old=old.name,
        new=new.name,
        verdict=_overall({gap.verdict for gap in gaps}),
        start=datetime.fromtimestamp(start, UTC) if dated else None,
        end=datetime.fromtimestamp(end, UTC) if dated else None,
        old_n=whole(versions.volumes[old][within].sum()),
        new_n=whole(versions.volumes[new][within].sum()),
        groups=gaps,
        measures={measure.field: measure.better for measure in sample.model.measures},
        absent=[
            f"{name} = {group}"
            for name, its in known.items()
            for group in its
            if (name, group) not in compared
        ],
    )


def _live_and_shadow(sample: Sample, inner: Facet | None = None) -> Counts:
    """The totals by version, or another facet by version."""
    return add(table for facet, table in sample.by_version.items() if facet.inner == inner)


def _fences(sample: Sample) -> Iterator[tuple[str, tuple[float, float]]]:
    """One absurd number would widen the spread so far that any overcharge seemed slight."""
    for facet in {Facet.measure(one.field) for one in sample.model.measures} & sample.counts.keys():
        rows = sample.counts[facet].with_number()
        if (rows.n > 0).any():
            yield facet, fences_of(rows.take(rows.n > 0))


def _gaps(
    model: Model, pairs: list[VersionPair], largest_first: list[str], comparisons: int
) -> Iterator[VersionComparison]:
    """`pairs` differ only in their quantity."""
    pair, judged = pairs[0], [one.judgements(ERROR, comparisons) for one in pairs]
    counted = [one.quantity.name for one in pairs]
    not_counted = [one.name for one in quantities_of(model, {}) if one.name not in counted]
    for index in [pair.groups.index(group) for group in largest_first if group in pair.groups]:
        judgements = [of_groups[index] for of_groups in judged]
        deciding, di = gravest(judgements), judgements[0] if model.outcome else None
        yield VersionComparison(
            model=model.name,
            attribute=pair.attribute,
            group=pair.groups[index],
            reference=None if index == pair.reference else pair.groups[pair.reference],
            old=pair.old.name,
            new=pair.new.name,
            old_di=di.old if di else None,
            new_di=di.new if di else None,
            ratio=di.change if di else None,
            ci=di.ci if di else None,
            verdict=deciding.verdict,
            new_n=whole(pair.sums[-1, index, -1]),
            more_needed=deciding.needed or None,
            quantity=deciding.quantity,
            quantities=judgements,
            not_counted=not_counted,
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
