"""The report's first sentences, which say the gravest findings in plain words."""

from collections.abc import Iterator, Sequence

from monitor.auditing.analyses.comparisons import Comparison, Subject
from monitor.auditing.analyses.measures import decimals_for
from monitor.auditing.analyses.versions import ReleaseComparison
from monitor.auditing.contract import Contract
from monitor.auditing.findings import UNSETTLED, Basis, Finding
from monitor.signals.report import DI
from monitor.stats.releases import TOLERANCE, ReleaseVerdict

_GROUPS_NAMED = 4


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
