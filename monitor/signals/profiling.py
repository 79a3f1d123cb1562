"""Learns one statistic from its history: its rhythm, its noise and its levels."""

import math
from collections.abc import Sequence

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK, Span
from monitor.signals.calendar import PARTS, effects_at, slots_of
from monitor.signals.report import Incident
from monitor.signals.state import Learned, Situation
from monitor.signals.statistic import Statistic, incidents_about, onset_of, past_of
from monitor.signals.timeline import Timeline, places_of
from monitor.signals.windows import Contrast, Level, Past, SeriesSums, Windows, healthy_buckets
from monitor.stats import bands
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.families import Family

HISTORY_KEPT = 52 * WEEK
"""How far back the noise is learned from."""


def learn_statistic(
    statistic: Statistic,
    line: Timeline,
    situation: Situation,
    quiet_days: Bools,
    previous: Learned | None,
    meanings: Sequence[str],
) -> Learned:
    """From the hours of its series. A frozen level stays while its meaning is the same."""
    state, end = situation.state, situation.now - statistic.lag
    incidents = incidents_about(statistic, line.keys, situation, state.incidents)
    pasts = [past_of(alerts, statistic.lag, state.acceptances) for alerts in incidents]
    healthy, slots = healthy_buckets(line.times, pasts), slots_of(situation.model, line.times)
    effects, noise = (
        np.zeros((len(line.keys), 8 + PARTS)),
        bands.INDEPENDENT.of(np.zeros(len(line.keys), int)),
    )
    if varies := line.sums[1].any():
        effects = _learn_effects(statistic.family, line, slots, healthy, quiet_days)
    by_bucket = effects_at(effects, slots)
    sums = SeriesSums.of(statistic.family, line, by_bucket, pasts)
    if varies:
        views = [
            _for_noise(*series, statistic.lag, end) for series in zip(incidents, pasts, strict=True)
        ]
        of_noise = sums
        if [past for past, _ in views] != pasts:
            of_noise = SeriesSums.of(statistic.family, line, by_bucket, [past for past, _ in views])
        noise = _learn_noise(statistic, of_noise, [spans for _, spans in views], situation)

    occupied = healthy & (line.sums[0] > 0)
    restarts = np.array([max(past.restarts, default=0) for past in pasts], float)
    recent_end = np.where(occupied, line.times + HOUR, 0).max(1).astype(float)
    recent_start = np.clip(restarts, recent_end - statistic.level_length, recent_end)
    recent = sums.healthy.between(recent_start[:, None], recent_end[:, None])[..., 0]

    since = np.where(restarts > 0, restarts, state.progress.origin or 0)
    start, stop = _accepted_period(sums, occupied, since, situation, end)
    accepted, frozen = sums.healthy.between(start[:, None], stop[:, None])[..., 0], stop <= end
    meant = tuple(
        f"{meaning} {restart}" for meaning, restart in zip(meanings, restarts, strict=True)
    )
    if previous:
        places = places_of(previous.keys, line.keys)
        stays = (places >= 0) & previous.frozen[places]
        stays &= np.array(previous.meanings)[places] == np.array(meant)
        # Counts that a person took out were wrong, and a week is left to load the right ones.
        for first, last, time in state.deletions:
            is_within = (previous.accepted_start[places] < last) & (
                first < previous.accepted_end[places]
            )
            stays &= ~is_within | (time + WEEK < previous.time)
        accepted = np.where(stays, previous.accepted[:, places], accepted)
        start = np.where(stays, previous.accepted_start[places], start)
        stop, frozen = np.where(stays, previous.accepted_end[places], stop), frozen | stays
    return Learned(
        situation.now,
        line.keys,
        effects,
        noise,
        recent,
        recent_end,
        accepted,
        start,
        stop,
        frozen,
        meant,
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
    family: Family, line: Timeline, slots: Places, healthy: Bools, quiet_days: Bools
) -> Floats:
    """Kinds of day are compared within their weeks, and parts of the day within their days.

    Quiet days, such as a weekend and the holidays, first get one effect together.
    """
    midnights = line.times // HOUR - slots % 24
    day = (midnights - midnights[0] + 12) // 24
    part = slots % 24 * PARTS // 24
    parts, in_parts = _summed(line.sums * healthy, day * PARTS + part)
    days, in_days = _summed(parts, day[in_parts])
    of_parts, part_weights = _deviations(family, parts, day[in_parts])
    of_days, weights = _deviations(family, days, day[in_parts][in_days] // 7)
    kinds, is_quiet = slots[in_parts][in_days] // 24, quiet_days.astype(np.intp)
    by_kind = bands.shrunk_effects(of_days, weights, is_quiet[kinds], 2)[:, is_quiet]
    by_kind += bands.shrunk_effects(of_days - by_kind[:, kinds], weights, kinds, 8)
    return np.hstack([by_kind, bands.shrunk_effects(of_parts, part_weights, part[in_parts], PARTS)])


def _summed(sums: Floats, cells: Places) -> tuple[Floats, Places]:
    """The sums over each run of equal cells, and where each run begins."""
    firsts = np.flatnonzero(np.diff(cells, prepend=-1))
    return np.add.reduceat(sums, firsts, axis=-1), firsts


def _deviations(family: Family, sums: Floats, wholes: Places) -> tuple[Floats, Floats]:
    """Each cell's value minus that of the whole that it belongs to, and its weight."""
    totals, firsts = _summed(sums, wholes)
    deviations = family.value(sums) - family.value(totals).repeat(
        np.diff(firsts, append=len(wholes)), -1
    )
    known = np.isfinite(deviations)
    return np.where(known, deviations, 0), np.where(known, family.size(sums), 0)


def _for_noise(
    incidents: Sequence[Incident], past: Past, lag: float, end: float
) -> tuple[Past, list[Span]]:
    """A series' past as its noise is learned, and the stretches that no window may overlap.

    The lead-up to a short alert that has ended counts, since it may be a healthy model's worst.
    Within an alert of over a week, windows are held against its own level: that is noise too.
    """
    faults, restarts, left_out = list(past.faults), list(past.restarts), []
    for incident in incidents:
        onset, start, stop = (
            onset_of(incident),
            incident.start - lag,
            (incident.end or math.inf) - lag,
        )
        if (onset, stop) in faults and min(stop, end) - start > WEEK:
            faults.remove((onset, stop))
            restarts += [start, stop]
            left_out.append((onset, start))
        elif incident.ended_as != "false_alarm":
            left_out.append((start if incident.end else onset, stop))
    left_out += [(restart, restart) for restart in restarts]
    return Past(tuple(faults), tuple(sorted(restarts))), left_out


def _learn_noise(
    statistic: Statistic, sums: SeriesSums, left_out: Sequence[Sequence[Span]], situation: Situation
) -> bands.Noise:
    """From the scores that windows had, each against the weeks before it."""
    times, end = sums.everything.times, (situation.now - statistic.lag) // HOUR
    start = max(times[0] // HOUR, end - HISTORY_KEPT // HOUR)
    # The last days may hold a fault that is not raised yet. A long history can spare two weeks.
    end -= np.clip(end - start - 7 * WEEK // HOUR, min((end - start) // 7, 48), 2 * WEEK // HOUR)
    times = times[times < end * HOUR]
    decided = np.zeros(int(end - start) + 1, np.intp)
    decided[times[times >= start * HOUR] // HOUR - int(start) + 1] = 1
    decided = decided.cumsum()
    lengths, strides = bands.LEARNED_HOURS, np.maximum(bands.LEARNED_HOURS // 3, 1)
    hours = []
    for length, stride in zip(lengths.tolist(), strides.tolist(), strict=True):
        ends = np.arange(len(decided) - 1, 2 * length - 1, -stride)[::-1]
        hours.append(ends[decided[ends] > decided[ends - length]])
    rungs = np.arange(len(hours)).repeat([len(ends) for ends in hours])
    ends = (np.concatenate(hours) + start) * float(HOUR)
    windows = Windows(ends - lengths[rungs] * HOUR, ends, rungs)

    distinct, places = np.unique(windows.starts, return_inverse=True)
    level = Level.of(statistic.family, sums.recent(distinct, statistic.level_length)).take(places)
    found = Contrast.of(statistic.family, sums.everything.between(*windows[:2]), level)
    usable = statistic.can_judge(found, situation.model) & windows.clear_of(left_out)
    cuts = rungs.searchsorted(np.arange(1, len(hours)))
    scores, sizes = (
        np.hsplit(np.where(usable, found.scores, np.nan), cuts),
        np.hsplit(found.size, cuts),
    )
    history = list(map(bands.PastScores, scores, sizes, hours, (lengths / strides).tolist()))
    return bands.fit_noise(history, float(end - start))
