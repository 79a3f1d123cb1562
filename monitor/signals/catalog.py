"""What is watched of a model: every statistic, and its share of the budget of false alerts."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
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


def statistics_of(model: Model, fences: Fences) -> tuple[Statistic, ...]:
    """Pages share the model's budget by their weights, and tickets have as much again."""
    return _budgeted(model, tuple(fences.items()))


@lru_cache(maxsize=2048)
def _budgeted(
    model: Model, fenced: tuple[tuple[str, tuple[float, float]], ...]
) -> tuple[Statistic, ...]:
    fences = dict(fenced)
    weighted = [*_of_outcomes(model), *_of_traffic(model), *_of_measures(model, fences)]
    weighted += [*_of_scores(model, fences), *_of_reviews(model), *_of_truth(model), *_of_records()]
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


def _of_outcomes(model: Model) -> Iterator[Statistic]:
    if not model.outcome:
        return
    impact: Statistic = quantities.Impact(
        "di_drift",
        DISPARATE_IMPACT,
        TOTALS,
        _RATIO,
        budget=_MAIN,
        rises=tuning.RISES,
        min_change=model.min_change,
        lag=model.groups_due,
    )
    impact = _paging(impact, model.history)
    for source, step in steps_of(model):
        of_step = impact
        if step:
            of_step = replace(
                impact, metric=STEP_IMPACT, source=source, detail=step, labels=(step,)
            )
        trend = _slow(of_step, max(model.min_change, 0.05), large=0.2)
        yield of_step
        yield replace(trend, signal="di_trend", has_states=True, yields_to=("di_drift",))
    rate: Statistic = quantities.OutcomeRate(
        "outcome_rate",
        quantities.FAVORABLE_RATE,
        TOTALS,
        _PROPORTION,
        budget=_MINOR,
        fewest=model.min_sample,
    )
    rate = _paging(rate, model.history)
    yield from (rate, _slow(rate, 0, large=0.5))
    if model.strata:
        strata = quantities.Strata(Facet.STRATUM, by_level=True, fields=model.strata)
        of_rate = quantities.StratumRate(
            "outcome_rate", quantities.FAVORABLE_RATE, strata, _RATIO, 0
        )
        for confined in (_paging(of_rate, model.history), impact):
            yield replace(
                confined,
                source=strata,
                budget=2 * _MINOR,
                rises=0,
                min_change=max(model.min_change, 0.1),
                level_length=min(model.history, 4 * WEEK),
                shortest=HOUR,
                longest=WEEK,
                exported=False,
                has_states=False,
            )


def _of_traffic(model: Model) -> Iterator[Statistic]:
    weeks, lag = tuning.VOLUME_WEEKS * WEEK, model.groups_due
    group = GroupVolume(
        "sample_size",
        GROUP_DECISIONS,
        TOTALS,
        _PROPORTION,
        budget=_SECOND,
        rises=0,
        min_change=0.25,
        lag=lag,
    )
    yield _paging(group, weeks)
    yield ModelVolume(
        "sample_size",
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
        settles=WEEK,
        yields_to=("no_data",),
    )
    yield GroupShare(
        "group_mix",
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
        "group_mix",
        quantities.GROUP_SHARE,
        TOTALS,
        _PROPORTION,
        budget=0,
        lag=lag,
        learned_as=GROUP_DECISIONS.name,
        yields_to=("sample_size",),
    )
    yield replace(_slow(unknown, 0.1, large=np.inf), budget=_MINOR, rises=1)


def _of_measures(model: Model, fences: Fences) -> Iterator[Statistic]:
    for measure in model.measures:
        source = moments_of(Facet.measure(measure.field), fences)
        rises = 0.8 if measure.better == "lower" else 0.2
        gap = quantities.MeasureGap(
            "measure_gap",
            MEASURE_GAP,
            source,
            MeanDifference(),
            budget=_MAIN,
            rises=rises,
            min_change=_LEAST_SHIFT,
            fewest=_MANY / 2,
            lag=model.groups_due,
            detail=measure.field,
            labels=(measure.field,),
        )
        paging = _paging(gap, model.history)
        yield from (paging, replace(_slow(paging, 2 * _LEAST_SHIFT, large=np.inf), rises=rises))


def _of_scores(model: Model, fences: Fences) -> Iterator[Statistic]:
    if model.score_field:
        shift = quantities.Score(
            "score_drift",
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


def _of_reviews(model: Model) -> Iterator[Statistic]:
    if model.review and model.review.verdict:
        for direction in ("to_favorable", "to_unfavorable"):
            yield quantities.Overrides(
                "review_agreement",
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
            "review_agreement",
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


def _of_truth(model: Model) -> Iterator[Statistic]:
    names = ("false_positive_rate_gap", "true_positive_rate_gap") if model.truth else ()
    for merited, name in enumerate(names):
        metric = Metric(name, "The group's rate minus the reference's.")
        yield quantities.ErrorGap(
            "error_rate_gap",
            metric,
            quantities.TRUTHS,
            _RATIO,
            budget=1.5 * _SECOND,
            min_change=model.min_change,
            lag=truth_lag(model),
            merited=merited,
        )


def _of_records() -> Iterator[Statistic]:
    rejections = quantities.Rejections(Facet.REJECTED, classes=("rejected", "repeated"))
    delays = quantities.Delays(Facet.DELAY, classes=("timely", "late", "clock"))
    rejected = quantities.Faults(
        "data_quality",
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
