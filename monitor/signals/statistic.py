"""A quantity that is held against a band: what it is, and what is learned of it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.signals.calendar import slots_of
from monitor.signals.report import (
    SMALLEST_SHOWN,
    Evidence,
    Incident,
    Key,
    Keys,
    Metric,
    Severity,
    State,
)
from monitor.signals.state import LONGEST, Acceptance, Learned, Situation
from monitor.signals.timeline import Source, Timeline, places_of
from monitor.signals.windows import (
    Comparison,
    Level,
    Past,
    SeriesSums,
    Span,
    Windows,
    healthy_buckets,
)
from monitor.stats import bands
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.families import Family

_PARTS = 6
"""Of a day, each with its own effect."""
MISSED = 20
"""A group has stopped when so many of its decisions are missing."""


@dataclass(frozen=True)
class Statistic:
    """Subclasses say how a facet's counts become a family's sums, and how the value is shown."""

    signal: str
    metric: Metric
    source: Source
    family: Family
    budget: float
    """Its false alerts a year."""
    rises: float = 0.5
    """The share of those that is spent on rises."""
    min_change: float = 0
    """In the family's unit."""
    severity: Severity = "ticket"
    against: Literal["recent", "accepted"] | float = "accepted"
    """The level of the last weeks, the frozen one, or a fixed value."""
    level_length: float = 8 * WEEK
    shortest: float = HOUR
    longest: float = LONGEST
    step: float = 0
    """It is judged only at multiples of this."""
    fewest: float = 0
    """The decisions that a window needs, for a score that is only normal with many."""
    lag: float = 0
    """How long before a look its windows end."""
    detail: str | None = None
    labels: tuple[str, ...] = ()
    """The values of its metric's labels after `window`."""
    exported: bool = True
    stated: bool = True
    """Its series have states of their own, and not only alerts."""
    slow: bool = False
    """It is the twin of a statistic that is held against the recent level."""
    yields_to: tuple[str, ...] = ()
    """Signals whose alert about the same group says it already."""

    @property
    def name(self) -> str:
        """Its entry in the baseline. A slow twin shares it."""
        return "/".join([self.metric.name, *self.labels, *["strata"] * self.source.by_level])

    @property
    def heeds(self) -> tuple[str, ...]:
        return self.signal, *self.yields_to

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        """From its source's timeline, one of its family's terms."""
        raise NotImplementedError

    def reference(self, key: Key, references: Mapping[str, str]) -> str | None:
        """The group that this series is compared with, if it is."""
        return None

    def alerts_for(self, key: Key) -> bool:
        return True

    def shown(self, values: Floats, comparison: Comparison) -> Floats:
        """The family's values as people see them. It must keep their order."""
        return values

    def least_changes(
        self, comparison: Comparison, windows: Windows, situation: Situation
    ) -> tuple[Floats, Floats]:
        """The values between which a change is too small to tell anybody of."""
        expected = comparison.expected
        change = self.min_change * self.family.unit(expected, comparison.level.sums)
        return expected - change, expected + change

    def live(self, shown: Floats, situation: Situation) -> Floats:
        """The exported value and edges, from those of its last look and their middle."""
        return shown[:3]

    def counts(self, sums: Floats) -> dict[str, Any]:
        """The counts of one window, as an alert's evidence gives them."""
        return {"n": float(sums[0])}

    def worded(self, incident: Incident, sums: Floats, usual: Floats) -> Incident:
        """A new alert as it is told, given its window's sums and its level's."""
        return incident

    def turned(self, incident: Incident, evidence: Evidence) -> Evidence:
        """Its series' evidence, from the side that the incident is told from."""
        return evidence

    def fell(self, incident: Incident, references: Mapping[str, str]) -> bool:
        """Whether its series fell, and not rose, to raise the incident."""
        return incident.evidence.least_change < 0

    def decisions(self, sums: Floats) -> Floats:
        """The decisions that count towards `min_sample`."""
        return sums[0, ...]

    def exposes(self, sums: Floats) -> Bools:
        """Whether the value would tell of so few people that it is not shown."""
        return self.decisions(sums) < SMALLEST_SHOWN

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        """Which series cannot be judged at the last look for reasons of its own, and why."""
        return []

    def key_of(self, incident: Incident, references: Mapping[str, str]) -> Key:
        """The series that raised one of its alerts."""
        return Key(incident.attribute, incident.group, incident.evidence.stratum or "")

    def raised(self, incident: Incident) -> bool:
        evidence = incident.evidence
        facts = incident.signal, evidence.detail, bool(evidence.stratum), evidence.slow
        mine = self.signal, self.detail, self.source.by_level, self.slow
        return facts == mine and evidence.measure == self.measure

    @property
    def measure(self) -> str:
        return self.metric.name

    def concerns(self, incident: Incident, key: Key, references: Mapping[str, str]) -> bool:
        """Whether the incident is about this series, or about its reference."""
        return (
            incident.signal in self.heeds
            and incident.attribute == key.attribute
            and incident.group in (key.group, self.reference(key, references))
            and incident.evidence.detail in (None, self.detail)
            and (incident.evidence.stratum in (None, key.level) or not key.level)
        )


@dataclass(frozen=True)
class Compared(Statistic):
    """Each group beside its attribute's reference."""

    def terms(self, sums: Floats) -> Floats:
        """One side's terms, from its source's."""
        return sums

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        keys, others = beside_references(
            situation.model, line.keys, tuple(situation.references.items())
        )
        sides = [self.terms(line.of(side)) for side in (keys, others)]
        return Timeline(line.times, keys, np.concatenate(sides))

    def reference(self, key: Key, references: Mapping[str, str]) -> str | None:
        return references.get(key.attribute)

    def alerts_for(self, key: Key) -> bool:
        return key.group not in NO_GROUP

    def decisions(self, sums: Floats) -> Floats:
        fewer: Floats = np.minimum(sums[0], sums[len(sums) // 2])
        return fewer

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        other = len(sums) // 2
        n, other_n = sums[0], sums[other]
        odds = np.where(usual[0] > 0, usual[0] / usual[other], n[:, -1:] / other_n[:, -1:])
        stopped = ((n == 0) & (other_n * odds >= MISSED)).any(1)
        other_stopped = ((other_n == 0) & (n / odds >= MISSED)).any(1)
        return [
            (n[:, -1] <= 0, State.UNDEFINED, "The group has no decisions."),
            (other_n[:, -1] <= 0, State.UNDEFINED, "Its reference, {reference}, has no decisions."),
            (stopped, State.STALE, "The group's decisions have stopped, while others go on."),
            (
                other_stopped,
                State.STALE,
                "Its reference, {reference}, has stopped coming.",
            ),
        ]


@lru_cache(maxsize=4096)
def beside_references(
    model: Model, keys: Keys, references: tuple[tuple[str, str], ...]
) -> tuple[Keys, Keys]:
    """The groups that are not their attribute's reference, and for each that reference."""
    named = dict(references)
    groups = tuple(key for key in keys if key.attribute and key.group != named.get(key.attribute))
    return groups, tuple(key._replace(group=named.get(key.attribute, "\0")) for key in groups)


def onset_of(incident: Incident, lag: float = 0) -> float:
    """By the decisions' own time. Alerts of release 0.1.0 have none on record."""
    return incident.onset or incident.start - lag - incident.evidence.window


def accepted_from(incident: Incident, lag: float = 0) -> float:
    """Where its new level begins. The onset is a guess, and its window's middle safely late."""
    return onset_of(incident, lag) + incident.evidence.window / 2


def pasts_of(
    statistic: Statistic, keys: Keys, situation: Situation, incidents: Sequence[Incident]
) -> list[Past]:
    """Each series' faults, and the times at which a person accepted a new level for it."""
    acceptances = situation.state.acceptances
    common = Past(
        tuple((accepted.end, accepted.time) for accepted in acceptances[-1:] if accepted.end),
        tuple(
            sorted(
                accepted.start
                for accepted in acceptances
                if accepted.start <= acceptances[-1].start
            )
        ),
    )
    heeded = [incident for incident in incidents if incident.signal in statistic.heeds]
    if not heeded:
        return [common] * len(keys)
    pasts = []
    for key in keys:
        faults, restarts = [], []
        for incident in heeded:
            if not statistic.concerns(incident, key, situation.references):
                continue
            onset = onset_of(incident, statistic.lag)
            if incident.ended_as == "intended":
                if not acceptances or acceptances[-1].time < (incident.end or 0):
                    restarts.append(accepted_from(incident, statistic.lag))
            elif incident.ended_as != "false_alarm":
                faults.append((onset, (incident.end or math.inf) - statistic.lag))
        restarts += common.restarts
        pasts.append(Past((*common.faults, *faults), tuple(sorted(restarts))))
    return pasts


def told_already(
    statistic: Statistic, keys: Keys, situation: Situation, incidents: Sequence[Incident]
) -> list[list[Span]]:
    """For each series, the stretches that no window of a new alert may overlap."""
    common = [(accepted.start, accepted.start) for accepted in situation.state.acceptances]
    heeded = [incident for incident in incidents if incident.signal in statistic.heeds]
    return [
        common
        + [
            (onset_of(incident, statistic.lag), (incident.end or math.inf) - statistic.lag)
            for incident in heeded
            if statistic.concerns(incident, key, situation.references)
        ]
        for key in keys
    ]


def effects_at(effects: Floats, slots: Places) -> Floats | float:
    """Each series' rhythm in these slots."""
    if not effects.any():
        return 0.0
    return effects[:, slots // 24] + effects[:, 8 + slots % 24 * _PARTS // 24]


def learn(
    statistic: Statistic,
    line: Timeline,
    situation: Situation,
    previous: Learned | None,
    meanings: tuple[str, ...],
) -> Learned:
    """From the hours of its series up to the situation's one look."""
    model, incidents = situation.model, situation.state.incidents
    end = situation.now - statistic.lag
    pasts = pasts_of(statistic, line.keys, situation, incidents)
    healthy = healthy_buckets(line.times, pasts)
    slots = slots_of(model, line.times)
    effects = _learn_effects(statistic, line, slots, healthy, pasts)
    sums = SeriesSums.of(statistic.family, line, effects_at(effects, slots), pasts)

    # A mended alert's lead-up is a healthy model's worst, for all that is known; the rest is not.
    unhealthy = [
        [
            (incident.start - statistic.lag, incident.end - statistic.lag)
            if incident.end
            else (onset_of(incident, statistic.lag), math.inf)
            for incident in incidents
            if incident.ended_as != "false_alarm"
            and statistic.concerns(incident, key, situation.references)
        ]
        + [(restart, restart) for restart in past.restarts]
        for key, past in zip(line.keys, pasts, strict=True)
    ]
    start = max(float(line.times[0]), end - 52 * WEEK)
    histories = [
        _past_scores(statistic, sums, unhealthy, int(hours), (start, end), model)
        for hours in bands.LEARNED_HOURS
    ]
    noise = bands.fit_noise(histories, (end - start) / HOUR)

    occupied = healthy & (line.sums[0] > 0)
    recent_end = np.where(occupied, line.times + HOUR, 0).max(1).astype(float)
    restarts = np.array([max(past.restarts, default=0) for past in pasts], float)
    recent_start = np.clip(restarts, recent_end - statistic.level_length, recent_end)
    recent = sums.healthy.between(recent_start[:, None], recent_end[:, None])[..., 0]

    since = np.where(restarts > 0, restarts, situation.state.progress.origin or 0)
    accepted = _accepted(statistic, sums, occupied, since, situation)
    last = situation.state.acceptances[-1:]
    meanings = tuple(
        f"{meaning} {restart} {[acceptance.time for acceptance in last]}"
        for meaning, restart in zip(meanings, restarts.tolist(), strict=True)
    )
    if previous:
        places = places_of(previous.keys, line.keys)
        stays = (places >= 0) & previous.frozen[places]
        stays &= np.array(previous.meanings)[places] == np.array(meanings)
        kept = previous.accepted, previous.accepted_start, previous.accepted_end, previous.frozen
        accepted = tuple(
            np.where(stays, old[..., places], new) for old, new in zip(kept, accepted, strict=True)
        )
    period, first, last_hour, frozen = accepted
    return Learned(
        line.keys,
        effects,
        noise,
        recent,
        recent_end,
        period,
        first,
        last_hour,
        frozen > 0,
        meanings,
    )


def _accepted(
    statistic: Statistic, sums: SeriesSums, occupied: Bools, since: Floats, situation: Situation
) -> tuple[Floats, ...]:
    """Each series' sums over `history` from its first healthy decision, and that period."""
    times, acceptances = sums.healthy.times, situation.state.acceptances
    end = situation.now - statistic.lag
    start = np.where(occupied & (times >= since[:, None]), times, end).min(1).astype(float)
    stop = start + situation.model.history
    last: Acceptance | None = acceptances[-1] if acceptances else None
    if last and last.end:
        stop = np.where(start < last.end, last.end, stop)
    period = sums.healthy.between(start[:, None], stop[:, None])[..., 0]
    # A period with too few decisions is not frozen, and goes on growing.
    stop = np.where(period[0] >= situation.model.min_sample, stop, np.maximum(stop, end + DAY))
    return sums.healthy.between(start[:, None], stop[:, None])[..., 0], start, stop, stop <= end


def _learn_effects(
    statistic: Statistic, line: Timeline, slots: Places, healthy: Bools, pasts: Sequence[Past]
) -> Floats:
    """Kinds of day are compared within their weeks, and parts of the day within their days."""
    family, rows = statistic.family, line.sums * healthy
    day = np.cumsum(np.diff(line.times // HOUR - slots % 24, prepend=0) > 12, dtype=np.intp)
    part, kind = slots % 24 * _PARTS // 24, slots // 24

    def effects(cell: Places, whole: Places, classes: Places, count: int) -> Floats:
        firsts = np.flatnonzero(np.diff(cell, prepend=-1))
        cells = np.add.reduceat(rows, firsts, axis=-1)
        is_first = np.diff(whole[firsts], prepend=-1) != 0
        wholes = np.add.reduceat(cells, np.flatnonzero(is_first), axis=-1)
        deviations = family.value(cells) - family.value(wholes)[:, is_first.cumsum() - 1]
        known = np.isfinite(deviations)
        weights = np.where(known, family.size(cells), 0)
        return bands.shrunk_effects(np.where(known, deviations, 0), weights, classes[firsts], count)

    week = (line.times // HOUR - slots % 24 + 12 - (line.times[0] // HOUR - slots[0] % 24)) // 168
    return np.hstack([effects(day, week, kind, 8), effects(day * _PARTS + part, day, part, _PARTS)])


def _past_scores(
    statistic: Statistic,
    sums: SeriesSums,
    unhealthy: Sequence[Sequence[Span]],
    hours: int,
    period: Span,
    model: Model,
) -> bands.History:
    """The scores that windows of this length had, each against the weeks before it."""
    stride, length = max(hours // 3, 1), hours * HOUR
    start, end = period
    ends = np.arange(end // HOUR * HOUR, start + 2 * length - 1, -stride * HOUR, dtype=float)[::-1]
    times = sums.everything.times
    ends = ends[times.searchsorted(ends) > times.searchsorted(ends - length)]
    windows = Windows(ends - length, ends, np.zeros(len(ends), np.intp))
    level = Level.of(statistic.family, sums.recent(windows.starts, statistic.level_length))
    found = Comparison.of(statistic.family, sums.everything.between(*windows[:2]), level)
    usable = judgeable(statistic, found, model) & windows.clear_of(unhealthy)
    scores = np.where(usable, found.scores, np.nan)
    return bands.History(scores, found.size, (ends - start) / (end - start), hours / stride)


def judgeable(statistic: Statistic, comparison: Comparison, model: Model) -> Bools:
    """A window needs some decisions, and a level that is not much less certain than itself."""
    level = comparison.level
    enough: Bools = (
        (comparison.size > statistic.fewest)
        & (level.sums[0] >= model.min_sample)
        & (comparison.size <= 2 * level.size)
    )
    return enough & np.isfinite(comparison.scores)
