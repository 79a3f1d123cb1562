"""What a statistic shows at the last look: its values and bands, and each series' state."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from monitor.config.durations import DAY, Span, format_duration
from monitor.signals.edges import edges_of
from monitor.signals.findings import Observation
from monitor.signals.judging import Judge, Judged
from monitor.signals.report import Alert, Keys, Labels, Series, State, Verdict
from monitor.signals.statistic import Statistic
from monitor.stats.arrays import Bools, Floats

STILL_HELD = "A longer window still holds an alert that has ended."
_LITTLE_HISTORY = "It has too little history to be compared with yet."


class LastLook(NamedTuple):
    """One statistic at the last look."""

    judge: Judge
    judged: Judged
    """One window for each rung."""
    firing: Sequence[tuple[Alert, int]]
    """Each of its firing alerts, with that one's series."""
    covered_spans: Callable[[], list[list[Span]]]
    """Gives, for each series, the stretches that alerts have covered already."""


def observe(looks: Sequence[LastLook]) -> list[Observation]:
    exported = {
        judge: judged.take(judge.lengths.searchsorted(judge.situation.schedule.exported))
        for judge, judged, _, _ in looks
        if judge.statistic.exported
    }
    bands = [(judge.statistic.family, judge.band(judged)) for judge, judged in exported.items()]
    series = {
        judge: _series(judge, judged, edges)
        for (judge, judged), edges in zip(exported.items(), edges_of(bands), strict=True)
    }
    return [_observation(look, series.get(look.judge)) for look in looks]


def _series(judge: Judge, judged: Judged, edges: Floats) -> Series:
    """The value and its band in each exported window."""
    statistic, situation = judge.statistic, judge.situation
    figures = statistic.exported_figures(judge.shown(judged, edges), situation)
    by_window = figures.swapaxes(1, 2).reshape(3, -1)
    labels = Labels(judge.keys, window_labels(situation.schedule.exported, *statistic.labels))
    people, error = (
        one if one is None else one.T.ravel() for one in judge.people_and_error(judged)
    )
    return Series(labels, by_window[0], people, by_window[1:], error)


def _observation(look: LastLook, exported: Series | None) -> Observation:
    judge, judged = look.judge, look.judged
    statistic, observation = judge.statistic, Observation()
    for alert, series in look.firing:
        lasted = max(alert.evidence.window, min(judged.windows.ends[0] - alert.since, DAY))
        rung = max(int(judge.lengths.searchsorted(lasted, "right")) - 1, 0)
        evidence = judge.evidence(judged, series, rung)
        observation.present[alert.id] = statistic.evidence_for(alert, evidence)
    outside = judge.outside(judged)
    if exported and exported.band is not None:
        # An edge that raises no alert counts too, where somebody can see it.
        is_out = (exported.values < exported.band[0]) | (exported.values > exported.band[1])
        rungs = judge.lengths.searchsorted(judge.situation.schedule.exported)
        outside[:, rungs] |= is_out.reshape(len(rungs), -1).T
        observation.readings.append((statistic.metric, exported))
    if statistic.has_states and (len(judge.times) or judge.situation.state.baseline):
        observation.verdicts = _verdicts(look, outside)
    return observation


@lru_cache(maxsize=1024)
def window_labels(lengths: tuple[float, ...], *others: str) -> tuple[tuple[str, ...], ...]:
    return tuple((format_duration(length), *others) for length in lengths)


def _verdicts(look: LastLook, outside: Bools) -> list[Verdict]:
    """Each series gets the first of these states that applies to it."""
    judge, judged = look.judge, look.judged
    statistic, sums = judge.statistic, judged.comparison.sums
    min_sample, count = judge.situation.model.min_sample, len(judge.keys)
    is_firing, is_covered = np.zeros((2, count), bool)
    for series, alerts in enumerate(judge.alerts):
        for alert in alerts:
            is_covered[series] |= not alert.end
            is_firing[series] |= not alert.end and alert.signal == statistic.signal
    is_outside = is_untold = outside.any(1)
    if is_outside.any():
        is_untold = (outside & judged.windows.clear_of(look.covered_spans())).any(1)
    too_few = f"It has under {min_sample} decisions in {format_duration(judge.lengths[-1])}."
    cases = [
        (is_firing, State.OUT_OF_BAND, ""),
        (is_covered, State.UNDEFINED, "Another alert about it stands for this one."),
        *statistic.unjudged(sums, judged.comparison.level.sums),
        (statistic.decisions(sums).max(1) < min_sample, State.TOO_FEW, too_few),
        (~np.isfinite(judged.scores).any(1), State.LEARNING, _LITTLE_HISTORY),
        (is_untold, State.INCONCLUSIVE, "It is outside its band, but has raised no alert."),
        (is_outside, State.RECOVERED, STILL_HELD),
        (np.ones(count, bool), State.OK, ""),
    ]
    first = np.array([applies for applies, _, _ in cases]).argmax(0).tolist()
    states = tuple(cases[case][1:] for case in first)
    references = tuple(judge.situation.references.items())
    return _worded(statistic, judge.keys, states, references)


@lru_cache(maxsize=4096)
def _worded(
    statistic: Statistic,
    keys: Keys,
    states: tuple[tuple[State, str], ...],
    references: tuple[tuple[str, str], ...],
) -> list[Verdict]:
    verdicts, by_attribute = [], dict(references)
    for key, (state, reason) in zip(keys, states, strict=True):
        if statistic.alerts_for(key):
            reference = statistic.reference(key, by_attribute) or "which is not chosen yet"
            reason = reason.format(reference=reference)
            verdicts.append(Verdict(statistic.signal, key.attribute, key.group, state, reason))
    return verdicts
