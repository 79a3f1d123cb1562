"""What the report on agreement between raters shows, beside the result itself."""

import math
from collections.abc import Iterator
from functools import partial

from monitor.export.charts import Estimate, Mark, Symbol, forest
from monitor.export.document import Document
from monitor.export.numbers import ratio
from monitor.rating.agreement import Agreement
from monitor.stats.raters import Icc, Kappa, reading

_SCALE = [
    Mark(0, "Chance"),
    Mark(0.4, "Fair from 0.40", "warn", dashed=True),
    Mark(0.6, "Good from 0.60", "good", dashed=True),
    Mark(0.75, "Excellent from 0.75", "good"),
    Mark(1, "Full agreement", "ink"),
]
_KEY = [Symbol("dot", "accent", "The estimate"), Symbol("line", "accent", "Its 95% interval")]


def document(result: Agreement, source: str, options: str) -> Document:
    estimates: dict[str, Icc | Kappa] = dict(result.icc or {})
    names = {form: form for form in estimates}
    if result.kappa:
        kappa = "Cohen's kappa" if result.kappa.method == "Cohen" else "Fleiss' kappa"
        weighted = result.weighted_kappa or {}
        estimates |= {"kappa": result.kappa, **weighted}
        names |= {"kappa": kappa} | {one: f"{kappa} with {one} weights" for one in weighted}
    quoted = estimates[result.quote]
    low, high = quoted.ci or (None, None)
    low = -1 if low is None else low
    limits = None if high is None else (low, high)
    row = Estimate(names[result.quote], quoted.value, limits, shown=ratio(quoted.value, 2))
    largest = max((abs(rater.mean or 0) for rater in result.raters), default=0)
    context = {
        "result": result,
        "source": source,
        "options": options,
        "estimates": estimates,
        "names": names,
        "least": reading(low),
        "most": reading(1 if high is None else high),
        "widest_gap": list(_widest_gap(result, largest)),
        "digits": max(2 - math.floor(math.log10(largest or 1)), 1),
        "amount": _amount,
        "chart": partial(forest, [row], _SCALE, _KEY, bounds=(-1, 1)),
    }
    return Document("agreement.html", context)


def _widest_gap(result: Agreement, largest_mean: float) -> Iterator[tuple[str, str, float]]:
    """The strictest and the most lenient rater, and how far they are apart, if they are."""
    offsets = [(rater.offset_from_first, rater.name) for rater in result.raters]
    placed = [(offset, name) for offset, name in offsets if offset is not None]
    is_yes_or_no = len(result.categories or ()) == 2
    if placed and placed == offsets and not is_yes_or_no:
        (lowest, strict), (highest, lenient) = min(placed), max(placed)
        if highest - lowest > 1e-9 * largest_mean:
            yield strict, lenient, highest - lowest


def _amount(value: float | None) -> str:
    return "-" if value is None else format(value, ",.0f" if abs(value) >= 1e4 else ",.4g")
