"""The table of signals: what each one watches, its share of the budget, and its wording."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import lru_cache, partial

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK
from monitor.config.model import Model
from monitor.counting.counts import KEEP_HOURS, Facet
from monitor.signals import quantities
from monitor.signals.cube import TOTALS, Classes, Fenced, reaching, steps_of
from monitor.signals.report import (
    DI,
    DISPARATE_IMPACT,
    GROUP_DECISIONS,
    LABELS,
    MEASURE_GAP,
    STEP_IMPACT,
    Alert,
    Metric,
)
from monitor.signals.statistic import Statistic, beside_reference
from monitor.stats import tuning
from monitor.stats.families import COUNT, MEAN, MEAN_DIFFERENCE, PROPORTION, RATIO, SPREAD

Fences = Mapping[str, tuple[float, float]]

MODEL_DECISIONS = Metric("model_decisions", "All of the model's decisions in the window.")
GROUP_SHARE = Metric("group_share", "The group's part of the attribute's decisions.")
FAVORABLE_RATE = Metric("favorable_rate", "The share of all decisions that are favourable.")
SCORE_SHIFT = Metric("score_shift", "The move of the mean score, in standard deviations.")
SCORE_SPREAD = Metric("score_spread", "The relative change of the scores' standard deviation.")
OVERRIDES = Metric("override_rate", "The share of reviews that override.", (*LABELS, "direction"))
OFFSET = Metric("review_offset", "The mean of the reviewer's rating minus the model's.")
DISAGREEMENT = Metric("review_disagreement", "The mean squared difference of the two ratings.")

# Weights in the budget. A statistic whose least change is large seldom spends its share.
_MAIN, _SECOND, _MINOR = 0.8, 0.1, 0.025
SILENCE_SHARE = 2 * _MINOR

_MANY = 30
"""From so many numbers on, their mean is about normal."""
_LEAST_SHIFT = 0.05
"""The least move of a mean that matters, in standard deviations."""
LEAST_LOSS_OF_VOLUME = 0.4
"""The share of the whole model's decisions whose loss matters."""
_TWO_RATES = ("n", "favorable", "reference_n", "reference_favorable")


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


def is_floor_page(alert: Alert) -> bool:
    """It is for a level that is never fine, whatever was said of the change that led to it."""
    return alert.severity == "page" and signal_named(alert.signal).is_standing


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
        quantity=None,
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
        quantity=None,
        exported=False,
        has_states=False,
    )


def _impacts(model: Model) -> Iterator[Statistic]:
    """DI of the favourable outcome, and then of each other step."""
    for source, step in steps_of(model):
        impact = Statistic(
            STEP_IMPACT if step else DISPARATE_IMPACT,
            source,
            RATIO,
            budget=_MAIN,
            terms=partial(reaching, source, step),
            layout=beside_reference,
            rises=tuning.RISES,
            min_change=model.min_change,
            lag=model.groups_due,
            told=quantities.loser_of_di,
            counts=_TWO_RATES,
            measure_name=DISPARATE_IMPACT.name,
            detail=step,
            labels=(step,) if step else (),
        )
        yield replace(_paging(impact, model.history), quantity=step or DI)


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
    whole = Statistic(
        FAVORABLE_RATE,
        TOTALS,
        PROPORTION,
        budget=_MINOR,
        layout=quantities.whole_model,
        fewest=model.min_sample,
        disturbed_by=("di_drift",),
        must_double=True,
        excused=quantities.one_groups_loss,
        counts=("n", "favorable"),
    )
    rate = _paging(whole, model.history)
    yield from (rate, _slow(rate, 0, large=0.5))
    if model.strata:
        confined = Statistic(
            FAVORABLE_RATE,
            TOTALS,
            RATIO,
            budget=0,
            layout=quantities.beside_other_strata,
            excused=quantities.not_of_the_stratum,
            shown=quantities.as_rate,
            counts=_TWO_RATES,
        )
        yield _in_strata(_paging(confined, model.history), model)


def _share(model: Model) -> Statistic:
    """A group's part of its attribute's decisions."""
    return Statistic(
        GROUP_SHARE,
        TOTALS,
        PROPORTION,
        budget=0,
        layout=quantities.shares,
        is_of_counts=True,
        against="recent",
        level_length=tuning.VOLUME_WEEKS * WEEK,
        lag=model.groups_due,
        min_rise=(0.01, 20),
        counts=("", "n"),
    )


def _volumes(model: Model, _: Fences) -> Iterator[Statistic]:
    share = _share(model)
    yield replace(
        _paging(share, share.level_length),
        metric=GROUP_DECISIONS,
        budget=_SECOND,
        disturbed_by=("sample_size",),
        rises=0,
        min_change=0.25,
        excused=quantities.others_grew,
        shown=quantities.as_counts,
    )
    yield Statistic(
        MODEL_DECISIONS,
        TOTALS,
        COUNT,
        budget=_MINOR,
        buckets=quantities.hourly_volume,
        is_of_counts=True,
        against="recent",
        level_length=share.level_length,
        longest=WEEK,
        judged_every=HOUR,
        lag=HOUR,
        severity="page",
        rises=0,
        min_change=LEAST_LOSS_OF_VOLUME,
        large=0.8,
        steps_down=True,
        yields_to=("no_data",),
        shown=quantities.as_counts,
        counts=share.counts,
    )


def _mix(model: Model, _: Fences) -> Iterator[Statistic]:
    share = replace(_share(model), learned_as=GROUP_DECISIONS.name, yields_to=("sample_size",))
    yield replace(share, budget=3 * _SECOND, min_change=0.1, shortest=DAY, watches="all")
    # Real mixes move, and the recent level follows them. A creeping loss of labels must not hide.
    yield replace(_slow(share, 0.1, large=np.inf), budget=_MINOR, rises=1, watches="unknown")


def _gaps(model: Model, fences: Fences) -> Iterator[Statistic]:
    for measure in model.measures:
        worse, rises = (1, 0.8) if measure.better == "lower" else (-1, 0.2)
        gap = Statistic(
            MEASURE_GAP,
            moments_of(Facet.measure(measure.field), fences),
            MEAN_DIFFERENCE,
            budget=_MAIN,
            layout=beside_reference,
            rises=rises,
            min_change=_LEAST_SHIFT,
            fewest=_MANY / 2,
            lag=model.groups_due,
            told=partial(quantities.loser_of_gap, worse),
            counts=("n", "", "", "reference_n"),
            detail=measure.field,
            labels=(measure.field,),
        )
        paging = _paging(gap, model.history)
        paging = replace(paging, quantity=measure.field)
        yield from (paging, replace(_slow(paging, 2 * _LEAST_SHIFT, large=np.inf), rises=rises))


def _scores(model: Model, fences: Fences) -> Iterator[Statistic]:
    if model.score_field:
        shift = Statistic(
            SCORE_SHIFT,
            moments_of(Facet.SCORE, fences),
            MEAN,
            budget=3 * _SECOND,
            layout=quantities.groups_and_whole,
            min_change=_LEAST_SHIFT,
            longest=WEEK,
            fewest=_MANY,
            lag=model.groups_due,
            shown=quantities.as_move,
        )
        yield shift
        yield replace(shift, metric=SCORE_SPREAD, family=SPREAD, budget=2 * _MINOR)


def _reviews(model: Model, _: Fences) -> Iterator[Statistic]:
    if model.review and model.review.verdict:
        # More overrides in both directions show sooner together than in either alone.
        for direction in ("to_favorable", "to_unfavorable", "in_all"):
            yield Statistic(
                OVERRIDES,
                quantities.VERDICTS,
                PROPORTION,
                budget=_SECOND,
                terms=partial(quantities.overrides, direction),
                layout=quantities.groups_and_whole,
                rises=0.8,
                min_change=0.05,
                lag=model.groups_due,
                measure_name=f"{OVERRIDES.name}_{direction}",
                labels=(direction,),
                exported=direction != "in_all",
            )
    if model.review and model.review.rating:
        offset = Statistic(
            OFFSET,
            quantities.RATINGS,
            MEAN,
            budget=_SECOND,
            terms=quantities.offsets,
            layout=quantities.groups_and_whole,
            min_change=_LEAST_SHIFT,
            fewest=_MANY,
            lag=model.groups_due,
        )
        yield offset
        # A mean of squares has a long upper tail.
        squared = replace(offset, metric=DISAGREEMENT, terms=quantities.squared_offsets)
        yield replace(squared, budget=_MINOR, rises=1, fewest=200)


def _errors(model: Model, _: Fences) -> Iterator[Statistic]:
    names = ("false_positive_rate_gap", "true_positive_rate_gap") if model.truth else ()
    for merited, name in enumerate(names):
        yield Statistic(
            Metric(name, "The group's rate minus the reference's."),
            quantities.TRUTHS,
            RATIO,
            budget=1.5 * _SECOND,
            terms=partial(quantities.among_merited, merited),
            layout=beside_reference,
            min_change=model.min_change,
            lag=truth_lag(model),
            shown=quantities.as_gap,
            counts=_TWO_RATES,
        )


def _records(model: Model, _: Fences) -> Iterator[Statistic]:
    def share_of(name: str, source: Classes, *faults: str) -> Statistic:
        return Statistic(
            Metric(name, ""),
            source,
            PROPORTION,
            budget=_MINOR,
            buckets=quantities.beside_decisions if source is quantities.REJECTIONS else None,
            layout=partial(quantities.faults, source, faults),
            rises=1,
            min_change=0.25,
            min_rise=(0.005, 10),
            shortest=MINUTE,
            longest=WEEK,
            exported=False,
        )

    yield share_of("rejected_share", quantities.REJECTIONS, "rejected", "repeated")
    yield share_of("late_share", quantities.DELAYS, "late")
    # These are wrong from the first day on, and must never be learned as normal.
    rejected = share_of("rejected_share", quantities.REJECTIONS, "rejected")
    yield replace(rejected, against=0.25, slow=True, has_states=False)
    yield replace(share_of("clock_share", quantities.DELAYS, "clock"), against=0.005)


_MOVED = "The {rate} {who} {moved} against {reference}"

DRIFT = Signal("di_drift", "DI drift", Topic.DI, _MOVED, _drift, sees_gaps=True)
"""The signal that charts draw and backtests time. It speaks for a model that is not judged."""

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
    DRIFT,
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
