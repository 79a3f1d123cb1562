"""Causes in what arrives: rejections, gaps, clocks, outages, and unknown or growing groups."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from monitor.config.durations import DAY, HOUR, MINUTE
from monitor.config.model import Model
from monitor.counting.checks import MEANINGS
from monitor.counting.counts import NO_GROUP, Facet, bucket_length
from monitor.explaining.alert_counts import AlertCounts, When
from monitor.explaining.cause import SURE, Cause, Mix, rise
from monitor.signals.stored import alerts_between
from monitor.signals.table import Topic, signal_named
from monitor.stats.rates import Rate, weighted_quantile
from monitor.store import positions

_OF_ARRIVAL = (Topic.OUTAGE, Topic.VOLUME, Topic.RECORDS)
"""What a fault in arrival raises by itself."""
_OF_TIME = ("bad_time", "future_time")
_LEAST_SHARE = 0.005
_MOVES_DI = 0.03
"""Fewer rejected records than this share can hardly move DI."""
_OFF_TIME = 4 * MINUTE
_MODELS_ASKED = 10

_NEW = 20
"""A group is new if its share grew by this many times what it was."""
_LEAST_LOSS = 0.03
"""The part of its share that a group must have lost to the strays."""
_NAMED = 3


def lost_records(counts: AlertCounts) -> Cause:
    """Whether some of the period's decisions are in no count."""
    alert, (start, end) = counts.alert, counts.periods["during"]
    findings, weight = [], 0.3
    then, now = _rejected(counts, "before"), _rejected(counts, "during")
    share = now.value or 0
    if rise(then, now) > SURE and share > _LEAST_SHARE:
        reasons = counts.of("during", Facet.REJECTED)
        commonest = reasons.levels[reasons.everyone.n.argmax()]
        meaning = MEANINGS.get(commonest.rpartition("/")[2], "")
        told = f"Rejected records rose from {then.value or 0:.1%} to {share:.1%}"
        findings.append(f"{told}, most for `{commonest}`. {meaning}".strip())
        weight = 0.45 if counts.is_whole_di and share <= _MOVES_DI else 0.85
    with counts.store.reading() as connection:
        gaps = positions.latest_gaps(connection, 100)
    gap = next((gap for gap in gaps if start <= gap.time <= end + DAY), None)
    if gap:
        findings.append(f"Kafka lost unread records of {gap.topic} ({gap.kind}).")
        if counts.topic in _OF_ARRIVAL:
            weight = max(weight, 0.8)
    alerts = alerts_between(counts.store, counts.model.name, start, end)
    if Topic.OUTAGE in {signal_named(one.signal).topic for one in alerts if one.id != alert.id}:
        findings.append("Decisions stopped for part of this period.")
    if alert.settings_hash != counts.model.settings_hash:
        findings.append("The model's settings have changed since the alert.")
    cause = partial(Cause, "period", "Lost or rejected records")
    if not findings:
        return cause(0.0, "No rise in rejected records, and no gap in Kafka.")
    return cause(weight, " ".join(findings))


def clock(counts: AlertCounts) -> list[Cause]:
    """Gives no cause if clocks are right and the alert is not about arrival."""
    cause = partial(Cause, "clock", "The producer's clock")
    is_relevant = counts.topic in _OF_ARRIVAL
    weight = 0.9 if is_relevant else 0.3
    ahead = _off_time(counts, late=False)
    if ahead:
        advice = "Check the producer's clock, and the time zone of its times."
        return [cause(weight, f"{ahead} ahead of their arrival. {advice}")]
    undated = _rejected(counts, "during", _OF_TIME)
    if rise(_rejected(counts, "before", _OF_TIME), undated) > SURE:
        advice = "Check the producer's clock, and that Kafka's timestamps are in milliseconds."
        told = f"{undated.value:.0%} of records have a time that is unreadable or far from now."
        return [cause(weight, f"{told} {advice}")]
    late = _off_time(counts, late=True)
    if late:
        advice = "The producer has a backlog, or its clock or time zone is wrong."
        return [cause(weight - 0.1, f"{late} before their arrival. {advice}")]
    return [cause(0, "Decisions are dated as usual.")] if is_relevant else []


def outage(counts: AlertCounts, other_models: Sequence[Model]) -> Cause:
    """Whether the model alone fell silent, or the others that share its source too."""
    producer = partial(Cause, "producer", "The model or its logging")
    start, end = counts.periods["during"]
    silent_from = start + MINUTE
    if bucket_length(start, counts.now) == HOUR:
        # Only hours are left, and one in which the model came back says nothing of the others.
        silent_from, end = start, start + HOUR
        other_models = other_models if end <= (counts.alert.end or end) else ()
    others_stopped = False
    for model in other_models[:_MODELS_ASKED]:
        times = counts.store.read(model, Facet.TOTAL, start - HOUR, end)["time"].to_numpy()
        if (times >= silent_from).any():
            finding = (
                f"{model.name} went on deciding, so the source works. Check that this model is"
                " serving, and still logs under the values of its `match`."
            )
            return producer(0.7, finding)
        others_stopped |= len(times) > 0
    if others_stopped:
        finding = "Other models fell silent with it. Check the producer or topic that they share."
        return Cause("source", "What the models share", 0.7, finding)
    finding = "Nothing arrived. Check that the model is serving, and that its decisions are logged."
    return producer(0.6, finding)


def _rejected(counts: AlertCounts, when: When, reasons: Sequence[str] = ()) -> Rate:
    """The share of records that were rejected for these reasons, or for any."""
    rejected = counts.of(when, Facet.REJECTED)
    records = float(rejected.n.sum() + counts.of(when).n.sum())
    chosen = rejected.onto(reasons) if reasons else rejected
    return Rate(float(chosen.n.sum()), records)


def _off_time(counts: AlertCounts, late: bool) -> str | None:
    """As in `40% of decisions are dated 5 to 9 hours`, if unusually many are late, or ahead."""
    before, during = counts.both(Facet.DELAY)
    delays = np.array(during.levels, float) * (1 if late else -1)
    is_off = delays > _OFF_TIME
    mix = Mix(before.everyone.n, during.everyone.n)
    share = mix.now[is_off].sum()
    # A clock that has always been ahead is wrong all the same.
    if share < _LEAST_SHARE or (late and mix.rise_of(is_off) < SURE):
        return None
    # Each level holds the delays from half of its own up.
    most = weighted_quantile(delays[is_off], mix.during[is_off], 0.5)
    size, unit = (HOUR, "hours") if most >= 2 * HOUR else (MINUTE, "minutes")
    return f"{share:.0%} of decisions are dated {most / 2 / size:.1f} to {most / size:.1f} {unit}"


def missing_groups(counts: AlertCounts) -> Cause:
    """Whether strays, which are `unknown` and new groups, have taken a usual group's share."""
    cause = partial(Cause, "missing_groups", "Missing or dirty groups")
    groups, mix = _mix_of_groups(counts)
    if not mix.is_known:
        return cause(None, "One of the periods has no decisions.")
    gain = mix.now - mix.was
    is_stray = (mix.now != 0) & (np.isin(groups, NO_GROUP) | (gain > _NEW * mix.was))
    was, now = (n[is_stray].sum() / n.sum() for n in mix)
    if mix.rise_of(is_stray) < SURE:
        return cause(0, f"Unknown and new groups are {now:.1%} of decisions, and were {was:.1%}.")
    strays = [groups[at] for at in np.argsort(-gain, kind="stable") if is_stray[at]]
    loser = min(np.flatnonzero((mix.was != 0) & ~is_stray), key=lambda at: gain[at] / mix.was[at])
    finding = (
        f"The share of {', '.join(strays[:_NAMED])} rose from {was:.1%} to {now:.1%}, while that"
        f" of {groups[loser]} went from {mix.was[loser]:.1%} to {mix.now[loser]:.1%}."
    )
    is_involved = not counts.pair or groups[loser] in counts.pair or counts.group in strays
    has_lost = -gain[loser] > _LEAST_LOSS * mix.was[loser]
    return cause(0.92 if is_involved and has_lost else 0.4, finding)


def influx(counts: AlertCounts) -> Cause:
    """Whether shares moved because one group's decisions grew in number."""
    cause = partial(Cause, "influx", "More people of one group")
    groups, mix = _mix_of_groups(counts)
    in_both = np.flatnonzero((mix.before != 0) & (mix.during != 0) & ~np.isin(groups, NO_GROUP))
    if not len(in_both):
        return cause(None, "No known group has decisions in both periods.")
    grown = max(in_both.tolist(), key=mix.rise_of)
    was, now = mix.was[grown], mix.now[grown]
    (start, stop), (onset, end) = counts.periods["before"], counts.periods["during"]
    growth = (mix.during[grown] / (end - onset)) / (mix.before[grown] / (stop - start))
    finding = (
        f"{groups[grown]} has {growth:.1f} times as many decisions an hour as before, and its share"
        f" went from {was:.0%} to {now:.0%}."
    )
    others_fell_more = growth < math.sqrt(now / was)
    if mix.rise_of(grown) < SURE or others_fell_more:
        return cause(0, finding)
    return cause(0.7, f"{finding} Ask about a campaign or a new channel.")


def _mix_of_groups(counts: AlertCounts) -> tuple[list[str], Mix]:
    then, now = counts.of("before").sizes, counts.of("during").sizes
    groups = list(then | now)
    return groups, Mix(*(np.array([side.get(one, 0.0) for one in groups]) for side in (then, now)))
