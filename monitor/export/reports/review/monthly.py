"""The monitoring record's tables of groups by months."""

import math
from collections.abc import Iterable, Iterator
from datetime import date

from markupsafe import Markup

from monitor.config.model import Model
from monitor.export.rendering import numbers
from monitor.export.rendering.document import Badge, Cell, Heading, Paragraph, Part, Table
from monitor.incidents.monthly import MonthlyGap, MonthlyImpact
from monitor.incidents.review import ModelReview

VERDICTS = {
    "below_floor": Badge("below the floor", "bad"),
    "adverse_gap": Badge("adverse gap", "bad"),
    "inconclusive": Badge("inconclusive", "warn"),
    "too_few": Badge("too few", "muted"),
    "clear": Badge("", "accent"),
}
"""The words and the colour of each, the gravest first."""

_MONTHS_A_TABLE = 4
"""More do not fit on paper."""
_LOWEST_DRAWN, _HIGHEST_DRAWN = 0.4, 1.3
_DRAWN_CELL = Markup(
    '<div>{figures}<svg class="interval {tone}" viewBox="0 0 120 12" aria-hidden="true">'
    '<path class="axis" d="M4 6h112"/><path class="floor" d="M{floor} 0v12"/>'
    '<path d="M{low} 6H{high}"/><circle cx="{di}" cy="6" r="3"/></svg>'
    '<b style="color:var(--{tone})">{words}</b></div>'
)


def month_name(month: str) -> str:
    return f"{date.fromisoformat(f'{month}-01'):%b %Y}"


def impact_parts(review: ModelReview, model: Model, drawn: bool) -> Iterator[Part]:
    if not review.impacts:
        return
    yield Heading("DI by month, the worst off first", 3)
    key = "Each group is compared with its attribute's reference of that month."
    if drawn:
        key += (
            f" A bar is the interval, on a scale from {_LOWEST_DRAWN} to {_HIGHEST_DRAWN}, and the"
            f" upright line is the floor, {model.floor}."
        )
    yield Paragraph(key, "muted")
    impacts = sorted(review.impacts, key=_gravity)
    yield from _tables(review, ((each, _impact_cell(each, model.floor, drawn)) for each in impacts))


def gap_parts(review: ModelReview, model: Model) -> Iterator[Part]:
    for measure in model.measures:
        gaps = [gap for gap in review.gaps if gap.field == measure.field]
        yield Heading(f"The gap in {measure.field} by month", 3)
        yield from _tables(review, ((gap, _gap_cell(gap)) for gap in gaps))
        told = f"The group's mean minus the reference's; {measure.better} is better."
        yield Paragraph(told if gaps else "No group had enough decisions.", "muted")


def _gravity(impact: MonthlyImpact) -> tuple[bool, bool, float]:
    di = math.inf if impact.di is None else impact.di
    return not impact.is_failing, impact.verdict == "too_few", di


def _impact_cell(impact: MonthlyImpact, floor: float, drawn: bool) -> Cell:
    if impact.verdict == "reference":
        return "reference"
    if impact.di is None or impact.ci is None:
        return f"too few ({impact.n:,.0f})" if impact.reference else "no reference"
    figures = f"{impact.di:.2f} ({numbers.interval(impact.ci, 2)})"
    verdict = VERDICTS[impact.verdict]
    if not drawn:
        return Badge(f"{figures} {verdict.text}".strip(), verdict.tone)
    return _DRAWN_CELL.format(
        figures=figures,
        words=verdict.text,
        tone=verdict.tone,
        di=_on_bar(impact.di),
        low=_on_bar(impact.ci[0]),
        high=_on_bar(impact.ci[1]),
        floor=_on_bar(floor),
    )


def _on_bar(di: float) -> int:
    share = (di - _LOWEST_DRAWN) / (_HIGHEST_DRAWN - _LOWEST_DRAWN)
    return round(4 + 112 * min(max(share, 0), 1))


def _gap_cell(gap: MonthlyGap) -> Cell:
    if gap.ci is None:
        return f"too few ({gap.n:,.0f})"
    width = gap.ci[1] - gap.ci[0] or 1
    digits = min(max(1 - math.floor(math.log10(width)), 0), 6)  # two of the interval's width
    told = f"{gap.difference:+z,.{digits}f} ({numbers.interval(gap.ci, digits)})"
    told += f" against {gap.reference}"
    return f"{told}, without {numbers.plural(gap.absurd, 'absurd value')}" if gap.absurd else told


def _tables(
    review: ModelReview, cells: Iterable[tuple[MonthlyImpact | MonthlyGap, Cell]]
) -> Iterator[Table]:
    """A row for each group, in the order in which they first come."""
    by_group: dict[str, dict[str, Cell]] = {}
    for figure, cell in cells:
        by_group.setdefault(f"{figure.attribute} = {figure.group}", {})[figure.month] = cell
    if not by_group:
        return
    for first in range(0, len(review.months), _MONTHS_A_TABLE):
        months = [month.name for month in review.months[first : first + _MONTHS_A_TABLE]]
        rows = [
            [group, *(by_month.get(month, "none") for month in months)]
            for group, by_month in by_group.items()
        ]
        yield Table(["Group", *map(month_name, months)], rows)
