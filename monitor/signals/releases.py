"""version_gap: a version is worse for a group than the one that runs beside it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.counting.counts import NO_GROUP, Facet
from monitor.signals.incidents import new_incident
from monitor.signals.report import (
    SMALLEST_SHOWN,
    Chart,
    Evidence,
    Incident,
    Key,
    Release,
    State,
    Verdict,
)
from monitor.signals.state import Observation, Situation, whole_of
from monitor.signals.timeline import TOTALS, Source, Timeline
from monitor.stats.arrays import Floats, Times
from monitor.stats.rates import Rates
from monitor.stats.releases import (
    ERROR,
    ReleaseVerdict,
    VersionRatios,
    compare_versions,
    more_needed,
    shared_sums,
)

_VERSIONS, _SHADOWS = Source(Facet.VERSION, by_level=True), Source(Facet.SHADOW, by_level=True)
_REACH = 12 * WEEK
_MISSED = 20
"""A version has been withdrawn when so many decisions that would have been its went to others."""


class VersionGap:
    signal = "version_gap"
    heeds = ("version_gap",)

    def check(self, situation: Situation, incidents: Sequence[Incident]) -> "_VersionCheck":
        return _VersionCheck(
            situation, [alert for alert in incidents if alert.signal == self.signal]
        )


@dataclass(frozen=True)
class _Pair:
    """Two versions, in the hours that they share."""

    old: str
    new: str
    shadow: bool
    attribute: str
    groups: list[str]
    reference: int
    hours: Times
    sums: Floats
    """Shaped (hour, group, term): `shared_sums` up to and with each of those hours."""
    counts: Floats
    """Shaped (2, group, hour): the new version's decisions and favourable ones, likewise."""


@dataclass(frozen=True)
class _VersionCheck:
    situation: Situation
    incidents: Sequence[Incident]

    def changes(self, after: float) -> list[Incident]:
        looks = self.situation.looks[self.situation.looks > after]
        if not len(looks):
            return []
        # An hour is judged once it is over, and the unfinished one at the last look.
        looks = looks[(looks % HOUR == 0) | (looks == self.situation.now)]
        ends = [
            end
            for alert in self.incidents
            if alert.end is None
            for end in self._ended(alert, looks)
        ]
        return ends + [start for pair in self._pairs for start in self._starts(pair, looks)]

    def observe(self) -> Observation:
        observation, now = Observation(), self.situation.now
        firing = {
            (alert.attribute, alert.group, alert.evidence.detail): alert
            for alert in self.incidents
            if alert.end is None
        }
        for pair, ratios, releases in self._compared():
            for place, release in enumerate(releases):
                if alert := firing.get((pair.attribute, release.group, pair.new)):
                    observation.present[alert.id] = self._evidence(pair, ratios, -1, place)
                if alert or pair.hours[-1] > now - DAY:
                    observation.releases.append(release)
                    state, reason = _STATES[release.verdict]
                    observation.verdicts.append(
                        Verdict(
                            "version_gap",
                            pair.attribute,
                            release.group,
                            State.OUT_OF_BAND if alert else state,
                            reason,
                        )
                    )
        return observation

    def releases(self) -> list[Release]:
        """Of every pair that has run side by side, also if it no longer does."""
        return [release for _, _, releases in self._compared() for release in releases]

    def _compared(self) -> Iterator[tuple[_Pair, VersionRatios, list[Release]]]:
        for pair in self._pairs:
            ratios = compare_versions(pair.sums[-1:], pair.reference, *self._error)
            needed = more_needed(pair.sums[-1], pair.reference, *self._error)
            releases = []
            for place, group in enumerate(pair.groups):
                old_di, new_di, low, high = (
                    float(figure[0, place])
                    if math.isfinite(figure[0, place]) and ratios.new_n[0, place] >= SMALLEST_SHOWN
                    else None
                    for figure in (ratios.old_di, ratios.new_di, ratios.low, ratios.high)
                )
                # A verdict that was reached once stands, since it was valid at every look.
                was_worse = any(
                    (alert.attribute, alert.group, alert.evidence.detail)
                    == (pair.attribute, group, pair.new)
                    and alert.start > pair.hours[0]
                    and alert.ended_as != "false_alarm"
                    for alert in self.incidents
                )
                verdict = ReleaseVerdict.WORSE if was_worse else ratios.verdict((0, place))
                ci = None if low is None or high is None else (low, high)
                more = (
                    0 if was_worse else int(needed[place]) if math.isfinite(needed[place]) else None
                )
                releases.append(
                    Release(
                        pair.attribute,
                        group,
                        pair.old,
                        pair.new,
                        pair.shadow,
                        old_di,
                        new_di,
                        ci,
                        verdict,
                        more,
                    )
                )
            yield pair, ratios, releases

    @property
    def _error(self) -> tuple[float, int]:
        """The chance that a release is wrongly called worse, and among how many groups."""
        groups = sum(key.group not in NO_GROUP for key in self.situation.totals.keys)
        return ERROR * min(self.situation.model.false_pages_per_year, 1), max(groups, 1)

    @cached_property
    def _lines(self) -> dict[bool, Timeline]:
        """By whether they are shadows, each version's counts by the hour."""
        situation, model = self.situation, self.situation.model
        live = situation.timeline(_VERSIONS if model.fields.version else TOTALS, _REACH)
        if not model.fields.version:
            live = replace(live, keys=tuple(key._replace(level="live") for key in live.keys))
        lines = {False: live.in_hours()}
        if model.shadow:
            shadows = situation.timeline(_SHADOWS, _REACH).in_hours()
            times = np.union1d(lines[False].times, shadows.times)
            lines = {False: lines[False].on(times), True: shadows.on(times)}
        return lines

    @cached_property
    def _volumes(self) -> dict[tuple[bool, str], Floats]:
        """Each version's decisions in each hour."""
        volumes = {}
        for shadow, line in self._lines.items():
            for version in sorted({key.level for key in line.keys}.difference(NO_GROUP)):
                keys = tuple(key for key in line.keys if key.level == version)
                volume = whole_of(
                    Timeline(line.times, keys, line.of(keys)), self.situation.model
                ).sums[0, 0]
                if volume.any():
                    volumes[shadow, version] = volume
        return volumes

    @cached_property
    def _pairs(self) -> list[_Pair]:
        """Each version, beside the older live one that made most decisions while it ran."""
        volumes = self._volumes
        age = {
            name: (name[0], int((volume > 0).argmax()), -volume[(volume > 0).argmax()])
            for name, volume in volumes.items()
        }
        pairs: list[_Pair] = []
        for new, volume in volumes.items():
            beside = {
                old: volumes[old][volume > 0].sum()
                for old in volumes
                if not old[0] and age[old] < age[new]
            }
            if beside and beside[old := max(beside, key=beside.__getitem__)] > 0:
                pairs += self._pairs_of(old[1], new[1], new[0], (volume > 0) & (volumes[old] > 0))
        return pairs

    def _pairs_of(self, old: str, new: str, shadow: bool, shared: np.ndarray) -> Iterator[_Pair]:
        lines = self._lines[False], self._lines[shadow]
        for attribute, reference in self.situation.references.items():
            groups = sorted(
                {key.group for key in lines[0].keys if key.attribute == attribute}.difference(
                    NO_GROUP
                )
            )
            if reference in groups and len(groups) > 1:
                before, after = (
                    line.of(tuple(Key(attribute, group, version) for group in groups))[..., shared]
                    for line, version in zip(lines, (old, new), strict=True)
                )
                sums = shared_sums(*(Rates(side[1].T, side[0].T) for side in (before, after)))
                yield _Pair(
                    old,
                    new,
                    shadow,
                    attribute,
                    groups,
                    groups.index(reference),
                    lines[0].times[shared],
                    sums.cumsum(0),
                    after.cumsum(-1),
                )

    def _starts(self, pair: _Pair, looks: Floats) -> Iterator[Incident]:
        hours = pair.hours.searchsorted(looks) - 1
        fresh = (hours >= 0) & (
            pair.hours[hours] >= looks - max(self.situation.schedule.step, HOUR)
        )
        looks, hours = looks[fresh], hours[fresh]
        if not len(looks):
            return
        ratios = compare_versions(pair.sums[hours], pair.reference, *self._error)
        for place in np.flatnonzero(ratios.worse.any(0)).tolist():
            key, worse = Key(pair.attribute, pair.groups[place]), ratios.worse[:, place]
            for alert in self.incidents:
                if (alert.attribute, alert.group, alert.evidence.detail) == (*key[:2], pair.new):
                    # One that was withdrawn is told again if it comes back. A person's word stands.
                    again = alert.end if alert.ended_as == "recovered" else math.inf
                    worse = worse & (pair.hours[hours] >= (again or math.inf))
            if worse.any():
                look = int(worse.argmax())
                yield self._opened(pair, int(hours[look]), place, float(looks[look]))

    def _opened(self, pair: _Pair, hour: int, group: int, start: float) -> Incident:
        shown = np.unique(np.linspace(0, hour, 48).astype(int))
        ratios = compare_versions(pair.sums[shown], pair.reference, *self._error)
        evidence = self._evidence(pair, ratios, hour, group)._replace(
            window=math.ceil((start - pair.hours[0]) / HOUR) * HOUR
        )
        lines = (
            ratios.new_di[:, group],
            (ratios.new_di / ratios.high)[:, group],
            (ratios.new_di / ratios.low)[:, group],
        )
        enough = ratios.new_n[:, group] >= SMALLEST_SHOWN
        chart = Chart(
            np.minimum(pair.hours[shown] + HOUR, start).tolist(),
            *(
                [
                    value if math.isfinite(value) else None
                    for value in np.where(enough, line, np.nan).tolist()
                ]
                for line in (
                    lines[0],
                    ratios.old_di[:, group] * ratios.ratio[:, group] / ratios.high[:, group],
                    np.full(len(shown), np.nan),
                )
            ),
        )
        severity = "ticket" if pair.shadow or ratios.slight[-1, group] else "page"
        key = Key(pair.attribute, pair.groups[group])
        return new_incident(
            self.situation.model,
            "version_gap",
            key,
            start,
            evidence,
            severity=severity,
            onset=float(pair.hours[0]),
            chart=chart,
        )

    def _evidence(self, pair: _Pair, ratios: VersionRatios, hour: int, group: int) -> Evidence:
        """The new version's DI, where the old one's was expected. From the last of `ratios`."""
        old_di, new_di, ratio, high = (
            float(figure[-1, group])
            for figure in (ratios.old_di, ratios.new_di, ratios.ratio, ratios.high)
        )
        value, lower, expected = (
            number if math.isfinite(number) else None
            for number in (new_di, old_di * ratio / high if high else math.nan, old_di)
        )
        n, favorable = pair.counts[:, group, hour].tolist()
        others = (
            pair.counts[:, pair.reference, hour]
            if group != pair.reference
            else pair.counts[..., hour].sum(1) - (n, favorable)
        )
        reference = pair.groups[pair.reference] if group != pair.reference else "all other groups"
        window = float(pair.hours[hour] + HOUR - pair.hours[0])
        least = high - 1 if math.isfinite(high) else 0
        return Evidence(
            window,
            value,
            lower,
            None,
            n,
            favorable,
            reference,
            float(others[0]),
            float(others[1]),
            "disparate_impact",
            least,
            expected,
            detail=pair.new,
        )

    def _ended(self, alert: Incident, looks: Floats) -> Iterator[Incident]:
        """When the version has been withdrawn. If it has taken over, its harm goes on."""
        times, version = self._lines[False].times, alert.evidence.detail
        its = sum(
            (volume for (_, name), volume in self._volumes.items() if name == version),
            np.zeros(len(times)),
        )
        everyone = sum(
            (volume for (shadow, _), volume in self._volumes.items() if not shadow),
            np.zeros(len(times)),
        )
        for look in looks[looks > alert.start].tolist():
            past = times < look
            if (its[past] > 0).any():
                last = int(np.flatnonzero(its[past] > 0)[-1])
                share = its[last] / max(everyone[last], its[last])
                if everyone[past][last + 1 :].sum() * share >= _MISSED:
                    yield replace(alert, end=look, ended_as="recovered")
                    return


_STATES = {
    "no_worse": (State.OK, ""),
    "inconclusive": (State.INCONCLUSIVE, "The new version has too few decisions for a verdict."),
    "worse": (State.INCONCLUSIVE, "The new version is worse, and its alert has ended."),
}
