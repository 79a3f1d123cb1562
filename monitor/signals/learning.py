"""Learns a model's baseline from its counts and its incidents."""

import math
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK, YEAR
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP, UNKNOWN, Facet
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.counting.parsing.values import key_of
from monitor.signals.calendar import (
    HOLIDAY,
    SLOTS,
    TrafficClock,
    hours_between,
    learn_rhythm,
    slots_of,
)
from monitor.signals.catalog import SILENCE_SHARE, statistics_of
from monitor.signals.profiling import HISTORY_KEPT, learn_statistic
from monitor.signals.quantities import with_whole
from monitor.signals.report import Keys
from monitor.signals.state import Baseline, Deciles, Learned, Situation, Traffic
from monitor.signals.statistic import Statistic, onset_of
from monitor.signals.timeline import Binned, CountRows, Timeline
from monitor.signals.traffic import missed_in
from monitor.signals.windows import Past, healthy_buckets
from monitor.stats import bands, tuning
from monitor.stats.arrays import Floats

FIRST_AGE = 22 * HOUR
_OTHER_FACETS_KEPT = 13 * WEEK
_NUMBERS_FROM = WEEK
"""Fences and deciles come from so much of the accepted period."""


def next_learning(since: float, after: float) -> float:
    """Daily at first, and ever more seldom up to every eight weeks."""
    age = float(FIRST_AGE)
    while since + age <= after:
        age += min(max(round(age / (2 if age < 3 * WEEK else 3) / DAY), 1) * DAY, 8 * WEEK)
    return since + age


def last_learning(since: float, until: float) -> float | None:
    time, following = None, next_learning(since, since)
    while following <= until:
        time, following = following, next_learning(since, following)
    return time


def choose_references(
    model: Model, totals: Timeline, pins: dict[str, str], now: float
) -> dict[str, str]:
    """The pins, with the largest group where there is none or it has dwindled to under a tenth."""
    pins = dict(pins)
    age = now - totals.times[0] if len(totals.times) else 0
    sizes = totals.total(now - max(min(age / 2, 2 * WEEK), FIRST_AGE), now)[0]
    for grouping in model.groupings:
        if grouping.reference is None:
            groups, name = _sizes(totals, sizes, grouping.name), attribute_meaning(grouping)
            largest = max(groups, key=groups.__getitem__, default="")
            if groups.get(largest, 0) >= max(
                model.min_sample, 10 * groups.get(pins.get(name, ""), 0)
            ):
                pins[name] = largest
    return pins


def references_of(model: Model, totals: Timeline, pins: dict[str, str]) -> dict[str, str]:
    """By attribute: the one named, in the data's spelling; or the pinned or largest."""
    references = {}
    for grouping in model.groupings:
        if named := grouping.reference:
            spellings = (key.group for key in totals.keys if key.attribute == grouping.name)
            found = next((group for group in spellings if key_of(group) == key_of(named)), named)
        elif not (found := pins.get(attribute_meaning(grouping), "")):
            groups = _sizes(totals, totals.sums[0].sum(-1), grouping.name)
            found = max(groups, key=groups.__getitem__, default="")
        if found:
            references[grouping.name] = found
    return references


def _sizes(totals: Timeline, sizes: Floats, attribute: str) -> dict[str, float]:
    return {
        key.group: size
        for key, size in zip(totals.keys, sizes.tolist(), strict=True)
        if key.attribute == attribute and key.group not in NO_GROUP and size > 0
    }


def learn(situation: Situation, version: int, only: str | None = None) -> Baseline:
    """From the decisions before the situation's one look, which is on the hour."""
    model, state, previous = situation.model, situation.state, situation.state.baseline
    accepted = state.acceptances[-1].start if state.acceptances else state.progress.origin
    accepted = accepted or situation.now
    decided = [acceptance.time for acceptance in state.acceptances]
    if previous and (previous.settings_hash, previous.references) != (
        model.settings_hash,
        situation.references,
    ):
        previous = replace(previous, time=0)
    # Once its sums are frozen, the accepted period need not be read again.
    is_frozen = previous and previous.time > max([accepted + model.history, *decided])
    needed = 0 if is_frozen and not state.deletions else situation.now - accepted
    situation = replace(situation, past=max(HISTORY_KEPT, needed))
    if previous and previous.fences and previous.time > max([accepted + _NUMBERS_FROM, *decided]):
        fences, deciles = previous.fences, previous.deciles
    else:
        fences, deciles = _learn_numbers(situation, accepted)
    baseline = Baseline(
        version,
        situation.now,
        model.settings_hash,
        dict(situation.references),
        _learn_traffic(situation),
        fences,
        deciles,
        {},
    )
    situation = replace(situation, state=replace(state, baseline=baseline))
    of_others = replace(situation, past=max(_OTHER_FACETS_KEPT, needed))
    volumes = np.nan_to_num(baseline.traffic.rhythm[:SLOTS].reshape(8, 24).sum(1))
    quiet_days = volumes < 0.8 * np.median(volumes[:HOLIDAY])
    learned: dict[str, Learned] = {}
    statistics = statistics_of(model, fences)
    wanted = {
        each.name
        for each in statistics
        if only in (None, each.signal) and isinstance(each.against, str)
    }
    for statistic in statistics:
        if statistic.slow or statistic.learned_as or statistic.name not in wanted:
            continue
        seen = situation if statistic.source.facet is Facet.TOTAL else of_others
        line = statistic.series(seen.timeline(statistic.source, 0, statistic.lag).occupied(), seen)
        line = line.between(0, (situation.now - statistic.lag) // HOUR * HOUR).in_hours()
        old = previous.statistics.get(statistic.name) if previous else None
        if line.keys and len(line.times):
            meanings = _meanings(statistic, line.keys, seen)
            learned[statistic.name] = learn_statistic(
                statistic, line, seen, quiet_days, old, meanings
            )
        elif old and previous and previous.time:
            learned[statistic.name] = old
    return replace(baseline, statistics=learned)


def _meanings(statistic: Statistic, keys: Keys, situation: Situation) -> list[str]:
    """For each series, all that must stay the same for its frozen level to hold."""
    model, acceptances = situation.model, situation.state.acceptances
    attributes = {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}
    common = facet_meaning(model, statistic.source.facet), model.history, len(acceptances)
    return [
        repr(
            (*common, attributes.get(key.attribute), statistic.reference(key, situation.references))
        )
        for key in keys
    ]


def _learn_traffic(situation: Situation) -> Traffic:
    model, state, now = situation.model, situation.state, situation.now
    decisions = situation.decisions.between(now - HISTORY_KEPT, now).in_hours()
    times = decisions.times[decisions.sums[0, 0] > 0]
    if not len(times):
        return state.baseline.traffic if state.baseline else Traffic(np.zeros(SLOTS + 24))
    outages = [
        alert
        for alert in state.incidents
        if alert.signal == "no_data" and alert.ended_as != "false_alarm"
    ]
    # The median day shrugs off a short outage, and a day off taken for one must be learned.
    spans = ((onset_of(alert), alert.end or math.inf) for alert in outages)
    long_outages = Past(tuple((start, end) for start, end in spans if end - start > WEEK))
    hours = hours_between(
        max(times[0], times[-1] - 2 * tuning.VOLUME_WEEKS * WEEK), min(now, times[-1] + DAY)
    )
    counts = decisions.between(hours[0], hours[-1] + HOUR).on(hours).sums[0, 0]
    rhythm = learn_rhythm(slots_of(model, hours), counts, healthy_buckets(hours, [long_outages])[0])

    gaps = np.flatnonzero(np.diff(times) > HOUR)
    starts, ends = (times[gaps] + HOUR).astype(float), times[gaps + 1].astype(float)
    for alert in outages:  # all that is known of its length is that it reached the limit
        ends = np.where((starts < alert.start) & (alert.start < ends), alert.start, ends)
    missed = missed_in(
        decisions, TrafficClock.of(model, rhythm, times, times[0], now), starts, ends
    )
    alerts, years = model.false_pages_per_year * SILENCE_SHARE, (now - times[0]) / YEAR
    pauses = (ends - starts)[ends - starts > WEEK]
    is_seldom = 4 * pauses.sum() > 3 * (times[-1] - times[0]) > 0
    return Traffic(
        rhythm,
        float(np.median(np.diff(times)) / HOUR) if len(times) > 1 else 24,
        bands.silence_limit(missed, decisions.sums[0].sum(), years, alerts),
        float(pauses.max()) * (1 + tuning.LATENESS) if is_seldom else math.inf,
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
        if not len(counts):  # the field was added later
            counts = situation.counts.summed(facet, situation.now - model.history, situation.now)
        rows = CountRows.of(counts)
        known = np.array([level != UNKNOWN for level in rows.levels], bool)[rows.level]
        rows = rows.take(np.flatnonzero(known & (rows.numbers[0] > 0)))
        if len(rows.time):
            fences[str(facet)] = _fences(rows)
            deciles = _deciles(rows, model) if facet is Facet.SCORE else deciles
    return fences, deciles


def _fences(rows: CountRows) -> tuple[float, float]:
    """The range of the middle 98%, and three times as much on each side."""
    n, _, total, squares = rows.numbers
    means = total / n
    spreads = 3 * np.sqrt(np.maximum(squares / n - means**2, 0))
    low, high = (
        np.quantile(ends, share, weights=n, method="inverted_cdf")
        for ends, share in ((means - spreads, 0.01), (means + spreads, 0.99))
    )
    # Where nearly all numbers are one value, the others are not absurd for differing.
    width = 3 * (high - low) or max(abs(high), np.median(abs(means - high)))
    # Rounded outwards, so that they seldom change: counts are read again when they do.
    unit = 2.0 ** np.ceil(np.log2(width or 1) - 1)
    return float(np.floor((low - width) / unit) * unit), float(
        np.ceil((high + width) / unit) * unit
    )


def _deciles(rows: CountRows, model: Model) -> Deciles:
    bins = np.array(rows.levels, float)[rows.level]
    shares = np.arange(1, 10) / 10
    edges = np.unique(np.quantile(bins, shares, weights=rows.numbers[0], method="inverted_cdf"))
    line = with_whole(Binned(Facet.SCORE, edges=tuple(edges.tolist())).timeline(rows), model)
    return Deciles(edges, line.keys, line.sums[..., 0].T)
