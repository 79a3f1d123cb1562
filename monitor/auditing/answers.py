"""The report's first sentences, which say the gravest findings in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from monitor.auditing.comparisons import Comparison, Subject
from monitor.auditing.findings import UNJUDGED, UNSETTLED, Basis, Finding
from monitor.auditing.like_for_like import CAVEAT, FeatureGap, Pattern, Stratified, strata_names
from monitor.auditing.measures import MeasureComparison, decimals_for
from monitor.auditing.sample import Contract
from monitor.auditing.versions import ReleaseComparison
from monitor.signals.report import DI
from monitor.stats.releases import TOLERANCE, ReleaseVerdict

_GROUPS_NAMED = 4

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


def sentences(
    contract: Contract,
    findings: Sequence[Finding],
    rows: Sequence[Comparison],
    release: ReleaseComparison | None,
) -> Iterator[str]:
    """The headline, and then what it must be read with."""
    harms = [one for one in findings if one.is_harm]
    adjusted_harms = {one.key for one in harms if one.held_equal}
    told = [one for one in harms if one.basis is not Basis.RAW or one.key not in adjusted_harms]
    told = told or [one for one in findings if one.verdict in UNSETTLED]
    kinds: dict[object, list[Finding]] = {}
    for one in told:
        kind = one.basis, one.better and one.quantity, one.is_harm or one.verdict
        kinds.setdefault(Basis.VERSIONS if one.basis is Basis.VERSIONS else kind, []).append(one)
    for place, alike in enumerate(kinds.values()):
        if release and alike[0].basis is Basis.VERSIONS:
            yield of_release(release)
        elif harms:
            yield from _of_harms(contract, alike, findings, is_worst=not place)
        else:
            yield _of_unsettled(contract, alike)
    if release and Basis.VERSIONS not in kinds:
        yield of_release(release)
    if not told:
        yield from _of_nothing(contract, findings, rows)
    for one in [one for one in findings if one.hidden and one.verdict == "clear"][:1]:
        behind, ahead = sides_of(one)
        di = min(one.value or 1, 1 / (one.value or 1))
        yield f"But {among(one)}, {behind} gets a favourable decision {di:.0%} as often as {ahead}."
    yield from _of_lowest(contract, harms, rows)


def outcome_words(contract: Contract, step: str | None) -> str:
    """What counts as favourable at this step."""
    if step not in contract.order:
        return "a favourable decision"
    return f"'{step}'" if step == contract.order[-1] else f"'{step}' or better"


def harm_words(contract: Contract, step: str | None) -> str:
    return f"less than '{step}'" if step in contract.order else "an unfavourable decision"


def digits_to_tell(di: float, floor: float, least: int) -> int:
    """Enough that a DI of 0.798 does not read as the floor."""
    return next((n for n in range(least, 6) if round(di, n) != floor or di == floor), 6)


def written_di(contract: Contract, di: float | None) -> str:
    return f"{di or 0:.{digits_to_tell(di or 0, contract.floor, 3)}f}"


def name_of(subject: Subject) -> str:
    return f"{subject.attribute} = {subject.group}"


def names_of(subjects: Sequence[Subject]) -> str:
    names = list(dict.fromkeys(f"{subject.group} ({subject.attribute})" for subject in subjects))
    if len(names) > _GROUPS_NAMED:
        names[_GROUPS_NAMED:] = [f"and {len(names) - _GROUPS_NAMED:,} more"]
    return "; ".join(names)


def sides_of(one: Finding) -> tuple[str, str]:
    """The group that is behind, and the one that is ahead."""
    pair = one.group, one.reference or ""
    return pair if one.is_behind else pair[::-1]


def among(one: Finding) -> str:
    if one.stratum:
        return f"among cases whose {' & '.join(one.held_equal)} is {one.stratum}"
    return f"among cases with the same {' and '.join(one.held_equal)}"


def gap_words(one: Finding) -> str:
    gap = one.value or 0
    amount = f"{abs(gap):,.{decimals_for(one.ci, gap)}f} {'higher' if gap > 0 else 'lower'}"
    return f"{one.quantity} is {amount} than {one.reference}'s on average"


def _of_harms(
    contract: Contract, alike: Sequence[Finding], findings: Sequence[Finding], is_worst: bool
) -> Iterator[str]:
    first = alike[0]
    if first.basis is Basis.OTHER_DATA:
        yield f"DI has changed for {name_of(first)} beside the other data, to {first.value:.3f}."
    else:
        who = f"{name_of(first)} is {'the worst off' if is_worst else 'worse off'}"
        if first.held_equal:
            who = f"Like for like, {who} {among(first)}"
        elif any(one.held_equal for one in findings):
            who += " in the raw figures"
        yield who + _how_badly(contract, first)
        yield from _seen_otherwise(first, findings)
    if others := [one for one in alike if name_of(one) != name_of(first)]:
        yield f"Also flagged: {names_of(others)}."


def _how_badly(contract: Contract, harm: Finding) -> str:
    if harm.better:
        return f": its {gap_words(harm)}."
    if harm.verdict == "adverse_gap":
        often = f"{harm.value:.1f} times as often as" if harm.value else "unlike"
        return f": it gets {harm_words(contract, harm.quantity)} {often} {harm.reference}."
    digits = digits_to_tell(harm.value or 0, contract.floor, 2) - 2
    return (
        f", and below the floor of {contract.floor:g}: it gets"
        f" {outcome_words(contract, harm.quantity)} {harm.value:.{digits}%} as often as"
        f" {harm.reference}."
    )


def _seen_otherwise(harm: Finding, findings: Sequence[Finding]) -> Iterator[str]:
    """Where the raw and the adjusted figure tell different stories, one alone would mislead."""
    if harm.held_equal:
        raw = [one for one in findings if one.basis is Basis.RAW and one.key == harm.key]
        verb = "show that too" if any(one.is_harm for one in raw) else "do not show that"
        yield f"The raw figures {verb}."
        return
    for one, reading in like_for_like(harm.key, harm.reference, findings):
        yield f"But {among(one)}, {reading}."


def like_for_like(
    key: tuple[str, str, str], reference: str | None, findings: Sequence[Finding]
) -> Iterator[tuple[Finding, str]]:
    """The adjusted findings on a raw comparison, each with how it reads."""
    for one in [one for one in findings if one.held_equal]:
        if (one.attribute, one.reference, one.quantity) == key and one.group == reference:
            yield one, f"it is {reference} that fares worse"
        elif one.key != key:
            continue
        elif one.differs:
            yield (
                one,
                "a gap remains" if one.is_behind else f"it is {one.reference} that fares worse",
            )
        elif one.verdict in UNSETTLED:
            yield one, "the data cannot tell"
        else:
            yield one, "little or none of the gap remains"


def _of_unsettled(contract: Contract, alike: Sequence[Finding]) -> str:
    first, names = alike[0], names_of(alike)
    how = f" {among(first)}" if first.held_equal else ""
    if first.verdict == "withheld":
        return f"Cannot tell{how} for {names}; the notes say why."
    if first.verdict == "better":
        return (
            f"In {first.quantity}{how}, the reference {first.reference} is worse off than {names}."
        )
    return (
        f"Cannot tell yet which side of the floor of {contract.floor:g} these are on{how}: {names}."
    )


def _of_nothing(
    contract: Contract, findings: Sequence[Finding], rows: Sequence[Comparison]
) -> Iterator[str]:
    if any(row.judged for row in rows):
        yield f"Every group that could be judged is clear of the floor of {contract.floor:g}."
    elif contract.favorable:
        reasons = sorted({row.advice for row in rows if row.verdict == "undefined"})
        if any(row.verdict == "too_few" for row in rows):
            reasons.append(f"a group and its reference need {contract.min_sample:,} decisions each")
        yield f"Cannot tell: {'; '.join(reasons) or 'there is no second group to compare'}."
    judged = {one.quantity for one in findings if one.verdict == "none_shown"}
    if judged:
        fields = ", ".join(sorted(judged))
        yield f"No group that could be judged is worse off in {fields} beyond chance."
    if unjudged := [field for field in contract.measures if field not in judged]:
        yield f"Cannot tell for {', '.join(unjudged)}: too few numbers are there to compare."


def _of_lowest(
    contract: Contract, harms: Sequence[Finding], rows: Sequence[Comparison]
) -> Iterator[str]:
    """The lowest raw DI, where the sentences before have not given it."""
    known = [row for row in rows if row.di is not None and row.verdict != "not_a_group"]
    known.sort(key=lambda row: row.di or 0)
    for row in [row for row in known if row.judged and not harms][:1]:
        di = written_di(contract, row.di)
        yield f"The lowest DI is {di}, for {name_of(row)} against {row.reference}."
    named = next((one for one in harms if one.basis is Basis.RAW and not one.better), None)
    for row in [row for row in known[:1] if row.below_floor]:
        if name_of(row) != name_of(named) if named else not row.judged:
            yield (
                f"{name_of(row)} has the lowest DI, {written_di(contract, row.di)}, but is passed"
                f" over: {min(row.n, row.reference_n):,.0f} decisions are too few to be sure of it."
            )


def of_release(release: ReleaseComparison) -> str:
    new, old = f"Version {release.new}", f"version {release.old}"
    if not any(gap.new_n for gap in release.groups):
        return (
            f"Cannot tell: version {release.new} and {old} never decided side by side for two"
            " groups, and waiting will not help. To compare one period with another, use --compare."
        )
    if release.verdict is ReleaseVerdict.NO_WORSE:
        judged = release.groups[0].quantities
        losses = [
            f"a change of {TOLERANCE} standard deviations in {one.quantity}"
            for one in judged
            if one.is_measure
        ]
        if len(losses) < len(judged):
            losses.insert(0, f"a loss of {TOLERANCE:.0%} of its DI")
        text = f"{new} is no worse than {old}: for every group, {' or '.join(losses)} is ruled out."
        if missing := release.groups[0].not_counted:
            text += f" These counts are too old to judge it on {', '.join(missing)}."
        return text
    worse = [gap for gap in release.groups if gap.verdict is ReleaseVerdict.WORSE]
    if worse:
        gap = min(
            worse,
            key=lambda gap: (
                gap.deciding.is_measure,
                gap.reference is None,
                gap.deciding.change or 0,
            ),
        )
        others = [other for other in worse if other is not gap]
        also = f" It is also worse for {names_of(others)}." if others else ""
        found = gap.deciding
        figure = "DI" if found.quantity == DI else f"DI of '{found.quantity}' or better"
        figure, moves = (
            (f"gap in {found.quantity}", "goes") if found.is_measure else (figure, "falls")
        )
        return (
            f"{new} is worse than {old} for {name_of(gap)}: its {figure} against"
            f" {gap.reference or 'the other groups'} {moves} from {found.old or 0:.3f} to"
            f" {found.new or 0:.3f}.{also}"
        )
    unsettled = [gap for gap in release.groups if gap.verdict is ReleaseVerdict.INCONCLUSIVE]
    text = f"{new} may or may not be worse than {old}: cannot tell yet for {names_of(unsettled)}."
    growth = [(gap.more_needed or 0) / gap.new_n for gap in unsettled if gap.more_needed]
    if len(growth) == len(unsettled):
        more = float(f"{max(growth) * release.new_n:.2g}")
        text += f" At the present rates, about {more:,.0f} more of its decisions would settle that."
    return text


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
    hidden: Sequence[str] = ()
    """Sentences on the harm that the choice of a reference keeps out of the findings."""


def answers_for(
    contract: Contract, findings: Sequence[Finding], evidence: Evidence, has_notes: bool
) -> Answers:
    first, *besides = sentences(contract, findings, evidence.comparisons, evidence.release)
    tone: str = findings[0].tone if findings else "warn"
    if tone == "good" and (has_notes or any(one.hidden for one in findings)):
        tone = "note"
    if evidence.hidden and not any(one.is_harm for one in findings):
        first, besides, tone = evidence.hidden[0], [*evidence.hidden[1:], first, *besides], "warn"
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
