"""Causes in the model: a new version, or a moved threshold."""

import numpy as np

from monitor.counting.counts import Facet
from monitor.counting.thresholds import FOLLOWS, errors_by_threshold, scale_of
from monitor.explaining.case import Case
from monitor.explaining.cause import Cause
from monitor.signals.report import SMALLEST_SHOWN
from monitor.stats.rates import Rate, disparate_impact

_ARRIVED = 0.25
"""A version whose share rose by this much came with the incident."""
_MOVED = 0.01
"""Of a group's decisions must lie between two thresholds for them to differ."""


def model_version(case: Case) -> Cause:
    title = "A changed model version"
    if case.incident.signal == "version_gap":
        return _beside_another(case)
    then, now = case.both(Facet.VERSION, "lead_up")
    if not case.model.fields.version:
        return Cause("model_version", title, None, "Set `fields.version` to see this.")
    if not then.n.any() or not now.n.any():
        return Cause("model_version", title, None, "One of the periods has no decisions.")
    earlier, shares = (side.everyone.n / side.n.sum() for side in (then, now))
    rises = shares - earlier
    new = (rises > _ARRIVED) | ((shares > 0.01) & (earlier < shares / 5))
    if not new.any():
        return Cause(
            "model_version", title, 0, f"Version {now.levels[shares.argmax()]} ran before it too."
        )
    name = now.levels[np.where(new, rises, -1).argmax()]
    finding = (
        f"Version {name} came with the change, and made {shares[new].sum():.0%} of its decisions."
    )
    if not case.of_di or case.pair is None:
        return Cause("model_version", title, 0.9, finding)
    old = [now[group].where(~new).total for group in case.pair]
    fresh = disparate_impact(*(now[group].where(new).total for group in case.pair))
    enough = min(rate.n for rate in old) >= 4 * case.model.min_sample and shares[new].sum() < 0.9
    if not enough or fresh is None or not old[1].favorable:
        return Cause("model_version", title, 0.97, finding)
    finding += (
        f" Its DI is {fresh:.3f}; beside it, the older ones' is {disparate_impact(*old):.3f}."
    )
    return Cause("model_version", title, 0.97 * min(case.explained(*old) / 0.6, 1), finding)


def versions_side_by_side(case: Case) -> dict[str, tuple[Rate, Rate]]:
    """By version, shadows too, the rates of the group and its reference during the incident."""
    group, reference = case.pair or ("", "")
    rates = {}
    for facet in (Facet.SHADOW, Facet.VERSION):
        counts = case.counts("during", facet)
        for place, version in enumerate(counts.levels):
            rates[version] = counts[group].at(place), counts[reference].at(place)
    return {
        version: pair
        for version, pair in rates.items()
        if min(pair[0].n, pair[1].n) >= SMALLEST_SHOWN
    }


def _beside_another(case: Case) -> Cause:
    new, rates = case.incident.evidence.detail or "", versions_side_by_side(case)
    old = max(rates.keys() - {new}, key=lambda version: rates[version][0].n, default=None)
    finding = f"Version {new} is worse than the one that runs beside it, on the same days."
    if old and new in rates:
        finding = (
            f"Version {new} gives {rates[new][0].value:.0%} of this group a favourable decision."
            f" On the same days, version {old} gives {rates[old][0].value:.0%}."
        )
    return Cause("model_version", "The new version", 0.97, finding)


def threshold(case: Case) -> Cause:
    title = "A moved threshold"
    if (
        not case.counts("before", Facet.SCORE).levels
        or not case.counts("during", Facet.SCORE).levels
    ):
        return Cause("threshold", title, None, "Set `fields.score` to see this.")
    then, now = case.both(Facet.SCORE)
    scale = scale_of(case.model, then)
    if scale is None or scale.live is None or scale.agreement < FOLLOWS:
        return Cause(
            "threshold", title, None, "The decisions follow no single threshold on the score."
        )
    then, now = then.onto(scale.levels), now.onto(scale.levels)
    sides = {group: (then[group], now[group]) for group in case.pair or ()}
    moves, as_before = {}, []
    for group, (first, second) in (sides or {"all": (then.everyone, now.everyone)}).items():
        old, new = (
            int(errors_by_threshold(side)[: len(scale.thresholds)].argmin())
            for side in (first, second)
        )
        granted, total = scale.granted(second).favorable, second.total
        as_before.append(Rate(max(total.favorable + granted[old] - granted[new], 0), total.n))
        # Scores that have left a bin empty make several thresholds fit alike.
        errors = errors_by_threshold(second)
        if total.n and (errors[old] - errors[new]) / total.n > _MOVED:
            moves[group] = f"{scale.rule(old)} to {scale.rule(new)}"
    if not moves:
        return Cause(
            "threshold", title, 0, f"Decisions still follow a score {scale.rule(scale.live)}."
        )
    alike = len(moves) == len(as_before) and len(set(moves.values())) == 1
    told = (
        next(iter(moves.values()))
        if alike
        else ", and ".join(f"{move} for {group}" for group, move in moves.items())
    )
    finding = f"The threshold that decisions follow went from {told}."
    if not case.of_di or len(as_before) < 2:
        return Cause("threshold", title, 0.7, finding)
    share = case.explained(*as_before)
    return Cause(
        "threshold",
        title,
        0.95 * min(share / 0.55, 1),
        f"{finding} That is {share:.0%} of the change.",
    )
