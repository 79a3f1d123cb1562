"""The monitoring record as a document: its answers, a row for each model, and then each model."""

from collections import Counter
from collections.abc import Sequence
from statistics import median

from monitor.config.periods import Period
from monitor.export.rendering import numbers
from monitor.export.rendering.document import (
    Badge,
    Cell,
    Document,
    Paragraph,
    Part,
    Table,
    Terms,
    numeric,
)
from monitor.export.reports.alerts import ending, first_few
from monitor.export.reports.review.models import model_parts
from monitor.export.reports.review.monthly import VERDICTS, month_name
from monitor.incidents.incident import Incident
from monitor.incidents.review import ModelReview

_MOST_UNGROUPED = 0.1
_LEAST_JUDGED = 0.99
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
_HEADINGS = [
    "Model",
    *numeric("Decisions", "Time judged"),
    "Lowest DI of a month",
    "Against the floor",
    *numeric("Incidents"),
]


def document(
    reviews: Sequence[ModelReview], period: Period, now: float, drawn: bool, whole: bool
) -> Document:
    """Unless it is to be `whole`, it ends after the summary."""
    ordered = sorted(
        reviews, key=lambda review: (not _failing_groups(review), not review.incidents)
    )
    until = f"{period.end}, which is left out" if period.end else "now"
    parts: list[Part] = [
        Paragraph(f"From {period.start} to {until}. Made on {numbers.moment(now)}.", "muted"),
        _floor_answer(ordered),
        *_ungrouped_answer(ordered),
        _incidents_answer([incident for review in ordered for incident in review.incidents]),
        *_judged_answer(ordered),
        Terms(_TERMS),
        Table(_HEADINGS, [_row(review) for review in ordered]),
    ]
    if whole:
        parts += [part for review in ordered for part in model_parts(review, drawn)]
    return Document("Monitoring record", parts)


def _failing_groups(review: ModelReview) -> list[str]:
    failing = (impact for impact in review.impacts if impact.is_failing)
    return list(dict.fromkeys(f"{impact.attribute} = {impact.group}" for impact in failing))


def _floor_answer(reviews: Sequence[ModelReview]) -> Paragraph:
    failing = [f"{group} in {each.name}" for each in reviews for group in _failing_groups(each)]
    verdicts = Counter(impact.verdict for review in reviews for impact in review.impacts)
    compared = verdicts.total() - verdicts["reference"]
    unsettled = verdicts["inconclusive"] + verdicts["too_few"]
    doubts = []
    if unsettled:
        doubts.append(
            f"Of {compared:,} monthly figures, {unsettled:,} could not be settled: the group was"
            " too small, or too near the floor."
        )
    without_di = [review.name for review in reviews if _lacks_di(review)]
    if without_di:
        doubts.append(f"No DI could be worked out for {first_few(without_di)}.")
    if failing:
        how = "floor, or with an adverse gap," if verdicts["adverse_gap"] else "floor"
        lead = f"{numbers.plural(len(failing), 'group')} below the {how} in at least one month:"
        return Paragraph(" ".join([f"{first_few(failing)}.", *doubts]), "bad", lead)
    if not compared:
        return Paragraph("The period has no decisions that give a DI.", "warn", "Cannot tell.")
    if doubts:
        return Paragraph(" ".join(doubts), "warn", "No group was shown to be below the floor.")
    return Paragraph("", "good", "Every group that had decisions was clear of the floor.")


def _lacks_di(review: ModelReview) -> bool:
    """Whether a model that has an outcome gave no group to compare in any month."""
    has_outcome = review.model is not None and review.model.outcome is not None
    return has_outcome and all(impact.verdict == "reference" for impact in review.impacts)


def _ungrouped_answer(reviews: Sequence[ModelReview]) -> list[Paragraph]:
    ungrouped = [
        f"{attribute} in {review.name} ({n / review.total_decisions:.0%})"
        for review in reviews
        for attribute, n in review.ungrouped.items()
        if n > _MOST_UNGROUPED * review.total_decisions
    ]
    lead = "Many decisions have no known group, and are in no DI:"
    return [Paragraph(f"{first_few(ungrouped)}.", "warn", lead)] if ungrouped else []


def _incidents_answer(incidents: Sequence[Incident]) -> Paragraph:
    if not incidents:
        return Paragraph("", "note", "No incident was raised.")
    pages = sum(incident.severity == "page" and not incident.planned for incident in incidents)
    lead = f"{numbers.plural(len(incidents), 'incident')} raised, of which {pages} paged."
    endings = Counter(
        "still firing" if incident.end is None else ending(incident).lower()
        for incident in incidents
    )
    told = "; ".join(f"{n} {how}" for how, n in endings.most_common()) + "."
    waits = [incident.seconds_to_response for incident in incidents]
    responses = [seconds for seconds in waits if seconds is not None]
    if responses:
        told += f" The first response took {numbers.length(median(responses))} at the median."
    unanswered = sum(
        incident.seconds_to_response is None and not incident.planned for incident in incidents
    )
    if unanswered:
        told += f" Nobody has responded to {unanswered}."
    return Paragraph(told, "warn" if unanswered or endings["still firing"] else "note", lead)


def _judged_answer(reviews: Sequence[ModelReview]) -> list[Paragraph]:
    shares = sorted((each.judged_share(*each.span), each.name) for each in reviews if each.model)
    partly = [f"{name} ({share:.0%})" for share, name in shares if share < _LEAST_JUDGED]
    if partly:
        lead = f"{numbers.plural(len(partly), 'model')} went unjudged at times."
        told = f"No alert could be raised then. The time judged: {first_few(partly)}."
        return [Paragraph(told, "warn", lead)]
    lead = f"Every model was judged for at least {_LEAST_JUDGED:.0%} of the time."
    return [Paragraph("", "good", lead)] if shares else []


def _row(review: ModelReview) -> list[Cell]:
    incidents = numbers.count(len(review.incidents))
    if review.model is None:
        return [review.name, "-", "-", "-", Badge("removed"), incidents]
    judged = [each for each in review.impacts if each.di is not None and each.verdict != "too_few"]
    lowest = min(judged, key=lambda impact: impact.di or 0, default=None)
    return [
        review.name,
        numbers.count(review.total_decisions),
        numbers.percent(review.judged_share(*review.span)),
        f"{lowest.di:.2f}: {lowest.group}, {month_name(lowest.month)}" if lowest else "-",
        _gravest_verdict(review),
        incidents,
    ]


def _gravest_verdict(review: ModelReview) -> Badge:
    verdicts = {impact.verdict for impact in review.impacts} - {"reference"}
    if verdicts == {"clear"}:
        return Badge("clear", "good")
    if verdicts == {"clear", "too_few"}:
        return Badge("clear where judged")
    gravest = (badge for verdict, badge in VERDICTS.items() if verdict in verdicts)
    return next(gravest, Badge("cannot tell", "warn"))
