"""Causes in what was counted: the period, the definition, the groups and chance."""

import math
from itertools import pairwise

from monitor.config.durations import DAY, WEEK
from monitor.counting.counts import NO_GROUP, Facet
from monitor.counting.ledger import ledger_of
from monitor.explaining.case import Case
from monitor.explaining.cause import Cause
from monitor.signals.stored import incidents_of
from monitor.stats.intervals import ratio_interval
from monitor.stats.rates import Rate, disparate_impact
from monitor.stats.significance import change_p, log_rate
from monitor.store import positions

_SURE = 4
"""Standard deviations."""


def period(case: Case) -> Cause:
    start, end = case.spans["during"]
    shares = []
    for when in ("before", "during"):
        lost = case.counts(when, Facet.REJECTED).n.sum()
        shares.append(Rate(lost, lost + case.counts(when).n.sum()))
    findings, weight = [], 0.0
    if _rise(*shares) > _SURE and (shares[1].value or 0) > 0.005:
        reasons = case.counts("during", Facet.REJECTED)
        commonest = reasons.levels[reasons.everyone.n.argmax()]
        findings.append(
            f"Rejected records rose from {shares[0].value or 0:.1%} to {shares[1].value:.1%},"
            f" most for {commonest}. They are in no count."
        )
        weight = 0.85 if (shares[1].value or 0) > 0.03 or not case.of_di else 0.45
    with case.store.reading() as connection:
        gaps = [
            own for own in positions.latest_gaps(connection, 100) if start <= own.time <= end + DAY
        ]
    if gaps:
        findings.append(f"Kafka lost unread records of {gaps[0].topic} ({gaps[0].kind}).")
    outages = [
        own for own in incidents_of(case.store, case.model.name, start) if own.signal == "no_data"
    ]
    if any(own.start < end and own.id != case.incident.id for own in outages):
        findings.append("Decisions stopped for part of this period.")
    if case.incident.settings_hash != case.model.settings_hash:
        findings.append("The model's settings have changed since the alert.")
    title = "Period and filters"
    if not findings:
        return Cause(
            "period", title, 0.0, "No rise in rejected records, no gap in Kafka and no outage."
        )
    return Cause("period", title, max(weight, 0.3), " ".join(findings))


def outcome_definition(case: Case) -> Cause:
    title = "The outcome's definition"
    then, now = (case.counts(when).everyone.total for when in ("before", "during"))
    if (
        then.n
        and now.n
        and abs(log_rate(now) - log_rate(then)) > math.log(3)
        and abs(_rise(then, now)) > _SURE
    ):
        finding = (
            f"The favourable rate of all groups together went from {then.value:.1%} to"
            f" {now.value:.1%}. Check that the producer still writes the same values."
        )
        return Cause("outcome_definition", title, 0.82, finding)
    ledgers = case.store.ledgers(case.model.name)
    for earlier, own in pairwise(ledgers):
        if own.ledger == ledger_of(case.model) and own.opened > case.incident.start - 4 * WEEK:
            keys = [
                key for key, value in own.definition.items() if earlier.definition.get(key) != value
            ]
            finding = f"The settings changed {', '.join(keys)} lately. Older counts are kept apart."
            return Cause("outcome_definition", title, 0.3, finding)
    return Cause(
        "outcome_definition", title, 0, "The settings define it as they did in the baseline."
    )


def missing_groups(case: Case) -> Cause:
    title = "Missing or dirty groups"
    then, now = (case.counts(when).totals for when in ("before", "during"))
    sizes = [sum(own.n for own in side.values()) for side in (then, now)]
    if not all(sizes):
        return Cause("missing_groups", title, None, "One of the periods has no decisions.")

    def shares(groups: list[str]) -> tuple[Rate, Rate]:
        first, second = (
            Rate(sum(side[group].n for group in groups if group in side), size)
            for side, size in zip((then, now), sizes, strict=True)
        )
        return first, second

    def share(group: str) -> tuple[float, float]:
        first, second = shares([group])
        return first.value or 0, second.value or 0

    def gain(group: str) -> float:
        first, second = share(group)
        return second - first

    strays = [own for own in now if own in NO_GROUP or share(own)[0] < gain(own) / 20]
    was, is_now = shares(strays)
    if _rise(was, is_now) < _SURE:
        finding = (
            f"Unknown and new groups are {is_now.value:.1%} of decisions, and were {was.value:.1%}."
        )
        return Cause("missing_groups", title, 0, finding)
    usual = [own for own in then if own not in strays]
    loser = min(usual, key=lambda own: gain(own) / then[own].n, default="")
    had, has = share(loser)
    names = ", ".join(sorted(strays, key=gain, reverse=True)[:3])
    finding = (
        f"The share of {names} rose from {was.value:.1%} to {is_now.value:.1%}, while that of"
        f" {loser} went from {had:.1%} to {has:.1%}."
    )
    involved = case.pair is None or loser in case.pair or case.incident.group in strays
    takes_from_it = involved and had - has > 0.03 * had
    return Cause("missing_groups", title, 0.92 if takes_from_it else 0.4, finding)


def sample_size(case: Case) -> Cause:
    title = "Sample size"
    if not case.of_di:
        return Cause("sample_size", title, 0.0, f"{case.counts('during').n.sum():,.0f} decisions.")
    n = min(own.n for own in case.rates("during"))
    finding = f"{n:,.0f} decisions in the smaller of the two groups"
    if n < case.model.min_sample:
        return Cause("sample_size", title, 0.55, f"{finding}: too few to say much.")
    return Cause("sample_size", title, 0.0, f"{finding}.")


def chance(case: Case) -> Cause:
    title = "Interval and test"
    before, during = case.rates("before"), case.rates("during")
    p, limits = change_p(before, during), ratio_interval(*during)
    if p is None or limits is None or disparate_impact(*before) is None:
        return Cause("chance", title, None, "DI is undefined in one of the periods.")
    shown = "< 0.001" if p < 0.001 else f"= {p:.3f}"
    finding = (
        f"DI went from {disparate_impact(*before):.3f} to {disparate_impact(*during):.3f}"
        f" (95% interval {limits[0]:.3f} to {limits[1]:.3f}; p {shown})."
    )
    if p > 0.01:
        return Cause(
            "chance",
            title,
            0.99,
            f"{finding} No change is shown: run `fairmon audit` for the level.",
        )
    return Cause(
        "chance", title, 0, f"{finding} The period was chosen for its extreme, which flatters p."
    )


def _rise(then: Rate, now: Rate) -> float:
    """In standard deviations."""
    pooled = (then.favorable + now.favorable + 0.5) / (then.n + now.n + 1)
    spread = math.sqrt(pooled * (1 - pooled) * (1 / max(then.n, 1) + 1 / max(now.n, 1)))
    return ((now.value or 0) - (then.value or 0)) / spread
