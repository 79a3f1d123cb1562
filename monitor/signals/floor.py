"""di_floor: a group is below the floor beyond doubt, whatever history says."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import NamedTuple, get_args

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE, WEEK, format_duration
from monitor.config.model import Grouping
from monitor.counting.breakdown import floor_reference, wanted_reference
from monitor.counting.counts import NO_GROUP
from monitor.signals import privacy
from monitor.signals.cube import Cube, Source, places_of, reaching
from monitor.signals.last_look import NOT_SEEN_BACK, STILL_HELD
from monitor.signals.lifecycle import Closing
from monitor.signals.report import (
    ALL_OTHERS,
    DISPARATE_IMPACT,
    Alert,
    Chart,
    Evidence,
    Key,
    Severity,
    State,
    Verdict,
)
from monitor.signals.rules import (
    Breach,
    Check,
    Finding,
    Observation,
    Outlook,
    Situation,
    Status,
    absence,
    decided_sides,
    deletions_under,
    look_after,
)
from monitor.signals.state import Learned
from monitor.signals.table import Topic, signal_named
from monitor.signals.windows import QUARTER, Windows
from monitor.stats import bands
from monitor.stats.arrays import Bools, Floats, Places, defined
from monitor.stats.floor import ABSENT, RARE, FloorStanding, best_off, judge_floor, may_fail
from monitor.stats.rates import Rates, Z
from monitor.stats.releases import TOLERANCE

_LENGTHS = np.array([HOUR, DAY, WEEK, 4 * WEEK, QUARTER], float)
_STEPS = np.array([0, HOUR, 6 * HOUR, DAY, DAY])
"""Each window decides at multiples of this, and the shortest at every look."""
_LONGEST_RUNG = len(_LENGTHS) - 1
_ADVERSE = "adverse_ratio"


@dataclass(frozen=True)
class Floor:
    source: Source
    step: str | None
    """The step of an ordered outcome that counts as favourable, if it is not the usual one."""
    floor: float
    signal = "di_floor"
    signals = heeds = (signal,)

    def watches(self, alert: Alert) -> bool:
        """Not if the floor has been lowered past its figure: that is no recovery."""
        value = alert.evidence.value or 0
        is_past = (
            value * self.floor > 1 if alert.evidence.measure == _ADVERSE else value < self.floor
        )
        return self._raised(alert) and (is_past or alert.evidence.value is None)

    def _raised(self, alert: Alert) -> bool:
        return alert.signal == self.signal and alert.evidence.detail == self.step

    def check(self, situation: Situation, alerts: Sequence[Alert], looks: Floats) -> Check:
        model, baseline = situation.model, situation.state.baseline
        cube = situation.cube(self.source, _LENGTHS[-1], model.groups_due)
        mine = [alert for alert in alerts if self._raised(alert)]
        absent = [
            outlook
            for alert in mine
            if alert.end is None
            for outlook in absence(alert, situation, decided_sides(alert, cube), looks)
        ]
        if not len(cube.times):
            return _FloorCheck([], absent)
        # In its first days, a model's noise cannot be told from a fall that came early.
        is_mature = baseline and baseline.time - (situation.state.progress.origin or 0) >= WEEK
        learned = baseline.statistics.get(DISPARATE_IMPACT.name) if baseline and is_mature else None
        discounts = _discounts(learned, situation.schedule.step, model.false_pages_per_year)
        intended = [
            alert
            for alert in alerts
            if alert.ended_as == "intended" and signal_named(alert.signal).topic is Topic.DI
        ]
        attributes = []
        for grouping in model.groupings:
            keys = [key for key in cube.keys if key.attribute == grouping.name]
            if keys := [key for key in keys if key.group not in NO_GROUP]:
                attribute = _Attribute(
                    situation=situation,
                    looks=looks,
                    grouping=grouping,
                    groups=[key.group for key in keys],
                    cube=cube,
                    places=places_of(cube.keys, tuple(keys)),
                    discounts=discounts,
                    alerts=[alert for alert in mine if alert.attribute == grouping.name],
                    intended=intended,
                    source=self.source,
                    step=self.step,
                )
                attributes.append(attribute)
        attributes += [found for one in attributes if (found := one.of_reference())]
        return _FloorCheck(attributes, absent)


@lru_cache(maxsize=1024)
def _discounts(learned: Learned | None, step: float, alerts: float) -> Floats:
    """For each window, what its counts are divided by, so that the audit's rule serves them all.

    The longest is judged as an audit is. The others are looked at often, and so more strictly: a
    group that is exactly at the floor would raise `alerts` a year, and few groups are.
    """
    steps = np.maximum(_STEPS, step) / HOUR
    limits = bands.normal_limits(tuple(_LENGTHS / HOUR), tuple(steps.tolist()), alerts)
    variance = np.ones(len(_LENGTHS))
    if learned:
        variance += np.median(learned.noise.at(_LENGTHS / HOUR).excess, axis=0)
    return np.append(((limits / Z) ** 2 * variance)[:-1], 1)


def _length_of(window: Windows) -> float:
    """That of its rung, unless it was cut short."""
    lasted = max(float(window.ends[0] - window.starts[0]), MINUTE)
    step = MINUTE if lasted <= HOUR else HOUR
    return min(float(_LENGTHS[window.rungs[0]]), math.ceil(lasted / step) * step)


class _FloorCheck(NamedTuple):
    attributes: list["_Attribute"]
    absent: list[Outlook]

    def findings(self) -> list[Finding]:
        found = (one for attribute in self.attributes for one in attribute.findings())
        return [*self.absent, *found]

    def observe(self) -> Observation:
        observation = Observation()
        for attribute in self.attributes:
            verdicts, present = attribute.observe()
            observation.verdicts += verdicts
            observation.present |= present
        return observation


@dataclass(frozen=True)
class _Attribute:
    """One attribute's known groups. Arrays are shaped (window, group)."""

    situation: Situation
    looks: Floats
    grouping: Grouping
    groups: list[str]
    cube: Cube
    places: Places
    """Those of its groups in the cube."""
    discounts: Floats
    alerts: Sequence[Alert]
    intended: Sequence[Alert]
    """The model's alerts about any DI that were closed as intended."""
    source: Source
    step: str | None
    pooling: Floats | None = None
    """Shaped (key, 2), if the groups are a named reference and all the others together."""

    def of_reference(self) -> "_Attribute | None":
        """A named reference has no DI of its own, but must be able to page too."""
        reference = self._named_reference
        if reference is None or reference == ABSENT or len(self.groups) < 2:
            return None
        _, counts, _ = self._judged
        rates, name = counts.favorable / counts.n, self.groups[reference]
        may_be_deep = (rates[:, reference, None] < self.situation.model.paging_floor * rates).any()
        if not (may_be_deep or any(one.evidence.reference == ALL_OTHERS for one in self.alerts)):
            return None
        is_own = np.arange(len(self.groups)) == reference
        pooling = np.column_stack([is_own, ~is_own]).astype(float)
        return replace(self, groups=[name, ALL_OTHERS], pooling=pooling)

    @cached_property
    def _judged(self) -> tuple[Windows, Rates, Bools]:
        """The windows that decide, and then all of the last look."""
        last = Windows.all_ending(self.situation.now - self.situation.model.groups_due, _LENGTHS)
        windows = self._deciding().followed_by(last)
        counts = self._counts(windows)
        return windows, counts, self._failing(windows, counts)

    def _part(self, part: slice) -> tuple[Windows, Rates, Bools]:
        windows, counts, failing = self._judged
        return windows.take(part), counts.where(part), failing[part]

    def findings(self) -> Iterator[Finding]:
        windows, counts, failing = self._part(slice(-len(_LENGTHS)))
        failing = failing & ~privacy.are_few(counts.n)
        if failing.any():
            yield from self._starts(windows, counts, failing)
        for group in {alert.group for alert in self._own_alerts}:
            yield from self._still_failing(self._alerts_of(group), windows)
        for alert in self._own_alerts:
            if alert.end is None:
                yield from self._voided(alert)
                yield from self._ended(alert, windows)

    @cached_property
    def _own_alerts(self) -> list[Alert]:
        is_pooled = self.pooling is not None
        mine = (alert for alert in self.alerts if alert.group in self.groups)
        return [alert for alert in mine if (alert.evidence.reference == ALL_OTHERS) == is_pooled]

    def _starts(self, windows: Windows, counts: Rates, failing: Bools) -> Iterator[Breach]:
        """Those of the first look at which a group is below the floor, or far enough for a page."""
        deep, lag = failing & self._deep(windows, counts), self.situation.model.groups_due
        if deep.any():  # it takes a new decision of the group's own, and not just a window's move
            steps = np.maximum(_STEPS[windows.rungs], max(self.situation.schedule.step, HOUR))
            deep &= self._counts(windows._replace(starts=windows.ends - steps)).n > 0
        failing = failing & (self.pooling is None)  # a reference gets no ticket for being behind
        for alert in self._own_alerts:
            group = self.groups.index(alert.group)
            is_untold = windows.starts >= (alert.until or math.inf)
            failing[:, group] &= is_untold
            may_step_up = alert.severity == "ticket" and alert.ended_as in (None, "stepped_up")
            deep[:, group] &= windows.ends + lag > alert.start if may_step_up else is_untold
        is_first = windows.ends == windows.ends[(failing | deep).any(1).argmax()]
        for group in np.flatnonzero((failing | deep)[is_first].any(0)).tolist():
            (paging,) = (deep[:, group] & is_first).nonzero()
            (chosen,) = (failing[:, group] & is_first).nonzero()
            longest = windows.take([int(paging[-1] if len(paging) else chosen[-1])])
            yield self._breach(longest, group, is_deep=len(paging) > 0)

    def _deep(self, windows: Windows, counts: Rates) -> Bools:
        """Whether a group's whole interval is under the DI at which it pages."""
        rates, min_sample = self._discounted(windows, counts)
        deep = np.zeros(counts.n.shape, bool)
        if (suspect := may_fail(rates, self.situation.model.paging_floor, min_sample)).any():
            limits = np.array([self._paging_limit(group) for group in range(len(self.groups))])
            chosen = rates.where(suspect)
            deep[suspect] = judge_floor(
                chosen, limits, min_sample[suspect], self._named_reference
            ).below
        return deep

    def _paging_limit(self, group: int) -> float:
        """`page_below`, or a tenth under the level that a person has accepted for the group."""
        key = Key(self.grouping.name, self.groups[group])
        alerts = self._alerts_of(key.group)
        back = max((one.end or 0 for one in alerts if one.ended_as == "recovered"), default=0)
        limit = self.situation.model.paging_floor
        for alert in self.intended:
            if alert.parts <= key.parts and (alert.end or 0) > back:
                slot = Floor, self.step, key, alert.id, self.pooling is None
                seen = self.situation.kept(slot, alert.end, partial(self._seen, alert, group))
                limit = min(limit, (1 - TOLERANCE) * seen)
        return limit

    def _seen(self, closed: Alert, group: int) -> float:
        """The lower limit of the group's DI when the alert was closed."""
        end = ((closed.until or 0) - self.situation.model.groups_due) // MINUTE * MINUTE
        first = min(closed.level_from, (closed.since + end) / 2)
        cube = self.situation.counts.for_history().cube(self.source, first, end + WEEK, first)
        cube = cube.select(tuple(self.cube.keys[place] for place in self.places))
        end = max([end, *(cube.times[:1] + 1)])  # its minutes may be a longer bucket by now
        # After a weekend, the last day has fewer decisions than it took to raise the alert.
        since_each = self._rates(cube.running.between(cube.times, np.array([end]))).n[:, group]
        start = max(cube.times[since_each >= closed.evidence.n], default=first)
        start = min(start, end - max(closed.evidence.window, DAY))
        rates = self._rates(cube.total(start, end)[..., None])
        standing = judge_floor(rates, 0, 1, self._named_reference)
        return float(np.nan_to_num(standing.low[0, group], nan=1))

    def _still_failing(self, alerts: Sequence[Alert], windows: Windows) -> Iterator[Breach]:
        """A window that holds the closing of a group's last alert is judged from there on."""
        last = alerts[-1]
        is_ticket_left = not last.end and last.severity == "ticket" and len(alerts) > 1
        closed = alerts[-2] if is_ticket_left else last
        if closed.ended_as not in get_args(Closing) or not closed.until:
            return
        group, end = self.groups.index(closed.group), closed.until
        windows = windows.take((windows.starts < end) & (windows.ends > max(end, last.start)))
        if len(windows.ends):
            windows = windows._replace(starts=np.full(len(windows.ends), end))
            counts = self._counts(windows)
            failing = (self._failing(windows, counts) & ~privacy.are_few(counts.n))[:, group]
            deep = failing & self._deep(windows, counts)[:, group]
            if is_ticket_left or self.pooling is not None:
                failing = deep
            for first in np.flatnonzero(failing)[:1].tolist():
                yield self._breach(windows.take([first]), group, bool(deep[first]))

    def observe(self) -> tuple[list[Verdict], dict[str, Evidence]]:
        """Each group's state, and by id the figures of each firing alert."""
        model, named = self.situation.model, self._named_reference
        windows, counts, failing = self._part(slice(-len(_LENGTHS), None))
        verdicts = [
            Verdict(Floor.signal, self.grouping.name, self.groups[group], state, reason)
            for group, (state, reason) in enumerate(self._states(windows, counts, failing.copy()))
            if group != named and self.pooling is None
        ]
        present = {}
        for alert in [alert for alert in self._own_alerts if alert.end is None]:
            # What came before its own window would water the figure down.
            lasted = windows._replace(starts=np.maximum(windows.starts, alert.since))
            counts, group = self._counts(lasted), self.groups.index(alert.group)
            standing = self._standing(lasted, counts, named)
            nearest = np.abs(_LENGTHS - max(alert.evidence.window, DAY)).argmin()
            rung = int(max(nearest, (counts.n[:, group] >= model.min_sample).argmax()))
            length = _length_of(lasted.take([rung]))
            present[alert.id] = self._evidence(standing, counts, rung, group, length)
        return verdicts, present

    def _states(
        self, windows: Windows, counts: Rates, failing: Bools
    ) -> Iterator[tuple[State, str]]:
        model, named = self.situation.model, self._named_reference
        longest = Rates(counts.favorable[-1], counts.n[-1])
        reference = int(best_off(longest, model.min_sample)) if named is None else named
        rates = longest.favorable / longest.n
        divisor = rates[reference] if reference != ABSENT else math.nan
        failing[-1] |= np.round(rates / divisor, 12) < model.floor
        has_favorable = longest.favorable.any() if named is None else divisor > 0
        too_few = f"It has under {model.min_sample} decisions in {format_duration(_LENGTHS[-1])}."
        sizes, is_low = longest.n.tolist(), np.asarray(failing.any(0)).tolist()
        for group, name in enumerate(self.groups):
            ends = [alert.end for alert in self._alerts_of(name)]
            if None in ends:
                yield State.OUT_OF_BAND, ""
            elif sizes[group] <= 0:
                yield State.UNDEFINED, "The group has no decisions."
            elif not has_favorable:
                yield State.UNDEFINED, "The group to compare it with has no favourable decision."
            elif sizes[group] < model.min_sample:
                yield State.TOO_FEW, too_few
            elif len(self.groups) == 1 or (group != reference and not divisor > 0):
                yield (
                    State.UNDEFINED,
                    "No group to compare it with has enough favourable decisions.",
                )
            elif not is_low[group]:
                yield State.OK, ""
            elif (windows.starts[failing[:, group]] >= max(filter(None, ends), default=0)).any():
                yield State.INCONCLUSIVE, "Its DI is under the floor, but that could be chance."
            elif self._is_seen_back(self._alerts_of(name)[-1], windows, counts, reference):
                yield State.RECOVERED, STILL_HELD
            else:
                yield State.INCONCLUSIVE, NOT_SEEN_BACK

    def _is_seen_back(self, alert: Alert, windows: Windows, counts: Rates, reference: int) -> bool:
        """Whether it has recovered, or a window since its end is on the right side of the floor."""
        model, group = self.situation.model, self.groups.index(alert.group)
        rates = counts.favorable / counts.n
        is_back = rates[:, group] >= model.floor * rates[:, reference]
        is_back &= (windows.starts >= (alert.end or 0)) & (counts.n[:, group] >= model.min_sample)
        return alert.ended_as == "recovered" or bool(is_back.any())

    def _alerts_of(self, group: str) -> list[Alert]:
        return [alert for alert in self._own_alerts if alert.group == group]

    @cached_property
    def _named_reference(self) -> int | None:
        """The reference's place, or None for the best-off group of each window."""
        if self.pooling is not None:
            return 1
        fixed = self.situation.references.get(self.grouping.name)
        return floor_reference(self.groups, wanted_reference(self.grouping), fixed)

    def _deciding(self) -> Windows:
        """At each look, the windows that are due and have gained a bucket."""
        situation, times = self.situation, self.cube.times
        looks = self.looks[:, None]
        ends = looks - situation.model.groups_due
        steps = np.maximum(_STEPS, np.maximum(situation.schedule.step, HOUR * (looks % HOUR == 0)))
        has_gained = times.searchsorted(ends) > times.searchsorted(ends - steps)
        is_due = (_STEPS == 0) | (looks % np.maximum(_STEPS, 1) == 0)
        # A window that holds no more history than the next shorter one would only repeat it.
        age = looks - (situation.state.progress.origin or times[0])
        places, rungs = (has_gained & is_due & (age >= np.append(0, _LENGTHS[:-1]))).nonzero()
        return Windows.ending(ends[places, 0], rungs, _LENGTHS)

    def _counts(self, windows: Windows) -> Rates:
        return self._rates(self.cube.running.between(windows.starts, windows.ends)[:, self.places])

    def _rates(self, sums: Floats) -> Rates:
        """From sums that are shaped (term, key, window)."""
        counts = reaching(self.source, self.step, sums).swapaxes(1, 2)
        n, favorable = counts if self.pooling is None else counts @ self.pooling
        return Rates(favorable, n)

    def _discounted(self, windows: Windows, counts: Rates) -> tuple[Rates, Floats]:
        """The counts and `min_sample`, both discounted."""
        discount = self.discounts[windows.rungs, None]
        rates = Rates(counts.favorable / discount, counts.n / discount)
        return rates, self.situation.model.min_sample / discount

    def _failing(self, windows: Windows, counts: Rates) -> Bools:
        """Whether a group is below the floor, or harmed too often, beyond doubt."""
        rates, min_sample = self._discounted(windows, counts)
        failing = np.zeros(counts.n.shape, bool)
        if (suspect := may_fail(rates, self.situation.model.floor, min_sample)).any():
            chosen = Rates(counts.favorable[suspect], counts.n[suspect])
            standing = self._standing(windows.take(suspect), chosen, self._named_reference)
            failing[suspect] = standing.below | standing.adverse
        return failing

    def _standing(self, windows: Windows, counts: Rates, reference: int | None) -> FloorStanding:
        rates, min_sample = self._discounted(windows, counts)
        standing = judge_floor(rates, self.situation.model.floor, min_sample, reference)
        # In a short window, harm may be rare for the reference only by luck.
        at = np.arange(len(windows.ends)), standing.reference
        size, harmed = rates.n[at], rates.n[at] - rates.favorable[at]
        is_rare = (harmed + Z * np.sqrt(harmed + 1) < RARE * size) | (
            windows.rungs == _LONGEST_RUNG
        )
        return standing._replace(adverse=standing.adverse & is_rare[:, None])

    def _voided(self, alert: Alert) -> Iterator[Outlook]:
        """After a deletion, it is judged by what is left since its evidence began."""
        model, group = self.situation.model, self.groups.index(alert.group)
        for _, time in deletions_under(alert, self.situation):
            for look in look_after(alert, time, self.looks).tolist():
                left = Windows.all_ending(look - model.groups_due, _LENGTHS)
                left = left._replace(starts=np.maximum(left.starts, alert.since))
                counts = self._counts(left)
                standing = self._standing(left, counts, self._named_reference)
                is_past = standing.di[-1, group] < model.floor
                if alert.evidence.measure == _ADVERSE:
                    is_past = standing.adverse_ratio[-1, group] * model.floor > 1
                if not (is_past or self._failing(left, counts)[:, group].any()):
                    yield Outlook(alert.id, look, Status.VOID)
                elif alert.severity == "page":
                    is_deep = standing.di[-1, group] < model.paging_floor
                    if not (is_deep or self._deep(left, counts)[:, group].any()):
                        yield Outlook(alert.id, look, Status.LINGERS)

    def _ended(self, alert: Alert, windows: Windows) -> Iterator[Outlook]:
        """It is clear once a window since its start is clear of the floor."""
        model, group = self.situation.model, self.groups.index(alert.group)
        start, reference = alert.start - model.groups_due, self._named_reference
        if reference is None and alert.evidence.reference in self.groups:
            reference = self.groups.index(alert.evidence.reference)
        if alert.severity == "page" and (alert.evidence.value or 0) >= model.paging_floor:
            for look in self.looks[:1].tolist():  # the settings have changed
                yield Outlook(alert.id, look, Status.LINGERS)
        windows = windows.take((windows.starts >= start) & (windows.ends > start))
        if not len(windows.ends):
            return
        # A young model's noise may be little else than this very fault.
        discounts = _discounts(None, self.situation.schedule.step, model.false_pages_per_year)
        plain = replace(self, discounts=discounts)
        standing = plain._standing(windows, self._counts(windows), reference)
        enough = standing.enough[:, group]
        if alert.evidence.measure == _ADVERSE:
            is_clear = enough & (standing.adverse_high[:, group] * model.floor <= 1)
            is_within = standing.adverse_ratio[:, group] * model.floor <= 1
        else:
            is_clear, is_within = standing.clear[:, group], standing.di[:, group] >= model.floor
        # Near the floor no interval ever clears it, and twelve weeks on the right side must do.
        is_clear = is_clear | (is_within & enough & (windows.rungs == _LONGEST_RUNG))
        # It takes weeks, so that a DI that wavers around `page_below` pages only once.
        has_eased = (standing.low[:, group] >= model.paging_floor) & (alert.severity == "page")
        has_eased &= _LENGTHS[windows.rungs] >= 4 * WEEK
        for status, holds in ((Status.CLEAR, is_clear), (Status.LINGERS, has_eased)):
            for end in windows.ends[holds][:1].tolist():
                yield Outlook(alert.id, end + model.groups_due, status)

    def _breach(self, window: Windows, group: int, is_deep: bool) -> Breach:
        model, length = self.situation.model, _length_of(window)
        ends = window.ends[0] - min(4 * length, 4 * WEEK) * np.linspace(1, 0, 25)
        lead_up = Windows.ending(ends, window.rungs.repeat(len(ends)), _LENGTHS)
        lead_up.starts[-1] = window.starts[0]
        counts = self._counts(lead_up)
        standing = self._standing(lead_up, counts, self._named_reference)
        evidence = self._evidence(standing, counts, -1, group, length)
        values = standing.adverse_ratio if evidence.measure == _ADVERSE else standing.di
        reference_n = counts.n[np.arange(len(ends)), standing.reference]
        shown = privacy.figures(values[:, group], np.minimum(counts.n[:, group], reference_n))
        chart = Chart(
            times=(ends + model.groups_due).tolist(),
            values=list(map(defined, shown)),
            lower=[evidence.lower] * len(ends),
            upper=[evidence.upper] * len(ends),
        )
        key, time = Key(self.grouping.name, self.groups[group]), float(window.ends[0])
        since = float(max(window.starts[0], self.cube.times[0]))
        severity: Severity = "page" if is_deep else "ticket"
        return Breach(
            Floor.signal, key, time + model.groups_due, evidence, since, since, severity, chart
        )

    def _evidence(
        self, standing: FloorStanding, counts: Rates, window: int, group: int, length: float
    ) -> Evidence:
        floor, at = self.situation.model.floor, (window, group)
        evidence = Evidence(
            window=float(length),
            value=defined(standing.di[at]),
            lower=floor,
            upper=None,
            n=float(counts.n[at]),
            favorable=float(counts.favorable[at]),
            measure=DISPARATE_IMPACT.name,
            detail=self.step,
        )
        if standing.adverse[at] and not standing.below[at]:
            value = defined(standing.adverse_ratio[at])
            evidence = evidence._replace(value=value, lower=None, upper=1 / floor, measure=_ADVERSE)
        if (reference := int(standing.reference[window])) != ABSENT:
            evidence = evidence._replace(
                reference=self.groups[reference],
                reference_n=float(counts.n[window, reference]),
                reference_favorable=float(counts.favorable[window, reference]),
            )
        return evidence
