"""What an alert has cost the people whom it is about, and how bad it was at its worst."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.settings import Settings
from monitor.counting.counts import NO_GROUP, Facet, fine_since
from monitor.incidents.incident import Impact, Incident, Toll, departure, is_worse
from monitor.incidents.stored import models_of
from monitor.signals import privacy, stored
from monitor.signals.cache import CountsCache
from monitor.signals.cube import ByVersion, RunningSums, reaching
from monitor.signals.curves import worst_of
from monitor.signals.incidents import Scope
from monitor.signals.quantities import Strata
from monitor.signals.report import ALL_OTHERS, DI, Alert, Key
from monitor.signals.rules import Schedule, Situation
from monitor.signals.statistic import past_of
from monitor.signals.table import signal_named
from monitor.signals.versions import LIVE, quantities_of
from monitor.stats.arrays import Bools, Floats, Times
from monitor.stats.losses import Comparison
from monitor.stats.rates import Z
from monitor.store.segments import DamagedCountsError
from monitor.store.store import Store

_USUAL = 4 * WEEK
"""The expected level is that of so long before the onset."""


def with_tolls(
    store: Store, settings: Settings, incidents: Sequence[Incident], now: float, of_all: bool = True
) -> list[Incident]:
    """Unless `of_all` alerts, only of those that tell the whole incident's."""
    alerts = [
        alert for one in incidents for alert in (*one.telling, *(one.alerts if of_all else ()))
    ]
    tolls = tolls_of(store, settings, alerts, now)
    return [replace(incident, tolls=tolls) for incident in incidents]


def tolls_of(
    store: Store, settings: Settings, alerts: Iterable[Alert], now: float
) -> dict[str, Toll]:
    """By id, for each alert whose counts can still be read."""
    tolls, schedule = {}, Schedule(settings.evaluate_every, settings.windows)
    _, minutes_since = fine_since(Facet.TOTAL, now)
    # The earliest comes first, so that each model's counts are read once.
    in_order = sorted({a.id: a for a in alerts}.values(), key=lambda one: (one.model, one.onset))
    models = models_of(store, settings, in_order)
    for model, its in groupby(in_order, lambda alert: models.get(alert.id)):
        if model is None:
            continue
        state, counts = stored.load(store, model).state, CountsCache(store, model)
        for alert in its:
            looks = np.array([alert.onset, max(min(alert.until or now, now), alert.start)])
            # Reading later minutes would take most of the time, and an old alert has none.
            is_old = looks[-1] < minutes_since
            situation = Situation(model, schedule, counts, state, looks, in_hours=is_old)
            with suppress(DamagedCountsError), np.errstate(all="ignore"):
                tolls[alert.id] = _toll(situation, alert)
    return tolls


class _Counts(NamedTuple):
    """An alert's two sides, as `losses` takes them, with a column for each bucket."""

    times: Times
    """Of the buckets from the onset on, and then the end."""
    during: Floats
    usual: RunningSums
    """The healthy weeks before. For a version, the other versions then and beside it."""
    worse_side: int
    """1 if more is worse for people, and -1 if less is."""


def _toll(situation: Situation, alert: Alert) -> Toll:
    evidence = alert.evidence
    if not signal_named(alert.signal).guards_groups:
        worst = worst_of(situation, alert) or evidence
        return Toll(worst if worst.is_outside and is_worse(alert, worst, evidence) else evidence)
    counts = _counts_of(situation, alert)
    if not counts.during[::3].any(1).all():  # as for a shadow, or after a deletion
        return Toll(evidence)
    comparison = Comparison(is_ratio=not alert.is_of_measure)
    side = 1 if (departure(evidence) or evidence.least_change) > 0 else -1
    run = comparison.worst(counts.during, side)
    sums = counts.during[:, run].sum(1)
    value, error = float(comparison.value(sums)), None
    worst = evidence._replace(
        n=float(sums[0]),
        favorable=None,
        reference_n=float(sums[3]),
        reference_favorable=None,
        window=float(counts.times[run.stop] - counts.times[run.start]),
    )
    if alert.is_of_measure:
        error = math.sqrt(comparison.variance(sums, value, sums)) / sums[0]
        worst = privacy.with_means(worst, sums[:3], sums[3:])
    worst = worst._replace(value=privacy.figure(value, sums[::3].min(), error))
    is_known = side == counts.worse_side and not _has_hole(situation, alert)
    impact = _impact(alert, comparison, counts) if is_known else None
    if worst.expected is not None:  # its band was that of another window
        worst = worst._replace(lower=None, upper=None)
    return Toll(worst if is_worse(alert, worst, evidence) else evidence, impact)


def _has_hole(situation: Situation, alert: Alert) -> bool:
    """Whether a part of its time was deleted, and not loaded again."""
    deleted = situation.state.deletions
    spans = [
        (max(start, alert.onset), min(end, time, situation.now)) for start, end, time in deleted
    ]
    return any(start < end and not situation.totals.total(start, end).any() for start, end in spans)


def _impact(alert: Alert, comparison: Comparison, counts: _Counts) -> Impact | None:
    sums, usual, evidence = counts.during.sum(1), counts.usual.totals[:, -1], alert.evidence
    level, known_from = float(comparison.value(usual)), usual[0]
    is_known = known_from >= evidence.n and math.isfinite(level)
    spread = usual if is_known else sums
    dispersion = comparison.dispersion(_alike_days(counts), level, spread) if is_known else 1
    if signal_named(alert.signal).is_standing:
        level, known_from = evidence.lower or evidence.upper or math.nan, math.inf
    elif evidence.expected is not None and (evidence.slow or not is_known):
        level, known_from = evidence.expected, max(known_from, evidence.n)
    lost = counts.worse_side * float(comparison.excess(sums, level))
    variance = comparison.variance(sums, level, spread) * (dispersion + sums[0] / known_from)
    if privacy.are_few(sums[::3].min()) or not math.isfinite(lost + variance):
        return None
    error = math.sqrt(variance)
    figures = lost + Z * error * np.array([0, -1, 1])
    if alert.is_of_measure:
        lost, low, high = privacy.figures(figures.clip(0), sums[0], error).tolist()
        return Impact(round(sums[0]), None, lost, (low, high))
    unfavorable = sums[1] if counts.worse_side > 0 else sums[0] - sums[1]
    lost, low, high = map(round, figures.clip(0, unfavorable))
    return Impact(round(sums[0]), round(unfavorable), lost, (low, high))


def _alike_days(counts: _Counts) -> Floats:
    """The usual sums at the same hours of earlier days, which show rhythm and noise together."""
    start, end = counts.times[[0, -1]]
    starts = start // HOUR * HOUR - np.arange(DAY, _USUAL, DAY)
    return counts.usual.between(starts, starts + np.clip(end - start, HOUR, DAY))


def _counts_of(situation: Situation, alert: Alert) -> _Counts:
    model, baseline, scope = situation.model, situation.state.baseline, Scope.of(alert)
    quantities = quantities_of(model, baseline.fences if baseline else {})
    name, source, worse_side = next(
        (q for q in quantities if q.name == scope.quantity), quantities[0]
    )
    read = Strata(Facet.STRATUM, by_level=True, fields=model.strata) if scope.stratum else source
    if scope.version:
        read = LIVE if name == DI else ByVersion(source.facet.by(Facet.VERSION), inner=source)
    hour = alert.onset // HOUR * HOUR
    minutes_since = math.inf if situation.in_hours else hour
    cube = situation.counts.cube(read, hour - _USUAL, situation.now, minutes_since)
    sums = cube.sums[:-1] if isinstance(read, ByVersion) else cube.sums
    if not worse_side:
        n, favorable = reaching(source, None if name == DI else name, sums)
        is_adverse = alert.evidence.measure == "adverse_ratio"
        counted, worse_side = (n - favorable, 1) if is_adverse else (favorable, -1)
        sums = np.array([n, counted, counted])

    def sides(keys: Iterable[tuple[int, Key]]) -> Floats:
        groups = [(place, key.group) for place, key in keys]
        own = sums[:, [place for place, group in groups if scope.group in ("", group)]].sum(1)
        others = [place for place, group in groups if _is_reference(group, alert)]
        # Everybody's rate is held against 1.
        return np.concatenate([own, sums[:, others].sum(1) if scope.group else own[[0, 0, 0]]])

    attribute, level = scope.attribute or model.attributes[0].field, scope.version or scope.stratum
    keys = [(place, key) for place, key in enumerate(cube.keys) if key.attribute == attribute]
    usual = its = sides(one for one in keys if one[1].level == (level or ""))
    # Old counts are kept by the day, which shows in that no other hour of it has any.
    is_daily = read.facet is not Facet.TOTAL and len(cube.between(hour - DAY, hour).times) <= 1
    first = _first_bucket(cube.times, alert.onset, DAY if is_daily else HOUR)
    is_usual = _was_healthy(cube.times, alert, situation)
    if scope.version:
        usual = sides(one for one in keys if one[1].level != level)
    else:
        is_usual[first:] = False
    times = np.append(cube.times[first:], math.ceil(situation.now))
    return _Counts(times, its[:, first:], RunningSums.of(cube.times, usual * is_usual), worse_side)


def _is_reference(group: str, alert: Alert) -> bool:
    if alert.evidence.reference == ALL_OTHERS:
        return group not in (alert.group, *NO_GROUP)
    return group == alert.evidence.reference


def _first_bucket(times: Times, onset: float, longest: float) -> int:
    """The onset's minute may lie in a longer bucket by now, which starts on an hour."""
    after = int(times.searchsorted(onset, "right"))
    if after and times[after - 1] > onset - longest and times[after - 1] % HOUR == 0:
        return after - 1
    return int(times.searchsorted(onset))


def _was_healthy(times: Times, alert: Alert, situation: Situation) -> Bools:
    """Leaves out earlier faults of the same people, and what came before an accepted level."""
    groups = "", alert.group, alert.evidence.reference
    earlier = [
        one
        for one in situation.state.alerts
        if one.onset < alert.onset
        and Scope.of(one).group in groups
        and one.evidence.expected is not None
        and signal_named(one.signal).guards_groups
    ]
    accepted = [one for one in situation.state.acceptances if one.time < alert.start]
    faults, restarts = past_of(earlier, 0, accepted)
    is_healthy: Bools = times >= max((time for time in restarts if time < alert.onset), default=0)
    for start, end in faults:
        is_healthy &= (times < start // HOUR * HOUR) | (times >= end)
    return is_healthy
