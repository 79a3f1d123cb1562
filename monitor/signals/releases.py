"""version_gap: a version is worse for a group than the one that runs beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, Span
from monitor.config.model import Model
from monitor.counting.counts import NO_GROUP
from monitor.signals import privacy
from monitor.signals.cube import TOTALS, RunningSums
from monitor.signals.report import (
    ALL_OTHERS,
    DI,
    DISPARATE_IMPACT,
    MEASURE_GAP,
    Alert,
    Chart,
    Evidence,
    Judgement,
    Key,
    Release,
    State,
    Verdict,
)
from monitor.signals.rules import (
    Breach,
    Finding,
    Observation,
    Outlook,
    Situation,
    Status,
    absence,
    decided_sides,
)
from monitor.signals.versions import (
    VersionPair,
    Versions,
    gravest,
    onset_of,
    quantities_of,
    shared_of,
)
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, defined
from monitor.stats.families import MEAN_DIFFERENCE, RATIO, decisions_in
from monitor.stats.releases import (
    ERROR,
    ReleaseVerdict,
    VersionChanges,
)

_CHART_POINTS = 96
_LEAST_LEAD_UP = 3 * MINUTE
_STATES = {
    "no_worse": (State.OK, ""),
    "inconclusive": (State.INCONCLUSIVE, "The new version has too few decisions for a verdict."),
    "worse": (State.INCONCLUSIVE, "The new version is worse, and its alert has ended."),
}


def has_versions(model: Model) -> bool:
    return bool(model.fields.version or model.shadow)


class VersionGap:
    signal = "version_gap"
    signals = heeds = (signal,)

    def __init__(self, model: Model) -> None:
        self._quantities = [quantity.name for quantity in quantities_of(model, {})]

    def watches(self, alert: Alert) -> bool:
        return alert.signal == self.signal and (alert.evidence.quantity or DI) in self._quantities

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
        # The chance that a release is wrongly called worse is shared among groups and quantities.
        self._error = ERROR * min(situation.model.false_pages_per_year, 1)
        groups = max(sum(key.group not in NO_GROUP for key in situation.totals.keys), 1)
        self._comparisons = groups * len(self._versions.quantities)

    def findings(self) -> list[Finding]:
        ends = [end for alert in self._alerts if not alert.end for end in self._ended(alert)]
        return [*ends, *(start for pair in self._pairs for start in self._starts(pair))]

    def observe(self) -> Observation:
        observation, now = Observation(), self._situation.now
        for pair in self._pairs:
            for group, alert in self._firing(pair):
                span, changes = (alert.onset, now), self._compared(pair, [-1])
                present = observation.present[alert.id] = _evidence(pair, changes, -1, group, span)
                observation.charts[alert.id] = self._chart(pair, group, span, present)
        for pairs in self._by_attribute():
            firing = {group for pair in pairs for group, _ in self._firing(pair)}
            is_running = pairs[0].hours[-1] > now - DAY
            for group, release in enumerate(
                self._releases_of(pairs) if firing or is_running else ()
            ):
                state, reason = (
                    (State.OUT_OF_BAND, "") if group in firing else _STATES[release.verdict]
                )
                if group in firing or is_running:
                    verdict = Verdict(VersionGap.signal, *release[:2], state, reason)
                    observation.verdicts.append(verdict)
                    observation.releases.append(release)
        return observation

    def releases(self) -> list[Release]:
        """The verdicts on every pair that has run side by side, also if it no longer does."""
        return [release for pairs in self._by_attribute() for release in self._releases_of(pairs)]

    def _by_attribute(self) -> Iterator[list[VersionPair]]:
        """The pairs that differ only in their quantity."""
        for _, pairs in groupby(self._pairs, lambda pair: (pair.new, pair.attribute)):
            yield list(pairs)

    def _compared(self, pair: VersionPair, hours: Sequence[int]) -> VersionChanges:
        """Shaped (hour, group): the comparison up to and with each of the pair's hours."""
        return pair.compare(pair.sums.take(hours, axis=0), self._error, self._comparisons)

    def _alerts_of(self, pair: VersionPair, group: int) -> list[Alert]:
        """An alert about a rate stands for all steps, and each measure has its own."""
        subject = pair.attribute, pair.groups[group], pair.new.name
        measure = pair.quantity.name if pair.quantity.worse_side else None
        return [
            alert
            for alert in self._alerts
            if (alert.attribute, alert.group, alert.evidence.detail) == subject
            and (alert.evidence.quantity if alert.is_of_measure else None) == measure
        ]

    def _raised_by(self, pair: VersionPair, group: int) -> list[Alert]:
        alerts = self._alerts_of(pair, group)
        return [alert for alert in alerts if (alert.evidence.quantity or DI) == pair.quantity.name]

    def _firing(self, pair: VersionPair) -> Iterator[tuple[int, Alert]]:
        for group in range(len(pair.groups)) if self._alerts else ():
            yield from ((group, alert) for alert in self._raised_by(pair, group) if not alert.end)

    def _releases_of(self, pairs: Sequence[VersionPair]) -> Iterator[Release]:
        first, judged = pairs[0], [pair.quantity for pair in pairs]
        not_counted = [one.name for one in self._versions.quantities if one not in judged]
        for name, *judgements in zip(first.groups, *map(self._judgements, pairs), strict=True):
            deciding, di = (
                gravest(judgements),
                judgements[0] if judged[0].source is TOTALS else None,
            )
            yield Release(
                attribute=first.attribute,
                group=name,
                old=first.old.name,
                new=first.new.name,
                shadow=first.new.is_shadow,
                old_di=di.old if di else None,
                new_di=di.new if di else None,
                ci=di.ci if di and di.ci and di.ci[1] < np.inf else None,
                verdict=deciding.verdict,
                needed=deciding.needed,
                quantity=deciding.quantity,
                quantities=judgements,
                not_counted=not_counted,
            )

    def _judgements(self, pair: VersionPair) -> list[Judgement]:
        judgements = pair.judgements(self._error, self._comparisons, privacy.figures)
        for group, found in enumerate(judgements):
            # A verdict that was reached once stands, since it was valid at every look.
            for alert in self._raised_by(pair, group):
                if alert.start > pair.hours[0] and alert.ended_as != "false_alarm":
                    judgements[group] = replace(found, verdict=ReleaseVerdict.WORSE, needed=0)
        return judgements

    def _starts(self, pair: VersionPair) -> Iterator[Breach]:
        looks, step = self._looks, max(self._situation.schedule.step, HOUR)
        hours = pair.hours.searchsorted(looks) - 1
        is_fresh = (hours >= 0) & (pair.hours[hours] >= looks - step)
        looks, hours = looks[is_fresh], hours[is_fresh]
        if not len(looks):
            return
        changes = self._compared(pair, hours.tolist())
        for group in np.flatnonzero(changes.worse.any(0)).tolist():
            worse, onset = changes.worse[:, group], None
            for alert in self._alerts_of(pair, group)[-1:]:
                ended = alert.end or 0
                if alert.end is None or alert.ended_as == "intended":
                    # A loss that was slight pages once it is surely past the tolerance.
                    is_slight = alert.severity == "ticket" and not pair.new.is_shadow
                    worse = changes.grave[:, group] & (looks > alert.start) & is_slight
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
        return pair.compare(sums, self._error, self._comparisons).worse

    def _running(self, pair: VersionPair) -> list[RunningSums]:
        """The old version's counts and the new one's, with the last hours by the minute."""
        versions = pair.old, pair.new
        cubes = (
            self._versions.cube_of(one, pair.quantity, pair.attribute, pair.groups)
            for one in versions
        )
        return [cube.running for cube in cubes]

    def _breach(
        self, pair: VersionPair, hour: int, group: int, time: float, since: float | None
    ) -> Breach:
        changes, onset = self._compared(pair, [hour]), onset_of(pair, self._situation)
        evidence = _evidence(pair, changes, hour, group, (onset, time))
        return Breach(
            signal=VersionGap.signal,
            key=Key(pair.attribute, pair.groups[group]),
            time=time,
            evidence=evidence,
            since=since or onset,
            onset=onset,
            severity="ticket" if pair.new.is_shadow or changes.slight[-1, group] else "page",
            chart=self._chart(pair, group, (onset, time), evidence),
        )

    def _chart(self, pair: VersionPair, group: int, span: Span, last: Evidence) -> Chart:
        """The new version's figure since its onset, beside the old one's from well before that."""
        onset, end = span
        lead_up = max((end - onset) / 2, _LEAST_LEAD_UP)
        times = np.linspace(onset - lead_up, end, _CHART_POINTS)
        old, new = self._running(pair)
        # At each time, the comparison has the hours that are over and a part of the next.
        hours = (np.ceil(times / HOUR) - 1) * HOUR
        over = np.concatenate([0 * pair.sums[:1], pair.sums])[pair.hours.searchsorted(hours)]
        since = np.clip(pair.began, hours, times)
        sums = over + shared_of(old.between(since, times), new.between(since, times))
        changes = pair.compare(sums, self._error, self._comparisons)
        figures = changes.new, changes.edge
        shown = privacy.figures(figures, changes.fewest * (times >= onset)[:, None], changes.error)
        values, edge = (list(map(defined, line)) for line in shown[..., group])
        values[-1], edge[-1] = last.value, last.lower if last.upper is None else last.upper
        open_side: list[float | None] = [None] * len(times)
        lower, upper = (open_side, edge) if pair.quantity.worse_side > 0 else (edge, open_side)

        counts = old.between(times - max(lead_up, HOUR), times)
        sides = np.concatenate([counts[:, group], _others(pair, counts, group)])
        family = MEAN_DIFFERENCE if pair.quantity.worse_side else RATIO
        value = family.value(sides)
        beside = privacy.figures(
            value, decisions_in(family, sides), family.error(sides, value, sides)
        )
        return Chart(
            times=times.tolist(),
            values=values,
            lower=lower,
            upper=upper,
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


def _evidence(
    pair: VersionPair, changes: VersionChanges, hour: int, group: int, span: Span
) -> Evidence:
    """The new version's figure beside the old one's. `hour` is the last of `changes`."""
    counts = pair.counts[..., hour]
    reference = ALL_OTHERS if group == pair.reference else pair.groups[pair.reference]
    others, (onset, end) = _others(pair, counts, group), span
    side, figures = pair.quantity.worse_side, (changes.new, changes.edge, changes.old)
    shown = privacy.figures(figures, changes.fewest, changes.error)
    value, edge, expected = map(defined, shown[:, -1, group])
    error = changes.fewest**-0.5 if side else None  # in deviations
    change = defined(privacy.figures(changes.least_change, changes.fewest, error)[-1, group])
    lasted = min(end, pair.hours[hour] + HOUR) - onset
    evidence = Evidence(
        window=float(max(round(lasted / MINUTE), 1) * MINUTE),
        value=value,
        lower=None if side > 0 else edge,
        upper=edge if side > 0 else None,
        n=float(counts[0, group]),
        favorable=None if side else float(counts[1, group]),
        reference=reference,
        reference_n=float(others[0]),
        reference_favorable=None if side else float(others[1]),
        measure=(MEASURE_GAP if side else DISPARATE_IMPACT).name,
        quantity=pair.quantity.name,
        least_change=change or 0,
        expected=expected,
        detail=pair.new.name,
    )
    return privacy.with_means(evidence, counts[:, group], others) if side else evidence
