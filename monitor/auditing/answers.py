"""The findings in plain words: who is worst off, by how much, and what accounts for it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from monitor.auditing.analyses.changes import Change
from monitor.auditing.analyses.comparisons import Comparison, Subject
from monitor.auditing.analyses.features import FeatureGap
from monitor.auditing.analyses.like_for_like import CAVEAT
from monitor.auditing.analyses.measures import MeasureComparison, decimals_for
from monitor.auditing.analyses.strata import Pattern, Stratified
from monitor.auditing.analyses.versions import ReleaseComparison
from monitor.auditing.contract import Contract
from monitor.auditing.findings import FINE, UNJUDGED, UNSETTLED, Basis, Finding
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
    changes: Sequence[Change] = ()


def answers_for(
    contract: Contract, findings: Sequence[Finding], evidence: Evidence, has_notes: bool
) -> Answers:
    words = _Words(contract, findings, evidence)
    headline, *besides = words.summary()
    tone: str = findings[0].tone if findings else "warn"
    if tone == "good" and (has_notes or words.uneven):
        tone = "note"
    measures = {field: words.measure(field) for field in contract.measures}
    difference, size = headline, " ".join(measures.values()) or "Cannot tell."
    accounted = CAVEAT if contract.controls else "Cannot tell without controls."
    if contract.favorable:
        size = accounted = "Cannot tell."
    if row := words.studied():
        difference, size = words.difference(), words.size(row)
        accounted = " ".join(words.accounted_for(words.studied(contract.step or DI) or row))
    return Answers(
        conclusion=findings[0].verdict if findings else "undefined",
        tone=tone,
        headline=headline,
        besides=" ".join(besides),
        difference=difference,
        size=size,
        accounted_for=accounted,
        measures=measures,
        release=_release(evidence.release) if evidence.release else None,
    )


def outcome_words(contract: Contract, step: str | None) -> str:
    """What counts as favourable at this step."""
    if step not in contract.order:
        return "a favourable decision"
    return f"'{step}'" if step == contract.order[-1] else f"'{step}' or better"


def digits_to_tell(di: float, floor: float, least: int) -> int:
    """Enough that a DI of 0.798 does not read as the floor."""
    return next((n for n in range(least, 6) if round(di, n) != floor or di == floor), 6)


class _Words:
    def __init__(self, contract: Contract, findings: Sequence[Finding], evidence: Evidence) -> None:
        self._contract, self._findings, self._evidence = contract, findings, evidence
        self._floor = f"the floor of {contract.floor:g}"
        self._raw = {_key(one): one for one in reversed(findings) if one.basis is Basis.RAW}
        self._adjusted = [one for one in findings if one.basis is Basis.LIKE_FOR_LIKE]
        self._raw_di = "raw DI" if self._adjusted else "DI"
        self._of_di = [one for one in findings if not one.better and _is_between_groups(one)]
        self.uneven = [
            one for one in self._adjusted if one.verdict == "clear" and self._is_news(one)
        ]
        """Gaps above the floor that only show like for like."""

    def summary(self) -> Iterator[str]:
        """The headline, and then a sentence for each other kind of thing that was found."""
        told = [one for one in self._findings if one.verdict not in (*FINE, *UNJUDGED)]
        has_harm = any(one.is_harm for one in told)
        kinds: dict[object, list[Finding]] = {}
        for one in told:
            if one.is_harm or not has_harm or one.basis is Basis.VERSIONS:
                is_release = one.basis is Basis.VERSIONS
                kind = is_release or (
                    one.basis,
                    one.better and one.quantity,
                    one.is_harm or one.verdict,
                )
                kinds.setdefault(kind, []).append(one)
        for place, (first, *others) in enumerate(kinds.values()):
            if first.basis is Basis.VERSIONS and self._evidence.release:
                yield _release(self._evidence.release)
            elif first.verdict in UNSETTLED:
                yield self._unsettled([first, *others])
            else:
                yield self._harm(first, is_worst=not place)
                yield from self._seen_otherwise(first)
                if others := [one for one in others if _name(one) != _name(first)]:
                    how = " like for like" if first.held_equal else ""
                    yield f"Also flagged{how}: {_names(others)}."
        if not told:
            yield from self._nothing_found()
        for one in self.uneven[:1]:
            behind, ahead, di = _loser(one)
            yield (
                f"But {_alike(one)}, {behind} gets a favourable decision {di:.0%} as often as"
                f" {ahead}, which is beyond chance."
            )
        yield from self._lowest()

    def studied(self, quantity: str | None = None) -> Comparison | None:
        """The row behind the gravest finding on DI, or else behind the first real difference."""
        rows = {
            (row.attribute, row.group, row.step or DI): row for row in self._evidence.comparisons
        }
        judged = [one for one in self._of_di if one.is_judged and quantity in (None, one.quantity)]
        for one in sorted(judged, key=lambda one: (not one.is_harm, not one.differs)):
            return rows.get(_key(one)) or rows.get(
                (one.attribute, one.reference or "", one.quantity)
            )
        return None

    def difference(self) -> str:
        raw = [one for one in self._of_di if one.basis is Basis.RAW]
        judged = _count([one for one in raw if one.verdict not in UNJUDGED])
        sentences = []
        for side in ("worse", "better"):
            if rows := [one for one in raw if one.differs and _is_behind(one) == (side == "worse")]:
                count = f"{_count(rows):,} of {judged:,} groups" if judged > 1 else "The group"
                verb = "fares" if _count(rows) == 1 else "fare"
                sentences.append(
                    f"{count} {verb} {side} than the reference beyond chance: {_names(rows)}."
                )
        if hidden := [one for one in self._adjusted if not one.better and self._is_news(one)]:
            losers = "; ".join(
                dict.fromkeys(f"{_loser(one)[0]} ({one.attribute})" for one in hidden)
            )
            sentences.append(f"Like for like, a gap that the raw rates hide is against {losers}.")
        told = f"Yes. {' '.join(sentences)}"
        if not sentences:
            told = f"None is shown beyond chance, in {judged:,} compared."
        left = _count([one for one in raw if one.verdict in UNJUDGED])
        return f"{told} {left:,} more could not be judged." if left else told

    def size(self, row: Comparison) -> str:
        assert row.ci
        (low, high), floor = row.ci, self._contract.floor
        side = (
            "is below"
            if high < floor
            else "is above"
            if low >= floor
            else "could lie on either side of"
        )
        text = (
            f"{_name(row)} gets {outcome_words(self._contract, row.step)} in {row.rate:.1%} of"
            f" cases, against {row.reference_rate:.1%} for {row.reference}. The first rate divided"
            f" by the second is a {self._raw_di} of {self._di(row.di)} (95% interval"
            f" {self._di(low)} to {self._di(high)}), which {side} {self._floor}."
        )
        if row.adverse and row.adverse_ci and high >= floor:
            text += (
                f" But DI hides a rare harm: it gets {self._harm_words(row.step)} in"
                f" {1 - (row.rate or 0):.1%} of cases against {1 - (row.reference_rate or 0):.1%},"
                f" which is at least {row.adverse_ci[0]:.2f} times as often."
            )
        return text

    def accounted_for(self, row: Comparison) -> Iterator[str]:
        contract, evidence, name = self._contract, self._evidence, _name(row)
        pooled = [one for one in evidence.strata.get(row.attribute, ()) if one.group == row.group]
        if stratified := bool(pooled and pooled[0].di is not None):
            yield from _within_strata(contract, row, pooled[0])
        if contract.controls:
            yield _with_controls(contract, row)
            yield CAVEAT
        elif not stratified and not row.differs and not row.harmed:
            yield f"For {name}, no difference beyond chance is there to account for."
        elif not stratified:
            yield (
                f"Cannot tell for {name}: name the fields that may fairly explain a gap, as strata"
                " or controls."
            )
            its = [
                gap for gap in evidence.features.get(row.attribute, ()) if gap.group == row.group
            ]
            first = its[:_LEADING_FEATURES]
            if leading := [gap.feature for gap in first if (gap.gap_share or 0) >= _LEADING_SHARE]:
                yield f"The columns that go with most of the gap are {', '.join(leading)}."
        low, high = row.unknown_range or (None, None)
        if low is not None and high is not None:
            side = "which crosses" if low < contract.floor <= high else "on the same side of"
            reach = f"from {low:.3f} to {high:.3f}"
            yield f"Decisions of unknown group could put DI {reach}, {side} the floor."

    def measure(self, field: str) -> str:
        """The gravest raw gap, and the gravest like for like."""
        its = [one for one in self._findings if one.better and one.quantity == field]
        raw = next((one for one in its if one.basis is Basis.RAW and one.is_judged), None)
        if raw is None:
            least = self._contract.min_sample
            return f"Cannot tell: a group and its reference need {least:,} numbers each."
        gap = next(
            one for one in self._evidence.gaps if (one.attribute, one.group, one.field) == _key(raw)
        )
        adjusted = [one for one in its if one.basis is Basis.LIKE_FOR_LIKE]
        means = f"{gap.mean:z,.{gap.decimals}f} against {gap.reference_mean:z,.{gap.decimals}f}"
        text = f"{'Raw, for' if adjusted else 'For'} {_gap_in_full(raw)}. The means are {means}."
        if gap.smd is not None:
            text += f" That is {abs(gap.smd):.2f} of the usual spread between people."
        for one in adjusted[:1]:
            figure = (
                _gap_in_full(one)
                if one.ci
                else f"{_name(one)} there is no figure; the notes say why"
            )
            text += f" Like for like, {_alike(one)}, for {figure}."
        return text

    def _is_news(self, adjusted: Finding) -> bool:
        """Whether it is beyond chance, and the raw figure does not show that group behind."""
        behind, ahead, _ = _loser(adjusted)
        raw = self._raw.get((adjusted.attribute, behind, adjusted.quantity))
        other = self._raw.get((adjusted.attribute, ahead, adjusted.quantity))
        is_shown = (raw and raw.differs and _is_behind(raw)) or (
            not raw and other and other.differs and not _is_behind(other)
        )
        return adjusted.differs and not is_shown

    def _harm(self, one: Finding, is_worst: bool) -> str:
        name, value = _name(one), one.value or 0
        if one.basis is Basis.OTHER_DATA:
            change = next(c for c in self._evidence.changes if _name(c) == name)
            there = f"{change.other_di:.3f} in the other data"
            return f"DI has changed for {name}: it is {value:.3f} here, and {there}."
        who = f"{name} is {'the worst off' if is_worst else 'worse off'}"
        if one.held_equal:
            who = f"Like for like, {who} {_alike(one)}"
        elif self._adjusted:
            who += " in the raw figures"
        if one.better:
            return f"{who}: its {_gap(one)}."
        if one.verdict == "adverse_gap":
            often = f"{value:.1f} times as often as" if value else "unlike"
            return f"{who}: it gets {self._harm_words(one.quantity)} {often} {one.reference}."
        percent = f"{value:.{digits_to_tell(value, self._contract.floor, 2) - 2}%}"
        reached = outcome_words(self._contract, one.quantity)
        often = f"{percent} as often as {one.reference}"
        return f"{who}, and below {self._floor}: it gets {reached} {often}."

    def _seen_otherwise(self, harm: Finding) -> Iterator[str]:
        """Where the raw and the adjusted figure tell different stories, one alone would mislead."""
        raw = self._raw.get(_key(harm))
        if harm.held_equal and not (raw and raw.is_harm):
            yield "The raw figures do not show that."
        adjusted = [one for one in self._adjusted if _key(one) == _key(harm)]
        is_ahead = [
            one
            for one in self._adjusted
            if (one.attribute, one.reference, one.quantity) == _key(harm)
        ]
        if harm.basis is not Basis.RAW or any(one.is_harm for one in adjusted):
            return
        for one in adjusted or is_ahead[:1]:
            reading = "the gap is reversed" if one not in adjusted else "a smaller gap remains"
            if one in adjusted and not (one.differs and _is_behind(one)):
                is_open = one.verdict in ("inconclusive", "withheld")
                reading = "the data cannot tell" if is_open else "little or none of the gap remains"
            yield f"But {_alike(one)}, {reading}."

    def _unsettled(self, alike: Sequence[Finding]) -> str:
        first, names = alike[0], _names(alike)
        how = f" {_alike(first)}" if first.held_equal else ""
        if first.verdict == "withheld":
            return f"Cannot tell{how} for {names}; the notes say why."
        if first.verdict == "better":
            where = f"In {first.quantity}{how}"
            return f"{where}, the reference is worse off than these, beyond chance: {names}."
        return f"Cannot tell yet which side of {self._floor} these are on{how}: {names}."

    def _nothing_found(self) -> Iterator[str]:
        contract, release = self._contract, self._evidence.release
        if release:
            yield _release(release)
        if any(one.is_judged for one in self._of_di):
            yield f"Every group that could be judged is clear of {self._floor}."
        elif contract.favorable:
            rows = self._evidence.comparisons
            reasons = sorted({row.advice for row in rows if row.verdict == "undefined"})
            if any(row.verdict == "too_few" for row in rows):
                reasons.append(
                    f"a group and its reference need {contract.min_sample:,} decisions each"
                )
            yield f"Cannot tell: {'; '.join(reasons) or 'there is no second group to compare'}."
        judged = (one.quantity for one in self._findings if one.better and one.is_judged)
        if fields := ", ".join(field for field, _ in groupby(sorted(judged))):
            yield f"No group that could be judged is worse off in {fields} beyond chance."
        elif contract.measures:
            yield "Cannot tell: no group and its reference have enough numbers to compare."

    def _lowest(self) -> Iterator[str]:
        """The lowest DI, where the sentences before have not given it."""
        rows = [
            row
            for row in self._evidence.comparisons
            if (row.attribute, row.group, row.step or DI) in self._raw
        ]
        rows = sorted((row for row in rows if row.di is not None), key=lambda row: row.di or 0)
        named = next((one for one in self._of_di if one.is_harm and one.basis is Basis.RAW), None)
        if not any(one.is_harm for one in self._findings):
            for row in [row for row in rows if row.judged][:1]:
                pair = f"{_name(row)} against {row.reference}"
                yield f"The lowest {self._raw_di} is {self._di(row.di)}, for {pair}."
        for row in rows[:1]:
            is_passed_over = _name(row) != _name(named) if named else not row.judged
            if row.below_floor and is_passed_over:
                yield (
                    f"{_name(row)} has the lowest DI, {self._di(row.di)}, but is passed over:"
                    f" {min(row.n, row.reference_n):,.0f} decisions are too few to be sure of it."
                )

    def _di(self, value: float | None) -> str:
        return f"{value or 0:.{digits_to_tell(value or 0, self._contract.floor, 3)}f}"

    def _harm_words(self, step: str | None) -> str:
        return f"less than '{step}'" if step in self._contract.order else "an unfavourable decision"


def _key(one: Finding) -> tuple[str, str, str]:
    return one.attribute, one.group, one.quantity


def _is_between_groups(one: Finding) -> bool:
    return one.basis in (Basis.RAW, Basis.LIKE_FOR_LIKE)


def _is_behind(one: Finding) -> bool:
    if one.better:
        return ((one.value or 0) > 0) == (one.better == "lower")
    return one.verdict == "adverse_gap" or (one.value or 0) < 1


def _loser(one: Finding) -> tuple[str, str, float]:
    """Of a finding on DI: who is behind, who is ahead, and the first's rate over the second's."""
    group, reference, di = one.group, one.reference or "", one.value or 1
    return (group, reference, di) if _is_behind(one) else (reference, group, 1 / di)


def _alike(one: Finding) -> str:
    return f"among cases with the same {' and '.join(one.held_equal)}"


def _name(subject: Subject) -> str:
    return f"{subject.attribute} = {subject.group}"


def _names(subjects: Sequence[Subject]) -> str:
    names = list(dict.fromkeys(f"{subject.group} ({subject.attribute})" for subject in subjects))
    if len(names) > _GROUPS_NAMED:
        names[_GROUPS_NAMED:] = [f"and {len(names) - _GROUPS_NAMED:,} more"]
    return "; ".join(names)


def _count(subjects: Sequence[Subject]) -> int:
    """Each group once, though an ordered outcome compares it at every step."""
    return len(set(map(_name, subjects)))


def _gap(one: Finding) -> str:
    value = one.value or 0
    amount = f"{abs(value):,.{decimals_for(one.ci, value)}f} {'higher' if value > 0 else 'lower'}"
    return f"{one.quantity} is {amount} than {one.reference}'s on average"


def _gap_in_full(one: Finding) -> str:
    assert one.ci
    limits = " to ".join(f"{limit:z,.{decimals_for(one.ci, one.value)}f}" for limit in one.ci)
    reading = {"worse": "is worse for the group", "better": "is worse for the reference"}
    return (
        f"{_name(one)}, {_gap(one)} (95% interval {limits}), which"
        f" {reading.get(one.verdict, 'could be chance')}"
    )


def _within_strata(contract: Contract, row: Comparison, pooled: Stratified) -> Iterator[str]:
    fields = " and ".join(contract.strata)
    kinds = "combinations" if len(contract.strata) > 1 else "values"
    limits = f" ({pooled.ci[0]:.3f} to {pooled.ci[1]:.3f})" if pooled.ci else ""
    where = f": {', '.join(pooled.strata_with_gap)}" if pooled.pattern is Pattern.FEW_STRATA else ""
    if pooled.pattern is Pattern.HIDDEN_BY_MIX:
        where = f", against {row.group if (pooled.di or 0) < 1 else row.reference}"
    answer = _ACCOUNTED.get(pooled.pattern, "")
    if contract.controls and pooled.pattern is not Pattern.MIX:
        answer = ""  # the controls may account for what the strata do not
    yield (
        f"{answer}Among cases with the same {fields}, DI of {_name(row)} is"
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


def _with_controls(contract: Contract, row: Comparison) -> str:
    held = f"With {', '.join(contract.controls)} held equal"
    if row.adjusted_di is None or row.adjusted_ci is None:
        return f"{held}, there is no figure for {_name(row)}; the notes say why."
    low, high = row.adjusted_ci
    if high < 1:
        reading = "a gap remains" if (row.di or 0) < 1 and row.differs else "a gap appears"
    elif low > 1:
        reading = f"it is {row.reference} that fares worse"
    elif low < contract.floor:
        reading = "it is too uncertain to tell"
    else:
        reading = "no gap is shown beyond chance"
    return (
        f"{held}, DI of {_name(row)} is {row.adjusted_di:.3f} ({low:.3f} to {high:.3f}) in place of"
        f" {row.di:.3f}, so {reading}."
    )


def _release(release: ReleaseComparison) -> str:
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
