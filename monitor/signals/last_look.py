"""What series show at the last look: their values and bands, and each one's state."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from monitor.config.durations import DAY, WEEK, format_duration
from monitor.signals.report import DISPARATE_IMPACT, Labels, Reading, Sight, State, Verdict
from monitor.signals.rules import Observation
from monitor.signals.series import Judged, Series, Shown
from monitor.signals.windows import Windows
from monitor.stats import tuning
from monitor.stats.arrays import Bools, Floats, defined
from monitor.stats.families import COUNT, RATIO, decisions_in

STILL_HELD = "A longer window still holds an alert that has ended."
ACCEPTED = "Its new level was accepted, and a longer window still holds the change."
NOT_SEEN_BACK = "Its alert was ended, and the decisions since do not show yet that it is back."

_Case = tuple[Bools, State, str]
"""The rows that a state applies to, and why."""


class LastLook(NamedTuple):
    judged: Judged
    """One window for each rung."""
    exported: Shown | None
    outside: Bools
    unjudged: list[_Case]

    @classmethod
    def of(cls, series: Series, judged: Judged) -> "LastLook":
        exported = None
        if any(statistic.exported for statistic in series.statistics):
            rungs = series.rows.lengths.searchsorted(series.situation.schedule.exported)
            exported = series.shown(judged.take(rungs))
        return cls(judged, exported, series.outside(judged), _unjudged(series, judged))


def observe(series: Series, look: LastLook) -> Observation:
    rows, schedule, observation = series.rows, series.situation.schedule, Observation()
    for alert, row, side in rows.firing:
        lasted = max(alert.evidence.window, min(look.judged.windows.ends[0] - alert.since, DAY))
        (rungs,) = rows.expected.on_ladder[row].nonzero()
        rungs = rungs[max(rows.lengths[rungs].searchsorted(lasted, "right") - 1, 0) :]
        # A window that has just begun holds little, so a longer one may show the fault better.
        is_out = look.outside[row, rungs] & (side * look.judged.scores[row, rungs] > 0)
        rung = rungs[(is_out & (rows.lengths[rungs] <= 4 * lasted)).argmax()]
        evidence = series.evidence(look.judged, row, rung)
        if alert.group == evidence.reference:
            evidence = rows.all[row].statistic.turned(evidence, alert.evidence.reference)
        observation.present[alert.id] = evidence
    outside = look.outside
    if look.exported:
        figures, people, error = look.exported
        windows = Windows.all_ending(series.situation.now, schedule.exported)
        figures = as_exported(series, figures, windows)
        for statistic, part in rows.parts.items():
            if statistic.exported and rows.keys[statistic]:
                columns = window_labels(schedule.exported, *statistic.labels)
                reading = Reading(
                    Labels(rows.keys[statistic], columns),
                    figures[:, part],
                    None if statistic.is_of_counts else people[part],
                    None if error is None else error[part],
                )
                observation.readings.append((statistic.metric, reading))
        # An edge that raises no alert counts too, where somebody can see it.
        value, lower, upper = figures
        if (is_out := (value < lower) | (value > upper)).any():
            outside = outside.copy()
            outside[:, rows.lengths.searchsorted(schedule.exported)] |= is_out
    observation.verdicts = _verdicts(series, look, outside)
    if any(statistic.quantity for statistic in series.statistics):
        sights = partial(_sights, series, look.judged)
        observation.sights = series.situation.kept((series.slot, Sight), series.settled, sights)
    return observation


@lru_cache(maxsize=1024)
def window_labels(lengths: tuple[float, ...], *others: str) -> tuple[tuple[str, ...], ...]:
    return tuple((format_duration(length), *others) for length in lengths)


def as_exported(series: Series, figures: Floats, windows: Windows) -> Floats:
    """The whole model's volume is judged an hour behind, but exported for these very windows."""
    if series.family is not COUNT:
        return figures[:3]
    situation, (_, lower, upper, middle), (starts, ends, _) = series.situation, figures, windows
    usual = situation.volumes.usual(starts, ends) if situation.volumes else np.nan
    counts = situation.decisions.running.between(starts, ends)[0]
    return np.array([counts, lower / middle * usual, upper / middle * usual])


def _sights(series: Series, judged: Judged) -> list[Sight]:
    """For each group, the distance to its band's edge on the side that is worse for it."""
    rows, is_share = series.rows, series.family is RATIO
    fits = rows.lengths <= np.array([[DAY], [WEEK]])
    (lower, upper), expected = series.band(judged).edges(series.family), judged.contrast.expected
    falls, rises = expected - lower, upper - expected
    if is_share:
        falls, rises = falls / expected, rises / upper
    losses: dict[tuple[str, str, str], Floats] = {}
    for row, (statistic, key, *_) in enumerate(rows.all):
        if statistic.quantity and statistic.alerts_for(key):
            reference = statistic.reference(key, series.situation.references) or ""
            # The reference's loss shows as the others' gain.
            sides = (falls[row], rises[row])[:: -statistic.harmful_side]
            for group, loss in zip((key.group, reference), sides, strict=True):
                name = key.attribute, group, statistic.quantity
                loss = np.fmin.reduce(
                    np.where(fits & np.isfinite(judged.scores[row]), loss, np.nan), 1
                )
                losses[name] = np.fmin(losses.get(name, loss), loss)

    def shown(loss: float) -> float | None:
        rounded = defined(float(f"{loss:.2g}"))
        return None if is_share and rounded == 1 else rounded

    return [
        Sight(*name, is_share, shown(day), shown(week))
        for name, (day, week) in losses.items()
        if name[1]
    ]


def _unjudged(series: Series, judged: Judged) -> list[_Case]:
    """Why rows cannot be judged. The first reason that applies is given."""
    rows, family, usual = series.rows, series.family, judged.contrast.level.sums
    sums, sample = judged.contrast.sums * rows.expected.on_ladder, series.situation.model.min_sample
    cases: list[_Case] = []
    if family.sides == 2:
        sides, usual_sides = sums[:: family.terms // 2], usual[:: family.terms // 2]
        in_all = sides.max(-1, keepdims=True)
        odds = np.where(usual_sides[0] > 0, usual_sides / usual_sides[::-1], in_all / in_all[::-1])
        absent = in_all[..., 0] <= 0
        # One decision of a rare group does not make many of the other side due.
        stopped = ((sides == 0) & (sides[::-1] * np.minimum(odds, 1) >= tuning.MISSED)).any(-1)
        cases += [
            (absent[0], State.UNDEFINED, "The group has no decisions."),
            (absent[1], State.UNDEFINED, "Its reference, {reference}, has no decisions."),
            (stopped[0], State.STALE, "The group's decisions have stopped, while others go on."),
            (stopped[1], State.STALE, "Its reference, {reference}, has stopped coming."),
        ]
    if family is RATIO:
        (_, _, n, favorable), (_, _, usual_n, usual_favorable) = sums, usual
        due = n * usual_favorable / usual_n >= tuning.MISSED
        refused = (favorable.max(1) <= 0) | ((favorable <= 0) & due).any(1)
        is_di = np.array([one.measure == DISPARATE_IMPACT.name for one in series.statistics])
        reason = "Its reference, {reference}, has no favourable decision."
        cases.append((refused & is_di[rows.owners], State.UNDEFINED, reason))
    if family is COUNT:
        reason = "It takes nearly three weeks of decisions to learn their usual volume."
        cases.append((usual[0].max(1) <= 0, State.LEARNING, reason))
    too_few = decisions_in(family, sums).max(1) < sample
    unscored = np.asarray(np.isnan(judged.scores).all(1))
    cases += [
        (too_few, State.TOO_FEW, "It has under {sample} decisions in {longest}."),
        (unscored, State.LEARNING, "It has too little history to be compared with yet."),
    ]
    return cases


def _verdicts(series: Series, look: LastLook, outside: Bools) -> list[Verdict]:
    rows, situation = series.rows, series.situation
    cases = look.unjudged
    if outside.any():
        untold = outside & look.judged.windows.clear_of([row.told for row in rows.all])
        reason = "It is outside its band, but has raised no alert."
        cases = [
            *cases,
            (np.asarray(untold.any(1)), State.INCONCLUSIVE, reason),
            (outside.any(1) & _unproven(series, look.judged), State.INCONCLUSIVE, NOT_SEEN_BACK),
            (np.asarray(outside.any(1)), State.RECOVERED, STILL_HELD),
        ]
    # Before a baseline, a statistic that has no counts says nothing.
    has_begun = [
        bool(situation.state.baseline or len(series.buckets[one].times))
        for one in series.statistics
    ]

    def worded() -> list[Verdict]:
        return [
            _verdict(series, row, cases)
            for row, (statistic, key, *_) in enumerate(rows.all)
            if statistic.has_states and statistic.alerts_for(key) and has_begun[rows.owners[row]]
        ]

    applying = [applies.tobytes() for applies, _, _ in cases]
    return situation.kept((series.slot, Verdict), (rows, applying, has_begun), worded)


def _unproven(series: Series, judged: Judged) -> Bools:
    """The rows whose last alert ended on somebody's word, which no window since bears out."""
    unproven, starts = np.zeros(len(series.rows.all), bool), judged.windows.starts
    for row, (statistic, _, alerts, _, _) in enumerate(series.rows.all):
        for alert in alerts[-1:]:
            if alert.end and alert.ended_as not in ("recovered", "intended"):
                is_later = starts >= alert.end - series.lag
                is_later &= series.rows.lengths >= alert.evidence.window
                side = statistic.side_of(alert, series.situation.references)
                unproven[row] = not (side * judged.scores[row, is_later] < tuning.MARGIN).any()
    return unproven


def _verdict(series: Series, row: int, cases: list[_Case]) -> Verdict:
    situation, (statistic, key, alerts, _, _) = series.situation, series.rows.all[row]
    state, reason = next((case[1:] for case in cases if case[0][row]), (State.OK, ""))
    firing = {alert.signal for alert in alerts if alert.end is None}
    if statistic.signal in firing:
        state, reason = State.OUT_OF_BAND, ""
    elif firing:
        state, reason = State.UNDEFINED, "Another alert about it stands for this one."
    elif state is State.RECOVERED and alerts and alerts[-1].ended_as == "intended":
        reason = ACCEPTED
    elif reason:
        reason = reason.format(
            reference=statistic.reference(key, situation.references) or "which is not chosen yet",
            sample=situation.model.min_sample,
            longest=format_duration(statistic.lengths(situation.schedule)[-1]),
        )
    return Verdict(statistic.signal, key.attribute, key.group, state, reason)
