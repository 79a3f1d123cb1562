"""The tables that carry a verdict: DI, its steps and adjustment, measures, releases and changes."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from monitor.auditing.analyses.changes import Change
from monitor.auditing.analyses.comparisons import Comparison, FloorVerdict, worst_first
from monitor.auditing.analyses.controls import CAVEAT, Adjustment
from monitor.auditing.analyses.measures import GapVerdict, MeasureComparison
from monitor.auditing.analyses.versions import ReleaseComparison, VersionComparison
from monitor.auditing.answers import outcome_words
from monitor.auditing.contract import Contract
from monitor.export.rendering.charts import Colour, Estimate, Mark, Symbol, forest
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Charts,
    Heading,
    Paragraph,
    Part,
    Table,
    Terms,
    numeric,
)
from monitor.export.rendering.numbers import (
    count,
    figure,
    interval,
    moment,
    p_value,
    percent,
    ratio,
)
from monitor.export.reports.alerts import quantity_name
from monitor.stats.releases import TOLERANCE

TONES: dict[str, Colour] = {
    "below_floor": "bad", "adverse_gap": "bad", "worse": "bad", "inconclusive": "warn",
    "better": "accent", "clear": "good", "no_worse": "good", "none_shown": "good",
}  # fmt: skip
"""By verdict. Those that are not here mean that the group was not judged."""
_WORDS = {
    "below_floor": "below the floor",
    "adverse_gap": "more often harmed",
    "inconclusive": "cannot tell yet",
    "clear": "clear of the floor",
    "none_shown": "no gap shown",
}
_VERDICTS = {
    FloorVerdict.BELOW_FLOOR: "the whole interval is under the floor.",
    FloorVerdict.ADVERSE_GAP: "DI does not show it, but the group gets a rare harm more often.",
    FloorVerdict.INCONCLUSIVE: "the interval reaches to both sides of the floor.",
    FloorVerdict.CLEAR: "the interval lies above the floor. A smaller gap may still be real.",
    FloorVerdict.TOO_FEW: "the group or the reference has too few decisions for a verdict.",
    FloorVerdict.UNDEFINED: "there is nothing to divide, or nothing to divide by.",
    FloorVerdict.NOT_A_GROUP: "these decisions are counted and shown, but not judged.",
}
_P = "how often chance alone would give so large a difference. Under 0.05 is beyond chance."


def comparisons(rows: Sequence[Comparison], contract: Contract, drawn: bool) -> Iterator[Part]:
    rows = worst_first(rows, contract.min_sample)
    if drawn and any(row.ci for row in rows):
        yield _di_chart(rows, contract.floor)
    first = rows[0]
    sizes = count(first.reference_n), count(first.reference_favorable)
    reference = [first.reference or "-", *sizes, percent(first.reference_rate)]
    cells: list[list[Cell]] = [[*reference, "", "", "", "reference", ""]]
    cells += [
        [
            row.group,
            count(row.n),
            count(row.favorable),
            percent(row.rate),
            ratio(row.di, 4),
            interval(row.ci),
            p_value(row.p_adjusted),
            _badge(row.verdict),
            _advice(row),
        ]
        for row in rows
    ]
    figures = numeric("Decisions", "Favourable", "Rate", "DI", "95% interval", "p")
    yield Table(["Group", *figures, "Verdict", "Note"], cells)
    shown = dict.fromkeys(row.verdict for row in rows)
    terms = {_words(verdict).capitalize(): _VERDICTS[verdict] for verdict in shown} | {"p": _P}
    if any(row.unknown_range for row in rows):
        terms["With the unknowns"] = (
            "the lowest and highest DI, whoever those of unknown group are."
        )
    yield Terms(terms)
    hidden = [row for row in rows if row.adverse and row.verdict != FloorVerdict.BELOW_FLOOR]
    yield from _adverse(hidden)


def other_steps(rows: Sequence[Comparison], contract: Contract, drawn: bool) -> Iterator[Part]:
    for step in contract.order[1:]:
        at_step = [row for row in rows if row.step == step]
        if at_step and step != contract.step:
            reached = outcome_words(contract, at_step[0])
            yield Heading(f"With {reached} as favourable, against {at_step[0].reference}", 3)
            yield from comparisons(at_step, contract, drawn)


def adjusted(
    rows: Sequence[Comparison], adjustment: Adjustment | None, contract: Contract
) -> Iterator[Part]:
    if adjustment is None:
        return
    cells = [
        [
            row.group,
            ratio(row.di),
            interval(row.ci),
            ratio(row.adjusted_di),
            interval(row.adjusted_ci),
            percent(adjustment.overlap.get(row.group), 0),
        ]
        for row in worst_first(rows, contract.min_sample)
        if row.verdict is not FloorVerdict.NOT_A_GROUP
    ]
    yield Heading(f"With {', '.join(contract.controls)} held equal", 3)
    figures = numeric("Raw DI", "95% interval", "Adjusted DI", "95% interval", "Overlap")
    yield Table(["Group", *figures], cells)
    yield Terms(
        {
            "Adjusted DI": "the group's rate, over the rate that the same people would have in the"
            f" reference group, by logistic regression. {CAVEAT}",
            "Overlap": "the share of the group whose controls lie within the reference's range.",
        }
    )


def measure(rows: Sequence[MeasureComparison], contract: Contract, drawn: bool) -> Iterator[Part]:
    if not rows:
        yield Paragraph("There is no second group to compare.", "warn")
        return
    rows = sorted(rows, key=lambda gap: (not gap.judged, -gap.harm))
    first, decimals = rows[0], max(gap.decimals for gap in rows)
    amount, amounts = partial(ratio, digits=decimals), partial(interval, digits=decimals)
    if drawn and any(gap.ci for gap in rows):
        yield _measure_chart(rows, decimals)
    figures = ["Decisions", "Mean", "Gap", "95% interval", "In spreads"]
    if contract.controls:
        figures += ["Adjusted gap", "95% interval"]
    reference = [first.reference or "-", count(first.reference_n), amount(first.reference_mean)]
    cells: list[list[Cell]] = [[*reference, *[""] * (len(figures) - 2), "reference"]]
    for gap in rows:
        spreads = ratio(gap.smd, 2) + (f" ({interval(gap.smd_ci, 2)})" if gap.smd_ci else "")
        shown = [count(gap.n), amount(gap.mean), amount(gap.difference), amounts(gap.ci), spreads]
        if contract.controls:
            shown += [amount(gap.adjusted_difference), amounts(gap.adjusted_ci)]
        cells.append([gap.group, *shown, _badge(gap.verdict)])
    yield Table(["Group", *numeric(*figures), "Verdict"], cells)
    terms = {
        "Gap": f"the group's mean minus the reference's, in the units of {first.field}."
        f" {first.better.capitalize()} is better for the person.",
        "95% interval": "the range in which the true gap very probably lies.",
        "In spreads": "the gap over the standard deviation between people, also called the"
        " standardized mean difference. 0.2 is usually called small, and 0.8 large.",
    }
    if contract.controls:
        terms["Adjusted gap"] = f"with {', '.join(contract.controls)} held equal, by least squares."
    yield Terms(terms)
    if contract.controls and not contract.favorable:
        yield Paragraph(CAVEAT, "muted")


def release(compared: ReleaseComparison, drawn: bool) -> Iterator[Part]:
    old, new = compared.old, compared.new
    yield Heading(f"Version {new} against version {old}")
    period = "The data has no times, so the versions are taken to have run side by side."
    if compared.start and compared.end:
        first, last = moment(compared.start.timestamp()), moment(compared.end.timestamp())
        period = f"They share the hours from {first} to {last}, and are compared in those alone."
    elif not compared.new_n:
        period = "They share no period."
    sizes = f"{count(compared.old_n)} decisions are by {old}, and {count(compared.new_n)} by {new}."
    yield Paragraph(f"{period} {sizes}", "muted")
    if not compared.groups:
        return
    if compared.absent:
        yield Paragraph(
            f"Not compared, for lack of decisions: {', '.join(compared.absent)}.", "muted"
        )
    rows = sorted(compared.groups, key=lambda gap: (gap.ratio is None, gap.ratio))
    names = [f"{gap.attribute} = {gap.group}" for gap in rows]
    if drawn and any(gap.ci for gap in rows):
        yield _release_chart(names, rows)
    for place, quantity in enumerate(rows[0].quantities):
        if len(rows[0].quantities) > 1 or quantity.is_measure:
            yield Heading(f"In {quantity_name(quantity.quantity, quantity.is_measure)}", 3)
        cells: list[list[Cell]] = [
            [
                name,
                gap.reference or "all others",
                *map(figure if found.is_measure else ratio, (found.old, found.new, found.change)),
                interval(found.ci),
                _badge(found.verdict),
                f"about {found.needed:,} more of its decisions needed" if found.needed else "",
            ]
            for name, gap in zip(names, rows, strict=True)
            for found in [gap.quantities[place]]
        ]
        figures = numeric("Old DI", "New DI", "New over old", "Interval")
        if quantity.is_measure:
            figures = numeric("Old gap", "New gap", "New minus old", "Interval")
        yield Table(["Group", "Against", *figures, "Verdict", "Note"], cells)
    if missing := rows[0].not_counted:
        yield Paragraph(
            f"Not judged, since these counts are too old: {', '.join(missing)}.", "muted"
        )
    yield Terms(
        {
            "Interval": "holds however often this is looked at while the release runs.",
            "Worse": "the group is worse off under the new version, beyond chance.",
            "No worse": f"a loss of {TOLERANCE:.0%} of its DI is ruled out, or of less where"
            f" unfavourable decisions are rare. For a measure it is {TOLERANCE} standard"
            " deviations.",
        }
    )


def changes(rows: Sequence[Change], other: str) -> Iterator[Part]:
    cells: list[list[Cell]] = []
    for change in rows:
        verdict = Badge("cannot tell", "warn")
        if change.differs:
            lower = (change.di or 0) < (change.other_di or 0)
            verdict = Badge("lower here", "bad") if lower else Badge("higher here", "warn")
        elif change.p_adjusted is not None:
            verdict = Badge("none shown")
        here = ratio(change.di), count(change.n)
        there = ratio(change.other_di), count(change.other_n)
        name = f"{change.attribute} = {change.group}"
        cells.append([name, *here, *there, p_value(change.p_adjusted), verdict])
    yield Heading(f"Beside {other}")
    figures = numeric("DI here", "Decisions here", "DI there", "Decisions there", "p")
    yield Table(["Group", *figures, "Change"], cells)
    yield Terms({"Here": "the audited data.", "There": f"{other}.", "p": _P})


def _di_chart(rows: Sequence[Comparison], floor: float) -> Charts:
    estimates = [
        Estimate(row.group, row.di, row.ci, _colour(row.verdict), ratio(row.di, 2)) for row in rows
    ]
    marks = [
        Mark(floor, f"The floor, {floor:g}", "warn", dashed=True),
        Mark(1, f"The same rate as {rows[0].reference}"),
    ]
    chart = forest(estimates, marks, _key([row.verdict for row in rows]), (0, math.inf))
    return Charts([("Each group's DI (dot) and its 95% interval (line). Left is worse.", chart)])


def _measure_chart(rows: Sequence[MeasureComparison], decimals: int) -> Charts:
    estimates = []
    for gap in rows:
        shown = ratio(gap.difference, decimals)
        estimates.append(Estimate(gap.group, gap.difference, gap.ci, _colour(gap.verdict), shown))
    marks = [Mark(0, f"The same mean as {rows[0].reference}")]
    side = "Right" if rows[0].better == "lower" else "Left"
    caption = f"The gap in mean {rows[0].field} (dot) and its 95% interval (line). {side} is worse."
    return Charts([(caption, forest(estimates, marks, _key([gap.verdict for gap in rows])))])


def _release_chart(names: Sequence[str], rows: Sequence[VersionComparison]) -> Charts:
    estimates = [
        Estimate(name, gap.ratio, gap.ci, _colour(gap.quantities[0].verdict), ratio(gap.ratio, 2))
        for name, gap in zip(names, rows, strict=True)
    ]
    key = _key([gap.quantities[0].verdict for gap in rows])
    chart = forest(estimates, [Mark(1, "No change")], key, (0, math.inf))
    return Charts([("New DI over old DI (dot), and its interval (line). Left is worse.", chart)])


def _adverse(rows: Sequence[Comparison]) -> Iterator[Part]:
    if not rows:
        return
    cells = [
        [
            row.group,
            percent(1 - (row.rate or 0), 2),
            percent(1 - (row.reference_rate or 0), 2),
            ratio(row.adverse_ratio, 2),
            interval(row.adverse_ci, 2),
        ]
        for row in rows
    ]
    yield Heading("Unfavourable decisions", 3)
    figures = numeric("Its rate", "The reference's", "Times as often", "95% interval")
    yield Table(["Group", *figures], cells)
    yield Paragraph(
        "Where nearly everyone gets a favourable decision, DI stays near 1 however unequal the"
        " unfavourable ones are. So these are compared too.",
        "muted",
    )


def _advice(row: Comparison) -> str:
    notes = [row.advice] if row.advice else []
    if row.adverse and row.verdict is FloorVerdict.INCONCLUSIVE:
        notes.append(_words(FloorVerdict.ADVERSE_GAP))
    if row.more_needed:
        notes.append(f"{'about ' if row.judged else ''}{row.more_needed:,} more needed")
    if row.unknown_range:
        notes.append(f"with the unknowns, {interval(row.unknown_range, 2)}")
    if row.unmixed_di is not None:
        notes.append(f"{ratio(row.unmixed_di)} with the probabilities unmixed")
    return "; ".join(notes)


def _words(verdict: str) -> str:
    return _WORDS.get(verdict, verdict.replace("_", " "))


def _colour(verdict: str) -> Colour:
    return TONES.get(verdict, "muted")


def _badge(verdict: str) -> Badge:
    unjudged = "" if verdict == GapVerdict.NOT_A_GROUP else "warn"
    return Badge(_words(verdict), TONES.get(verdict, unjudged))


def _key(verdicts: Sequence[str]) -> list[Symbol]:
    meanings: dict[Colour, list[str]] = {}
    for verdict in dict.fromkeys(verdicts):
        meanings.setdefault(_colour(verdict), []).append(_words(verdict))
    return [
        Symbol("dot", colour, ", or ".join(words).capitalize())
        for colour, words in meanings.items()
    ]
