"""The series that are judged together, a row for each, and what the baseline expects of them."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from monitor.config.durations import HOUR, Span
from monitor.signals import privacy
from monitor.signals.cube import places_of
from monitor.signals.report import Alert, Key, Keys
from monitor.signals.rhythm import PARTS
from monitor.signals.rules import Situation
from monitor.signals.statistic import References, Statistic, alerts_about, past_of
from monitor.signals.windows import FINE, Contrast, Level, Past, Pasts
from monitor.stats import bands
from monitor.stats.arrays import Bools, Floats, Places
from monitor.stats.families import Family, decisions_in

_CERTAIN = 1e18
"""A fixed level counts as so many decisions."""


class Row(NamedTuple):
    statistic: Statistic
    key: Key
    alerts: list[Alert]
    """Those about it, or about its reference."""
    past: Past
    told: list[Span]
    """The stretches that no window of a new alert may overlap."""


class Alerted(NamedTuple):
    alert: Alert
    row: int
    side: int
    """-1 for a fall, and 1 for a rise."""


class Expected(NamedTuple):
    """Every array ends with the axes (row, rung). Where rungs do not differ, there is one."""

    on_ladder: Bools
    watched: Bools
    effects: Floats
    """The rhythm's, in the place of rungs."""
    excess: Floats
    typical: Floats
    """With `excess`, the noise of a healthy score."""
    limits: Floats
    """For a fall, then for a rise. Infinite where nothing is watched."""
    raises: Bools
    """Whether each side raises alerts. The other's edge is only shown."""
    accepted: Floats
    """The sums of the accepted level, or of a fixed one."""
    is_recent: Bools
    """It is held against the weeks before each window instead."""
    earlier: Floats
    """The sums of the last healthy weeks when the baseline was learned."""
    earlier_end: Floats


class Rows:
    """The series of statistics of one `kind`."""

    def __init__(
        self, keys: Mapping[Statistic, Keys], situation: Situation, alerts: Sequence[Alert]
    ) -> None:
        ladders = [statistic.lengths(situation.schedule) for statistic in keys]
        self.lengths: Floats = np.unique(np.concatenate(ladders))
        self.keys, self.all, self.parts = keys, list[Row](), dict[Statistic, slice]()
        for statistic, its_keys in keys.items():
            self.parts[statistic] = slice(len(self.all), len(self.all) + len(its_keys))
            self.all += _rows_of(statistic, its_keys, situation, alerts)
        each = [
            _expected(statistic, self.all[part], self.lengths, situation)
            for statistic, part in self.parts.items()
        ]
        self.expected = Expected(*(np.concatenate(one, -2) for one in zip(*each, strict=True)))
        self.raising: Floats = np.where(self.expected.raises, self.expected.limits, np.inf)
        """The limits that raise alerts."""
        self.accepted_level = Level.of(next(iter(keys)).family, self.expected.accepted)
        self.deciding: Bools = np.array(
            [
                np.isin(self.lengths, ladder) & (self.lengths >= statistic.shortest)
                for statistic, ladder in zip(keys, ladders, strict=True)
            ]
        )
        """Shaped (statistic, rung): those that may start or end an alert."""
        self.owners: Places = np.arange(len(keys)).repeat([len(its) for its in keys.values()])
        """The place of each row's statistic."""
        self.pasts = Pasts([row.past for row in self.all])
        self.fewest, self.min_change = self._column("fewest"), self._column("min_change")
        self.min_rise, lengths = self._column("min_rise"), self._column("level_length")
        self.level_lengths: Floats = np.unique(lengths[self.expected.is_recent])[:, None]
        """Those of the rows that are held against the last weeks."""
        self.level_length = lengths if len(self.level_lengths) > 1 else self.level_lengths.ravel()
        self.is_of_counts = self._column("is_of_counts") > 0
        self.must_double = self._column("must_double") > 0
        self.firing, self.covered, self.intended = _alerted(self.all, situation.references)

    def _column(self, name: str) -> Floats:
        values = np.array([getattr(statistic, name) for statistic in self.keys], float)
        return values[self.owners].T[..., None]


def can_judge(
    family: Family, found: Contrast, fewest: Floats | float, is_of_counts: Bools | bool, sample: int
) -> Bools:
    """A window needs some decisions, and a level that is not much less certain than itself."""
    level, size = found.level, found.size
    enough: Bools = (size > fewest) & (size <= 2 * level.size) & (level.sums[0] >= sample)
    # An alert needs a figure and a level that may be shown.
    people = np.minimum(decisions_in(family, found.sums), decisions_in(family, level.sums))
    return enough & (is_of_counts | ~privacy.are_few(people)) & np.isfinite(found.scores)


def _alerted(
    rows: Sequence[Row], references: References
) -> tuple[list[Alerted], list[Alerted], list[Alerted]]:
    """Those that fire, the latest that covers each side of a row, and a last one if intended."""
    firing, covered, intended = [], {}, []
    for row, (statistic, key, alerts, _, _) in enumerate(rows):
        for alert in alerts:
            own = Alerted(alert, row, statistic.side_of(alert, references))
            if alert is alerts[-1] and alert.ended_as == "intended" and statistic.raised(alert):
                intended.append(own)
            if alert.end or alert.signal != statistic.signal:
                continue
            is_own = statistic.raised(alert) and statistic.key_of(alert, references) == key
            if is_own:
                firing.append(own)
                covered[row, own.side] = own
            # Under an alert about another figure, or the reference, it is watched for harm.
            if not is_own or alert.group != key.group:
                covered[row, statistic.harmful_side] = own._replace(side=statistic.harmful_side)
    return firing, list(covered.values()), intended


def _rows_of(
    statistic: Statistic, keys: Keys, situation: Situation, alerts: Sequence[Alert]
) -> list[Row]:
    acceptances, lag = situation.state.acceptances, statistic.lag
    common = [(accepted.start, accepted.start) for accepted in acceptances]
    if statistic.severity == "ticket":  # an incident that a person closed needs no more
        common += [
            (page.since, page.until)
            for page in alerts
            if page.until and page.severity == "page" and page.ended_as in ("fixed", "intended")
        ]
    return [
        Row(
            statistic,
            key,
            its,
            past_of(its, lag, acceptances),
            common + [(alert.since, (alert.until or math.inf) - lag) for alert in its],
        )
        for key, its in zip(keys, alerts_about(statistic, keys, situation, alerts), strict=True)
    ]


def _expected(
    statistic: Statistic, rows: Sequence[Row], lengths: Floats, situation: Situation
) -> Expected:
    baseline, count = situation.state.baseline, len(rows)
    learned = baseline.statistics.get(statistic.name) if baseline else None
    places = places_of(learned.keys if learned else (), tuple(row.key for row in rows))
    noise = (learned.noise if learned else bands.INDEPENDENT).at(lengths / HOUR).of(places)
    accepted, earlier = np.zeros((2, statistic.family.terms + 1, count))
    effects, (earlier_end, since) = np.zeros((count, 8 + PARTS)), np.zeros((2, count))
    if learned:
        known = places >= 0
        accepted, earlier = learned.accepted[:, places] * known, learned.recent[:, places] * known
        effects = learned.effects[places] * known[:, None]
        earlier_end, since = learned.recent_end[places], learned.accepted_start[places]
    if not isinstance(statistic.against, str):
        accepted = np.outer([_CERTAIN, _CERTAIN * statistic.against, 0], np.ones(count))
    alerts_for = np.array([statistic.alerts_for(row.key) for row in rows], bool)
    # A group of four times the decisions gets twice the budget.
    weights = np.sqrt(np.maximum(earlier[statistic.counts.index("n")], 1))
    shares = weights / max(weights @ alerts_for, 1)
    on_ladder = np.isin(lengths, statistic.lengths(situation.schedule))
    normal = np.full((2, 1, len(lengths)), np.inf)
    normal[:, 0, on_ladder] = _normal_limits(statistic, situation)
    limits = bands.t_limits(normal, shares[:, None], noise.tail)

    watched, restarts = alerts_for, np.array([max(row.past.restarts, default=0) for row in rows])
    if learned and statistic.against == "accepted" and any(row.alerts for row in rows):
        watched = watched & (since >= restarts)  # a new level must be learned first
    return Expected(
        on_ladder=np.tile(on_ladder, (count, 1)),
        watched=watched[:, None] & on_ladder,
        effects=effects,
        excess=noise.excess,
        typical=noise.size,
        limits=np.where(alerts_for[:, None], limits, np.inf),
        raises=np.tile([[[statistic.rises < 1]], [[statistic.rises > 0]]], (count, 1)),
        accepted=accepted[..., None],
        is_recent=np.full((count, 1), bool(learned) and statistic.against == "recent"),
        earlier=earlier[..., None],
        earlier_end=np.where(restarts < earlier_end, earlier_end, np.inf)[:, None],
    )


def _normal_limits(statistic: Statistic, situation: Situation) -> Floats:
    """For a fall and for a rise, the limits of one series that has the whole budget."""
    schedule, baseline = situation.schedule, situation.state.baseline
    hours, spacing = statistic.lengths(schedule) / HOUR, baseline.traffic.spacing if baseline else 1
    # Long windows are looked at by the hour, and none more often than decisions come.
    step = max(schedule.step, statistic.judged_every) / HOUR
    between_looks = max(step, spacing if spacing > 1 else 0)
    steps = np.maximum(np.where(hours <= FINE / HOUR, 0, 1), between_looks)
    limits = np.full((2, len(hours)), np.inf)
    for side, share in enumerate((1 - statistic.rises, statistic.rises)):
        if share or statistic.exported:  # an edge that raises nothing is still shown
            alerts = statistic.budget * (share or 1)
            limits[side] = bands.normal_limits(tuple(hours.tolist()), tuple(steps.tolist()), alerts)
    return limits
