"""Causes in what makes an outcome favourable: its values, or the threshold on the score."""

import math
from functools import partial

import numpy as np

from monitor.config.durations import WEEK
from monitor.counting.counts import Facet
from monitor.counting.thresholds import FOLLOWS, errors_by_threshold, scale_of
from monitor.explaining.alert_counts import AlertCounts, shown_rate
from monitor.explaining.cause import SURE, Cause, Mix, rise
from monitor.stats.rates import Rate, Rates
from monitor.stats.significance import log_rate
from monitor.store import history, record

_NEW = 20
"""A value of the outcome is new if it has become this many times as common."""
_LEAST_SHARE = 0.01
"""A new value, or a moved threshold, must touch this share of the decisions."""
_THRESHOLD_EXPLAINS = 0.55
"""A threshold that accounts for this share of the change in DI gets its full weight."""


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
