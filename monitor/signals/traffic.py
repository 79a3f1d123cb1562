"""The statistics of how many decisions come: sample_size and group_mix."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.counting.counts import NO_GROUP
from monitor.signals.calendar import HOLIDAY, hours_between, slots_of
from monitor.signals.report import WHOLE, Alert, Key, Keys, State
from monitor.signals.situation import Situation
from monitor.signals.statistic import Statistic
from monitor.signals.timeline import Timeline
from monitor.signals.windows import Contrast, RunningSums, Windows
from monitor.stats.arrays import Bools, Floats, Places


@dataclass(frozen=True)
class GroupShare(Statistic):
    """A group's part of its attribute's decisions, which busy and quiet days leave alone."""

    is_of_counts = True

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        members, attributes = _by_attribute(line.keys)
        sums = np.empty((2, *line.sums.shape[1:]))
        sums[0], sums[1] = (members @ line.sums[0])[attributes], line.sums[0]
        return Timeline(line.times, line.keys, sums)

    def least_changes(self, comparison: Contrast) -> tuple[Floats, Floats]:
        """A group that rises to under 1% is not worth a ticket."""
        lower, upper = super().least_changes(comparison)
        return lower, np.maximum(upper, np.maximum(0.01, 20 / comparison.sums[0]))

    def people(self, sums: Floats) -> Floats:
        return sums[1, ...]

    def evidence_counts(self, sums: Floats) -> dict[str, float]:
        return {"n": float(sums[1])}


@dataclass(frozen=True)
class UnknownShare(GroupShare):
    """The part of an attribute's decisions that has no known group."""

    def alerts_for(self, key: Key) -> bool:
        return key.group in NO_GROUP


@lru_cache(maxsize=1024)
def _by_attribute(keys: Keys) -> tuple[Floats, Places]:
    """Shaped (attribute, key), 1 where the key is of that attribute; and each key's attribute."""
    names, attributes = np.unique([key.attribute for key in keys], return_inverse=True)
    return (np.arange(len(names))[:, None] == attributes).astype(float), attributes


@dataclass(frozen=True)
class GroupVolume(GroupShare):
    """Judged by its share, and shown as its count."""

    def alerts_for(self, key: Key) -> bool:
        return key.group not in NO_GROUP

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        return _as_counts(values, comparison)

    def excused(self, comparison: Contrast, windows: Windows, situation: Situation) -> Floats:
        """Its share of the window, were its count the usual one."""
        if not situation.volumes:
            return comparison.expected
        usual = situation.volumes.usual(windows.starts, windows.ends)
        return comparison.expected * np.where(usual > 0, np.fmin(usual / comparison.sums[0], 1), 1)


def _as_counts(values: Floats, comparison: Contrast) -> Floats:
    """The count itself, and its band for so many in all."""
    return np.array([comparison.sums[1], *(values[1:] * comparison.sums[0])])


@dataclass(frozen=True)
class ModelVolume(Statistic):
    """All decisions, by the hour, against what the traffic's rhythm expects."""

    is_of_counts = True

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        hours = situation.decisions.in_hours()
        baseline, origin = situation.state.baseline, situation.state.progress.origin or 0
        # A rhythm from a single week fits that week too well to show any noise.
        is_young = not baseline or baseline.time < origin + 2 * WEEK - DAY
        if is_young or not len(hours.times) or not situation.volumes:
            return Timeline(hours.times[:0], (WHOLE,), np.zeros((2, 1, 0)))
        times = hours_between(hours.times[0], situation.now)
        counts = hours.on(times).sums[0, 0]
        expected = situation.volumes.clock.between(times, times + HOUR)
        # A hole is for no_data to judge, and so are the hours in which it begins and ends.
        hole = np.convolve((counts == 0) & (expected >= 5), np.ones(3))[1:-1] > 0
        if started := situation.state.progress.watching_since:  # between history and live traffic
            hole |= abs(times + HOUR / 2 - started) < HOUR
        for start, end, _ in situation.state.deletions:
            hole |= (counts < expected / 2) & (times + HOUR > start) & (times < end)
        judged = ~hole & (slots_of(situation.model, times) < HOLIDAY * 24)
        judged &= (counts > 0) | (expected > 0)
        sums = np.array([expected[judged], counts[judged]])[:, None]
        return Timeline(times[judged], (WHOLE,), sums)

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        return _as_counts(values, comparison)

    def evidence_counts(self, sums: Floats) -> dict[str, float]:
        return {"n": float(sums[1])}

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        reason = "It takes nearly three weeks of decisions to learn their usual volume."
        return [(usual[0].max(1) <= 0, State.LEARNING, reason)]

    def decisions(self, sums: Floats) -> Floats:
        more: Floats = sums.max(0)
        return more

    def exported_figures(self, shown: Floats, situation: Situation) -> Floats:
        """It is judged an hour behind, but exported up to now."""
        starts, ends, _ = Windows.all_ending(situation.now, situation.schedule.exported)
        decisions = situation.decisions
        counts = RunningSums(decisions.times, decisions.sums[0]).between(starts, ends)
        usual = situation.volumes.usual(starts, ends) if situation.volumes else np.nan
        return np.array([counts, *(shown[1:3] / shown[3] * usual)])

    def concerns(self, alert: Alert, key: Key, references: Mapping[str, str]) -> bool:
        return alert.signal in self.heeds and not alert.attribute
