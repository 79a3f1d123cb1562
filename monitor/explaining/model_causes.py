"""Causes in the model: a new version, outcome or threshold, or no change at all."""

import math
from functools import partial

import numpy as np

from monitor.config.durations import WEEK
from monitor.counting.breakdown import FOLLOWS, errors_by_threshold, scale_of
from monitor.counting.counts import RARE, Facet
from monitor.explaining.alert_counts import AlertCounts, shown_di, shown_rate
from monitor.explaining.cause import CHANGED, SURE, SUSPECTED, Cause, Mix, rise
from monitor.signals.report import DI
from monitor.signals.table import Topic, signal_named
from monitor.stats.arrays import Bools
from monitor.stats.rates import Rate, Rates, ratio_interval
from monitor.stats.significance import change_p, log_rate
from monitor.store import history, record

_VERSION_EXPLAINS = 0.6
"""A version that accounts for this share of the change in DI gets its full weight."""

_NEW = 20
"""A value of the outcome is new if it has become this many times as common."""
_LEAST_SHARE = 0.01
"""A new value, or a moved threshold, must touch this share of the decisions."""
_THRESHOLD_EXPLAINS = 0.55
"""A threshold that accounts for this share of the change in DI gets its full weight."""


def model_version(counts: AlertCounts) -> Cause:
    if counts.topic is Topic.RELEASE:
        return _worse_than_another(counts)
    cause = partial(Cause, "model_version", "A changed model version")
    if not counts.model.fields.version:
        return cause(None, "Set `fields.version` to see this.")
    before, during = counts.both(Facet.VERSION, "lead_up")
    mix = Mix(before.everyone.n, during.everyone.n)
    if not mix.is_known:
        return cause(None, "One of the periods has no decisions.")
    new = _has_arrived(mix) & (np.array(during.levels) != RARE)
    if not new.any():
        return cause(0, f"Version {during.levels[mix.now.argmax()]} ran before it too.")
    name = during.levels[np.where(new, mix.now - mix.was, -1).argmax()]
    share = mix.now[new].sum()
    finding = f"Version {name} came with the change, and made {share:.0%} of its decisions."
    if not counts.is_whole_di:
        return cause(0.9, finding)

    # Where older versions still run beside it, they show whether the version is to blame.
    old_rates = [during[group].where(~new).total for group in counts.pair]
    new_rates = [during[group].where(new).total for group in counts.pair]
    old_di, new_di = shown_di(*old_rates), shown_di(*new_rates)
    if share >= 0.9:
        return cause(0.97, finding)
    if old_di is None or new_di is None:
        return cause(0.97, finding).if_shown(False)
    finding += f" Its DI is {new_di:.3f}; beside it, the older ones' is {old_di:.3f}."
    p = change_p((old_rates[0], old_rates[1]), (new_rates[0], new_rates[1]))
    weight = 0.97 * min(counts.share_explained(*old_rates) / _VERSION_EXPLAINS, 1)
    return cause(weight, finding).if_shown(p is not None and p <= CHANGED)


def _has_arrived(mix: Mix) -> Bools:
    """Whether each version gained a quarter of the traffic, or grew fivefold to at least 1%."""
    return (mix.now - mix.was > 0.25) | ((mix.now > 0.01) & (mix.now > 5 * mix.was))


def versions_side_by_side(counts: AlertCounts) -> dict[str, tuple[Rate, Rate]]:
    """By version, shadows too, the rates of the group and its reference during the change."""
    if not counts.pair:
        return {}
    group, reference = counts.pair
    rates = {}
    for facet in (Facet.SHADOW, Facet.VERSION):
        by_version = counts.of("during", facet)
        for place, version in enumerate(by_version.levels):
            pair = by_version[group].at(place), by_version[reference].at(place)
            if None not in map(shown_rate, pair):
                rates[version] = pair
    return rates


def _worse_than_another(counts: AlertCounts) -> Cause:
    new = counts.alert.evidence.detail or ""
    rates = {version: group for version, (group, _) in versions_side_by_side(counts).items()}
    live = rates.keys() - {new, *counts.of("during", Facet.SHADOW).levels}
    old = max(live, key=lambda version: rates[version].n, default=None)
    finding = f"Version {new} is worse than the one that runs beside it, on the same days."
    evidence = counts.alert.evidence
    if evidence.quantity and evidence.quantity != DI:
        what = (
            evidence.quantity if counts.alert.is_of_measure else f"'{evidence.quantity}' or better"
        )
        finding = f"In {what}, version {new} is worse than the one that runs beside it."
    elif old and new in rates:
        finding = (
            f"Version {new} gives {rates[new].value:.0%} of this group a favourable decision."
            f" On the same days, version {old} gives {rates[old].value:.0%}."
        )
    return Cause("model_version", "The new version", 0.97, finding)


def outcome_definition(counts: AlertCounts) -> Cause:
    new_value = _new_value(counts)
    if new_value:
        return Cause("outcome_definition", "A new value of the outcome", 0.99, new_value)
    cause = partial(Cause, "outcome_definition", "The outcome's values")
    then, now = counts.of("before").everyone.total, counts.of("during").everyone.total
    moved_threefold = then.n and now.n and abs(log_rate(now) - log_rate(then)) > math.log(3)
    if moved_threefold and shown_rate(then) is not None and abs(rise(then, now)) > SURE:
        finding = (
            f"The favourable rate of all groups together went from {then.value:.1%} to"
            f" {now.value:.1%}. Check that the producer's values still mean the same."
        )
        return cause(0.6, finding)
    start, end = counts.periods["during"]
    with counts.store.reading() as connection:
        entries = record.entries(connection, counts.model.name, start - WEEK, end)
    changes = [entry.text for entry in entries if history.is_edit(entry)]
    if changes:
        return cause(0.3, f"The settings changed lately: {changes[-1]}")
    return cause(0, "No new value has appeared, and the settings are as they were.")


def _new_value(counts: AlertCounts) -> str | None:
    """A finding about the commonest value of the outcome that is new, if one is."""
    before, during = counts.both(Facet.OUTCOME)
    mix = Mix(before.everyone.n, during.everyone.n)
    if not mix.is_known:
        return None
    shares = np.where(mix.now > _NEW * mix.was, mix.now, 0)
    top = int(shares.argmax())
    if shares[top] <= _LEAST_SHARE or mix.rise_of(top) <= SURE:
        return None
    counted = "favourable" if during.everyone.favorable[top] else "unfavourable"
    return (
        f"The outcome '{during.levels[top]}' is new. It is {shares[top]:.0%} of decisions, and"
        f" counts as {counted}. If that is wrong, fix the producer or `outcome`."
    )


def threshold(counts: AlertCounts) -> Cause:
    """Whether decisions follow another threshold on the score than they did."""
    cause = partial(Cause, "threshold", "A moved threshold")
    if not counts.model.fields.score:
        return cause(None, "Set `fields.score` to see this.")
    before, during = counts.both(Facet.SCORE)
    if not before.n.any() or not during.n.any():
        return cause(None, "One of the periods has no scores.")
    scale = scale_of(counts.model, before)
    if scale is None or scale.live is None or scale.agreement < FOLLOWS:
        return cause(None, "The decisions follow no single threshold on the score.")

    before, during = before.onto(scale.levels), during.onto(scale.levels)
    sides = {group: (before[group], during[group]) for group in counts.pair}
    sides = sides or {"all": (before.everyone, during.everyone)}
    moves, at_old_threshold, is_shown = {}, [], False
    for group, (then, now) in sides.items():
        errors = errors_by_threshold(now)[: len(scale.thresholds)]
        old = int(errors_by_threshold(then)[: len(scale.thresholds)].argmin())
        new = int(errors.argmin())
        granted, total = scale.granted(now).favorable, now.total
        at_old_threshold.append(
            Rate(max(total.favorable + granted[old] - granted[new], 0), total.n)
        )
        # Scores that have left a bin empty make several thresholds fit alike.
        if errors[old] - errors[new] > _LEAST_SHARE * total.n:
            moves[group] = f"{scale.rule(old)} to {scale.rule(new)}"
            is_shown |= _divides(now, old, new)
    if not moves:
        return cause(0, f"Decisions still follow a score {scale.rule(scale.live)}.")

    told = ", and ".join(f"{move} for {group}" for group, move in moves.items())
    if len(moves) == len(sides) and len(set(moves.values())) == 1:
        (told,) = set(moves.values())
    finding = f"The threshold that decisions follow went from {told}."
    if not counts.is_whole_di:
        return cause(0.7, finding).if_shown(is_shown)
    share = counts.share_explained(*at_old_threshold)
    weight = 0.95 * min(share / _THRESHOLD_EXPLAINS, 1)
    return cause(weight, f"{finding} That is {share:.0%} of the change.").if_shown(is_shown)


def _divides(rates: Rates, old: int, new: int) -> bool:
    """Whether the scores between two thresholds surely fare otherwise than those past the new one.

    Approvals that are lost at random fit some higher threshold too, but are lost on both its sides.
    """
    places = np.arange(len(rates.n))
    between = (places > min(old, new)) & (places <= max(old, new))
    beyond = places <= new if new < old else places > new
    return abs(rise(rates.where(between).total, rates.where(beyond).total)) > SURE


def sample_size(counts: AlertCounts) -> Cause:
    cause = partial(Cause, "sample_size", "Sample size")
    n = min(rate.n for rate in counts.rates("during"))
    finding = f"{n:,.0f} decisions in the smaller of the two groups"
    if n < counts.model.min_sample:
        return cause(SUSPECTED, f"{finding}: too few to say much.")
    return cause(0.0, f"{finding}.")


def chance(counts: AlertCounts) -> Cause:
    cause = partial(Cause, "chance", "Interval and test")
    before, during = counts.rates("before"), counts.rates("during")
    usual, now = shown_di(*before), shown_di(*during)
    p, limits = change_p(before, during), ratio_interval(*during)
    if usual is None or now is None or p is None or limits is None:
        return cause(None, "One of the periods has too few decisions for a DI.")
    shown_p = "< 0.001" if p < 0.001 else f"= {p:.3f}"
    finding = (
        f"DI went from {usual:.3f} to {now:.3f}"
        f" (95% interval {limits[0]:.3f} to {limits[1]:.3f}; p {shown_p})."
    )
    if p > CHANGED:
        has_enough = min(rate.n for rate in (*before, *during)) >= counts.model.min_sample
        told = f"{finding} No change is shown: run `fairmon audit` for the level."
        return cause(0.99 if has_enough else SUSPECTED, told)
    return cause(0, f"{finding} The period was chosen for its extreme, which flatters p.")


def is_standing(counts: AlertCounts) -> bool:
    """Whether the alert is about a DI below the floor that shows no change."""
    if not signal_named(counts.alert.signal).is_standing or not counts.pair:
        return False
    p = change_p(counts.rates("before"), counts.rates("during"))
    return p is None or p > CHANGED


def standing_gap(counts: AlertCounts) -> Cause:
    usual, now = shown_di(*counts.rates("before")), shown_di(*counts.rates("during"))
    title, finding = "A gap that is not new", "No earlier decisions show this model without it."
    if usual is None:
        title = "A gap from the first decisions on"
    if usual is not None and now is not None:
        finding = f"DI was {now:.2f} when this was raised, and {usual:.2f} in the weeks before."
    elif usual is not None:
        finding = f"DI was {usual:.2f} in the weeks before."
    advice = "`fairmon audit` shows what the gap is made of."
    return Cause("standing_gap", title, 0.9, f"{finding} {advice}")
