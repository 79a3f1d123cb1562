"""The audit's answers in plain words: who is worst off, by how much, and what accounts for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from monitor.auditing.analyses.comparisons import Comparison, FloorVerdict, Subject, worst_first
from monitor.auditing.analyses.controls import CAVEAT
from monitor.auditing.analyses.features import FeatureGap
from monitor.auditing.analyses.measures import GapVerdict, MeasureComparison
from monitor.auditing.analyses.strata import Pattern, Stratified
from monitor.auditing.analyses.versions import ReleaseComparison
from monitor.auditing.contract import Contract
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


@dataclass(frozen=True)
class Answers:
    conclusion: FloorVerdict
    """The gravest of the groups' verdicts on DI."""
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


def answers_for(
    contract: Contract,
    comparisons: Sequence[Comparison],
    gaps: Sequence[MeasureComparison],
    release: ReleaseComparison | None,
    strata: Mapping[str, Sequence[Stratified]],
    features: Mapping[str, Sequence[FeatureGap]],
) -> Answers:
    verdicts = {comparison.verdict for comparison in comparisons} - {FloorVerdict.NOT_A_GROUP}
    conclusion = min(verdicts, key=list(FloorVerdict).index, default=FloorVerdict.UNDEFINED)
    measures = {
        field: _measure(contract, [gap for gap in gaps if gap.field == field])
        for field in contract.measures
    }
    of_release = _release(release) if release else None
    ranked = worst_first(comparisons, contract.min_sample)
    if contract.favorable is None:
        headline = _measures_headline(gaps)
        return Answers(
            conclusion=conclusion,
            headline=headline,
            besides="",
            difference=headline,
            size=" ".join(measures.values()),
            accounted_for=CAVEAT if contract.controls else "Cannot tell without controls.",
            measures=measures,
            release=of_release,
        )
    if not ranked or not ranked[0].judged:
        headline = _cannot_tell(contract, comparisons)
        return Answers(
            conclusion=conclusion,
            headline=headline,
            besides=" ".join(_lowest_unjudged(contract, ranked)),
            difference=headline,
            size="Cannot tell.",
            accounted_for="Cannot tell.",
            measures=measures,
            release=of_release,
        )
    worst = ranked[0]
    # Strata, features and controls are studied at the favourable outcome, not at other steps.
    studied = next((row for row in ranked if row.judged and row.step == contract.step), worst)
    pooled = next((part for part in strata[studied.attribute] if part.group == studied.group), None)
    leading = [gap for gap in features[studied.attribute] if gap.group == studied.group]
    accounted = " ".join(_accounted_for(contract, studied, pooled, leading))
    if studied is not worst:
        accounted = f"For {_name(studied)}, where {contract.favorable}: {accounted}"
    return Answers(
        conclusion=conclusion,
        headline=_headline(contract, ranked),
        besides=" ".join([*_mix(contract, studied, strata), *_others(contract, ranked)]),
        difference=_difference(ranked),
        size=_size(contract, worst),
        accounted_for=accounted,
        measures=measures,
        release=of_release,
    )


def outcome_words(contract: Contract, comparison: Comparison) -> str:
    """What the comparison counts as favourable."""
    if comparison.step is None:
        return "a favourable decision"
    is_best = comparison.step == contract.order[-1]
    return f"'{comparison.step}'" if is_best else f"'{comparison.step}' or better"


def _name(subject: Subject) -> str:
    return f"{subject.attribute} = {subject.group}"


def _names(subjects: Sequence[Subject]) -> str:
    names = list(dict.fromkeys(f"{subject.group} ({subject.attribute})" for subject in subjects))
    if len(names) > _GROUPS_NAMED:
        names[_GROUPS_NAMED:] = [f"and {len(names) - _GROUPS_NAMED:,} more"]
    return "; ".join(names)


def _count_groups(subjects: Sequence[Subject]) -> int:
    """Each once, though an ordered outcome compares it at every step."""
    return len(set(map(_name, subjects)))


def _cannot_tell(contract: Contract, comparisons: Sequence[Comparison]) -> str:
    reasons = sorted({row.advice for row in comparisons if row.verdict is FloorVerdict.UNDEFINED})
    if any(row.verdict is FloorVerdict.TOO_FEW for row in comparisons):
        reasons.append(f"a group and its reference need {contract.min_sample:,} decisions each")
    return f"Cannot tell: {'; '.join(reasons) or 'there is no second group to compare'}."


def _headline(contract: Contract, ranked: Sequence[Comparison]) -> str:
    worst, floor = ranked[0], f"the floor of {contract.floor:g}"
    if worst.verdict is FloorVerdict.BELOW_FLOOR:
        return (
            f"{_name(worst)} is the worst off, and below {floor}: it gets"
            f" {outcome_words(contract, worst)} {worst.di:.0%} as often as {worst.reference}."
        )
    if worst.adverse:
        often = f"{worst.adverse_ratio:.1f} times as often as" if worst.adverse_ratio else "unlike"
        harm = _harm_words(worst)
        return f"{_name(worst)} is the worst off: it gets {harm} {often} {worst.reference}."
    unsettled = [row for row in ranked if row.verdict is FloorVerdict.INCONCLUSIVE]
    if unsettled:
        return f"Cannot tell yet which side of {floor} these are on: {_names(unsettled)}."
    return f"Every group that could be judged is clear of {floor}."


def _others(contract: Contract, ranked: Sequence[Comparison]) -> Iterator[str]:
    worst = ranked[0]
    harmed = [row for row in ranked if row.harmed and _name(row) != _name(worst)]
    if harmed:
        yield f"Also flagged: {_names(harmed)}."
    if not worst.harmed:
        yield f"The lowest DI is {worst.di:.3f}, for {_name(worst)} against {worst.reference}."
        yield from _lowest_unjudged(contract, ranked)


def _lowest_unjudged(contract: Contract, ranked: Sequence[Comparison]) -> Iterator[str]:
    row = next((row for row in ranked if row.verdict is FloorVerdict.TOO_FEW), None)
    if row and row.below_floor:
        yield (
            f"{_name(row)} has a DI of {row.di:.3f}, under the floor of {contract.floor:g}, but on"
            f" too few decisions to tell ({min(row.n, row.reference_n):,.0f})."
        )


def _mix(
    contract: Contract, row: Comparison, strata: Mapping[str, Sequence[Stratified]]
) -> Iterator[str]:
    """Where like for like tells another story, the headline alone would mislead."""
    alike = f"among cases with the same {' and '.join(contract.strata)}"
    patterns = {
        Subject(row.model, attribute, pooled.group): pooled.pattern
        for attribute, groups in strata.items()
        for pooled in groups
    }
    if patterns.get(Subject(row.model, row.attribute, row.group)) is Pattern.MIX:
        yield f"But {alike}, little or none of the gap remains."
    hidden = [subject for subject in patterns if patterns[subject] is Pattern.HIDDEN_BY_MIX]
    if hidden:
        yield f"But {alike}, a gap appears for {_names(hidden)}."


def _harm_words(comparison: Comparison) -> str:
    return f"less than '{comparison.step}'" if comparison.step else "an unfavourable decision"


def _difference(ranked: Sequence[Comparison]) -> str:
    unjudged = FloorVerdict.TOO_FEW, FloorVerdict.UNDEFINED
    judged = _count_groups([row for row in ranked if row.judged])
    left = _count_groups([row for row in ranked if row.verdict in unjudged])
    rest = f" {left:,} more could not be judged." if left else ""
    lower = [row for row in ranked if row.differs and (row.di or 0) < 1]
    higher = [row for row in ranked if row.differs and (row.di or 0) > 1]
    if not lower and not higher:
        return f"None is shown beyond chance, in {judged:,} compared.{rest}"
    sentences = []
    for rows, side in ((lower, "worse"), (higher, "better")):
        if rows:
            count = f"{_count_groups(rows):,} of {judged:,} groups" if judged > 1 else "The group"
            verb = "fares" if _count_groups(rows) == 1 else "fare"
            sentences.append(
                f"{count} {verb} {side} than the reference beyond chance: {_names(rows)}."
            )
    return f"Yes. {' '.join(sentences)}{rest}"


def _size(contract: Contract, row: Comparison) -> str:
    assert row.ci
    standing = "could lie on either side of"
    if row.ci[1] < contract.floor:
        standing = "is below"
    elif row.ci[0] >= contract.floor:
        standing = "is above"
    text = (
        f"{_name(row)} gets {outcome_words(contract, row)} in {row.rate:.1%} of cases, against"
        f" {row.reference_rate:.1%} for {row.reference}. The first rate divided by the second is a"
        f" DI of {row.di:.3f} (95% interval {row.ci[0]:.3f} to {row.ci[1]:.3f}), which {standing}"
        f" the floor of {contract.floor:g}."
    )
    if row.adverse and row.adverse_ci and row.verdict is not FloorVerdict.BELOW_FLOOR:
        text += (
            f" But DI hides a rare harm: it gets {_harm_words(row)} in {1 - (row.rate or 0):.1%} of"
            f" cases against {1 - (row.reference_rate or 0):.1%}, which is at least"
            f" {row.adverse_ci[0]:.2f} times as often."
        )
    return text


def _accounted_for(
    contract: Contract, row: Comparison, pooled: Stratified | None, gaps: Sequence[FeatureGap]
) -> Iterator[str]:
    stratified = pooled is not None and pooled.di is not None
    if pooled and stratified:
        yield from _like_for_like(contract, row, pooled)
    if contract.controls:
        yield _adjusted(contract, row)
        yield CAVEAT
    elif not stratified and not row.differs and not row.harmed:
        yield "No difference beyond chance is there to account for."
    elif not stratified:
        yield "Cannot tell: name the fields that may fairly explain a gap, as strata or controls."
        first = gaps[:_LEADING_FEATURES]
        leading = [gap.feature for gap in first if (gap.gap_share or 0) >= _LEADING_SHARE]
        if leading:
            yield f"The columns that go with most of the gap are {', '.join(leading)}."
    low, high = row.unknown_range or (None, None)
    if low is not None and high is not None:
        side = "which crosses" if low < contract.floor <= high else "on the same side of"
        yield (
            f"Decisions of unknown group could put DI from {low:.3f} to {high:.3f}, {side} the"
            " floor."
        )


def _like_for_like(contract: Contract, row: Comparison, pooled: Stratified) -> Iterator[str]:
    fields = " and ".join(contract.strata)
    kinds = "combinations" if len(contract.strata) > 1 else "values"
    limits = f" ({pooled.ci[0]:.3f} to {pooled.ci[1]:.3f})" if pooled.ci else ""
    where = f": {', '.join(pooled.strata_with_gap)}" if pooled.pattern is Pattern.FEW_STRATA else ""
    answer = _ACCOUNTED.get(pooled.pattern, "")
    if contract.controls and pooled.pattern is not Pattern.MIX:
        answer = ""  # the controls may account for what the strata do not
    yield (
        f"{answer}Among cases with the same {fields}, DI is"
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


def _adjusted(contract: Contract, row: Comparison) -> str:
    held = f"With {', '.join(contract.controls)} held equal"
    if row.adjusted_di is None or row.adjusted_ci is None:
        return f"{held}, there is no figure for {_name(row)}; the notes say why."
    low, high = row.adjusted_ci
    if high < 1:
        reading = "a gap remains"
    elif low > 1:
        reading = "it is the reference that fares worse"
    elif low < contract.floor:
        reading = "it is too uncertain to tell"
    else:
        reading = "no gap is shown beyond chance"
    return (
        f"{held}, DI is {row.adjusted_di:.3f} ({low:.3f} to {high:.3f}) in place of {row.di:.3f},"
        f" so {reading}."
    )


def _measures_headline(gaps: Sequence[MeasureComparison]) -> str:
    worse = sorted((gap for gap in gaps if gap.verdict is GapVerdict.WORSE), key=lambda g: -g.harm)
    if worse:
        worst = worse[0]
        others = [gap for gap in worse if _name(gap) != _name(worst)]
        also = f" Also worse off: {_names(others)}." if others else ""
        return f"{_name(worst)} is the worst off: its {worst.field} is {_against(worst)}.{also}"
    better = [gap for gap in gaps if gap.verdict is GapVerdict.BETTER]
    if better:
        return f"The reference is worse off than other groups, beyond chance: {_names(better)}."
    if any(gap.judged for gap in gaps):
        return "No group that could be judged is worse off than the reference beyond chance."
    return "Cannot tell: no group and its reference have enough numbers to compare."


def _amount(gap: MeasureComparison, value: float | None) -> str:
    return f"{value:z,.{gap.decimals}f}"


def _against(gap: MeasureComparison) -> str:
    difference = gap.difference or 0
    side = "higher" if difference > 0 else "lower"
    return f"{_amount(gap, abs(difference))} {side} than {gap.reference}'s on average"


def _measure(contract: Contract, gaps: Sequence[MeasureComparison]) -> str:
    judged = [gap for gap in gaps if gap.judged]
    if not judged:
        return f"Cannot tell: a group and its reference need {contract.min_sample:,} numbers each."
    gap = max(judged, key=lambda gap: (gap.verdict is GapVerdict.WORSE, gap.harm))
    assert gap.ci
    amount = partial(_amount, gap)
    reading = {
        GapVerdict.WORSE: "which is worse for the group",
        GapVerdict.BETTER: "which is better for the group, and worse for the reference",
        GapVerdict.NONE_SHOWN: "which could be chance",
    }[gap.verdict]
    text = (
        f"For {_name(gap)}, {gap.field} is {_against(gap)}, {reading}: {amount(gap.mean)} against"
        f" {amount(gap.reference_mean)} (the gap's 95% interval is {amount(gap.ci[0])} to"
        f" {amount(gap.ci[1])})."
    )
    if gap.smd is not None:
        text += f" That is {abs(gap.smd):.2f} of the usual spread between people."
    if gap.adjusted_ci:
        text += (
            f" With {', '.join(contract.controls)} held equal, the gap is"
            f" {amount(gap.adjusted_difference)} ({amount(gap.adjusted_ci[0])} to"
            f" {amount(gap.adjusted_ci[1])})."
        )
    elif contract.controls:
        text += " It has no adjusted figure; the notes say why."
    return text


def _release(release: ReleaseComparison) -> str:
    new, old = f"Version {release.new}", f"version {release.old}"
    if not any(gap.new_n for gap in release.groups):
        return (
            f"Cannot tell: version {release.new} and {old} never decided side by side for two"
            " groups. To compare one period with another, use --compare."
        )
    if release.verdict is ReleaseVerdict.NO_WORSE:
        judged = release.groups[0].quantities
        losses = [f"a loss of {TOLERANCE:.0%} of its DI"] * any(
            not one.is_measure for one in judged
        )
        losses += [
            f"a change of {TOLERANCE} standard deviations in {one.quantity}"
            for one in judged
            if one.is_measure
        ]
        text = f"{new} is no worse than {old}: for every group, {' or '.join(losses)} is ruled out."
        if missing := release.groups[0].not_counted:
            text += f" These counts are too old to judge it on {', '.join(missing)}."
        return text
    worse = [gap for gap in release.groups if gap.verdict is ReleaseVerdict.WORSE]
    if worse:
        # Where another group lost too, its DI says more than the reference's.
        gap = min(worse, key=lambda gap: (gap.reference is None, gap.ratio or 0))
        others = [other for other in worse if other is not gap]
        also = f" It is also worse for {_names(others)}." if others else ""
        found = gap.deciding
        figure = "DI" if found.quantity == DI else f"DI of '{found.quantity}' or better"
        figure, moves = (
            (f"gap in {found.quantity}", "goes") if found.is_measure else (figure, "falls")
        )
        return (
            f"{new} is worse than {old} for {_name(gap)}: its {figure} against"
            f" {gap.reference or 'the other groups'} {moves} from {found.old or 0:.3f} to"
            f" {found.new or 0:.3f}.{also}"
        )
    unsettled = [gap for gap in release.groups if gap.verdict is ReleaseVerdict.INCONCLUSIVE]
    text = f"{new} may or may not be worse than {old}: cannot tell yet for {_names(unsettled)}."
    growth = [(gap.more_needed or 0) / gap.new_n for gap in unsettled if gap.more_needed]
    if len(growth) == len(unsettled):
        more = float(f"{max(growth) * release.new_n:.2g}")
        text += f" At the present rates, about {more:,.0f} more of its decisions would settle that."
    return text
