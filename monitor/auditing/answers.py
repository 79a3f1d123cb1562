"""Three plain answers: is there a difference, how large, and does the mix account for it?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from monitor.auditing.analyses.comparisons import Comparison, Verdict
from monitor.auditing.analyses.features import FeatureGap
from monitor.auditing.analyses.strata import Pattern, Stratified
from monitor.config.model import Model

_NAMED = 4
PATTERNS = {
    Pattern.EVERY_STRATUM: "the gap remains within strata",
    Pattern.FEW_STRATA: "the gap lies in a few strata",
    Pattern.MIX: "the gap is an effect of the mix",
    Pattern.HIDDEN_BY_MIX: "the mix hides a gap within strata",
    Pattern.NO_GAP: "no gap is shown within strata",
    Pattern.CANNOT_TELL: "the strata cannot tell",
}
_ACCOUNTED = {Pattern.MIX: "Yes. ", Pattern.EVERY_STRATUM: "No. ", Pattern.FEW_STRATA: "No. "}


@dataclass(frozen=True)
class Answers:
    conclusion: Verdict
    """The gravest of the groups' verdicts."""
    difference: str
    size: str
    accounted_for: str


def answers_for(
    model: Model,
    comparisons: Sequence[Comparison],
    strata: Mapping[str, Sequence[Stratified]],
    features: Mapping[str, Sequence[FeatureGap]],
) -> Answers:
    verdicts = {comparison.verdict for comparison in comparisons}
    graver = (
        Verdict.BELOW_FLOOR,
        Verdict.INCONCLUSIVE,
        Verdict.TOO_FEW,
        Verdict.UNDEFINED,
        Verdict.CLEAR,
    )
    conclusion = next((own for own in graver if own in verdicts), Verdict.UNDEFINED)
    judged = sorted((own for own in comparisons if own.judged), key=lambda own: own.di or 0)
    if not judged:
        reasons = sorted({own.advice for own in comparisons if own.verdict is Verdict.UNDEFINED})
        if Verdict.TOO_FEW in verdicts:
            reasons.append(f"a group and its reference need {model.min_sample:,} decisions each")
        cannot = f"Cannot tell: {'; '.join(reasons) or 'there is no second group to compare'}."
        return Answers(conclusion, cannot, "Cannot tell.", "Cannot tell.")
    lowest = next((own for own in judged if own.verdict is Verdict.BELOW_FLOOR), judged[0])
    differing = [own for own in judged if own.differs]
    main = lowest if lowest.differs or not differing else differing[0]
    pooled = next((own for own in strata[main.attribute] if own.group == main.group), None)
    gaps = [own for own in features[main.attribute] if own.group == main.group]
    return Answers(
        conclusion,
        _difference(comparisons, judged, differing),
        _size(model, main),
        _accounted_for(model, main, pooled, gaps) + _unknowns(model, main),
    )


def _name(comparison: Comparison) -> str:
    return f"{comparison.attribute} = {comparison.group}"


def _difference(
    comparisons: Sequence[Comparison], judged: Sequence[Comparison], differing: Sequence[Comparison]
) -> str:
    left = sum(own.verdict in (Verdict.TOO_FEW, Verdict.UNDEFINED) for own in comparisons)
    rest = f" {left:,} more could not be judged." if left else ""
    if not differing:
        return f"None is shown beyond chance, in {len(judged):,} compared.{rest}"
    names = "; ".join(map(_name, differing[:_NAMED]))
    names += f"; and {len(differing) - _NAMED:,} more" if len(differing) > _NAMED else ""
    verb = "differs" if len(differing) == 1 else "differ"
    count = f"{len(differing):,} of {len(judged):,} groups" if len(judged) > 1 else "The group"
    return f"Yes. {count} {verb} from the reference beyond chance: {names}.{rest}"


def _size(model: Model, own: Comparison) -> str:
    assert own.ci
    standing = {
        Verdict.BELOW_FLOOR: "is below the floor of",
        Verdict.CLEAR: "is clear of the floor of",
        Verdict.INCONCLUSIVE: "could lie on either side of the floor of",
    }[own.verdict]
    return (
        f"{_name(own)} is favourable in {own.rate:.1%} of decisions, against"
        f" {own.reference_rate:.1%} for {own.reference}. That is a DI of {own.di:.3f} (95% interval"
        f" {own.ci[0]:.3f} to {own.ci[1]:.3f}), which {standing} {model.floor:g}."
    )


def _accounted_for(
    model: Model, own: Comparison, pooled: Stratified | None, gaps: Sequence[FeatureGap]
) -> str:
    if pooled and pooled.di is not None:
        limits = f" ({pooled.ci[0]:.3f} to {pooled.ci[1]:.3f})" if pooled.ci else ""
        where = (
            f": {', '.join(pooled.strata_with_gap)}" if pooled.pattern is Pattern.FEW_STRATA else ""
        )
        return (
            f"{_ACCOUNTED.get(pooled.pattern, '')}Like for like by {', '.join(model.strata)},"
            f" DI is {pooled.di:.3f}{limits}, so {PATTERNS[pooled.pattern]}{where}."
        )
    if not own.differs:
        return "There is no difference to account for."
    leading = [
        f"{gap.feature} ({gap.gap_share:.0%})" for gap in gaps[:3] if (gap.gap_share or 0) >= 0.1
    ]
    goes_with = (
        f" The columns that go with most of the gap are {', '.join(leading)}." if leading else ""
    )
    return f"Cannot tell without strata: name fields that may fairly explain a gap.{goes_with}"


def _unknowns(model: Model, own: Comparison) -> str:
    low, high = own.unknown_range or (None, None)
    if low is None or high is None:
        return ""
    side = (
        "which crosses the floor" if low < model.floor <= high else "on the same side of the floor"
    )
    return f" Decisions of unknown group could put DI from {low:.3f} to {high:.3f}, {side}."
