"""What a model's last look found, as a report: its figures, its states and its alerts."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Model
from monitor.counting.counts import OVERFLOW
from monitor.signals.figures import ScoreFigures, figures_of
from monitor.signals.report import (
    Evidence,
    Incident,
    Metric,
    ModelReport,
    Release,
    Series,
    State,
    Verdict,
)
from monitor.signals.state import Situation
from monitor.signals.traffic import WAITING
from monitor.signals.watching import Evaluation, detectors_of

_NOTIFIED_FOR = HOUR
"""An alert that was over when it was found is shown as active for this long."""
_WORST_FIRST = (
    *(State.OUT_OF_BAND, State.STALE, State.INCONCLUSIVE, State.UNDEFINED, State.TOO_FEW),
    *(State.LEARNING, State.RECOVERED, State.OK),
)
_OF_VOLUME = ("no_data", "sample_size", "group_mix")


@np.errstate(all="ignore")
def report_of(evaluation: Evaluation, current: bool, score_figures: ScoreFigures) -> ModelReport:
    situation, state = evaluation.situation, evaluation.state
    observations = [check.observe() for check in evaluation.checks]
    readings: dict[Metric, list[Series]] = {}
    for observation in observations:
        for metric, series in observation.readings:
            readings.setdefault(metric, []).append(series)
    for metric, series in [*figures_of(situation, readings), *score_figures.of(situation)]:
        readings.setdefault(metric, []).append(series)
    firing = [incident for incident in state.incidents if incident.end is None]
    verdicts = [verdict for observation in observations for verdict in observation.verdicts]
    verdicts += [
        Verdict(alert.signal, alert.attribute, alert.group, State.OUT_OF_BAND) for alert in firing
    ]
    verdicts += _of_the_rest(situation, {verdict.signal for verdict in verdicts})
    stale = "Counting is behind." if not current else _stopped(situation, firing)
    present: dict[str, Evidence] = {}
    releases: list[Release] = []
    for observation in observations:
        present |= observation.present
        releases += observation.releases
    return ModelReport(
        situation.model.name,
        dict(situation.references),
        readings,
        tuple(_merged(verdicts, stale, current)),
        firing,
        state.baseline.version if state.baseline else None,
        present,
        [alert for alert in state.incidents if _is_missed(alert, situation)],
        releases,
        situation.last_decision,
    )


def failed(
    model: Model, last: ModelReport | None, firing: list[Incident], error: Exception
) -> ModelReport:
    """Its alerts go on firing, and nothing of it is fine."""
    failure = f"Its evaluation failed with {type(error).__name__}; the log says where."
    verdicts = last.verdicts if last else (Verdict("di_drift", "", "", State.STALE),)
    verdicts = tuple(verdict._replace(state=State.STALE, reason=failure) for verdict in verdicts)
    references = last.references if last else {}
    return ModelReport(model.name, references, {}, verdicts, firing, None, failure=failure)


def waiting(model: Model) -> ModelReport:
    verdict = Verdict("di_drift", "", "", State.LEARNING, "Its history is waiting to be read.")
    return ModelReport(model.name, {}, {}, (verdict,), [], None)


def _is_missed(alert: Incident, situation: Situation) -> bool:
    started = situation.state.progress.watching_since or situation.now
    return (
        alert.ended_as == "recovered"
        and started < alert.start
        and (alert.end or 0) <= (alert.noticed or 0)
        and situation.now - (alert.noticed or 0) < _NOTIFIED_FOR
    )


def _merged(verdicts: Iterable[Verdict], stale: str, current: bool) -> Iterator[Verdict]:
    """A signal with several statistics is only as fine as the worst of them."""
    worst: dict[tuple[str, str, str], Verdict] = {}
    for verdict in verdicts:
        known = worst.get(verdict[:3])
        if not known or _WORST_FIRST.index(verdict.state) < _WORST_FIRST.index(known.state):
            worst[verdict[:3]] = verdict
    for verdict in worst.values():
        # Once decisions have stopped, what is left in the windows says nothing of the present.
        reason, drift = stale, worst.get(("di_drift", verdict.attribute, verdict.group))
        if not reason and drift and drift.state is State.STALE and verdict.signal not in _OF_VOLUME:
            reason = drift.reason
        if reason and not (
            current and (verdict.signal == "no_data" or verdict.state is State.OUT_OF_BAND)
        ):
            verdict = verdict._replace(state=State.STALE, reason=reason)
        yield verdict


def _stopped(situation: Situation, firing: Sequence[Incident]) -> str:
    """Why nothing can be said of the present, if that is so."""
    last, times = situation.last_decision, situation.decisions.times
    is_silent = any(alert.signal == "no_data" for alert in firing)
    if last is None:
        return "Decisions stopped many weeks ago." if situation.state.baseline else ""
    moment = f"Decisions stopped at {datetime.fromtimestamp(last, UTC):%Y-%m-%d %H:%M} UTC."
    if is_silent:
        return moment
    if situation.waiting or not situation.state.baseline:
        longest = max(np.diff(times[times > last - 8 * DAY]).max(initial=0), HOUR / 2)
        if situation.now - last > min(3 * longest, longest + 4 * HOUR):
            return (
                f"{moment} {WAITING}" if situation.waiting and situation.state.baseline else moment
            )
    return ""


def _of_the_rest(situation: Situation, judged: set[str]) -> Iterator[Verdict]:
    """Nothing goes unmentioned: signals with nothing to judge, and decisions beyond every group."""
    for signal in dict.fromkeys(
        detector.signal for detector in detectors_of(situation.model, situation.state)
    ):
        if signal not in judged and signal != "version_gap":
            yield Verdict(signal, "", "", State.LEARNING, "It has nothing to compare yet.")
    totals = situation.totals
    if overflowing := [key for key in totals.keys if key.group == OVERFLOW]:
        sizes = dict(
            zip(
                totals.keys,
                totals.total(situation.now - 7 * DAY, situation.now)[0].tolist(),
                strict=True,
            )
        )
        for key in overflowing:
            share = sizes[key] / max(
                sum(size for other, size in sizes.items() if other.attribute == key.attribute), 1
            )
            if share >= 0.01:
                reason = f"{share:.0%} of the decisions are not judged: they have too many values."
                yield Verdict("di_drift", key.attribute, OVERFLOW, State.UNDEFINED, reason)
