"""A period's monitoring record, for the risk officer and the examiner."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from statistics import median
from typing import Any, TypeVar

from markupsafe import Markup

from monitor.config.durations import HOUR
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    Terms,
    facts,
    numeric,
    section,
    software,
)
from monitor.export.rendering.json import rfc3339
from monitor.export.reports import alerts
from monitor.incidents.actions import INCIDENT_ACTIONS
from monitor.incidents.events import Event
from monitor.incidents.review import ModelReview, MonthlyGap, MonthlyImpact

Monthly = TypeVar("Monthly", bound=MonthlyImpact | MonthlyGap)

_MONTHS_A_TABLE = 4
_FAILING = ("below_floor", "adverse_gap")
_VERDICTS = {
    "below_floor": ("below the floor", "bad"),
    "adverse_gap": ("adverse gap", "bad"),
    "inconclusive": ("inconclusive", "warn"),
    "too_few": ("too few", "muted"),
    "clear": ("", "accent"),
}
"""The words and the colour of each, the gravest first."""
_SCALE = (0.4, 1.3)
_CELL = Markup('<div>{figures}{bar}<b style="color:var(--{colour})">{words}</b></div>')
_NAMED = 5
_MOST_UNGROUPED = 0.1
_TERMS = {
    "DI": "a group's rate of favourable outcomes over the reference group's. At 1 they are equal.",
    "Reference": "the group that the settings name, or else each month's best-off group.",
    "Floor": "the DI under which the model's owner wants to investigate.",
    "Interval": "the range in brackets holds the true figure with 95% confidence.",
    "Below the floor": "the whole interval is under it.",
    "Inconclusive": "the floor lies inside the interval.",
    "Adverse gap": "unfavourable outcomes are rare, but far more common for this group.",
    "Judged": "the time in which fairmon had a band and enough decisions to raise an alert.",
    "Page, ticket": "a page calls the engineer on duty at once; a ticket waits for working hours.",
}


def as_json(reviews: Sequence[ModelReview], now: float) -> dict[str, Any]:
    return {"software": software(), "made": rfc3339(now), "models": list(map(_model_json, reviews))}


def _model_json(review: ModelReview) -> dict[str, Any]:
    model = review.model
    return {
        "name": review.name,
        "removed": model is None,
        "owner": model and model.owner,
        "floor": model and model.floor,
        "settings_hash": model and model.settings_hash,
        "from": rfc3339(review.span[0]),
        "to": rfc3339(review.span[1]),
        "judged_share": model and review.judged_share(*review.span),
        "unjudged": [list(map(rfc3339, span)) for span in review.unjudged] if model else [],
        "months": [
            {
                "month": month.name,
                "decisions": review.decisions[month.name],
                "judged_share": review.judged_share(month.start, month.end),
            }
            for month in review.months
        ],
        "ungrouped": review.ungrouped,
        "comparisons": review.impacts,
        "measures": review.gaps,
        "incidents": [
            alerts.alert_json(event.leader, event.record)
            | {
                "headline": alerts.headline(event.leader),
                "alerts": [alerts.alert_json(alert) for alert in event.alerts],
                "seconds_to_response": _to_response(event),
                "seconds_to_decision": _to_decision(event),
            }
            for event in review.events
        ],
        "changes": list(map(alerts.change_json, review.changes)),
        "versions": [
            seen._asdict() | {"first": rfc3339(seen.first), "last": rfc3339(seen.last)}
            for seen in review.versions
        ],
    }


def _raised(event: Event) -> float:
    return event.leader.noticed or event.start


def _to_response(event: Event) -> float | None:
    """From when it was raised until a person first wrote in its record."""
    times = [entry.time for entry in event.record if entry.action in INCIDENT_ACTIONS]
    return max(times[0] - _raised(event), 0) if times else None


def _to_decision(event: Event) -> float | None:
    return max(event.closing.time - _raised(event), 0) if event.closing else None


def document(
    reviews: Sequence[ModelReview], period: Period, now: float, drawn: bool, whole: bool
) -> Document:
    """Unless it is to be `whole`, only its summary."""
    ordered = sorted(reviews, key=lambda review: (not _failing(review), not review.events))
    until = f"{period.end}, which is left out" if period.end else "now"
    parts: list[Part] = [
        Paragraph(f"From {period.start} to {until}. Made on {numbers.moment(now)}.", "muted"),
        *_answers(ordered),
        Terms(_TERMS),
        Table(
            [
                "Model",
                *numeric("Decisions", "Time judged"),
                "Lowest DI of a month",
                "Against the floor",
                *numeric("Incidents"),
            ],
            list(map(_summary_row, ordered)),
        ),
    ]
    for review in ordered if whole else ():
        parts += _model_parts(review, drawn)
    return Document("Monitoring record", parts)


def _failing(review: ModelReview) -> list[str]:
    failing = (impact for impact in review.impacts if impact.verdict in _FAILING)
    return list(dict.fromkeys(f"{impact.attribute} = {impact.group}" for impact in failing))


def _listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + rest


def _answers(reviews: Sequence[ModelReview]) -> Iterator[Paragraph]:
    failing = [f"{group} in {review.name}" for review in reviews for group in _failing(review)]
    verdicts = Counter(impact.verdict for review in reviews for impact in review.impacts)
    doubtful = verdicts["inconclusive"] + verdicts["too_few"]
    compared = verdicts.total() - verdicts["reference"]
    doubts = (
        f"Of {compared:,} monthly figures, {doubtful:,} could not be settled: the group was"
        " too small, or too near the floor."
    )
    if failing:
        lead = f"{numbers.plural(len(failing), 'group')} below the floor in at least one month:"
        if verdicts["adverse_gap"]:
            lead = lead.replace("floor", "floor, or with an adverse gap,")
        yield Paragraph(f"{_listed(failing)}. {doubts if doubtful else ''}", "bad", lead)
    elif not compared:
        yield Paragraph("The period has no decisions that give a DI.", "warn", "Cannot tell.")
    elif doubtful:
        yield Paragraph(doubts, "warn", "No group was shown to be below the floor.")
    else:
        yield Paragraph("", "good", "Every group that had decisions was clear of the floor.")
    ungrouped = [
        f"{name} in {review.name} ({n / sum(review.decisions.values()):.0%})"
        for review in reviews
        for name, n in review.ungrouped.items()
        if n > _MOST_UNGROUPED * sum(review.decisions.values())
    ]
    if ungrouped:
        lead = "Many decisions have no known group, and are in no DI:"
        yield Paragraph(f"{_listed(ungrouped)}.", "warn", lead)
    yield _incidents_answer([event for review in reviews for event in review.events])
    shares = sorted((each.judged_share(*each.span), each.name) for each in reviews if each.model)
    partly = [f"{name} ({share:.0%})" for share, name in shares if share < 0.99]
    if partly:
        lead = f"{numbers.plural(len(partly), 'model')} went unjudged at times."
        yield Paragraph(
            f"No alert could be raised then. The time judged: {_listed(partly)}.", "warn", lead
        )
    elif shares:
        yield Paragraph("", "good", "Every model was judged for at least 99% of the time.")


def _incidents_answer(events: Sequence[Event]) -> Paragraph:
    if not events:
        return Paragraph("", "note", "No incident was raised.")
    pages = sum(event.severity == "page" and not event.planned for event in events)
    endings = Counter(
        "still firing" if event.end is None else alerts.ending(event).lower() for event in events
    )
    told = "Of these: " + "; ".join(f"{n} {ending}" for ending, n in endings.most_common()) + "."
    responses = [seconds for seconds in map(_to_response, events) if seconds is not None]
    if responses:
        told += f" The first response took {numbers.length(median(responses))} at the median."
    unanswered = sum(_to_response(event) is None and not event.planned for event in events)
    if unanswered:
        told += f" Nobody has written in the record of {unanswered}."
    lead = f"{numbers.plural(len(events), 'incident')} raised, {pages} as pages."
    return Paragraph(told, "warn" if unanswered or endings["still firing"] else "note", lead)


def _summary_row(review: ModelReview) -> list[Cell]:
    incidents = numbers.count(len(review.events))
    if review.model is None:
        return [review.name, "-", "-", "-", Badge("removed"), incidents]
    judged = [each for each in review.impacts if each.di is not None and each.verdict != "too_few"]
    lowest = min(judged, key=lambda impact: impact.di or 0, default=None)
    verdicts = {impact.verdict for impact in review.impacts}
    gravest = next((verdict for verdict in _VERDICTS if verdict in verdicts), None)
    badge = Badge(*_VERDICTS[gravest]) if gravest else Badge("cannot tell", "warn")
    if gravest == "too_few" and judged:
        badge = Badge("clear where judged")
    return [
        review.name,
        numbers.count(sum(review.decisions.values())),
        numbers.percent(review.judged_share(*review.span)),
        f"{lowest.di:.2f}: {lowest.group}, {_month_name(lowest.month)}" if lowest else "-",
        Badge("clear", "good") if gravest == "clear" else badge,
        incidents,
    ]


def _model_parts(review: ModelReview, drawn: bool) -> Iterator[Part]:
    model = review.model
    yield Heading(review.name)
    if model is None:
        yield Paragraph("It is no longer in the settings. Its incidents and its record stay.")
    else:
        yield _facts(review, model)
        yield from _impact_tables(review, model, drawn)
        for measure in model.measures:
            gaps = [gap for gap in review.gaps if gap.field == measure.field]
            yield Heading(f"The gap in {measure.field} by month", 3)
            yield from _monthly_tables(review, gaps, _gap_cell)
            told = f"The group's mean minus the reference's; {measure.better} is better."
            yield Paragraph(told if gaps else "No group had enough decisions.", "muted")
    yield Heading("Incidents", 3)
    headings = ["What happened", "Raised", "Lasted", "First response", "Decided"]
    rows = list(map(_incident_row, review.events))
    yield Table(headings, rows) if rows else Paragraph("None was raised.", "muted")
    record = [
        [
            numbers.moment(entry.time),
            entry.by,
            f"{alerts.ACTIONS[entry.action]}: incident {event.leader.id}",
            entry.text,
        ]
        for event in review.events
        for entry in event.record
    ]
    yield from section("What was recorded of them", ["When", "Who", "What", "Why"], record)
    yield Heading("What changed", 3)
    changes = _change_rows(review)
    yield (
        Table(["When", "Who", "What", "Why"], changes)
        if changes
        else Paragraph("No change is recorded.", "muted")
    )


def _facts(review: ModelReview, model: Model) -> Table:
    total = sum(review.decisions.values())
    longest = sorted(review.unjudged, key=lambda span: span[0] - span[1])
    stretches = [
        " to ".join(map(numbers.moment, span)) for span in longest if span[1] - span[0] >= HOUR
    ]
    by_month = [
        f"{_month_name(month.name)} {review.judged_share(month.start, month.end):.0%}"
        for month in review.months
    ]
    ungrouped = [f"{name} {n / total:.1%}" for name, n in review.ungrouped.items() if n and total]
    estimated = [grouping.name for grouping in model.groupings if grouping.estimated]
    return facts(
        {
            "Owner": model.owner,
            "Decisions": numbers.count(total),
            "Favourable": _favorable(model),
            "Versions": _listed([seen.version for seen in review.versions]),
            "Without a known group": ", ".join(ungrouped),
            "Groups given as probabilities": ", ".join(estimated),
            "Time judged": f"{review.judged_share(*review.span):.1%} ({', '.join(by_month)})",
            "Not judged, for an hour or more": _listed(stretches),
            "Settings": f"Floor {model.floor}; zone {model.timezone}; hash {model.settings_hash}",
        }
    )


def _favorable(model: Model) -> str | None:
    outcome = model.outcome
    if outcome is None:
        return None
    if outcome.threshold is not None:
        return f"{outcome.field} is {outcome.favorable_if.replace('_', ' ')} {outcome.threshold:g}"
    values = " or ".join(outcome.favorable)
    return f"{outcome.field} is {values}" if values else f"counted in {outcome.field}"


def _impact_tables(review: ModelReview, model: Model, drawn: bool) -> Iterator[Part]:
    def cell(impact: MonthlyImpact) -> Cell:
        if impact.verdict == "reference":
            return "reference"
        if impact.di is None or impact.ci is None:
            return f"too few ({impact.n:,.0f})" if impact.reference else "no reference"
        figures = f"{impact.di:.2f} ({numbers.interval(impact.ci, 2)})"
        words, colour = _VERDICTS[impact.verdict]
        if not drawn:
            return Badge(f"{figures} {words}".strip(), colour)
        bar = _bar(impact.di, impact.ci, model.floor, colour)
        return _CELL.format(figures=figures, bar=bar, colour=colour, words=words)

    def gravity(impact: MonthlyImpact) -> tuple[bool, bool, float]:
        di = math.inf if impact.di is None else impact.di
        return impact.verdict not in _FAILING, impact.verdict == "too_few", di

    if not review.impacts:
        return
    yield Heading("DI by month, the worst off first", 3)
    key = "Each group is compared with its attribute's reference of that month."
    if drawn:
        key += (
            f" A bar is the interval, on a scale from {_SCALE[0]} to {_SCALE[1]}, and the upright"
            f" line is the floor, {model.floor}."
        )
    yield Paragraph(key, "muted")
    yield from _monthly_tables(review, sorted(review.impacts, key=gravity), cell)


def _bar(di: float, ci: tuple[float, float], floor: float, colour: str) -> Markup:
    low, high, point, limit = (
        round(4 + 112 * min(max((value - _SCALE[0]) / (_SCALE[1] - _SCALE[0]), 0), 1))
        for value in (*ci, di, floor)
    )
    return Markup(
        f'<svg class="interval {colour}" viewBox="0 0 120 12" aria-hidden="true">'
        f'<path class="axis" d="M4 6h112"/><path class="floor" d="M{limit} 0v12"/>'
        f'<path d="M{low} 6H{high}"/><circle cx="{point}" cy="6" r="3"/></svg>'
    )


def _gap_cell(gap: MonthlyGap) -> Cell:
    if gap.ci is None:
        return f"too few ({gap.n:,.0f})"
    digits = min(max(1 - math.floor(math.log10(gap.ci[1] - gap.ci[0] or 1)), 0), 6)
    told = f"{gap.difference:+z,.{digits}f} ({numbers.interval(gap.ci, digits)})"
    told += f" against {gap.reference}"
    return f"{told}, without {numbers.plural(gap.absurd, 'absurd value')}" if gap.absurd else told


def _monthly_tables(
    review: ModelReview, figures: Sequence[Monthly], cell: Callable[[Monthly], Cell]
) -> list[Table]:
    """A row for each group, in as many tables as fit the months on paper."""
    cells: dict[str, dict[str, Cell]] = {}
    names: list[str] = [month.name for month in review.months]
    for figure in figures:
        cells.setdefault(f"{figure.attribute} = {figure.group}", {})[figure.month] = cell(figure)
    tables = []
    for first in range(0, len(names) if cells else 0, _MONTHS_A_TABLE):
        shown = names[first : first + _MONTHS_A_TABLE]
        rows = _rows(cells, shown)
        tables.append(Table(["Group", *map(_month_name, shown)], rows))
    return tables


def _rows(cells: dict[str, dict[str, Cell]], months: Sequence[str]) -> list[list[Cell]]:
    return [[group, *(row.get(month, "none") for month in months)] for group, row in cells.items()]


def _month_name(month: str) -> str:
    return f"{date.fromisoformat(f'{month}-01'):%b %Y}"


def _incident_row(event: Event) -> list[Cell]:
    response, decision = _to_response(event), _to_decision(event)
    decided = f"{alerts.outcome(event)}; not closed"
    if event.closing:
        decided = f"{alerts.outcome(event)} after {numbers.length(decision)}"
    lasted = "still firing" if event.end is None else numbers.length(event.end - event.start)
    if event.end is not None and event.end < _raised(event):
        lasted += f" from {numbers.moment(event.start)}; found once it was over"
    return [
        f"{alerts.headline(event.leader)}. {alerts.finding(event.leader.evidence)}."
        f" Incident {event.leader.id}, of {numbers.plural(len(event.alerts), 'alert')}.",
        f"{alerts.severity_badge(event).text}, {numbers.moment(_raised(event))}",
        lasted,
        "none" if response is None else f"after {numbers.length(response)}",
        decided,
    ]


def _change_rows(review: ModelReview) -> list[list[Cell]]:
    changes = [
        (
            entry.time,
            entry.by,
            f"{alerts.ACTIONS[entry.action]} {alerts.period_of(entry)}",
            entry.text,
        )
        for entry in review.changes
    ]
    changes += [
        (
            seen.first,
            "-",
            f"Version {seen.version} went live",
            f"It made {seen.n:,.0f} decisions, the last at {numbers.moment(seen.last)}.",
        )
        for seen in review.versions[1:]
    ]
    return [[numbers.moment(time), *cells] for time, *cells in sorted(changes)]
