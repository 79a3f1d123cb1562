"""Perhaps nothing changed: the sample is small, it is chance, or the gap was always there."""

from functools import partial

from monitor.explaining.alert_counts import AlertCounts, shown_di
from monitor.explaining.cause import CHANGED, SUSPECTED, Cause
from monitor.signals.table import signal_named
from monitor.stats.intervals import ratio_interval
from monitor.stats.significance import change_p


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
