"""Learns a model's baseline from its counts and its alerts."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK, YEAR
from monitor.config.model import Model
from monitor.counting.count_rows import CountRows
from monitor.counting.counts import Facet
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.signals.calendar import HOLIDAY, SLOTS, hours_between, slots_of
from monitor.signals.cube import with_whole
from monitor.signals.following import as_faults
from monitor.signals.profiling import HISTORY_KEPT, learn_statistic
from monitor.signals.report import Keys
from monitor.signals.rhythm import TrafficClock, Volumes, learn_rhythm
from monitor.signals.silence import NoData
from monitor.signals.situation import Situation
from monitor.signals.sources import Binned, fences_of
from monitor.signals.state import Baseline, Deciles, Learned, Traffic
from monitor.signals.statistic import Statistic
from monitor.signals.table import SILENCE_SHARE, statistics_of
from monitor.signals.windows import healthy_buckets
from monitor.stats import bands, tuning

_OTHER_FACETS_KEPT = 13 * WEEK
"""How far back the noise of other facets than the totals is learned from."""
_NUMBERS_FROM = WEEK
"""Fences and deciles come from so much of the accepted period."""


def times_around(since: float, now: float) -> tuple[float | None, float]:
    """When a baseline was last due, if ever, and when the next is.

    After `since` they are due daily at first, and then ever more seldom, up to every eight weeks.
    """
    last, age = None, float(tuning.NEARLY_A_DAY)
    while since + age <= now:
        days = round(age / (2 if age < 3 * WEEK else 3) / DAY)
        last, age = since + age, age + min(max(days, 1) * DAY, 8 * WEEK)
    return last, since + age


def learn(situation: Situation, version: int, only: str | None = None) -> Baseline:
    """A baseline from the decisions before the situation's one look, which is on the hour."""
    faults = as_faults(situation.state.alerts, situation)
    state = replace(situation.state, alerts=tuple(faults))
    model, previous = situation.model, state.baseline
    accepted = state.acceptances[-1].start if state.acceptances else state.progress.origin
    accepted = accepted or situation.now
    references = situation.references
    is_comparable = bool(
        previous
        and previous.settings_hash == model.settings_hash
        and previous.references == references
    )

    def has_seen(length: float) -> bool:
        """Whether the previous baseline was learned after so much of the accepted period."""
        times = [accepted + length, *(acceptance.time for acceptance in state.acceptances)]
        return previous is not None and is_comparable and previous.time > max(times)

    # Once its sums are frozen, the accepted period need not be read again.
    needed = 0 if has_seen(model.history) and not state.deletions else situation.now - accepted
    situation = replace(situation, state=state, past=max(HISTORY_KEPT, needed))
    if previous and previous.fences and has_seen(_NUMBERS_FROM):
        fences, deciles = previous.fences, previous.deciles
    else:
        fences, deciles = _learn_numbers(situation, accepted)
    baseline = Baseline(
        version=version,
        time=situation.now,
        settings_hash=model.settings_hash,
        references=references,
        traffic=_learn_traffic(situation),
        fences=fences,
        deciles=deciles,
        statistics={},
    )
    of_totals = replace(situation, state=replace(state, baseline=baseline))
    of_others = replace(of_totals, past=max(_OTHER_FACETS_KEPT, needed))
    volumes = np.nan_to_num(baseline.traffic.rhythm[:SLOTS].reshape(8, 24).sum(1))
    quiet_days = volumes < 0.8 * np.median(volumes[:HOLIDAY])
    learned: dict[str, Learned] = {}
    statistics = statistics_of(model, fences)
    for statistic in _to_learn(statistics, only):
        situation = of_totals if statistic.source.facet is Facet.TOTAL else of_others
        cube = situation.cube(statistic.source, 0, statistic.lag).occupied()
        end = (situation.now - statistic.lag) // HOUR * HOUR
        cube = statistic.buckets(cube, situation) if statistic.buckets else cube
        cube = statistic.series(cube, situation).between(0, end).in_hours()
        old = previous.statistics.get(statistic.name) if previous else None
        if cube.keys and len(cube.times):
            meanings = _meanings(statistic, cube.keys, situation)
            sharing = [one for one in statistics if one.learned_as == statistic.name]
            learned[statistic.name] = learn_statistic(
                statistic, sharing, cube, situation, quiet_days, old, meanings
            )
        elif old and is_comparable:
            learned[statistic.name] = old
    return replace(baseline, statistics=learned)


def _to_learn(statistics: Sequence[Statistic], only: str | None) -> list[Statistic]:
    """One statistic for each entry of the baseline that is needed. Some share an entry."""
    needed = {
        statistic.name
        for statistic in statistics
        if only in (None, statistic.signal) and isinstance(statistic.against, str)
    }
    return [
        statistic
        for statistic in statistics
        if statistic.name in needed and not (statistic.slow or statistic.learned_as)
    ]


def _meanings(statistic: Statistic, keys: Keys, situation: Situation) -> list[str]:
    """For each series, all that must stay the same for its frozen level to hold."""
    model, acceptances = situation.model, situation.state.acceptances
    attributes = {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}
    common = facet_meaning(model, statistic.source.facet), model.history, len(acceptances)
    references = situation.references
    return [
        repr((*common, attributes.get(key.attribute), statistic.reference(key, references)))
        for key in keys
    ]


def _learn_traffic(situation: Situation) -> Traffic:
    model, state, now = situation.model, situation.state, situation.now
    decisions = situation.decisions.between(now - HISTORY_KEPT, now).in_hours()
    times = decisions.times[decisions.sums[0, 0] > 0]
    if not len(times):
        return state.baseline.traffic if state.baseline else Traffic(np.zeros(SLOTS + 24))
    outages = [alert for alert in state.alerts if alert.signal == NoData.signal]
    outages = [alert for alert in outages if alert.ended_as != "false_alarm"]
    # The median day shrugs off a short outage, and a day off taken for one must be learned.
    spans = ((alert.since, alert.end or math.inf) for alert in outages)
    long_outages = [(start, end) for start, end in spans if end - start > WEEK]
    since = max(times[0], times[-1] - 2 * tuning.VOLUME_WEEKS * WEEK)
    hours = hours_between(since, min(now, times[-1] + DAY))
    counts = decisions.between(hours[0], hours[-1] + HOUR).on(hours).sums[0, 0]
    rhythm = learn_rhythm(slots_of(model, hours), counts, healthy_buckets(hours, [long_outages])[0])

    spacings = np.diff(times)
    (gaps,) = (spacings > HOUR).nonzero()
    starts, ends = (times[gaps] + HOUR).astype(float), times[gaps + 1].astype(float)
    for alert in outages:  # all that is known of its length is that it reached the limit
        ends = np.where((starts < alert.start) & (alert.start < ends), alert.start, ends)
    volumes = Volumes(decisions, TrafficClock.of(model, rhythm, times, times[0], now))
    missed = volumes.missed(starts, ends, starts)
    alerts, years = model.false_pages_per_year * SILENCE_SHARE, (now - times[0]) / YEAR
    pauses = (spacings - HOUR)[spacings - HOUR > WEEK]
    is_seldom = 4 * pauses.sum() > 3 * (times[-1] - times[0]) > 0
    silence = bands.silence_limit(missed, decisions.sums[0].sum(), years, alerts)
    longest = float(pauses.max()) if is_seldom else math.inf
    if times[-1] - times[0] < DAY:  # it may be the first of monthly batches
        longest = 31 * DAY
    return Traffic(
        rhythm=rhythm,
        spacing=float(np.median(spacings) / HOUR) if len(spacings) else 24,
        silence=math.inf if is_seldom and len(pauses) > 1 else silence,
        longest_pause=longest * (1 + tuning.LATENESS),
    )


def _learn_numbers(
    situation: Situation, accepted: float
) -> tuple[dict[str, tuple[float, float]], Deciles | None]:
    """The fences of each number, and the deciles of the score, from the accepted period."""
    model, fences, deciles = situation.model, {}, None
    start = min(accepted, situation.now - DAY)
    for facet in facets_of(model):
        if facet.kind not in ("score", "measure"):
            continue
        counts = situation.counts.summed(facet, start, min(start + _NUMBERS_FROM, situation.now))
        if not len(counts.time):  # the field was added later
            counts = situation.counts.summed(facet, situation.now - model.history, situation.now)
        rows = counts.with_number()
        rows = rows.take(rows.n > 0)
        if len(rows.time):
            fences[str(facet)] = fences_of(rows)
            deciles = _deciles(rows, model) if facet is Facet.SCORE else deciles
    return fences, deciles


def _deciles(rows: CountRows, model: Model) -> Deciles:
    bins = np.array(rows.levels, float)[rows.level]
    shares = np.arange(1, 10) / 10
    edges = np.unique(np.quantile(bins, shares, weights=rows.n, method="inverted_cdf"))
    cube = with_whole(Binned(Facet.SCORE, edges=tuple(edges.tolist())).cube(rows), model)
    return Deciles(edges, cube.keys, cube.sums[..., 0].T)
