"""The report's answers: is there a difference, how large is it, and what accounts for it?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.features import FeatureGap
from monitor.auditing.analyses.like_for_like import CAVEAT
from monitor.auditing.analyses.measures import MeasureComparison, decimals_for
from monitor.auditing.analyses.strata import Pattern, Stratified, strata_names
from monitor.auditing.analyses.versions import ReleaseComparison
from monitor.auditing.contract import Contract
from monitor.auditing.findings import UNJUDGED, Basis, Finding
from monitor.auditing.headline import (
    gap_words,
    harm_words,
    like_for_like,
    name_of,
    names_of,
    of_release,
    outcome_words,
    sentences,
    sides_of,
    written_di,
)

_FEW_STRATA = 12
_LEADING_FEATURES, _LEADING_SHARE = 3, 0.1
PATTERNS = {
    Pattern.EVERY_STRATUM: "the gap remains among similar cases",
    Pattern.FEW_STRATA: "the gap lies in a few strata",
    Pattern.MIX: "the gap is an effect of the mix",
    Pattern.HIDDEN_BY_MIX: "the mix hides a gap among similar cases",
    Pattern.NO_GAP: "no gap is shown among similar cases",
    Pattern.CANNOT_TELL: "the strata cannot tell",
}
_ACCOUNTED = {Pattern.MIX: "Yes. ", Pattern.EVERY_STRATUM: "No. ", Pattern.FEW_STRATA: "No. "}


@dataclass(frozen=True)
class Answers:
    conclusion: str
    """The verdict of the gravest finding."""
    tone: str
    """Its colour. It is green only where nothing qualifies the headline."""
    headline: str
    besides: str
    """What the headline must be read with."""
    difference: str
    """Is there a difference?"""
    size: str
    """How large is it?"""
    accounted_for: str
    """Does anything account for it?"""
    measures: dict[str, str]
    """By field. Without an outcome, the answers above are about the measures."""
    release: str | None


class Evidence(NamedTuple):
    """The figures behind the findings. The mappings are by attribute."""

    comparisons: Sequence[Comparison]
    gaps: Sequence[MeasureComparison]
    strata: Mapping[str, Sequence[Stratified]] = {}
    features: Mapping[str, Sequence[FeatureGap]] = {}
    release: ReleaseComparison | None = None


def answers_for(
    contract: Contract, findings: Sequence[Finding], evidence: Evidence, has_notes: bool
) -> Answers:
    first, *besides = sentences(contract, findings, evidence.comparisons, evidence.release)
    tone: str = findings[0].tone if findings else "warn"
    if tone == "good" and (has_notes or any(one.hidden for one in findings)):
        tone = "note"
    between_groups = [one for one in findings if one.basis in (Basis.RAW, Basis.LIKE_FOR_LIKE)]
    of_di = [one for one in between_groups if not one.better]
    measures = {
        field: _measure(contract, field, between_groups, evidence.gaps)
        for field in contract.measures
    }
    difference, size, accounted = first, "Cannot tell.", "Cannot tell."
    if not contract.favorable:
        size = " ".join(measures.values())
        accounted = CAVEAT if contract.controls else "Cannot tell without controls."
    elif worst := _studied(of_di, evidence.comparisons):
        difference, size = _difference(of_di), _size(contract, worst)
        accounted = " ".join(_accounted_for(contract, worst, of_di, evidence))
    return Answers(
        conclusion=findings[0].verdict if findings else "undefined",
        tone=tone,
        headline=first,
        besides=" ".join(besides),
        difference=difference,
        size=size,
        accounted_for=accounted,
        measures=measures,
        release=of_release(evidence.release) if evidence.release else None,
    )


def _studied(findings: Sequence[Finding], rows: Sequence[Comparison]) -> Comparison | None:
    """The row behind the gravest harm, or else behind the first real difference."""
    by_key = {(row.attribute, row.group, row.quantity): row for row in rows if row.judged}
    for one in sorted(findings, key=lambda one: (not one.is_harm, not one.differs)):
        # The raw reference has no row, but stands in that of the group that it is behind.
        if row := by_key.get(one.key) or by_key.get(
            (one.attribute, one.reference or "", one.quantity)
        ):
            return row
    return None


def _difference(findings: Sequence[Finding]) -> str:
    def count(among: Sequence[Finding]) -> int:
        return len(set(map(name_of, among)))

    raw = [one for one in findings if not one.held_equal]
    judged, said = count([one for one in raw if one.verdict not in UNJUDGED]), []
    for side, is_behind in (("worse", True), ("better", False)):
        if differing := [one for one in raw if one.differs and one.is_behind == is_behind]:
            who = f"{count(differing):,} of {judged:,} groups" if judged > 1 else "The group"
            verb = "fares" if count(differing) == 1 else "fare"
            names = names_of(differing)
            said.append(f"{who} {verb} {side} than the reference beyond chance: {names}.")
    if losers := [replace(one, group=sides_of(one)[0]) for one in findings if one.hidden]:
        said.append(f"Like for like, the raw rates hide a gap against {names_of(losers)}.")
    told = f"Yes. {' '.join(said)}"
    if not said:
        told = f"None is shown beyond chance, in {judged:,} compared."
    left = count([one for one in raw if one.verdict in UNJUDGED])
    return f"{told} {left:,} more could not be judged." if left else told


def _size(contract: Contract, row: Comparison) -> str:
    assert row.ci
    standing = "could lie on either side of"
    if row.ci[1] < contract.floor:
        standing = "is below"
    elif row.ci[0] >= contract.floor:
        standing = "is above"
    di, low, high = (written_di(contract, value) for value in (row.di, *row.ci))
    text = (
        f"{name_of(row)} gets {outcome_words(contract, row.step)} in {row.rate:.1%} of"
        f" cases, against {row.reference_rate:.1%} for {row.reference}. The first rate divided by"
        f" the second is a {'raw DI' if contract.controls or contract.strata else 'DI'} of {di}"
        f" (95% interval {low} to {high}), which {standing} the floor of {contract.floor:g}."
    )
    if row.adverse and row.adverse_ci and standing != "is below":
        text += (
            f" But DI hides a rare harm: it gets {harm_words(contract, row.step)} in"
            f" {1 - (row.rate or 0):.1%} of cases against {1 - (row.reference_rate or 0):.1%},"
            f" which is at least {row.adverse_ci[0]:.2f} times as often."
        )
    return text


def _accounted_for(
    contract: Contract, row: Comparison, findings: Sequence[Finding], evidence: Evidence
) -> Iterator[str]:
    if row.step != contract.step:  # Only the favourable step has details by stratum and feature.
        yield f"This is about {outcome_words(contract, row.step)}."
        if row.stratified_di is not None:
            yield f"Within strata, DI of {name_of(row)} is {row.stratified_di:.3f}."
        evidence = evidence._replace(strata={}, features={})
    strata = evidence.strata.get(row.attribute, ())
    pooled = next((one for one in strata if one.group == row.group and one.di is not None), None)
    is_pooled = pooled or row.stratified_di is not None
    if pooled:
        yield from _within_strata(contract, row, pooled)
    if contract.controls:
        yield _with_controls(contract, row, findings)
        yield CAVEAT
    elif not is_pooled and not row.differs and not row.harmed:
        yield f"For {name_of(row)}, no difference beyond chance is there to account for."
    elif not is_pooled:
        yield (
            f"Cannot tell for {name_of(row)}: name the fields that may fairly explain a gap, as"
            " strata or controls."
        )
        gaps = [gap for gap in evidence.features.get(row.attribute, ()) if gap.group == row.group]
        first = gaps[:_LEADING_FEATURES]
        if leading := [gap.feature for gap in first if (gap.gap_share or 0) >= _LEADING_SHARE]:
            yield f"The columns that go with most of the gap are {', '.join(leading)}."
    low, high = row.unknown_range or (None, None)
    if low is not None and high is not None:
        side = "which crosses" if low < contract.floor <= high else "on the same side of"
        reach = f"from {low:.3f} to {high:.3f}"
        yield f"Decisions of unknown group could put DI {reach}, {side} the floor."


def _measure(
    contract: Contract, field: str, findings: Sequence[Finding], gaps: Sequence[MeasureComparison]
) -> str:
    """The gravest raw gap, and the gravest like for like."""
    its = [one for one in findings if one.better and one.quantity == field]
    raw = next((one for one in its if one.is_judged and not one.held_equal), None)
    if raw is None:
        return f"Cannot tell: a group and its reference need {contract.min_sample:,} numbers each."
    gap = next(one for one in gaps if (one.attribute, one.group, one.field) == raw.key)
    adjusted = next((one for one in its if one.held_equal), None)
    means = f"{gap.mean:z,.{gap.decimals}f} against {gap.reference_mean:z,.{gap.decimals}f}"
    text = f"{'Raw, for' if adjusted else 'For'} {_in_full(raw)}. The means are {means}."
    if gap.smd is not None:
        text += f" That is {abs(gap.smd):.2f} of the usual spread between people."
    return f"{text} Like for like, for {_in_full(adjusted)}." if adjusted else text


def _in_full(gap: Finding) -> str:
    if not gap.ci:
        return f"{name_of(gap)} there is no figure; the notes say why"
    limits = " to ".join(f"{limit:z,.{decimals_for(gap.ci, gap.value)}f}" for limit in gap.ci)
    reading = {"worse": "is worse for the group", "better": "is worse for the reference"}
    return (
        f"{name_of(gap)}, {gap_words(gap)} (the gap's 95% interval is {limits}), which"
        f" {reading.get(gap.verdict, 'could be chance')}"
    )


def _within_strata(contract: Contract, row: Comparison, pooled: Stratified) -> Iterator[str]:
    fields = " and ".join(strata_names(contract.strata, contract.strata_bins))
    kinds = "combinations" if len(contract.strata) > 1 else "values"
    limits = f" ({pooled.ci[0]:.3f} to {pooled.ci[1]:.3f})" if pooled.ci else ""
    where = f": {', '.join(pooled.strata_with_gap)}" if pooled.pattern is Pattern.FEW_STRATA else ""
    if pooled.pattern is Pattern.HIDDEN_BY_MIX:
        where = f", against {row.group if (pooled.di or 0) < 1 else row.reference}"
    answer = _ACCOUNTED.get(pooled.pattern, "")
    if contract.controls and pooled.pattern is not Pattern.MIX:
        answer = ""  # the controls may account for what the strata do not
    yield (
        f"{answer}Among cases with the same {fields}, DI of {name_of(row)} is"
        f" {pooled.di:.3f}{limits}, so {PATTERNS[pooled.pattern]}{where}."
    )
    if pooled.pattern is Pattern.MIX or pooled.shared <= _FEW_STRATA:
        yield (
            f"{row.group} gets a favourable decision as often as {row.reference}, or more often, in"
            f" {pooled.no_lower:,} of the {pooled.shared:,} {kinds} of {fields}."
        )
    mine, theirs = pooled.in_hard_strata
    if pooled.pattern is Pattern.MIX and mine is not None and theirs is not None:
        yield (
            f"But {row.group} is {'more' if mine > theirs else 'less'} often in those where fewer"
            f" get one: {mine:.0%} of its cases, against {theirs:.0%} of {row.reference}'s."
            f" The data cannot say whether {fields} is itself a fair ground."
        )


def _with_controls(contract: Contract, row: Comparison, findings: Sequence[Finding]) -> str:
    held = f"With {', '.join(contract.controls)} held equal"
    if row.adjusted_di is None or row.adjusted_ci is None:
        return f"{held}, there is no figure for {name_of(row)}; the notes say why."
    its = [one for one in findings if list(one.held_equal) == list(contract.controls)]
    readings = like_for_like((row.attribute, row.group, row.quantity), row.reference, its)
    reading, (low, high) = next((f", so {text}" for _, text in readings), ""), row.adjusted_ci
    return (
        f"{held}, DI of {name_of(row)} is {row.adjusted_di:.3f} ({low:.3f} to {high:.3f})"
        f" in place of {row.di:.3f}{reading}."
    )
