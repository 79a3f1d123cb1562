"""The audit's one list of findings, the gravest first, and the gate that reads it."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Literal, TypeVar

from monitor.auditing.comparisons import Change, Comparison, FloorVerdict, Subject
from monitor.auditing.like_for_like import Figure, Figures, Stratified
from monitor.auditing.measures import GapVerdict, MeasureComparison
from monitor.auditing.versions import ReleaseComparison
from monitor.config.model import Model
from monitor.signals import privacy
from monitor.signals.report import DI
from monitor.stats.floor import RARE
from monitor.stats.rates import Interval, ratio
from monitor.stats.significance import ALPHA

Tone = Literal["bad", "warn", "good", "muted"]
HARMS = "below_floor", "adverse_gap", "worse", "changed"
UNSETTLED = "inconclusive", "withheld", "better"
UNJUDGED = "too_few", "undefined"
FINE = "clear", "none_shown", "no_worse", "unchanged"
_RANKS = {
    name: rank for rank, kind in enumerate((HARMS, UNSETTLED, UNJUDGED, FINE)) for name in kind
}
_VERDICTS = list(_RANKS)
Row = TypeVar("Row", Comparison, MeasureComparison)


class Basis(StrEnum):
    """What is compared. Of two findings that are equally grave, the first of these leads."""

    VERSIONS = "versions"
    LIKE_FOR_LIKE = "like_for_like"
    RAW = "raw"
    OTHER_DATA = "other_data"


@dataclass(frozen=True)
class Finding(Subject):
    reference: str | None
    quantity: str
    """`di`, a step, or a measure's field."""
    basis: Basis
    verdict: str
    value: float | None
    """DI, the ratio of unfavourable rates for `adverse_gap`, or a gap in a measure. Between
    versions it is the change, as a ratio of DIs or a difference of gaps."""
    ci: Interval | None
    better: str | None = None
    """For a measure, `lower` or `higher`."""
    differs: bool = False
    """Whether the gap is beyond chance."""
    hidden: bool = False
    """Whether DI like for like shows a gap that is surely wider than the raw one."""
    held_equal: Sequence[str] = ()
    stratum: str | None = None
    """The one stratum that it is about, where they differ."""
    why: str = ""
    """Why a figure is `withheld`, or may mislead."""
    size: float = 0
    """It orders findings of one kind: the lower, the worse."""
    tone: Tone = "muted"

    @property
    def is_harm(self) -> bool:
        return self.verdict in HARMS

    @property
    def is_behind(self) -> bool:
        """Whether the group is worse off than its reference, if only by chance."""
        if self.better:
            return ((self.value or 0) > 0) == (self.better == "lower")
        return self.verdict == "adverse_gap" or (self.value or 0) < 1

    @property
    def key(self) -> tuple[str, str, str]:
        return self.attribute, self.group, self.quantity

    @property
    def is_judged(self) -> bool:
        return self.verdict not in (*UNJUDGED, "withheld") and self.ci is not None

    @property
    def gate(self) -> str | None:
        """The value of `--fail-on` that it fails."""
        if self.verdict == "withheld":
            return "inconclusive"
        if self.better and self.basis is not Basis.VERSIONS:
            return "measure_gap" if self.is_harm else None
        return self.verdict


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """The gravest first, each in its colour. Nothing about a group is green while anything else
    about it is not fine, and no figure that pools two versions while their comparison is not."""

    def gravity(one: Finding) -> tuple[object, ...]:
        kind = list(Basis).index(one.basis), bool(one.better), _VERDICTS.index(one.verdict)
        return _RANKS[one.verdict], *kind, one.size

    ordered = sorted(findings, key=gravity)
    doubtful = [one for one in ordered if one.verdict not in FINE]
    groups = {(one.attribute, one.group) for one in doubtful}
    is_release_fine = not any(one.basis is Basis.VERSIONS for one in doubtful)

    def tone(one: Finding) -> Tone:
        if one.verdict not in FINE:
            return "bad" if one.is_harm else "warn"
        is_alone = (one.attribute, one.group) not in groups
        return "good" if is_alone and (is_release_fine or one.basis is Basis.VERSIONS) else "muted"

    return [replace(one, tone=tone(one)) for one in ordered]


def with_gravest_verdicts(rows: Sequence[Row], adjusted: Iterable[Finding]) -> list[Row]:
    """Each row keeps its own verdict, unless it is graver like for like."""
    verdicts = defaultdict(list)
    for one in adjusted:
        if one.is_judged:
            verdicts[one.key].append(one.verdict)

    def graver(row: Row) -> Row:
        others = verdicts[row.attribute, row.group, row.quantity]
        if not others:
            return row
        gravest = min(row.verdict, *others, key=_VERDICTS.index)
        return replace(row, verdict=type(row.verdict)(gravest))

    return list(map(graver, rows))


def of_comparisons(rows: Iterable[Comparison], model: Model) -> Iterator[Finding]:
    for row in rows:
        if row.verdict is FloorVerdict.NOT_A_GROUP:
            continue
        # A handful of decisions ranks by what is sure of it, and not by its luck.
        is_small = row.n < model.min_sample
        size = row.ci[1] if row.ci and is_small and row.harmed else row.di or 0
        raw = _about(row, Basis.RAW, row.verdict, row.di, row.ci)
        if row.verdict is FloorVerdict.ADVERSE_GAP:  # which is a finding of its own
            raw = replace(raw, verdict="too_few" if is_small else "clear")
        if row.doubt:
            raw = replace(raw, verdict=raw.verdict if raw.is_harm else "withheld", why=row.doubt)
        yield replace(raw, differs=row.differs, size=size)
        if row.adverse:
            yield _adverse(raw, row.adverse_ratio, row.adverse_ci)


def of_strata(
    model: Model, row: Comparison, pooled: Stratified, held_equal: Sequence[str], is_best_off: bool
) -> Iterator[Finding]:
    """Where the strata differ, pooling them could hide one that is far below the floor.

    A reference that `is_best_off` only overall may be the one that is behind there.
    """
    if not row.judged or pooled.homogeneity_p is None or pooled.homogeneity_p >= ALPHA:
        return
    about = replace(_about(row, Basis.LIKE_FOR_LIKE, "below_floor"), held_equal=held_equal)
    found = []
    for one in pooled.strata:
        people = min(one.n, one.reference_n)
        if one.di is None or not one.ci or people < model.min_sample or privacy.are_few(people):
            continue
        finding = replace(about, stratum=one.stratum, differs=True)
        if one.ci[1] < model.floor:
            found.append(replace(finding, value=one.di, ci=one.ci))
        elif is_best_off and one.ci[0] > 1 / model.floor:
            finding = replace(finding, group=row.reference or "", reference=row.group)
            found.append(replace(finding, value=1 / one.di, ci=(1 / one.ci[1], 1 / one.ci[0])))
    if worst := min(found, key=lambda one: one.value or 0, default=None):
        yield replace(worst, size=worst.value or 0)


def of_measures(gaps: Iterable[MeasureComparison]) -> Iterator[Finding]:
    for gap in gaps:
        if gap.verdict is not GapVerdict.NOT_A_GROUP:
            found = _about(gap, Basis.RAW, gap.verdict, gap.difference, gap.ci)
            differs = gap.verdict in (GapVerdict.WORSE, GapVerdict.BETTER)
            yield replace(found, differs=differs, size=-gap.harm)


def of_release(model: str, release: ReleaseComparison) -> Iterator[Finding]:
    for gap in release.groups:
        for one in gap.quantities:
            yield Finding(
                *(model, gap.attribute, gap.group, gap.reference, one.quantity, Basis.VERSIONS),
                *(one.verdict, one.change, one.ci, release.measures.get(one.quantity)),
                # Where another group lost too, its figure says more than the reference's.
                size=math.inf if gap.reference is None or one.is_measure else one.change or 0,
            )
    if not release.groups:
        yield Finding(model, "", "", None, DI, Basis.VERSIONS, "inconclusive", None, None)


def of_changes(changes: Iterable[Change]) -> Iterator[Finding]:
    for one in changes:
        if one.compared:
            verdict = "changed" if one.differs else "unchanged"
            who = one.model, one.attribute, one.group, None
            yield Finding(*who, DI, Basis.OTHER_DATA, verdict, one.di, None, size=one.di or 0)


def of_adjusted(
    model: Model,
    rows: Sequence[Comparison] | Sequence[MeasureComparison],
    figures: Figures,
    reference: str,
    held_equal: Sequence[str],
    tests: float,
) -> Iterator[Finding]:
    """Judges figures like for like by the rules of the raw ones.

    Their `reference` may be another than the rows'. So many `tests` share one chance of a false
    difference.
    """
    groups = [row.group for row in rows if row.judged] + [rows[0].reference or ""]
    rates = {row.group: row.rate for row in rows if isinstance(row, Comparison)}
    if isinstance(rows[0], Comparison):
        rates[groups[-1]] = rows[0].reference_rate
    about = _about(rows[0], Basis.LIKE_FOR_LIKE, "withheld")
    for group in [group for group in groups if group != reference]:
        found = replace(about, group=group, reference=reference, held_equal=held_equal)
        figure = figures.get(group, "none of its decisions can be held equal")
        if isinstance(figure, str):
            yield replace(found, why=figure)
            continue
        differs = figure.p_value * tests < ALPHA
        found = replace(found, value=figure.value, ci=figure.ci, differs=differs)
        if found.better:
            verdict = "worse" if found.is_behind else "better"
            size = -abs(figure.value) if found.is_behind else abs(figure.value)
            yield replace(found, verdict=verdict if differs else "none_shown", size=size)
        else:
            yield from _against_floor(found, figure, model.floor, rates[group], rates[reference])


def _against_floor(
    found: Finding, figure: Figure, floor: float, rate: float | None, reference_rate: float | None
) -> Iterator[Finding]:
    (low, high), raw_di = figure.ci, ratio(rate, reference_rate) or 0
    verdict = "below_floor" if high < floor else "clear" if low >= floor else "inconclusive"
    is_wider = high < raw_di if found.is_behind else low > raw_di
    yield replace(found, verdict=verdict, size=figure.value, hidden=found.differs and is_wider)
    is_rare = 1 - (reference_rate or 0) < RARE
    if is_rare and figure.adverse_ci and figure.adverse_ci[0] > 1 / floor:
        yield _adverse(found, figure.adverse_ratio, figure.adverse_ci)


def failure(findings: Sequence[Finding], fail_on: Collection[str]) -> str | None:
    """Why one model fails a gate. It also does when the findings cannot tell."""
    if hits := [name for name in fail_on if any(one.gate == name for one in findings)]:
        return f"found {', '.join(hits)}"
    of = {basis: [one for one in findings if one.basis is basis] for basis in Basis}
    of_others = {"measure_gap", "worse", *(["inconclusive"] if of[Basis.VERSIONS] else [])}
    asks_about_di = bool(set(fail_on) - of_others)
    for one in of[Basis.RAW] if asks_about_di or "worse" in fail_on else ():
        if one.why:
            return f"{one.group} could not be judged: {one.why}"
    for is_asked, is_measure, whom in (
        ("measure_gap" in fail_on, True, "no group's measure"),
        (asks_about_di, False, "no group"),
    ):
        raw, adjusted = (
            [one.is_judged for one in of[basis] if bool(one.better) == is_measure]
            for basis in (Basis.RAW, Basis.LIKE_FOR_LIKE)
        )
        if is_asked and not any(raw):
            return f"{whom} could be judged"
        if is_asked and adjusted and not any(adjusted):
            return f"{whom} could be judged like for like"
    if "changed" in fail_on and not of[Basis.OTHER_DATA]:
        return "no group's DI could be compared with the other data"
    if "worse" in fail_on and not any(one.is_judged for one in of[Basis.VERSIONS]):
        return "the versions could not be compared for any group"
    return None


def _about(
    row: Comparison | MeasureComparison,
    basis: Basis,
    verdict: str,
    value: float | None = None,
    ci: Interval | None = None,
) -> Finding:
    who = row.model, row.attribute, row.group, row.reference
    better = row.better if isinstance(row, MeasureComparison) else None
    return Finding(*who, row.quantity, basis, verdict, value, ci, better)


def _adverse(of_di: Finding, ratio: float | None, ci: Interval | None) -> Finding:
    size = -(ratio or math.inf)
    return replace(of_di, verdict="adverse_gap", value=ratio, ci=ci, differs=True, size=size)
