"""Causes in how records arrive: rejections, gaps, clocks and outages."""

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.counting.counts import Facet
from monitor.counting.reasons import MEANINGS
from monitor.explaining.case import Case, When
from monitor.explaining.cause import SURE, Cause, rise
from monitor.signals.stored import incidents_of
from monitor.stats.rates import Rate, weighted_quantile
from monitor.store import positions

_OF_ARRIVAL = ("no_data", "sample_size", "data_quality")
_LEAST_SHARE = 0.005
_OFF_TIME = 4 * MINUTE
_MODELS_ASKED = 10


def period(case: Case) -> Cause:
    """Whether some of the period's decisions are in no count."""
    start, end = case.spans["during"]
    findings, weight, title = [], 0.3, "Lost or rejected records"
    then, now = _rejected(case, "before"), _rejected(case, "during")
    if rise(then, now) > SURE and (now.value or 0) > _LEAST_SHARE:
        reasons = case.counts("during", Facet.REJECTED)
        commonest = reasons.levels[reasons.everyone.n.argmax()]
        findings.append(
            f"Rejected records rose from {then.value or 0:.1%} to {now.value:.1%}, most for"
            f" `{commonest}`. {MEANINGS.get(commonest.rpartition('/')[2], '')}".strip()
        )
        weight = 0.85 if (now.value or 0) > 0.03 or not case.of_di else 0.45
    with case.store.reading() as connection:
        gaps = [
            gap for gap in positions.latest_gaps(connection, 100) if start <= gap.time <= end + DAY
        ]
    if gaps:
        findings.append(f"Kafka lost unread records of {gaps[0].topic} ({gaps[0].kind}).")
        weight = max(weight, 0.8 if case.incident.signal in _OF_ARRIVAL else 0)
    others = incidents_of(case.store, case.model.name, start, end)
    if any(other.signal == "no_data" and other.id != case.incident.id for other in others):
        findings.append("Decisions stopped for part of this period.")
    if case.incident.settings_hash != case.model.settings_hash:
        findings.append("The model's settings have changed since the alert.")
    if not findings:
        return Cause("period", title, 0.0, "No rise in rejected records, and no gap in Kafka.")
    return Cause("period", title, weight, " ".join(findings))


def clock(case: Case) -> list[Cause]:
    """Nothing where clocks are right and the alert is not about arrival."""
    title, relevant = "The producer's clock", case.incident.signal in _OF_ARRIVAL
    weight = 0.9 if relevant else 0.3
    ahead, late = _off_time(case, -1), _off_time(case, 1)
    if ahead:
        advice = "Check the producer's clock, and the time zone of its times."
        return [Cause("clock", title, weight, f"{ahead} ahead of their arrival. {advice}")]
    reasons = case.counts("during", Facet.REJECTED).onto(["bad_time", "future_time"]).everyone.n
    undated = Rate(float(reasons.sum()), _rejected(case, "during").n)
    if rise(_rejected(case, "before"), undated) > SURE:
        advice = "Check the producer's clock, and that Kafka's timestamps are in milliseconds."
        told = f"{undated.value:.0%} of records have a time that is unreadable or far from now."
        return [Cause("clock", title, weight, f"{told} {advice}")]
    if late:
        advice = "The producer has a backlog, or its clock or time zone is wrong."
        return [Cause("clock", title, weight - 0.1, f"{late} before their arrival. {advice}")]
    return [Cause("clock", title, 0, "Decisions are dated as usual.")] if relevant else []


def outage(case: Case) -> Cause:
    """Whether the model alone fell silent, or the others that share its source too."""
    start, end = case.spans["during"]
    active = 0
    for model in case.other_models[:_MODELS_ASKED]:
        times = case.store.read_packed(model, Facet.TOTAL, start - HOUR, end)["time"].to_numpy()
        if (times >= start + MINUTE).any():
            finding = (
                f"{model.name} went on deciding, so the source works. Check that this model is"
                " serving, and still logs under the values of its `match`."
            )
            return Cause("producer", "The model or its logging", 0.7, finding)
        active += bool(len(times))
    if active:
        finding = "Other models fell silent with it. Check the producer or topic that they share."
        return Cause("source", "What the models share", 0.7, finding)
    finding = "Nothing arrived. Check that the model is serving, and that its decisions are logged."
    return Cause("producer", "The model or its logging", 0.6, finding)


def _rejected(case: Case, when: When) -> Rate:
    lost = float(case.counts(when, Facet.REJECTED).n.sum())
    return Rate(lost, lost + float(case.counts(when).n.sum()))


def _off_time(case: Case, sign: int) -> str | None:
    """As in `40% of decisions are dated 5 to 9 hours`, if more than usual are late (1) or ahead."""
    then, now = case.both(Facet.DELAY)
    delays = sign * np.array(now.levels, float)
    off = delays > _OFF_TIME
    was, is_now = (Rate(side.everyone.n[off].sum(), side.n.sum()) for side in (then, now))
    share = is_now.value or 0
    # A clock that has always been ahead is wrong all the same.
    if share < _LEAST_SHARE or (sign > 0 and rise(was, is_now) < SURE):
        return None
    most = weighted_quantile(delays[off], now.everyone.n[off], 0.5)
    size, unit = (HOUR, "hours") if most >= 2 * HOUR else (MINUTE, "minutes")
    return f"{share:.0%} of decisions are dated {most / 2 / size:.1f} to {most / size:.1f} {unit}"
