"""The arithmetic in which statistics differ. The table of signals says which has which."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from monitor.config.durations import DAY, HOUR, WEEK
from monitor.config.model import intersect
from monitor.counting.counts import NO_GROUP, CountRows, Facet
from monitor.counting.decisions import SUMS
from monitor.signals.cube import Classes, Cube, RunningSums, Source, whole_of, with_whole
from monitor.signals.report import WHOLE, Key, Keys
from monitor.signals.rhythm import HOLIDAY, hours_between, slots_of
from monitor.signals.rules import Breach, Situation
from monitor.signals.statistic import References, Statistic
from monitor.signals.windows import Contrast, Windows
from monitor.stats import tuning
from monitor.stats.arrays import Floats, Places
from monitor.stats.families import PROPORTION, RATIO, Family

# Sources


@dataclass(frozen=True)
class Strata(Source):
    """Each group in each value of each stratum field, which the store keeps joined."""

    fields: tuple[str, ...] = ()

    def cube(self, rows: CountRows, minutes_since: float = -np.inf, known: Keys = ()) -> Cube:
        joiner = intersect("", "")
        single = np.array([joiner not in name for name in rows.attributes], bool)
        rows = rows.take(single[rows.attribute])
        values = [level.split(joiner, len(self.fields) - 1) for level in rows.levels]
        cubes = []
        for place, field in enumerate(self.fields):
            names = [f"{field} = {parts[min(place, len(parts) - 1)]}" for parts in values]
            levels, codes = np.unique(np.array(names, str), return_inverse=True)
            of_field = rows._replace(level=codes[rows.level], levels=levels.tolist())
            cubes.append(super().cube(of_field, minutes_since, known))
        return Cube.sum_of(cubes)


@dataclass(frozen=True)
class _Ratings(Classes):
    """A level names a running sum and a reviewer. All reviewers are taken together."""

    def class_of(self, level: str) -> str:
        return level.split(" ")[0]


@dataclass(frozen=True)
class _Rejections(Classes):
    """Levels are reasons. A record that was loaded before is no fault."""

    def class_of(self, level: str) -> str:
        if level.endswith("duplicate"):
            return "repeated"
        return "" if level == "already_loaded" else "rejected"


@dataclass(frozen=True)
class _Delays(Classes):
    """Levels are powers of two, in seconds. A delay of years is a time in the wrong unit."""

    def class_of(self, level: str) -> str:
        seconds = int(level)
        if not -2 * tuning.LATE < seconds < 2**28:
            return "clock"
        return "late" if seconds > tuning.LATE else "timely"


TRUTHS = Classes(Facet.TRUTH_DUE, classes=("0", "1"), with_favorable=True)
VERDICTS = Classes(Facet.REVIEW, classes=("0", "1"), with_favorable=True)
"""Their terms: decisions at the level 0 and at 1, then the favourable ones among each."""
RATINGS = _Ratings(Facet.RATING, classes=SUMS)
REJECTIONS = _Rejections(Facet.REJECTED, classes=("rejected", "repeated"))
DELAYS = _Delays(Facet.DELAY, classes=("timely", "late", "clock"))

# Buckets


def beside_decisions(rejections: Cube, situation: Situation) -> Cube:
    """A last term has the records that were counted."""
    since = situation.looks[0] - max(WEEK, situation.past) - HOUR
    decisions = situation.decisions.between(since, situation.now)
    times = np.union1d(rejections.times, decisions.times) if rejections.keys else decisions.times
    sums = np.concatenate([rejections.on(times).of((WHOLE,)), decisions.on(times).sums[:1]])
    return Cube(times, (WHOLE,), sums)


def hourly_volume(totals: Cube, situation: Situation) -> Cube:
    """For each hour that can be judged, the decisions that the rhythm expects and those seen."""
    state, hours = situation.state, situation.decisions.in_hours()
    # A rhythm from a single week fits that week too well to show any noise.
    began = state.progress.origin or 0
    for start, end, time in sorted(state.deletions):
        if start <= began < end and not hours.total(start, min(end, time)).any():
            began = min(end, time)
    old_enough = began + 2 * WEEK - DAY
    is_young = not state.baseline or state.baseline.time < old_enough
    if is_young or not len(hours.times) or not situation.volumes:
        return Cube(hours.times[:0], (WHOLE,), np.zeros((2, 1, 0)))
    times = hours_between(hours.times[0], situation.now)
    counts = hours.on(times).sums[0, 0]
    expected = situation.volumes.clock.between(times, times + HOUR)
    # A hole is for no_data to judge, and so are the hours in which it begins and ends.
    is_missed = (counts == 0) & (expected * _share_still_coming(counts, expected) >= tuning.HOLE)
    hole = np.convolve(is_missed, np.ones(3))[1:-1] > 0
    if started := state.progress.watching_since:  # between history and live traffic
        hole |= abs(times + HOUR / 2 - started) < HOUR
    for start, end, _ in state.deletions:
        hole |= (counts < expected / 2) & (times + HOUR > start) & (times < end)
    judged = ~hole & (slots_of(situation.model, times) < HOLIDAY * 24)
    judged &= (counts > 0) | (expected > 0)
    return Cube(times[judged], (WHOLE,), np.array([expected[judged], counts[judged]])[:, None])


def _share_still_coming(counts: Floats, expected: Floats) -> Floats:
    """At each hour, what came in the last hours that had decisions, as a share of what was due.

    After a loss of volume, empty hours are part of that loss, and leaving them out would hide it.
    """
    busy = np.flatnonzero(counts)
    last = busy.searchsorted(np.arange(len(counts)))
    first = np.maximum(last - tuning.HOURS_BEFORE_A_HOLE, 0)
    totals = RunningSums.of(busy, np.array([counts[busy], expected[busy]])).totals
    came, due = totals[:, last] - totals[:, first]
    share: Floats = np.divide(came, due, out=np.ones(len(counts)), where=came < due)
    return share


# Terms


def among_merited(merited: int, truths: Floats) -> Floats:
    return truths[merited::2]


def overrides(direction: str, verdicts: Floats) -> Floats:
    refused, granted, refused_favorable, granted_favorable = verdicts
    lifted, lowered = granted - granted_favorable, refused_favorable
    overridden = {"to_favorable": lifted, "to_unfavorable": lowered}.get(
        direction, lifted + lowered
    )
    return np.array([refused + granted, overridden])


def offsets(ratings: Floats) -> Floats:
    """The moments of the reviewer's rating minus the model's."""
    n, x, y, xx, yy, xy, _ = ratings
    return np.array([n, y - x, xx + yy - 2 * xy])


def squared_offsets(ratings: Floats) -> Floats:
    n, _, _, xx, yy, xy, fourth = ratings
    return np.array([n, xx + yy - 2 * xy, fourth])


# Layouts, beside `statistic.beside_reference`


def whole_model(cube: Cube, situation: Situation) -> Cube:
    return whole_of(cube, situation.model)


def groups_and_whole(cube: Cube, situation: Situation) -> Cube:
    return with_whole(cube, situation.model)


def shares(cube: Cube, situation: Situation) -> Cube:
    """Each group's part of its attribute's decisions, which busy and quiet days leave alone."""
    members, attributes = _by_attribute(cube.keys)
    return cube.with_sums(np.array([(members @ cube.sums[0])[attributes], cube.sums[0]]))


@lru_cache(maxsize=1024)
def _by_attribute(keys: Keys) -> tuple[Floats, Places]:
    """Shaped (attribute, key), 1 where the key is of that attribute; and each key's attribute.

    In each stratum, an attribute counts as another.
    """
    wholes = [repr((key.attribute, key.level)) for key in keys]
    names, attributes = np.unique(wholes, return_inverse=True)
    return (np.arange(len(names))[:, None] == attributes).astype(float), attributes


def beside_other_strata(cube: Cube, situation: Situation) -> Cube:
    keys, members, others = _strata(cube.keys, situation.model.attributes[0].field)
    strata = members @ cube.sums
    return Cube(cube.times, keys, np.concatenate([strata, others @ strata]))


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


def faults(source: Classes, names: tuple[str, ...], cube: Cube, situation: Situation) -> Cube:
    """The share of records with each of these faults. Files have no delays, and so no series."""
    keys = tuple(Key("", name) for name in names if cube.keys)
    classes = cube.of((WHOLE,))[:, 0]
    sums = np.empty((2, len(keys), len(cube.times)))
    sums[0], sums[1] = classes.sum(0), classes[[source.classes.index(key.group) for key in keys]]
    return Cube(cube.times, keys, sums)


# What others' gains or losses excuse


def one_groups_loss(
    rate: Statistic, contrast: Contrast, windows: Windows, situation: Situation
) -> Floats | None:
    """A fall of the whole model's rate that may be one group's alone is for DI to tell."""
    if rate.slow or not (contrast.scores < -tuning.MARGIN).any():
        return None
    lost = _lost_by_groups(rate, windows, situation, but={})
    excused: Floats = contrast.expected - lost / contrast.sums[0]
    return excused


def not_of_the_stratum(
    rate: Statistic, contrast: Contrast, windows: Windows, situation: Situation
) -> Floats:
    """Other strata may have gained, or one group alone may have lost."""
    others = _reference_rate(contrast.sums)
    excused: Floats = contrast.expected / np.fmax(others / _reference_rate(contrast.level.sums), 1)
    if (contrast.scores < -tuning.MARGIN).any():
        # DI in a stratum is watched only for falls, so it would not tell of the reference's.
        lost = _lost_by_groups(rate, windows, situation, but=situation.references)
        excused = excused - np.nan_to_num(lost / contrast.sums[0] / others)
    return excused


def _lost_by_groups(
    rate: Statistic, windows: Windows, situation: Situation, but: References
) -> Floats:
    """Shaped (stratum, window): the most approvals whose loss is for DI to tell."""
    cube = situation.cube(rate.source, rate.longest + rate.level_length, rate.lag)
    members, attributes = _by_attribute(cube.keys)

    def beside_others(starts: Floats, ends: Floats) -> Floats:
        groups = cube.running.between(starts, ends)
        return np.concatenate([groups, (members @ groups)[:, attributes] - groups])

    starts, ends, _ = windows
    now, usual = beside_others(starts, ends), beside_others(starts - rate.level_length, starts)
    (n, favorable, others_n, _), (usual_n, usual_favorable, _, _) = now, usual
    others_fell = PROPORTION.score(now[2:], PROPORTION.level(usual[2:]), usual[2:])
    contrast = RATIO.score(now, RATIO.level(usual), usual)
    # Where the others are not few, a longer window will soon tell whether they fell too.
    can_wait = (4 * (ends - starts) <= rate.longest) & (10 * others_n > n)
    is_own = ((contrast < -tuning.MARGIN) | can_wait) & (others_fell > -2 * tuning.MARGIN)
    due = n * usual_favorable / usual_n
    # Where the others fell too, what a group has surely lost beyond them is still its own.
    others_kept = now[3] / now[2] * usual[2] / usual[3]
    lost = np.where(contrast < -2 * tuning.MARGIN, due * others_kept - favorable, 0)
    lost = np.where(is_own, due - favorable, lost)
    lost[[key.group in (*NO_GROUP, but.get(key.attribute)) for key in cube.keys]] = 0
    # Several groups may have fallen at once, beside a reference that has not.
    is_steady = (
        PROPORTION.score(now[:2], PROPORTION.level(usual[:2]), usual[:2]) > -2 * tuning.MARGIN
    )
    is_steady &= contrast > 2 * tuning.MARGIN
    is_steady[[key.group != situation.references.get(key.attribute) for key in cube.keys]] = False
    lost = np.where(is_steady, others_n * usual[3] / usual[2] - now[3], lost)
    # Without its reference, an attribute has no DI that could tell.
    named = situation.references
    references = tuple(key._replace(group=named.get(key.attribute, "")) for key in cube.keys)
    lately = cube.in_windows(np.minimum(starts, ends - DAY), ends)
    lost[lately.of(references)[0] <= 0] = 0
    levels = np.array([key.level for key in cube.keys])
    return np.array([np.fmax.reduce(lost[levels == one], initial=0) for one in np.unique(levels)])


def others_grew(
    share: Statistic, contrast: Contrast, windows: Windows, situation: Situation
) -> Floats | None:
    """A group's share of the window, were its count the usual one."""
    if not situation.volumes:
        return None
    usual = situation.volumes.usual(windows.starts, windows.ends)
    return contrast.expected * np.where(usual > 0, np.fmin(usual / contrast.sums[0], 1), 1)


def _reference_rate(sums: Floats) -> Floats:
    _, _, n, favorable = sums
    rate: Floats = favorable / n
    return rate


# What people see


def as_rate(ratios: Floats, family: Family, contrast: Contrast) -> Floats:
    return ratios * _reference_rate(contrast.sums)


def as_gap(ratios: Floats, family: Family, contrast: Contrast) -> Floats:
    """It is judged by the ratio of the two rates, so that what moves both is no change."""
    return (ratios - 1) * _reference_rate(contrast.sums)


def as_move(values: Floats, family: Family, contrast: Contrast) -> Floats:
    """From the level, in the family's unit."""
    level = contrast.level
    moves: Floats = (values - level.value) / family.unit(level.value, level.sums)
    return moves


def as_counts(values: Floats, family: Family, contrast: Contrast) -> Floats:
    """The count itself, and its band for so many in all."""
    in_all, count = contrast.sums
    counts: Floats = values * in_all
    counts[0] = count
    return counts


# Who lost


def loser_of_di(impact: Statistic, breach: Breach, sums: Floats, usual: Floats) -> Breach:
    """It is the reference, if that is why DI rose."""
    rates, usual_rates = sums[1::2] / sums[::2], usual[1::2] / usual[::2]
    evidence = breach.evidence._replace(
        usual_rate=float(usual_rates[0]), usual_reference_rate=float(usual_rates[1])
    )
    # Whether the two rates, taken together, went up. That says whose move the change is.
    gained, rose = (rates / usual_rates).prod() > 1, evidence.least_change > 0
    if rose and not gained:
        return impact.of_reference(breach._replace(evidence=evidence))
    # A gap that closes because those who were behind have gained wakes nobody.
    value = evidence.value or 0
    closes = gained and (value <= 1 if rose else value >= 1 - impact.min_change)
    return breach._replace(evidence=evidence, severity="ticket" if closes else breach.severity)


def loser_of_gap(worse: int, gap: Statistic, breach: Breach, sums: Floats, usual: Floats) -> Breach:
    """`worse` is 1 if more is worse for people, and -1 if less is."""
    lost, reference_lost = worse * (sums[1::3] / sums[::3] - usual[1::3] / usual[::3])
    return gap.of_reference(breach) if reference_lost > abs(lost) else breach
