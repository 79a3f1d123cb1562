"""What the audit's templates show of its findings: their order, badges and charts."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import TypeVar

import numpy as np
from markupsafe import Markup

from monitor.auditing.answers import PATTERNS, digits_to_tell, outcome_words
from monitor.auditing.comparisons import Subject
from monitor.auditing.error_rates import ErrorRates, ThresholdCurve
from monitor.auditing.findings import Basis, Finding
from monitor.auditing.investigation import Findings, ModelFindings
from monitor.auditing.like_for_like import CAVEAT
from monitor.auditing.local_law_144 import published_tables
from monitor.auditing.measures import decimals_for
from monitor.auditing.row_sample import LEFT_OUT
from monitor.counting.checks import MEANINGS
from monitor.export.charts import Axis, Colour, Estimate, Line, Mark, Symbol, forest, key, plot
from monitor.export.document import Badge, Document
from monitor.export.numbers import ratio
from monitor.stats.releases import TOLERANCE

COLOURS: tuple[Colour, ...] = "ink", "accent", "warn", "good"
_WORDS = {
    "below_floor": "below the floor",
    "adverse_gap": "more often harmed",
    "inconclusive": "cannot tell yet",
    "withheld": "cannot tell",
    "clear": "clear of the floor",
    "none_shown": "no gap shown",
    "unchanged": "none shown",
}
_Row = TypeVar("_Row", bound=Subject)


def document(findings: Findings) -> Document:
    words = {"caveat": CAVEAT, "patterns": PATTERNS, "reasons": MEANINGS | LEFT_OUT}
    view = {"view": sys.modules[__name__], "outcome_words": outcome_words, "tolerance": TOLERANCE}
    return Document("audit/report.html", {"audit": findings, **words, **view})


def local_law_document(findings: Findings, about: Sequence[str] = ()) -> Document:
    context = {"audit": findings, "about": about, "now": time.time(), "tables": published_tables}
    return Document("audit/local_law.html", context)


def between_groups(model: ModelFindings, attribute: str, quantity: str) -> list[Finding]:
    return [
        one
        for one in model.findings
        if (one.attribute, one.quantity) == (attribute, quantity)
        and one.basis in (Basis.RAW, Basis.LIKE_FOR_LIKE)
    ]


def worst_first(rows: Sequence[_Row], findings: Sequence[Finding]) -> list[_Row]:
    places = {(one.attribute, one.group): -place for place, one in enumerate(reversed(findings))}
    return sorted(rows, key=lambda row: places.get((row.attribute, row.group), 1))


def words(verdict: str) -> str:
    return _WORDS.get(verdict, verdict.replace("_", " "))


def badges(findings: Sequence[Finding]) -> dict[tuple[str, str], Markup]:
    """By attribute and group, one for each verdict. Where they differ, each names its figure."""
    bases, shown = _bases(findings), defaultdict[tuple[str, str], Markup](Markup)
    alike = defaultdict(set)
    for one, basis in zip(findings, bases, strict=True):
        alike[one.attribute, one.group, one.verdict, one.tone].add(basis)
    everything = set(bases)
    for (attribute, group, verdict, tone), its in alike.items():
        which = "" if its == everything else f"{', '.join(sorted(its))}: "
        earlier, badge = shown[attribute, group], Badge(which + words(verdict), tone)
        shown[attribute, group] = Markup("<br>").join(filter(None, [earlier, badge]))
    return shown


def findings_chart(findings: Sequence[Finding], floor: float) -> Markup:
    """They must be of one quantity. A group's raw figure stands above its adjusted one."""
    drawn = [one for one in findings if one.verdict != "adverse_gap" and one.value is not None]
    if not any(one.ci for one in drawn):
        return Markup()
    drawn = worst_first(sorted(drawn, key=lambda one: bool(one.held_equal)), findings)
    first, references = drawn[0], {one.reference for one in drawn}
    estimates, meanings = [], dict[Colour, dict[str, None]]()
    for one, basis in zip(drawn, _bases(drawn), strict=True):
        name = ", ".join(filter(None, [one.group, basis]))
        if one.basis is Basis.VERSIONS:
            name = f"{one.attribute} = {one.group}"
        elif len(references) > 1:
            name += f", against {one.reference}"
        digits = (
            decimals_for(first.ci, first.value)
            if one.better
            else digits_to_tell(one.value or 0, floor, 2)
        )
        estimates.append(Estimate(name, one.value, one.ci, one.tone, ratio(one.value, digits)))
        meanings.setdefault(one.tone, {})[words(one.verdict)] = None
    symbols = [
        Symbol("dot", tone, ", or ".join(told).capitalize()) for tone, told in meanings.items()
    ]
    same = f"The same as {first.reference}" if len(references) == 1 else "No gap"
    marks = [Mark(0 if first.better else 1, "No change" if first.basis is Basis.VERSIONS else same)]
    if not first.better and first.basis is not Basis.VERSIONS:
        marks.insert(0, Mark(floor, f"The floor, {floor:g}", "warn", dashed=True))
    return forest(estimates, marks, symbols, (-math.inf if first.better else 0, math.inf))


def _bases(findings: Sequence[Finding]) -> list[str]:
    """Which figure each is of. They are empty where nothing is adjusted."""
    kinds = {tuple(one.held_equal) for one in findings if one.held_equal}

    def basis(one: Finding) -> str:
        if one.stratum:
            return f"in {one.stratum}"
        if not one.held_equal:
            return "raw" if kinds else ""
        return "like for like" if len(kinds) == 1 else f"same {' and '.join(one.held_equal)}"

    return list(map(basis, findings))


def threshold_chart(curve: ThresholdCurve, floor: float) -> Markup:
    points = [point for point in curve.points if point.ci]
    thresholds, ratios = [point.threshold for point in points], [point.di or 0 for point in points]
    low, high = np.array([point.ci for point in points], float).reshape(-1, 2).T
    live = [(point.threshold, point.di or 0, COLOURS[0]) for point in points if point.live]
    # At the strictest thresholds DI rests on a few decisions, and can be vast.
    top = 1.15 * max([1, float(np.quantile(ratios or [1], 0.9)), *(di for _, di, _ in live)])
    title = f"Favourable if the score is {curve.favorable_if}"
    x = Axis(min(thresholds, default=0), max(thresholds, default=1), title)
    symbols = [Symbol("line", "accent", "DI"), Symbol("shade", "accent", "95% interval")]
    symbols += [Symbol("dot", "ink", "The threshold in use" * bool(live))]
    chart = plot([Line(thresholds, ratios, low, high)], x, Axis(0, top, "DI"), floor, dots=live)
    return chart + key([*symbols, Symbol("dashed", "warn", "The floor")])


def calibration_chart(groups: Sequence[ErrorRates]) -> Markup:
    """Takes at most as many groups as there are `COLOURS`."""
    lines, symbols, dots = [], [], []
    for group, colour in zip(groups, COLOURS, strict=False):
        scores, merited, low, high = np.array(
            [(b.score, b.merited, *b.ci) for b in group.calibration]
        ).T
        lines.append(Line(scores, merited, low, high, colour))
        symbols.append(Symbol("line", colour, group.group))
        dots += [(band.score, band.merited, colour) for band in group.calibration]
    x = Axis(min(dots)[0], max(dots)[0], "Score")
    chart = plot(lines, x, Axis(0, 1, "Merited it", "percent"), dots=dots)
    return chart + key([*symbols, Symbol("shade", "muted", "95% intervals")])
