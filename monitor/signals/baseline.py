"""Learns a model's baseline from its counts and alerts: each figure's rhythm, noise and levels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK, YEAR, Span
from monitor.config.model import Model
from monitor.counting.counts import CountRows, Facet
from monitor.counting.ledger import attribute_meaning, facet_meaning, facets_of
from monitor.signals.cube import Binned, Cube, RunningSums, fences_of, places_of, with_whole
from monitor.signals.lifecycle import as_faults
from monitor.signals.report import Alert, Key, Keys
from monitor.signals.rhythm import (
    HOLIDAY,
    PARTS,
    SLOTS,
    TrafficClock,
    Volumes,
    effects_at,
    hours_between,
    learn_rhythm,
    slots_of,
)
from monitor.signals.rows import can_judge
from monitor.signals.rules import Situation
from monitor.signals.silence import NoData
from monitor.signals.state import Baseline, Deciles, Learned, Traffic
from monitor.signals.statistic import Statistic, alerts_about, past_of
from monitor.signals.table import SILENCE_SHARE, is_floor_page, statistics_of
from monitor.signals.windows import (
    Contrast,
    Level,
    Past,
    Pasts,
    SeriesSums,
    Windows,
    healthy_buckets,
)
from monitor.stats import bands, tuning
from monitor.stats.arrays import Bools, Floats, Places, Times, clipped, run_starts
from monitor.stats.families import Family

_OTHER_FACETS_KEPT = 13 * WEEK
"""How far back the noise of other facets than the totals is learned from."""
_NUMBERS_FROM = WEEK
"""Fences and deciles come from so much of the accepted period."""

HISTORY_KEPT = 52 * WEEK
"""How far back the noise is learned from."""
_STRIDES = np.maximum(bands.LEARNED_HOURS // 3, 1)
"""The hours from one past window to the next of the same length."""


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


def learn_statistic(
    statistic: Statistic,
    sharing: Sequence[Statistic],
    cube: Cube,
    situation: Situation,
    quiet_days: Bools,
    previous: Learned | None,
    meanings: Sequence[str],
) -> Learned:
    """`cube` has its series by the hour. A frozen level stays while its meaning is the same."""
    state, end, count = situation.state, situation.now - statistic.lag, len(cube.keys)
    alerts = alerts_about(statistic, cube.keys, situation, state.alerts)
    pasts = [past_of(its, statistic.lag, state.acceptances) for its in alerts]
    healthy = healthy_buckets(cube.times, [past.faults for past in pasts])
    effects, noise = np.zeros((count, 8 + PARTS)), bands.INDEPENDENT.of(np.zeros(count, int))
    sums = SeriesSums(_running(cube, 0), Pasts(pasts))
    if cube.sums[1].any():
        slots = slots_of(situation.model, cube.times)
        effects = _learn_effects(statistic.family, cube, slots, healthy, quiet_days)
        if effects.any():
            sums = SeriesSums(_running(cube, effects_at(effects, slots)), Pasts(pasts))
        others = [alert for alert in state.alerts if alert.signal in statistic.disturbed_by]
        alerts = [
            [
                *its,
                *(one for one in others if key.attribute in ("", one.attribute) and one not in its),
            ]
            for key, its in zip(cube.keys, alerts, strict=True)
        ]
        views = [
            _for_noise(its, past_of(its, statistic.lag, state.acceptances), statistic, end)
            for its in alerts
        ]
        noise_pasts, left_out = zip(*views, strict=True)
        # What came between an accepted period and its acceptance may be a fault.
        unaccepted = past_of([], 0, state.acceptances).faults
        left_out = tuple(
            [*spans, *unaccepted, *(_collapses(key, state.alerts) if statistic.quantity else ())]
            for key, spans in zip(cube.keys, left_out, strict=True)
        )
        of_noise = (
            sums if list(noise_pasts) == pasts else SeriesSums(sums.everything, Pasts(noise_pasts))
        )
        noise = _learn_noise(statistic, of_noise, left_out, situation)

    occupied = healthy & (cube.sums[0] > 0)
    restarts = np.array([max(past.restarts, default=0) for past in pasts], float)
    since = np.where(restarts > 0, restarts, state.progress.origin or 0)
    start, stop = _accepted_period(sums, occupied, since, situation, end)
    accepted = sums.healthy.between(start[:, None], stop[:, None])[..., 0]
    # The latest healthy weeks serve those that share this entry too, after their own long faults.
    for other in (one for one in sharing if one.against == "recent"):
        theirs = alerts_about(other, cube.keys, situation, state.alerts)
        pasts = [past_of(its, statistic.lag, state.acceptances) for its in theirs]
        occupied &= healthy_buckets(cube.times, [past.faults for past in pasts])
        sums = SeriesSums(sums.healthy, Pasts(pasts))
    recent_end = np.where(occupied, cube.times + HOUR, 0).max(1).astype(float)
    recent_start = clipped(restarts, recent_end - statistic.level_length, recent_end)
    learned = Learned(
        time=situation.now,
        keys=cube.keys,
        effects=effects,
        noise=noise,
        recent=sums.healthy.between(recent_start[:, None], recent_end[:, None])[..., 0],
        recent_end=recent_end,
        accepted=accepted,
        accepted_start=start,
        accepted_end=stop,
        frozen=stop <= end,
        meanings=tuple(map("{} {}".format, meanings, restarts.tolist())),
    )
    return (
        _with_kept_levels(learned, previous, statistic.level_length, situation)
        if previous
        else learned
    )


def _collapses(key: Key, alerts: Sequence[Alert]) -> Iterator[Span]:
    """A DI that was under `page_below` and came back is no noise, nor is the lead-up to that."""
    for page in filter(is_floor_page, alerts):
        if page.end and page.ended_as == "recovered" and page.parts == key.parts:
            yield min(one.since for one in alerts if one.id in (page.id, page.follows)), page.end


def _running(cube: Cube, effects: Floats | float) -> RunningSums:
    return RunningSums.of(cube.times, np.concatenate([cube.sums, cube.sums[:1] * effects]))


def _with_kept_levels(
    learned: Learned, previous: Learned, length: float, situation: Situation
) -> Learned:
    """`length` is that of the recent level."""
    read_since, deletions = situation.now - situation.past, situation.state.deletions
    places = places_of(previous.keys, learned.keys)
    start, end = previous.accepted_start[places], previous.accepted_end[places]
    is_same = places >= 0
    is_same &= [
        previous.meanings[place] == meaning
        for place, meaning in zip(places.tolist(), learned.meanings, strict=True)
    ]
    stays = is_same & previous.frozen[places]
    # After a fault of many months, the last healthy weeks are older than the counts that are read.
    recent, recent_end = previous.recent[:, places], previous.recent_end[places]
    has_aged = is_same & (recent_end >= learned.recent_end) & (recent_end < read_since + length)
    # Counts that a person took out were wrong, and a week is left to load the right ones.
    for first, last, time in deletions:
        if previous.time <= time + WEEK:
            stays &= (last <= start) | (end <= first)
            has_aged &= (last <= recent_end - length) | (recent_end <= first)
    return replace(
        learned,
        recent=np.where(has_aged, recent, learned.recent),
        recent_end=np.where(has_aged, recent_end, learned.recent_end),
        accepted=np.where(stays, previous.accepted[:, places], learned.accepted),
        accepted_start=np.where(stays, start, learned.accepted_start),
        accepted_end=np.where(stays, end, learned.accepted_end),
        frozen=learned.frozen | stays,
    )


def _accepted_period(
    sums: SeriesSums, occupied: Bools, since: Floats, situation: Situation, end: float
) -> tuple[Floats, Floats]:
    """For each series, `history` from its first healthy decision, or the period a person gave."""
    times, model = sums.healthy.times, situation.model
    start = np.where(occupied & (times >= since[:, None]), times, end).min(1).astype(float)
    stop = start + model.history
    for acceptance in situation.state.acceptances[-1:]:
        if acceptance.end:
            stop = np.where(start < acceptance.end, acceptance.end, stop)
    # A period with too few decisions is not frozen, and goes on growing.
    enough = sums.healthy.between(start[:, None], stop[:, None])[0, :, 0] >= model.min_sample
    return start, np.where(enough, stop, np.maximum(stop, end + DAY))


def _learn_effects(
    family: Family, cube: Cube, slots: Places, healthy: Bools, quiet_days: Bools
) -> Floats:
    """Kinds of day are compared within their weeks, and parts of the day within their days.

    Quiet days, such as a weekend and the holidays, first get one effect together.
    """
    midnights = cube.times // HOUR - slots % 24
    day = (midnights - midnights[0] + 12) // 24
    part = slots % 24 * PARTS // 24
    parts, in_parts = _summed(cube.sums * healthy, day * PARTS + part)
    days, in_days = _summed(parts, day[in_parts])
    of_parts, part_weights = _deviations(family, parts, day[in_parts])
    of_days, weights = _deviations(family, days, day[in_parts][in_days] // 7)
    kinds, is_quiet = slots[in_parts][in_days] // 24, quiet_days.astype(np.intp)
    by_kind = bands.shrunk_effects(of_days, weights, is_quiet[kinds], 2)[:, is_quiet]
    by_kind += bands.shrunk_effects(of_days - by_kind[:, kinds], weights, kinds, 8)
    return np.hstack([by_kind, bands.shrunk_effects(of_parts, part_weights, part[in_parts], PARTS)])


def _summed(sums: Floats, cells: Places) -> tuple[Floats, Places]:
    """The sums over each run of equal cells, and where each run begins."""
    firsts = run_starts(cells)
    return np.add.reduceat(sums, firsts, axis=-1), firsts


def _deviations(family: Family, sums: Floats, wholes: Places) -> tuple[Floats, Floats]:
    """Each cell's value minus that of the whole that it belongs to, and its weight."""
    totals, firsts = _summed(sums, wholes)
    of_wholes = family.value(totals).take(wholes[firsts].searchsorted(wholes), -1)
    deviations = family.value(sums) - of_wholes
    known = np.isfinite(deviations)
    return np.where(known, deviations, 0), np.where(known, family.size(sums), 0)


def _for_noise(
    alerts: Sequence[Alert], past: Past, statistic: Statistic, end: float
) -> tuple[Past, list[Span]]:
    """A series' past as its noise is learned, and the stretches that no window may overlap.

    The lead-up to a short alert that has ended counts, since it may be a healthy model's worst.
    Within an alert of over a week, windows are held against its own level: that is noise too,
    unless the figure fell twice, and so had no one level.
    """
    lag, is_volume = statistic.lag, statistic.steps_down
    faults, restarts, left_out = list(past.faults), list(past.restarts), []
    for alert in alerts:
        onset = alert.since
        start, stop = alert.start - lag, (alert.end or math.inf) - lag
        is_long = (onset, stop) in faults and min(stop, end) - start > WEEK
        if is_long and (is_volume or not _overlaps_its_like(alert, alerts)):
            faults.remove((onset, stop))
            restarts += [start, stop]
            left_out.append((onset, start))
        elif alert.ended_as != "false_alarm":
            left_out.append((start if alert.end else onset, stop))
    left_out += [(restart, restart) for restart in restarts]
    return Past(tuple(faults), tuple(sorted(restarts))), left_out


def _overlaps_its_like(alert: Alert, alerts: Sequence[Alert]) -> bool:
    others = (one for one in alerts if one.subject == alert.subject and one is not alert)
    return any(
        one.start < (alert.end or math.inf) and alert.start < (one.end or math.inf)
        for one in others
    )


def _learn_noise(
    statistic: Statistic, sums: SeriesSums, left_out: Sequence[Sequence[Span]], situation: Situation
) -> bands.Noise:
    """Fits the scores that past windows had, each against the weeks before it."""
    windows, hours = _past_windows(sums.everything.times, situation.now - statistic.lag)
    distinct, places = np.unique(windows.starts, return_inverse=True)
    level = Level.of(statistic.family, sums.recent(distinct, statistic.level_length)).take(places)
    in_windows = sums.everything.between(windows.starts, windows.ends)
    found = Contrast.of(statistic.family, in_windows, level)
    sample = situation.model.min_sample
    usable = can_judge(statistic.family, found, statistic.fewest, statistic.is_of_counts, sample)
    usable &= windows.clear_of(left_out)
    scores, history = np.where(usable, found.scores, np.nan), []
    cuts = windows.rungs.searchsorted(np.arange(len(_STRIDES) + 1)).tolist()
    for rung, overlap in enumerate((bands.LEARNED_HOURS / _STRIDES).tolist()):
        part = slice(cuts[rung], cuts[rung + 1])
        ends = windows.ends[part] / HOUR
        history.append(bands.PastScores(scores[:, part], found.size[:, part], ends, overlap))
    return bands.fit_noise(history, hours)


def _past_windows(times: Times | Floats, now: float) -> tuple[Windows, float]:
    """The windows of each learned length that hold a decision, and the hours that they span."""
    first, last = max(int(times[0]), int(now) - HISTORY_KEPT) // HOUR, int(now) // HOUR
    # The last days may hold a fault that is not raised yet. A long history can spare two weeks.
    hours, week = last - first, WEEK // HOUR
    hours -= min(max(hours - 7 * week, min(hours // 7, 48)), 2 * week)
    decided = times.searchsorted((first + np.arange(hours + 1)) * HOUR)
    ends = []
    for length, stride in zip(bands.LEARNED_HOURS.tolist(), _STRIDES.tolist(), strict=True):
        possible = np.arange(hours, 2 * length - 1, -stride)[::-1]
        ends.append(possible[decided[possible] > decided[possible - length]])
    rungs = np.arange(len(ends)).repeat([len(of_rung) for of_rung in ends])
    seconds = (np.concatenate(ends) + first) * float(HOUR)
    return Windows(seconds - bands.LEARNED_HOURS[rungs] * HOUR, seconds, rungs), float(hours)
