"""The change, split into the mix of strata and the rates within them."""

import numpy as np

from monitor.counting.counts import Facet
from monitor.explaining.case import Case
from monitor.explaining.cause import Cause
from monitor.signals.report import SMALLEST_SHOWN
from monitor.stats.arrays import Floats
from monitor.stats.significance import log_rates
from monitor.stats.stratified import homogeneity_p, mantel_haenszel, split_difference

_MOST = 0.8
"""A cause that can be named, such as a version, outranks a description of its effect."""
_TITLES = {
    "mix": "A changed mix of applicants",
    "one_stratum": "The rate in one stratum",
    "all_strata": "The rate in all strata alike",
}


def strata(case: Case) -> list[Cause]:
    if case.incident.evidence.stratum:
        finding = f"The change is confined to {case.incident.evidence.stratum}. {_whose_rate(case)}"
        return [_cause("one_stratum", 1, finding.strip())]
    then, now = case.both(Facet.STRATUM)
    if not case.of_di or case.pair is None:
        return [_mix_alone(case)]
    sides = [(then[group], now[group]) for group in case.pair]
    if not all(rates.n.any() for side in sides for rates in side):
        finding = f"{_whose_rate(case)} Set `strata` to tell a changed mix from changed treatment."
        return [Cause("all_strata", "The group's rate", 0.45, finding)]
    mix, within = np.zeros((2, len(now.levels)))
    effects, variances = np.zeros((2, len(now.levels)))
    for sign, (first, second) in zip((1, -1), sides, strict=True):
        usual = ((first.total.value or 0) + (second.total.value or 0)) / 2 or 1
        of_mix, of_rates = split_difference(second, first)
        mix += sign * of_mix / usual
        within += sign * of_rates / usual
        (log_then, variance_then), (log_now, variance_now) = log_rates(first), log_rates(second)
        effects += sign * (log_now - log_then)
        variances += variance_then + variance_now
    total = mix.sum() + within.sum() or 1
    mix_share = float(np.clip(mix.sum() / total, 0, 1))
    seen = np.logical_and.reduce([rates.n > 0 for side in sides for rates in side])
    top = _lone_stratum(np.sign(total) * effects, variances, seen)
    in_rates = f"{1 - mix_share:.0%} of the change is in rates within strata"
    of_the_mix = _cause(
        "mix", mix_share, f"{mix_share:.0%} of the change comes of the mix. {_largest_move(case)}"
    )
    if top is None:
        alike = f"{in_rates}, with no stratum standing out. {_whose_rate(case)}"
        return [
            of_the_mix,
            _cause("one_stratum", 0, "No stratum stands out."),
            _cause("all_strata", 1 - mix_share, alike),
        ]
    return [
        of_the_mix,
        _cause("one_stratum", 1 - mix_share, f"{in_rates}, nearly all in {now.levels[top]}."),
        _cause("all_strata", 0, "One stratum stands out."),
    ]


def standing_mix(case: Case) -> Cause:
    """How much of a standing gap comes of the two groups' different strata."""
    title, counts = "A different mix of applicants", case.counts("during", Facet.STRATUM)
    group, reference = (counts[name] for name in case.pair or ("", ""))
    like_for_like = mantel_haenszel(group, reference).di if counts.levels else None
    if like_for_like is None:
        return Cause("mix", title, None, "Set `strata` to compare like with like.")
    of_mix, of_rates = (float(part.sum()) for part in split_difference(group, reference))
    share = float(np.clip(of_mix / (of_mix + of_rates or 1), 0, 1))
    finding = (
        f"{share:.0%} of the gap comes of the groups' different {', '.join(case.model.strata)}."
        f" Like for like, DI is {like_for_like:.3f}."
    )
    return Cause("mix", title, _MOST * share, finding)


def _cause(name: str, share: float, finding: str) -> Cause:
    """Three quarters of the change give it its full weight."""
    return Cause(name, _TITLES[name], _MOST * min(share / 0.75, 1), finding)


def _lone_stratum(effects: Floats, variances: Floats, seen: np.ndarray) -> int | None:
    """The stratum that has the effect, if the others together have little of it."""
    p = homogeneity_p(effects[seen], variances[seen])
    if p is None or p > 0.05:
        return None
    top = int(np.where(seen, effects / np.sqrt(variances), -np.inf).argmax())
    rest = seen & (np.arange(len(seen)) != top)
    others = np.average(effects[rest], weights=1 / variances[rest])
    return top if others < effects[top] / 4 else None


def _mix_alone(case: Case) -> Cause:
    moves = _moves(case)
    if not moves:
        why = (
            "A period has too few decisions." if case.model.strata else "Set `strata` to see this."
        )
        return Cause("mix", _TITLES["mix"], None, why)
    return Cause("mix", _TITLES["mix"], 0.6 if moves[0][0] > 0.1 else 0.0, _largest_move(case))


def _moves(case: Case) -> list[tuple[float, str]]:
    then, now = case.both(Facet.STRATUM)
    sides = {"of all": (then.everyone, now.everyone)}
    if case.incident.attribute:
        sides = {
            f"of {group}": (then[group], now[group]) for group in case.pair or [case.incident.group]
        }
    moves = []
    for whose, (first, second) in sides.items():
        if min(first.n.sum(), second.n.sum()) >= SMALLEST_SHOWN:
            was, is_now = first.n / first.n.sum(), second.n / second.n.sum()
            top = int((is_now - was).argmax())
            told = f"{now.levels[top]} went from {was[top]:.0%} to {is_now[top]:.0%} {whose}."
            moves.append((float(is_now[top] - was[top]), told))
    return sorted(moves, reverse=True)


def _largest_move(case: Case) -> str:
    return next((f"The largest move: {told}" for _, told in _moves(case)), "")


def _whose_rate(case: Case) -> str:
    if case.pair is None:
        return ""
    sides = zip(case.pair, case.rates("before"), case.rates("during"), strict=True)
    told = [
        f"{group} from {then.value:.1%} to {now.value:.1%}"
        for group, then, now in sides
        if min(then.n, now.n) >= SMALLEST_SHOWN
    ]
    return f"The favourable rate went, for {', and for '.join(told)}." if told else ""
