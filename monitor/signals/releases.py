"""version_gap: a version is worse for a group than the one that runs beside it."""

from collections.abc import Iterator, Sequence

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, Span
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.signals import privacy
from monitor.signals.cube import RunningSums
from monitor.signals.findings import (
    Breach,
    Finding,
    Observation,
    Outlook,
    Status,
    absence,
    decided_sides,
)
from monitor.signals.report import (
    DISPARATE_IMPACT,
    Alert,
    Chart,
    Evidence,
    Key,
    Release,
    State,
    Verdict,
)
from monitor.signals.situation import Situation
from monitor.signals.versions import VersionPair, Versions, onset_of, shared_of
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, defined
from monitor.stats.families import RATIO, decisions_in
from monitor.stats.releases import (
    ERROR,
    ReleaseVerdict,
    VersionRatios,
    compare_versions,
    more_needed,
)

_CHART_POINTS = 96
_LEAST_LEAD_UP = 3 * MINUTE
_STATES = {
    "no_worse": (State.OK, ""),
    "inconclusive": (State.INCONCLUSIVE, "The new version has too few decisions for a verdict."),
    "worse": (State.INCONCLUSIVE, "The new version is worse, and its alert has ended."),
}


def has_versions(model: Model) -> bool:
    return bool(model.outcome and (model.fields.version or model.shadow))


class VersionGap:
    signal = "version_gap"
    signals = heeds = (signal,)

    def watches(self, alert: Alert) -> bool:
        return alert.signal == self.signal

    def check(
        self, situation: Situation, alerts: Sequence[Alert], looks: Floats
    ) -> "_VersionCheck":
        mine = [alert for alert in alerts if self.watches(alert)]
        return _VersionCheck(situation, mine, looks)


class _VersionCheck:
    def __init__(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> None:
        self._situation, self._alerts = situation, alerts
        # An hour is judged once it is over, and the unfinished one at the last look.
        self._looks = looks[(looks % HOUR == 0) | (looks == situation.now)]
        self._versions = Versions.of(situation)
        self._pairs = list(self._versions.pairs(situation.references))
        # The chance that a release is wrongly called worse is shared among all known groups.
        self._error = ERROR * min(situation.model.false_pages_per_year, 1)
        self._groups = max(sum(key.group not in NO_GROUP for key in situation.totals.keys), 1)

    def findings(self) -> list[Finding]:
        ends = [end for alert in self._alerts if not alert.end for end in self._ended(alert)]
        return [*ends, *(start for pair in self._pairs for start in self._starts(pair))]

    def observe(self) -> Observation:
        observation = Observation()
        for pair in self._pairs:
            ratios = self._compared(pair, [-1])
            for group, release in enumerate(self._releases_of(pair, ratios)):
                state, reason = _STATES[release.verdict]
                for alert in self._alerts_of(pair, group):
                    if alert.end is None:
                        state, reason = State.OUT_OF_BAND, ""
                        span = alert.onset, self._situation.now
                        observation.present[alert.id] = _evidence(pair, ratios, -1, group, span)
                        observation.charts[alert.id] = self._chart(pair, group, span)
                if state is State.OUT_OF_BAND or pair.hours[-1] > self._situation.now - DAY:
                    verdict = Verdict(
                        VersionGap.signal, pair.attribute, release.group, state, reason
                    )
                    observation.verdicts.append(verdict)
                    observation.releases.append(release)
        return observation

    def releases(self) -> list[Release]:
        """The verdicts on every pair that has run side by side, also if it no longer does."""
        return [
            release
            for pair in self._pairs
            for release in self._releases_of(pair, self._compared(pair, [-1]))
        ]

    def _compared(self, pair: VersionPair, hours: Sequence[int]) -> VersionRatios:
        """Shaped (hour, group): the comparison up to and with each of the pair's hours."""
        sums = pair.sums.take(hours, axis=0)
        return compare_versions(sums, pair.reference, self._error, self._groups)

    def _alerts_of(self, pair: VersionPair, group: int) -> list[Alert]:
        subject = pair.attribute, pair.groups[group], pair.new.name
        return [a for a in self._alerts if (a.attribute, a.group, a.evidence.detail) == subject]

    def _releases_of(self, pair: VersionPair, ratios: VersionRatios) -> Iterator[Release]:
        needed = more_needed(pair.sums[-1], pair.reference, self._error, self._groups)
        figures = [ratios.old_di, ratios.new_di, ratios.low, ratios.high]
        shown = privacy.figures(figures, ratios.fewest)[:, -1]
        for group, name in enumerate(pair.groups):
            old_di, new_di, low, high = map(defined, shown[:, group])
            verdict, more = ratios.verdict((-1, group)), defined(needed[group])
            # A verdict that was reached once stands, since it was valid at every look.
            for alert in self._alerts_of(pair, group):
                if alert.start > pair.hours[0] and alert.ended_as != "false_alarm":
                    verdict, more = ReleaseVerdict.WORSE, 0
            yield Release(
                attribute=pair.attribute,
                group=name,
                old=pair.old.name,
                new=pair.new.name,
                shadow=pair.new.is_shadow,
                old_di=old_di,
                new_di=new_di,
                ci=None if low is None or high is None else (low, high),
                verdict=verdict,
                needed=None if more is None else int(more),
            )

    def _starts(self, pair: VersionPair) -> Iterator[Breach]:
        looks, step = self._looks, max(self._situation.schedule.step, HOUR)
        hours = pair.hours.searchsorted(looks) - 1
        is_fresh = (hours >= 0) & (pair.hours[hours] >= looks - step)
        looks, hours = looks[is_fresh], hours[is_fresh]
        if not len(looks):
            return
        ratios = self._compared(pair, hours.tolist())
        for group in np.flatnonzero(ratios.worse.any(0)).tolist():
            worse, onset = ratios.worse[:, group], None
            for alert in self._alerts_of(pair, group)[-1:]:
                ended = alert.end or 0
                if alert.end is None or alert.ended_as == "intended":
                    # A loss that was slight pages once it is surely past the tolerance.
                    is_slight = alert.severity == "ticket" and not pair.new.is_shadow
                    worse = ratios.grave[:, group] & (looks > alert.start) & is_slight
                elif alert.ended_as in ("fixed", "false_alarm"):  # it takes new evidence
                    worse, onset = self._worse_since(pair, ended, looks)[:, group], ended
                else:  # one that was withdrawn is told again if it comes back
                    worse = worse & (pair.hours[hours] >= ended)
            if worse.any():
                first = worse.argmax()
                yield self._breach(pair, int(hours[first]), group, float(looks[first]), onset)

    def _worse_since(self, pair: VersionPair, time: float, looks: Floats) -> Bools:
        """Shaped (look, group): whether the decisions since that time alone show it."""
        next_hour = (time // HOUR + 1) * HOUR
        starts, ends = np.full(len(looks), time), np.clip(looks, time, next_hour)
        sums = shared_of(*(side.between(starts, ends) for side in self._running(pair)))
        over = np.concatenate([0 * pair.sums[:1], pair.sums])
        later = pair.hours.searchsorted(np.maximum(looks, next_hour))
        sums += np.maximum(over[later] - over[pair.hours.searchsorted(next_hour)], 0)
        return compare_versions(sums, pair.reference, self._error, self._groups).worse

    def _running(self, pair: VersionPair) -> list[RunningSums]:
        """The old version's counts and the new one's, with the last hours by the minute."""
        versions = pair.old, pair.new
        cubes = (self._versions.cube_of(one, pair.attribute, pair.groups) for one in versions)
        return [cube.running for cube in cubes]

    def _breach(
        self, pair: VersionPair, hour: int, group: int, time: float, since: float | None
    ) -> Breach:
        ratios, onset = self._compared(pair, [hour]), onset_of(pair, self._situation)
        return Breach(
            signal=VersionGap.signal,
            key=Key(pair.attribute, pair.groups[group]),
            time=time,
            evidence=_evidence(pair, ratios, hour, group, (onset, time)),
            since=since or onset,
            onset=onset,
            severity="ticket" if pair.new.is_shadow or ratios.slight[-1, group] else "page",
            chart=self._chart(pair, group, (onset, time)),
        )

    def _chart(self, pair: VersionPair, group: int, span: Span) -> Chart:
        """The new version's DI since its onset, beside the old one's from well before that."""
        onset, end = span
        lead_up = max((end - onset) / 2, _LEAST_LEAD_UP)
        times = np.linspace(onset - lead_up, end, _CHART_POINTS)
        old, new = self._running(pair)
        # At each time, the comparison has the hours that are over and a part of the next.
        hours = (np.ceil(times / HOUR) - 1) * HOUR
        over = np.concatenate([0 * pair.sums[:1], pair.sums])[pair.hours.searchsorted(hours)]
        since = np.clip(pair.began, hours, times)
        sums = over + shared_of(old.between(since, times), new.between(since, times))
        ratios = compare_versions(sums, pair.reference, self._error, self._groups)
        figures = ratios.new_di[:, group], _lowest_tolerable(ratios)[:, group]
        values, lower = privacy.figures(figures, ratios.fewest[:, group] * (times >= onset))

        counts = old.between(times - max(lead_up, HOUR), times)
        sides = np.concatenate([counts[:, group], _others(pair, counts, group)])
        beside = privacy.figures(RATIO.value(sides), decisions_in(RATIO, sides))
        return Chart(
            times=times.tolist(),
            values=list(map(defined, values)),
            lower=list(map(defined, lower)),
            upper=[None] * len(times),
            beside=list(map(defined, beside)),
        )

    def _ended(self, alert: Alert) -> Iterator[Outlook]:
        """Gives its end, once the version is withdrawn. If that takes over, its harm goes on."""
        hours = self._versions.hours
        of_version, of_all = np.zeros((2, len(hours)))
        for version in self._versions.named:
            volume = self._versions.volumes[version]
            of_version += volume * (version.name == alert.evidence.detail)
            of_all += volume * (not version.is_shadow)
        ran = (of_version > 0).nonzero()[0]
        decided = decided_sides(alert, self._situation.totals)
        yield from absence(alert, self._situation, decided, self._looks)
        looks = self._looks[self._looks > alert.start]
        past = hours.searchsorted(looks)
        if not len(ran):  # its counts were deleted, or many later versions have taken its place
            if len(looks) and of_all[hours >= alert.start].sum() >= tuning.MISSED:
                yield Outlook(alert.id, looks[-1], Status.CLEAR)
            return
        if not (has_run := past > ran[0]).any():
            return
        looks, past = looks[has_run], past[has_run]
        last = ran[ran.searchsorted(past) - 1]
        # It is withdrawn when enough decisions that would have been its have gone to others.
        shares = of_version / np.maximum(of_all, of_version)
        share = np.fmax(shares[last], shares[np.maximum(last - 1, 0)])  # its last hour is a part
        running = np.append(0, of_all.cumsum())
        if (is_withdrawn := (running[past] - running[last + 1]) * share >= tuning.MISSED).any():
            yield Outlook(alert.id, looks[is_withdrawn.argmax()], Status.CLEAR)


def _others(pair: VersionPair, counts: Floats, group: int) -> Floats:
    """The counts that a group is compared with: the reference's, or for that one all others'."""
    others = counts[:, pair.reference]
    if group == pair.reference:
        others = np.delete(counts, group, axis=1).sum(1)
    return others


def _lowest_tolerable(ratios: VersionRatios) -> Floats:
    """The new DI under which the version would be called worse."""
    return ratios.old_di * ratios.ratio / ratios.high


def _evidence(
    pair: VersionPair, ratios: VersionRatios, hour: int, group: int, span: Span
) -> Evidence:
    """The new version's DI, where the old one's was expected. `hour` is the last of `ratios`."""
    counts = pair.counts[..., hour]
    reference = "all other groups" if group == pair.reference else pair.groups[pair.reference]
    others, (onset, end) = _others(pair, counts, group), span
    figures = ratios.new_di, _lowest_tolerable(ratios), ratios.old_di, ratios.high - 1
    value, lower, expected, change = map(
        defined, privacy.figures(figures, ratios.fewest)[:, -1, group]
    )
    lasted = min(end, pair.hours[hour] + HOUR) - onset
    return Evidence(
        window=float(max(round(lasted / MINUTE), 1) * MINUTE),
        value=value,
        lower=lower,
        upper=None,
        n=float(counts[0, group]),
        favorable=float(counts[1, group]),
        reference=reference,
        reference_n=float(others[0]),
        reference_favorable=float(others[1]),
        measure=DISPARATE_IMPACT.name,
        least_change=change or 0,
        expected=expected,
        detail=pair.new.name,
    )
