"""A model's report from its last look: one state for each signal and group, and its figures."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

import numpy as np

from monitor.config.durations import DAY, HOUR
from monitor.config.model import Model
from monitor.counting.counts import FEWEST, OVERFLOW, RARE
from monitor.signals.figures import ScoreFigures, figures_of
from monitor.signals.releases import VersionGap
from monitor.signals.report import (
    Alert,
    Chart,
    Evidence,
    Metric,
    ModelReport,
    Reading,
    Release,
    Sight,
    State,
    Verdict,
)
from monitor.signals.rules import Situation
from monitor.signals.silence import WAITING, NoData
from monitor.signals.table import DRIFT, signal_named
from monitor.signals.watcher import Evaluation, signals_of

_NOTIFIED_FOR = HOUR
"""An alert that was over when it was found is shown as active for this long."""
_UNNAMED = {
    OVERFLOW: "they have too many values",
    RARE: f"their values have each been seen under {FEWEST} times",
}


@np.errstate(all="ignore")
def report_of(evaluation: Evaluation, current: bool, score_figures: ScoreFigures) -> ModelReport:
    """Unless the counts are `current`, every state is stale."""
    situation, state = evaluation.situation, evaluation.state
    readings: dict[Metric, list[Reading]] = {}
    verdicts: list[Verdict] = []
    present: dict[str, Evidence] = {}
    charts: dict[str, Chart] = {}
    releases: list[Release] = []
    sights: list[Sight] = []
    for check in evaluation.checks:
        observation = check.observe()
        verdicts += observation.verdicts
        present |= observation.present
        charts |= observation.charts
        releases += observation.releases
        sights += observation.sights
        for metric, reading in observation.readings:
            readings.setdefault(metric, []).append(reading)
    for metric, reading in [*figures_of(situation, readings), *score_figures.of(situation)]:
        readings.setdefault(metric, []).append(reading)
    firing = [alert for alert in state.alerts if alert.end is None]
    for alert in firing:
        verdicts.append(Verdict(alert.signal, alert.attribute, alert.group, State.OUT_OF_BAND))
    verdicts += _unnamed(situation)
    stopped = _why_stopped(situation, firing) if current else None
    if stopped:  # what is left in the windows is not "now"
        of_volume = (alert.id for alert in firing if signal_named(alert.signal).is_of_volume)
        present = {name: present[name] for name in of_volume if name in present}
    final = situation.kept(
        Verdict, (verdicts, stopped), lambda: _final(situation, verdicts, stopped)
    )
    return ModelReport(
        model=situation.model.name,
        references=situation.references,
        readings=readings,
        verdicts=final,
        firing=firing,
        baseline_version=state.baseline.version if state.baseline else None,
        present=present,
        charts=charts,
        missed=[alert for alert in state.alerts if _is_missed(alert, situation)],
        releases=releases,
        plans=[plan for plan in state.plans if max(plan.start, situation.now) < plan.end],
        sights=sights,
        last_decision=situation.last_decision,
        stopped=stopped or "",
    )


def _final(situation: Situation, found: list[Verdict], stopped: str | None) -> tuple[Verdict, ...]:
    """One for each signal and group. `stopped` is None while counting is behind."""
    judged = {verdict.signal for verdict in found if verdict.group not in _UNNAMED}
    verdicts = _worst_of_each([*found, *_unmentioned(situation, judged)])
    if stopped is None:
        return tuple(_stale(verdict, "Counting is behind.") for verdict in verdicts)
    return tuple(_stale_where_stopped(verdicts, stopped))


def failed(
    model: Model, last: ModelReport | None, firing: list[Alert], error: Exception
) -> ModelReport:
    """The report of a model whose evaluation failed. Its alerts go on, and nothing is fine."""
    failure = f"Its evaluation failed with {type(error).__name__}; the log says where."
    verdicts = last.verdicts if last else (Verdict(DRIFT.name, "", "", State.STALE),)
    verdicts = tuple(_stale(verdict, failure) for verdict in verdicts)
    references = last.references if last else {}
    return ModelReport(model.name, references, {}, verdicts, firing, None, failure=failure)


def replaying(model: Model, firing: list[Alert]) -> ModelReport:
    """What was open stays so, until the replay has reached the present."""
    verdict = Verdict(DRIFT.name, "", "", State.LEARNING, "Its history is being replayed.")
    return ModelReport(model.name, {}, {}, (verdict,), firing, None, is_replaying=True)


def _is_missed(alert: Alert, situation: Situation) -> bool:
    progress = situation.state.progress
    return (
        alert.ended_as == "recovered"
        and (progress.watching_since or situation.now) - DAY < (alert.end or 0)
        and progress.replayed_at < (alert.noticed or 0)
        and (alert.end or 0) <= (alert.noticed or 0)
        and situation.now - (alert.noticed or 0) < _NOTIFIED_FOR
    )


def _stale(verdict: Verdict, reason: str) -> Verdict:
    return verdict._replace(state=State.STALE, reason=reason)


def _worst_of_each(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """A signal with several statistics is only as fine as the worst of them."""
    worst: dict[tuple[str, str, str], Verdict] = {}
    for verdict in verdicts:
        known = worst.setdefault(verdict[:3], verdict)
        if known.state is not verdict.state and verdict.state.rank < known.state.rank:
            worst[verdict[:3]] = verdict
    return list(worst.values())


def _stale_where_stopped(verdicts: list[Verdict], model_stopped: str) -> list[Verdict]:
    """Once decisions have stopped, what is left in the windows says nothing of the present."""
    groups_stopped = {
        (verdict.attribute, verdict.group): verdict.reason
        for verdict in verdicts
        if verdict.state is State.STALE and signal_named(verdict.signal).sees_gaps
    }
    if not (model_stopped or groups_stopped):
        return verdicts

    def checked(verdict: Verdict) -> Verdict:
        if verdict.signal == NoData.signal or verdict.state is State.OUT_OF_BAND:
            return verdict
        reason = model_stopped
        if not reason and not signal_named(verdict.signal).is_of_volume:
            reason = groups_stopped.get((verdict.attribute, verdict.group), "")
        return _stale(verdict, reason) if reason else verdict

    return list(map(checked, verdicts))


def _why_stopped(situation: Situation, firing: Sequence[Alert]) -> str:
    """Why nothing can be said of the present, if that is so."""
    last, baseline = situation.last_decision, situation.state.baseline
    if last is None:
        return "Decisions stopped many weeks ago." if baseline else ""
    outages = [alert.onset for alert in firing if alert.signal == NoData.signal]
    if baseline and not (outages or situation.waiting):
        return ""
    # After a first start or a closing, an outage is measured from later than the stop.
    onset = max(outages, default=last)
    time = datetime.fromtimestamp(onset if onset <= last + HOUR else last, UTC)
    stopped = f"Decisions stopped at {time:%Y-%m-%d %H:%M} UTC."
    if outages:
        return stopped
    # no_data cannot judge yet, so the pause is held against the longest of the last week.
    times = situation.decisions.times
    longest = max(np.diff(times[times > last - 8 * DAY]).max(initial=0), HOUR / 2)
    if situation.now - last <= min(3 * longest, longest + 4 * HOUR):
        return ""
    return f"{stopped} {WAITING}" if baseline else stopped


def _unmentioned(situation: Situation, judged: set[str]) -> Iterator[Verdict]:
    """A verdict for each signal that has nothing to judge, so that none is left out."""
    for signal in signals_of(situation.model):
        if signal not in judged and signal != VersionGap.signal:
            yield Verdict(signal, "", "", State.LEARNING, "It has nothing to compare yet.")


def _unnamed(situation: Situation) -> Iterator[Verdict]:
    """A verdict for each attribute of which a large part has values that are not kept apart."""
    totals = situation.totals
    for place, key in enumerate(totals.keys):
        if key.group in _UNNAMED:
            sizes = totals.total(situation.now - 7 * DAY, situation.now)[0]
            of_attribute = sizes[[other.attribute == key.attribute for other in totals.keys]]
            if (share := sizes[place] / max(of_attribute.sum(), 1)) >= 0.01:
                reason = f"{share:.0%} of the decisions are not judged: {_UNNAMED[key.group]}."
                yield Verdict(DRIFT.name, key.attribute, key.group, State.UNDEFINED, reason)
