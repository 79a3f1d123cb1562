"""Causes in what was counted: the outcome's values, the groups, and chance."""

import math

import numpy as np

from monitor.config.durations import WEEK
from monitor.counting.counts import NO_GROUP, Facet
from monitor.explaining.case import Case
from monitor.explaining.cause import SURE, Cause, rise
from monitor.stats.intervals import ratio_interval
from monitor.stats.rates import Rate, disparate_impact
from monitor.stats.significance import change_p, log_rate
from monitor.store import record


def outcome_definition(case: Case) -> Cause:
    name, title = "outcome_definition", "The outcome's values"
    values_then, values_now = case.both(Facet.OUTCOME)
    old, seen = values_then.everyone, values_now.everyone
    if old.n.any() and seen.n.any():
        shares = seen.n / seen.n.sum()
        new = int(np.where(old.n / old.n.sum() < shares / 20, shares, 0).argmax())
        was, is_now = Rate(old.n[new], old.n.sum()), Rate(seen.n[new], seen.n.sum())
        if (was.value or 0) < shares[new] / 20 and shares[new] > 0.01 and rise(was, is_now) > SURE:
            counted = "favourable" if seen.favorable[new] else "unfavourable"
            finding = (
                f"The outcome '{values_now.levels[new]}' is new. It is {shares[new]:.0%} of"
                f" decisions, and counts as {counted}. If that is wrong, fix the producer or"
                " `outcome`."
            )
            return Cause(name, "A new value of the outcome", 0.99, finding)
    then, now = (case.counts(when).everyone.total for when in ("before", "during"))
    tripled = then.n and now.n and abs(log_rate(now) - log_rate(then)) > math.log(3)
    if tripled and abs(rise(then, now)) > SURE and not case.is_tiny:
        finding = (
            f"The favourable rate of all groups together went from {then.value:.1%} to"
            f" {now.value:.1%}. Check that the producer's values still mean the same."
        )
        return Cause(name, title, 0.6, finding)
    start, end = case.spans["during"]
    with case.store.reading() as connection:
        entries = record.entries(connection, case.model.name, start - WEEK, end)
    changes = [entry.text for entry in entries if entry.action == "settings"]
    if changes:
        return Cause(name, title, 0.3, f"The settings changed lately: {changes[-1]}")
    return Cause(name, title, 0, "No new value has appeared, and the settings are as they were.")


def missing_groups(case: Case) -> Cause:
    title = "Missing or dirty groups"
    then, now = (case.counts(when).totals for when in ("before", "during"))
    sizes = [sum(rate.n for rate in side.values()) for side in (then, now)]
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

    strays = [group for group in now if group in NO_GROUP or share(group)[0] < gain(group) / 20]
    was, is_now = shares(strays)
    if rise(was, is_now) < SURE:
        finding = (
            f"Unknown and new groups are {is_now.value:.1%} of decisions, and were {was.value:.1%}."
        )
        return Cause("missing_groups", title, 0, finding)
    usual = [group for group in then if group not in strays and then[group].n]
    loser = min(usual, key=lambda group: gain(group) / then[group].n, default="")
    had, has = share(loser)
    names = ", ".join(sorted(strays, key=gain, reverse=True)[:3])
    finding = (
        f"The share of {names} rose from {was.value:.1%} to {is_now.value:.1%}, while that of"
        f" {loser} went from {had:.1%} to {has:.1%}."
    )
    involved = case.pair is None or loser in case.pair or case.incident.group in strays
    takes_from_it = involved and had - has > 0.03 * had
    return Cause("missing_groups", title, 0.92 if takes_from_it else 0.4, finding)


def influx(case: Case) -> Cause:
    """For a share that has moved: whether one group's decisions grew in number."""
    title = "More people of one group"
    then, now = (case.counts(when).totals for when in ("before", "during"))
    sizes = [sum(rate.n for rate in side.values()) for side in (then, now)]
    shares = {
        group: (Rate(then[group].n, sizes[0]), Rate(now[group].n, sizes[1]))
        for group in now
        if group in then and then[group].n and group not in NO_GROUP
    }
    grown = max(shares, key=lambda group: rise(*shares[group]), default=None) if sizes[1] else None
    if grown is None:
        return Cause("influx", title, None, "One of the periods has no decisions.")
    was, is_now = shares[grown]
    (start, end), (onset, last) = case.spans["before"], case.spans["during"]
    growth = (now[grown].n / (last - onset)) / (then[grown].n / (end - start))
    finding = (
        f"{grown} has {growth:.1f} times as many decisions an hour as before, and its share went"
        f" from {was.value:.0%} to {is_now.value:.0%}."
    )
    if rise(was, is_now) < SURE or growth < math.sqrt((is_now.value or 0) / (was.value or 1)):
        return Cause("influx", title, 0, finding)  # The others fell more than it grew.
    return Cause("influx", title, 0.7, f"{finding} Ask about a campaign or a new channel.")


def sample_size(case: Case) -> Cause:
    title = "Sample size"
    n = min(rate.n for rate in case.rates("during"))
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


def standing_gap(case: Case) -> Cause:
    usual, now = disparate_impact(*case.rates("before")), disparate_impact(*case.rates("during"))
    finding = "It was there in the first decisions that were counted."
    if usual is not None and now is not None:
        finding = f"DI was {now:.2f} when this was raised, and {usual:.2f} in the weeks before."
    advice = "`fairmon audit` shows what the gap is made of."
    return Cause("standing_gap", "A gap that is not new", 0.9, f"{finding} {advice}")
