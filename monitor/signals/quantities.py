"""The statistics of outcomes, scores, reviews and records: how each is summed and worded."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from monitor.config.durations import HOUR
from monitor.config.model import intersect
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.ratings import SUMS
from monitor.signals.facets import Classes, CountRows, Source
from monitor.signals.findings import Breach
from monitor.signals.report import (
    DISPARATE_IMPACT,
    LABELS,
    WHOLE,
    Evidence,
    Key,
    Keys,
    Metric,
    State,
)
from monitor.signals.situation import Situation
from monitor.signals.statistic import MISSED, Compared, Statistic
from monitor.signals.timeline import Timeline, with_whole
from monitor.signals.windows import Contrast, RunningSums, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats
from monitor.stats.families import Ratio

MODEL_DECISIONS = Metric("model_decisions", "All of the model's decisions in the window.")
GROUP_SHARE = Metric("group_share", "The group's part of the attribute's decisions.")
FAVORABLE_RATE = Metric("favorable_rate", "The share of all decisions that are favourable.")
SCORE_SHIFT = Metric("score_shift", "The move of the mean score, in standard deviations.")
SCORE_SPREAD = Metric("score_spread", "The relative change of the scores' standard deviation.")
OVERRIDES = Metric("override_rate", "The share of reviews that override.", (*LABELS, "direction"))
OFFSET = Metric("review_offset", "The mean of the reviewer's rating minus the model's.")
DISAGREEMENT = Metric("review_disagreement", "The mean squared difference of the two ratings.")

_LATE = 256
"""A decision that arrives more seconds after its time is late."""

TRUTHS = Classes(Facet.TRUTH_DUE, classes=("0", "1"), with_favorable=True)
VERDICTS = Classes(Facet.REVIEW, classes=("0", "1"), with_favorable=True)
"""Their terms: decisions at the level 0 and at 1, then the favourable ones among each."""


@dataclass(frozen=True)
class RateRatio(Compared):
    """A group's rate over the reference's."""

    def evidence_counts(self, sums: Floats) -> dict[str, float]:
        names = "n", "favorable", "reference_n", "reference_favorable"
        return dict(zip(names, sums.tolist(), strict=True))


@dataclass(frozen=True)
class Impact(RateRatio):
    """DI. With a `detail`, of reaching that step of an ordered outcome or a better one."""

    @property
    def measure(self) -> str:
        return DISPARATE_IMPACT.name

    def terms(self, sums: Floats) -> Floats:
        return reaching(self.source, self.detail, sums)

    def unjudged(self, sums: Floats, usual: Floats) -> list[tuple[Bools, State, str]]:
        due = sums[2] * usual[3] / usual[2] >= MISSED
        refused = (sums[3, :, -1] <= 0) | ((sums[3] <= 0) & due).any(1)
        nobody = refused, State.UNDEFINED, "Its reference, {reference}, has no favourable decision."
        return [*super().unjudged(sums, usual), nobody]

    def worded(self, breach: Breach, sums: Floats, usual: Floats) -> Breach:
        """It names the group that lost, which is the reference if that is why DI rose."""
        rates, usual_rates = sums[1::2] / sums[::2], usual[1::2] / usual[::2]
        evidence = breach.evidence._replace(
            usual_rate=float(usual_rates[0]), usual_reference_rate=float(usual_rates[1])
        )
        # Whether the two rates, taken together, went up. That says whose move the change is.
        gained, rose = (rates / usual_rates).prod() > 1, evidence.least_change > 0
        if rose and not gained:
            return self.of_reference(breach._replace(evidence=evidence), _inverse)
        # A gap that closes because those who were behind have gained wakes nobody.
        value = evidence.value or 0
        closes = gained and (value <= 1 if rose else value >= 1 - self.min_change)
        severity = "ticket" if closes else breach.severity
        return breach._replace(evidence=evidence, severity=severity)

    def turned(self, evidence: Evidence, group: str | None) -> Evidence:
        return evidence._replace(
            value=0 if evidence.reference_favorable == 0 else _inverse(evidence.value),
            lower=_inverse(evidence.upper),
            upper=_inverse(evidence.lower),
            expected=_inverse(evidence.expected),
            reference=group,
            n=evidence.reference_n or 0,
            favorable=evidence.reference_favorable,
            reference_n=evidence.n,
            reference_favorable=evidence.favorable,
            usual_rate=evidence.usual_reference_rate,
            usual_reference_rate=evidence.usual_rate,
            least_change=1 / max(1 + evidence.least_change, 1e-9) - 1,
        )


def _inverse(ratio: float | None) -> float | None:
    return 1 / ratio if ratio else None


def _negated(gap: float | None) -> float | None:
    return gap and -gap


def reaching(source: Source, step: str | None, sums: Floats) -> Floats:
    """n and favourable, where favourable is reaching this step if there is one."""
    if step is None or not isinstance(source, Classes):
        return sums
    return np.array([sums.sum(0), sums[source.classes.index(step) :].sum(0)])


@dataclass(frozen=True)
class OutcomeRate(Statistic):
    """The whole model's favourable rate."""

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        return situation.decisions

    def least_changes(self, comparison: Contrast) -> tuple[Floats, Floats]:
        """It or the unfavourable rate must have halved or doubled."""
        rate = comparison.expected
        return np.maximum(rate / 2, 2 * rate - 1), np.minimum(2 * rate, (1 + rate) / 2)

    def excused(
        self, comparison: Contrast, windows: Windows, situation: Situation
    ) -> Floats | None:
        """A fall that may be one group's alone is for DI to tell."""
        if self.slow or not (comparison.scores < -tuning.MARGIN).any():
            return None
        totals, decisions, starts = situation.totals, situation.decisions, windows.starts
        known = tuple(key for key in totals.keys if key.group not in NO_GROUP)
        groups = RunningSums(totals.times, totals.of(known))
        everyone = RunningSums(decisions.times, decisions.sums)

        def beside_others(starts: Floats, ends: Floats) -> Floats:
            sums = groups.between(starts, ends)
            return np.concatenate([sums, everyone.between(starts, ends) - sums])

        now = beside_others(starts, windows.ends)
        usual = beside_others(starts - self.level_length, starts)
        others_fell = self.family.score(now[2:], self.family.level(usual[2:]), usual[2:])
        stands_out = Ratio().score(now, Ratio().level(usual), usual) < -tuning.MARGIN
        # Where the others are not few, a longer window will soon tell whether they fell too.
        can_wait = (4 * (windows.ends - starts) <= self.longest) & (10 * now[2] > now[0])
        is_own = (stands_out | can_wait) & (others_fell > -2 * tuning.MARGIN)
        lost = np.where(is_own, now[0] * usual[1] / usual[0] - now[1], 0)
        excused: Floats = comparison.expected - np.nanmax(lost, 0, initial=0) / comparison.sums[0]
        return excused

    def evidence_counts(self, sums: Floats) -> dict[str, float]:
        return {"n": float(sums[0]), "favorable": float(sums[1])}


@dataclass(frozen=True)
class Strata(Source):
    """Each group in each value of each stratum field, which the store keeps joined."""

    fields: tuple[str, ...] = ()

    def timeline(self, rows: CountRows, minutes_since: float = -np.inf) -> Timeline:
        joiner = intersect("", "")
        single = np.array([joiner not in name for name in rows.attributes], bool)
        rows = rows.take(single[rows.attribute])
        values = [level.split(joiner, len(self.fields) - 1) for level in rows.levels]
        lines = []
        for place, field in enumerate(self.fields):
            names = [f"{field} = {parts[min(place, len(parts) - 1)]}" for parts in values]
            levels, codes = np.unique(np.array(names, str), return_inverse=True)
            of_field = replace(rows, level=codes[rows.level], levels=levels.tolist())
            lines.append(super().timeline(of_field, minutes_since))
        return Timeline.sum_of(lines)


@dataclass(frozen=True)
class StratumRate(RateRatio):
    """A stratum's favourable rate, beside that of the other strata of its field."""

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        keys, members, others = _strata(line.keys, situation.model.attributes[0].field)
        strata = members @ line.sums
        return Timeline(line.times, keys, np.concatenate([strata, others @ strata]))

    def reference(self, key: Key, references: Mapping[str, str]) -> str | None:
        return None

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        shown: Floats = values * comparison.sums[3] / comparison.sums[2]
        return shown

    def excused(self, comparison: Contrast, windows: Windows, situation: Situation) -> Floats:
        sums, usual = comparison.sums, comparison.level.sums
        excused: Floats = comparison.expected / np.fmax(sums[3] / sums[2] * usual[2] / usual[3], 1)
        return excused


@lru_cache(maxsize=1024)
def _strata(keys: Keys, attribute: str) -> tuple[Keys, Floats, Floats]:
    """The strata; which keys of one attribute make up each; and the others of each one's field."""
    levels = sorted({key.level for key in keys})
    strata = tuple(Key(*level.partition(" = ")[::2], level) for level in levels)
    members = [
        key.attribute == attribute and key.level == level for level in levels for key in keys
    ]
    others = [
        one.attribute == other.attribute and one != other for one in strata for other in strata
    ]
    return (
        strata,
        np.array(members, float).reshape(len(strata), len(keys)),
        np.array(others, float).reshape(len(strata), len(strata)),
    )


@dataclass(frozen=True)
class MeasureGap(Compared):
    """A group's mean of a number, minus the reference's."""

    worse: int = 1
    """1 if more is worse for people, and -1 if less is."""

    def worded(self, breach: Breach, sums: Floats, usual: Floats) -> Breach:
        """It names the group that lost, which is the reference if that is why the gap moved."""
        lost, reference_lost = self.worse * (sums[1::3] / sums[::3] - usual[1::3] / usual[::3])
        return self.of_reference(breach, _negated) if reference_lost > abs(lost) else breach

    def turned(self, evidence: Evidence, group: str | None) -> Evidence:
        return evidence._replace(
            value=_negated(evidence.value),
            lower=_negated(evidence.upper),
            upper=_negated(evidence.lower),
            expected=_negated(evidence.expected),
            reference=group,
            n=evidence.reference_n or 0,
            reference_n=evidence.n,
            least_change=-evidence.least_change,
        )

    def evidence_counts(self, sums: Floats) -> dict[str, float]:
        return {"n": float(sums[0]), "reference_n": float(sums[3])}


@dataclass(frozen=True)
class ErrorGap(RateRatio):
    """Judged by the ratio of the two rates, so that what moves both is no change."""

    merited: int = 1

    def terms(self, sums: Floats) -> Floats:
        return sums[self.merited :: 2]

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        shown: Floats = (values - 1) * comparison.sums[3] / comparison.sums[2]
        return shown


@dataclass(frozen=True)
class ForGroupsAndAll(Statistic):
    """A series for each group, and one for the whole model."""

    def terms(self, sums: Floats) -> Floats:
        return sums

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        return with_whole(Timeline(line.times, line.keys, self.terms(line.sums)), situation.model)

    def alerts_for(self, key: Key) -> bool:
        return key.group not in NO_GROUP


@dataclass(frozen=True)
class Score(ForGroupsAndAll):
    """Shown as a move from the accepted level, in the family's unit."""

    def shown(self, values: Floats, comparison: Contrast) -> Floats:
        level = comparison.level
        shown: Floats = (values - level.value) / self.family.unit(level.value, level.sums)
        return shown


@dataclass(frozen=True)
class Overrides(ForGroupsAndAll):
    """The share of reviews that override the model, in the direction that its label names."""

    @property
    def measure(self) -> str:
        return f"{self.metric.name}_{self.labels[0]}"

    def terms(self, sums: Floats) -> Floats:
        refused, granted, refused_favorable, granted_favorable = sums
        lifted = granted - granted_favorable
        overrides = lifted if self.labels == ("to_favorable",) else refused_favorable
        return np.array([refused + granted, overrides])


@dataclass(frozen=True)
class Ratings(Classes):
    """A level names a running sum and a reviewer. All reviewers are taken together."""

    def class_of(self, level: str) -> str:
        return level.split(" ")[0]


RATINGS = Ratings(Facet.RATING, classes=SUMS)


@dataclass(frozen=True)
class RatingDifference(ForGroupsAndAll):
    """The reviewer's rating minus the model's, or the square of that."""

    def terms(self, sums: Floats) -> Floats:
        n, x, y, xx, yy, xy, fourth = sums
        squares = xx + yy - 2 * xy
        return np.array([n, y - x, squares] if self.metric is OFFSET else [n, squares, fourth])


@dataclass(frozen=True)
class Rejections(Classes):
    """Levels are reasons. A record that was loaded before is no fault."""

    def class_of(self, level: str) -> str:
        if level.endswith("duplicate"):
            return "repeated"
        return "" if level == "already_loaded" else "rejected"


@dataclass(frozen=True)
class Delays(Classes):
    """Levels are powers of two, in seconds. A delay of years is a time in the wrong unit."""

    def class_of(self, level: str) -> str:
        seconds = int(level)
        if not -2 * _LATE < seconds < 2**28:
            return "clock"
        return "late" if seconds > _LATE else "timely"


@dataclass(frozen=True)
class Faults(Statistic):
    """The share of records with each of these faults."""

    faults: tuple[str, ...] = ()

    def series(self, line: Timeline, situation: Situation) -> Timeline:
        assert isinstance(self.source, Classes)
        if self.source.facet is Facet.DELAY and not line.keys:
            return Timeline(line.times, (), np.zeros((2, 0, len(line.times))))  # files have none
        counted = np.zeros(1)
        if self.source.facet is Facet.REJECTED:
            since = situation.looks[0] - max(self.longest, situation.past) - HOUR
            decisions = situation.decisions.between(since, situation.now)
            times = np.union1d(line.times, decisions.times) if line.keys else decisions.times
            line, counted = line.on(times), decisions.on(times).sums[0, 0]
        classes = line.of((WHOLE,))[:, 0]
        sums = np.empty((2, len(self.faults), len(line.times)))
        sums[0] = classes.sum(0) + counted
        sums[1] = classes[[self.source.classes.index(fault) for fault in self.faults]]
        keys = tuple(Key("", fault) for fault in self.faults)
        return Timeline(line.times, keys, sums)

    def least_changes(self, comparison: Contrast) -> tuple[Floats, Floats]:
        """Under ten records, or under 0.5% of them, are not worth a ticket."""
        lower, upper = super().least_changes(comparison)
        return lower, np.maximum(upper, np.maximum(0.005, 10 / comparison.sums[0]))
