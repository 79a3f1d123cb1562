"""The table of signals: what each one watches, its share of the budget, and its wording."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.config.model import Model
from monitor.counting.buckets import KEEP_HOURS
from monitor.counting.counts import Facet
from monitor.signals import quantities
from monitor.signals.facets import TOTALS, Classes, Fenced, Source
from monitor.signals.report import (
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    MEASURE_GAP,
    STEP_IMPACT,
    Metric,
)
from monitor.signals.statistic import Statistic
from monitor.signals.traffic import GroupShare, GroupVolume, ModelVolume, UnknownShare
from monitor.stats import tuning
from monitor.stats.families import Count, Mean, MeanDifference, Proportion, Ratio, Spread

Fences = Mapping[str, tuple[float, float]]

# Weights in the budget. A statistic whose least change is large seldom spends its share.
_MAIN, _SECOND, _MINOR = 0.8, 0.1, 0.025
SILENCE_SHARE = 2 * _MINOR

_PROPORTION, _RATIO, _MEAN = Proportion(), Ratio(), Mean()
_MANY = 30
"""From so many numbers on, their mean is about normal."""
_LEAST_SHIFT = 0.05
"""The least move of a mean that matters, in standard deviations."""


class Topic(Enum):
    """What a signal is about. Incidents are joined by it, and explained by it."""

    OUTAGE = auto()
    VOLUME = auto()
    MIX = auto()
    RECORDS = auto()
    DI = auto()
    RATE = auto()
    MEASURE = auto()
    RELEASE = auto()
    SCORES = auto()
    REVIEWS = auto()
    ERRORS = auto()


@dataclass(frozen=True)
class Signal:
    name: str
    title: str
    topic: Topic
    headline: str
    """It has no figure, so that it stays true while an alert lasts."""
    statistics: Callable[[Model, Fences], Iterable[Statistic]] | None = None
    """What it holds against bands. Without them, it has a rule of its own."""
    against: str = "its history"
    sees_gaps: bool = False
    """It sees a gap between groups change. A model is not judged unless one such signal is."""
    is_standing: bool = False
    """It states a fact about groups, which no acceptance of a change takes away."""

    @property
    def has_level(self) -> bool:
        """Whether it has a level that could be accepted."""
        return self.statistics is not None

    @property
    def is_of_volume(self) -> bool:
        return self.topic in (Topic.OUTAGE, Topic.VOLUME, Topic.MIX)

    @property
    def is_of_traffic(self) -> bool:
        return self.is_of_volume or self.topic is Topic.RECORDS

    @property
    def guards_groups(self) -> bool:
        """Whether it is about what people receive."""
        return self.topic in (Topic.DI, Topic.RATE, Topic.MEASURE, Topic.RELEASE)


def signal_named(name: str) -> Signal:
    return _BY_NAME[name]


def statistics_of(model: Model, fences: Fences) -> tuple[Statistic, ...]:
    """Pages share the model's budget by their weights, and tickets have as much again."""
    return _budgeted(model, tuple(fences.items()))


@lru_cache(maxsize=2048)
def _budgeted(
    model: Model, fenced: tuple[tuple[str, tuple[float, float]], ...]
) -> tuple[Statistic, ...]:
    weighted = [
        replace(statistic, signal=signal.name)
        for signal in SIGNALS
        if signal.statistics
        for statistic in signal.statistics(model, dict(fenced))
    ]
    totals = {"page": SILENCE_SHARE, "ticket": 2 * _SECOND}
    for statistic in weighted:
        totals[statistic.severity] += statistic.budget
    scales = {
        severity: model.false_pages_per_year / max(total, 1) for severity, total in totals.items()
    }
    return tuple(replace(each, budget=each.budget * scales[each.severity]) for each in weighted)


def steps_of(model: Model) -> list[tuple[Source, str | None]]:
    """The favourable outcome, and then each other step of an ordered one."""
    if not model.outcome:
        return []
    order, favorable = model.outcome.order, set(model.outcome.favorable)
    others = [step for place, step in enumerate(order) if place and set(order[place:]) != favorable]
    return [(TOTALS, None), *((Classes(Facet.OUTCOME, classes=order), step) for step in others)]


def moments_of(facet: Facet, fences: Fences) -> Fenced:
    return Fenced(facet, fences=fences.get(facet, (-np.inf, np.inf)))


def truth_lag(model: Model) -> float:
    """Younger decisions have only their quick outcomes. Old ones are kept by the whole day."""
    lag = max(model.groups_due, model.outcomes_due)
    return lag + DAY * (lag > KEEP_HOURS - DAY)


def _paging(statistic: Statistic, length: float) -> Statistic:
    """It asks "did it just change?", against so long before each window."""
    return replace(
        statistic, severity="page", against="recent", level_length=length, shortest=MINUTE
    )


def _slow(statistic: Statistic, min_change: float, large: float) -> Statistic:
    """Its twin against the accepted level, so that slow drift never becomes normal."""
    return replace(
        statistic,
        slow=True,
        against="accepted",
        severity="ticket",
        budget=2 * _SECOND,
        rises=0.3,
        shortest=2 * WEEK,
        longest=4 * WEEK,
        judged_every=6 * HOUR,
        min_change=min_change,
        large=large,
        exported=False,
        has_states=False,
    )


def _in_strata(statistic: Statistic, model: Model) -> Statistic:
    """It sees a fall that is confined to one stratum."""
    return replace(
        statistic,
        source=quantities.Strata(Facet.STRATUM, by_level=True, fields=model.strata),
        budget=2 * _MINOR,
        rises=0,
        min_change=max(model.min_change, 0.1),
        level_length=min(model.history, 4 * WEEK),
        shortest=HOUR,
        longest=WEEK,
        exported=False,
        has_states=False,
    )


def _impacts(model: Model) -> Iterator[Statistic]:
    """DI of the favourable outcome, and then of each other step."""
    for source, step in steps_of(model):
        impact = quantities.Impact(
            STEP_IMPACT if step else DISPARATE_IMPACT,
            source,
            _RATIO,
            budget=_MAIN,
            rises=tuning.RISES,
            min_change=model.min_change,
            lag=model.groups_due,
            detail=step,
            labels=(step,) if step else (),
        )
        yield _paging(impact, model.history)


def _drift(model: Model, _: Fences) -> Iterator[Statistic]:
    yield from _impacts(model)
    if model.outcome and model.strata:
        yield _in_strata(next(_impacts(model)), model)


def _trend(model: Model, _: Fences) -> Iterator[Statistic]:
    for impact in _impacts(model):
        trend = _slow(impact, max(model.min_change, 0.05), large=0.2)
        yield replace(trend, has_states=True, yields_to=("di_drift",))


def _rates(model: Model, _: Fences) -> Iterator[Statistic]:
    if not model.outcome:
        return
    metric = quantities.FAVORABLE_RATE
    whole = quantities.OutcomeRate(metric, TOTALS, _PROPORTION, _MINOR, fewest=model.min_sample)
    rate = replace(_paging(whole, model.history), disturbed_by=("di_drift",))
    yield from (rate, _slow(rate, 0, large=0.5))
    if model.strata:
        confined = quantities.StratumRate(metric, TOTALS, _RATIO, 0)
        yield _in_strata(_paging(confined, model.history), model)


def _volumes(model: Model, _: Fences) -> Iterator[Statistic]:
    weeks, lag = tuning.VOLUME_WEEKS * WEEK, model.groups_due
    group = GroupVolume(
        GROUP_DECISIONS,
        TOTALS,
        _PROPORTION,
        budget=_SECOND,
        rises=0,
        min_change=0.25,
        lag=lag,
    )
    yield replace(_paging(group, weeks), disturbed_by=("sample_size",))
    yield ModelVolume(
        quantities.MODEL_DECISIONS,
        TOTALS,
        Count(),
        budget=_MINOR,
        rises=0,
        min_change=0.4,
        severity="page",
        against="recent",
        level_length=weeks,
        longest=WEEK,
        judged_every=HOUR,
        lag=HOUR,
        steps_down=True,
        yields_to=("no_data",),
    )


def _mix(model: Model, _: Fences) -> Iterator[Statistic]:
    weeks, lag = tuning.VOLUME_WEEKS * WEEK, model.groups_due
    yield GroupShare(
        quantities.GROUP_SHARE,
        TOTALS,
        _PROPORTION,
        budget=3 * _SECOND,
        min_change=0.1,
        shortest=DAY,
        against="recent",
        level_length=weeks,
        lag=lag,
        learned_as=GROUP_DECISIONS.name,
        yields_to=("sample_size",),
    )
    # Real mixes move, and the recent level follows them. A creeping loss of labels must not hide.
    unknown = UnknownShare(
        quantities.GROUP_SHARE,
        TOTALS,
        _PROPORTION,
        budget=0,
        lag=lag,
        learned_as=GROUP_DECISIONS.name,
        yields_to=("sample_size",),
    )
    yield replace(_slow(unknown, 0.1, large=np.inf), budget=_MINOR, rises=1)


def _gaps(model: Model, fences: Fences) -> Iterator[Statistic]:
    for measure in model.measures:
        source = moments_of(Facet.measure(measure.field), fences)
        rises = 0.8 if measure.better == "lower" else 0.2
        gap = quantities.MeasureGap(
            MEASURE_GAP,
            source,
            MeanDifference(),
            budget=_MAIN,
            rises=rises,
            min_change=_LEAST_SHIFT,
            fewest=_MANY / 2,
            worse=1 if measure.better == "lower" else -1,
            lag=model.groups_due,
            detail=measure.field,
            labels=(measure.field,),
        )
        paging = _paging(gap, model.history)
        yield from (paging, replace(_slow(paging, 2 * _LEAST_SHIFT, large=np.inf), rises=rises))


def _scores(model: Model, fences: Fences) -> Iterator[Statistic]:
    if model.score_field:
        shift = quantities.Score(
            quantities.SCORE_SHIFT,
            moments_of(Facet.SCORE, fences),
            _MEAN,
            budget=3 * _SECOND,
            min_change=_LEAST_SHIFT,
            longest=WEEK,
            fewest=_MANY,
            lag=model.groups_due,
        )
        yield shift
        yield replace(shift, metric=quantities.SCORE_SPREAD, family=Spread(), budget=2 * _MINOR)


def _reviews(model: Model, _: Fences) -> Iterator[Statistic]:
    if model.review and model.review.verdict:
        for direction in ("to_favorable", "to_unfavorable"):
            yield quantities.Overrides(
                quantities.OVERRIDES,
                quantities.VERDICTS,
                _PROPORTION,
                budget=_SECOND,
                rises=0.8,
                min_change=0.05,
                lag=model.groups_due,
                labels=(direction,),
            )
    if model.review and model.review.rating:
        offset = quantities.RatingDifference(
            quantities.OFFSET,
            quantities.RATINGS,
            _MEAN,
            budget=_SECOND,
            min_change=_LEAST_SHIFT,
            fewest=_MANY,
            lag=model.groups_due,
        )
        yield offset
        # A mean of squares has a long upper tail.
        yield replace(offset, metric=quantities.DISAGREEMENT, budget=_MINOR, rises=1, fewest=200)


def _errors(model: Model, _: Fences) -> Iterator[Statistic]:
    names = ("false_positive_rate_gap", "true_positive_rate_gap") if model.truth else ()
    for merited, name in enumerate(names):
        metric = Metric(name, "The group's rate minus the reference's.")
        yield quantities.ErrorGap(
            metric,
            quantities.TRUTHS,
            _RATIO,
            budget=1.5 * _SECOND,
            min_change=model.min_change,
            lag=truth_lag(model),
            merited=merited,
        )


def _records(model: Model, _: Fences) -> Iterator[Statistic]:
    rejections = quantities.Rejections(Facet.REJECTED, classes=("rejected", "repeated"))
    delays = quantities.Delays(Facet.DELAY, classes=("timely", "late", "clock"))
    rejected = quantities.Faults(
        Metric("rejected_share", ""),
        rejections,
        _PROPORTION,
        budget=_MINOR,
        rises=1,
        min_change=0.25,
        shortest=MINUTE,
        longest=WEEK,
        exported=False,
        faults=rejections.classes,
    )
    yield rejected
    yield replace(rejected, metric=Metric("late_share", ""), source=delays, faults=("late",))
    # These are wrong from the first day on, and must never be learned as normal.
    yield replace(rejected, against=0.25, faults=("rejected",), slow=True, has_states=False)
    yield replace(
        rejected, metric=Metric("clock_share", ""), source=delays, against=0.005, faults=("clock",)
    )


_MOVED = "The {rate} {who} {moved} against {reference}"

SIGNALS = (
    Signal("no_data", "Outage", Topic.OUTAGE, "Decisions stopped"),
    Signal(
        "version_gap",
        "Version gap",
        Topic.RELEASE,
        "Version {detail} is worse for {who}",
        against="the other version",
    ),
    Signal("outcome_rate", "Outcome rate", Topic.RATE, "The {rate} {who} {moved}", _rates),
    Signal("di_drift", "DI drift", Topic.DI, _MOVED, _drift, sees_gaps=True),
    Signal(
        "measure_gap",
        "Measure gap",
        Topic.MEASURE,
        "The {detail} of {who} {moved} against {reference}",
        _gaps,
        sees_gaps=True,
    ),
    Signal(
        "sample_size",
        "Volume",
        Topic.VOLUME,
        "Decisions for {who} fell below the usual number",
        _volumes,
    ),
    Signal("data_quality", "Data quality", Topic.RECORDS, "{fault}", _records),
    Signal("group_mix", "Group mix", Topic.MIX, "The share of decisions for {who} {moved}", _mix),
    Signal("di_trend", "DI trend", Topic.DI, _MOVED, _trend),
    Signal("score_drift", "Score drift", Topic.SCORES, "The scores of {who} shifted", _scores),
    Signal(
        "error_rate_gap",
        "Error rate gap",
        Topic.ERRORS,
        "The error rates of {who} moved against {reference}",
        _errors,
    ),
    Signal(
        "di_floor",
        "DI floor",
        Topic.DI,
        "The {impact} {who} is below the floor",
        against="the floor",
        is_standing=True,
    ),
    Signal(
        "review_agreement",
        "Reviews",
        Topic.REVIEWS,
        "Reviewers depart from the model differently for {who}",
        _reviews,
    ),
)
"""Of alerts that start together, the one that stands first here leads their incident."""
_BY_NAME = {signal.name: signal for signal in SIGNALS}
