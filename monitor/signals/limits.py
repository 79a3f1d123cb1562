"""What a baseline expects of one statistic's series: their noise, their limits and their level."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from monitor.config.durations import HOUR
from monitor.signals.report import Keys
from monitor.signals.situation import Schedule
from monitor.signals.state import Baseline, Learned
from monitor.signals.statistic import Statistic
from monitor.signals.timeline import places_of
from monitor.signals.windows import FINE, Level
from monitor.stats import bands
from monitor.stats.arrays import Bools, Floats, Places


class Expectation(NamedTuple):
    """Arrays have an entry for each series, and where it matters for each rung after that."""

    keys: Keys
    learned: Learned | None
    places: Places
    """Where each series stands in `learned`, or -1 for one that is new."""
    effects: Floats | None
    """The rhythm's effects, if any series has one."""
    level: Level | None
    """The level of all windows, unless each is held against the weeks before it."""
    noise: bands.Noise
    limits: Floats
    """For a fall, then for a rise. Infinite where nothing is watched."""
    lowest_limit: Floats
    """Each series' lowest limit that raises an alert."""
    watched: Bools


_KNOWN = WeakKeyDictionary[Baseline, dict[tuple[Statistic, Schedule], Expectation]]()


def expectation_of(
    statistic: Statistic, keys: Keys, baseline: Baseline | None, schedule: Schedule
) -> Expectation:
    """It is kept as long as the baseline is, and worked out again only when the keys change."""
    known = _KNOWN.setdefault(baseline, {}) if baseline else {}
    found = known.get((statistic, schedule))
    if found is None or found.keys != keys:
        found = known[statistic, schedule] = _expectation(statistic, keys, baseline, schedule)
    return found


def _expectation(
    statistic: Statistic, keys: Keys, baseline: Baseline | None, schedule: Schedule
) -> Expectation:
    learned = baseline.statistics.get(statistic.name) if baseline else None
    places = places_of(learned.keys if learned else (), keys)
    hours = statistic.lengths(schedule) / HOUR
    noise = (learned.noise if learned else bands.INDEPENDENT).at(hours).of(places)
    effects, weights = None, np.ones(len(keys))
    if learned:
        if learned.effects.any():
            effects = learned.effects[places] * (places >= 0)[:, None]
        # A group of four times the decisions gets twice the budget.
        weights = np.sqrt(np.maximum(statistic.people(learned.recent)[places] * (places >= 0), 1))
    watched = np.array([statistic.alerts_for(key) for key in keys], bool)
    shares = weights / max(weights @ watched, 1)
    spacing = baseline.traffic.spacing if baseline else 1
    normal = _normal_limits(statistic, hours, max(schedule.step, statistic.judged_every), spacing)
    limits = bands.t_limits(normal[:, None], shares[:, None], noise.tail)
    limits = np.where(watched[:, None], limits, np.inf)
    return Expectation(
        keys=keys,
        learned=learned,
        places=places,
        effects=effects,
        level=_fixed_level(statistic, learned, places),
        noise=noise,
        limits=limits,
        lowest_limit=limits[statistic.sides].min((0, 2))[:, None],
        watched=watched[:, None],
    )


def _normal_limits(statistic: Statistic, hours: Floats, step: float, spacing: float) -> Floats:
    """For a fall and for a rise, the limits of one series that has the whole budget."""
    # Long windows are looked at by the hour, and none more often than decisions come.
    between_looks = max(step / HOUR, spacing if spacing > 1 else 0)
    steps = np.maximum(np.where(hours <= FINE / HOUR, 0, 1), between_looks)
    limits = np.full((2, len(hours)), np.inf)
    for side, share in enumerate((1 - statistic.rises, statistic.rises)):
        if share or statistic.exported:  # an edge that raises nothing is still shown
            alerts = statistic.budget * (share or 1)
            limits[side] = bands.normal_limits(tuple(hours.tolist()), tuple(steps.tolist()), alerts)
    return limits


def _fixed_level(statistic: Statistic, learned: Learned | None, places: Places) -> Level | None:
    if not isinstance(statistic.against, str):
        certain = np.full((len(places), 1), np.inf)
        return Level(certain[None], np.full(certain.shape, statistic.against), certain)
    if learned and statistic.against == "accepted":
        known = (places >= 0)[:, None]
        return Level.of(statistic.family, learned.accepted[:, places, None] * known)
    return None
