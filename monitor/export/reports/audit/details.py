"""The evidence under one attribute's table. A terminal gets less of it than a page."""

import math
from collections.abc import Iterator, Sequence
from heapq import nlargest

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.analyses.features import FeatureGap, Spread
from monitor.auditing.analyses.local_law_144 import SMALL_PERCENT, ImpactTable
from monitor.auditing.analyses.strata import Stratified
from monitor.auditing.analyses.thresholds import ThresholdCurve
from monitor.auditing.analyses.truth import ErrorRates, Gap
from monitor.auditing.analyses.what_ifs import GROUP_THRESHOLD_RISK, WhatIf
from monitor.auditing.answers import PATTERNS
from monitor.auditing.contract import Contract
from monitor.auditing.findings import AttributeFindings
from monitor.export.rendering.document import (
    Charts,
    Heading,
    Paragraph,
    Part,
    Table,
    numeric,
    section,
)
from monitor.export.rendering.numbers import (
    count,
    figure,
    interval,
    p_value,
    percent,
    points,
    ratio,
)

_DETAILED = 4
"""How many groups get tables and charts of their own: those with the lowest DI."""
_LEAST_SHARE = 0.03
_FEATURES, _STRATA, _THRESHOLDS = 6, 30, 11


def parts(
    own: AttributeFindings, comparisons: Sequence[Comparison], contract: Contract, drawn: bool
) -> Iterator[Part]:
    judged = sorted((each for each in comparisons if each.judged), key=lambda each: each.di or 0)
    lowest = [each.group for each in judged[: _DETAILED if drawn else 1]]
    yield from _strata(own, lowest)
    curves = {curve.group: curve for curve in own.thresholds}
    yield from _thresholds([curves[group] for group in lowest if group in curves], contract, drawn)
    for group in lowest:
        yield from _features([gap for gap in own.features if gap.group == group])
    if own.error_rates:
        yield from _error_rates(own.error_rates, contract)
    if drawn:
        yield from _calibration(own.error_rates, contract)
    yield from _what_ifs(own.what_ifs)
    for table in own.local_law_144:
        yield from _local_law(table)


def _strata(own: AttributeFindings, lowest: list[str]) -> Iterator[Part]:
    rows = [
        [
            each.group,
            ratio(each.di, 4),
            interval(each.ci),
            p_value(each.p_value),
            PATTERNS[each.pattern],
        ]
        for each in own.strata
    ]
    headings = ["Group", *numeric("Mantel-Haenszel DI", "95% interval", "p"), "Reading"]
    yield from section("Like for like, within strata", headings, rows)
    for each in own.strata:
        if each.group in lowest:
            yield _largest_strata(each)


def _largest_strata(own: Stratified) -> Table:
    largest = {each.stratum for each in nlargest(_STRATA, own.strata, key=lambda each: each.n)}
    rows = [
        [
            each.stratum,
            *(f"{count(rate.favorable)} of {count(rate.n)}" for rate in each.rates),
            ratio(each.di),
            interval(each.ci),
        ]
        for each in own.strata
        if each.stratum in largest
    ]
    return Table(["Stratum", *numeric(own.group, "Reference", "DI", "95% interval")], rows)


def _thresholds(curves: list[ThresholdCurve], contract: Contract, drawn: bool) -> Iterator[Part]:
    if not curves:
        return
    yield Heading("DI at each threshold", 3)
    if drawn:
        from monitor.export.reports.audit.charts import threshold_chart

        yield Charts([(own.group, threshold_chart(own, contract.floor)) for own in curves])
        return
    curve = curves[0]
    step = math.ceil(len(curve.points) / _THRESHOLDS)
    rows = [
        [
            f"{curve.favorable_if} {own.threshold:g}" + (" (live)" if own.live else ""),
            ratio(own.di, 4),
            interval(own.ci),
        ]
        for place, own in enumerate(curve.points)
        if own.live or place % step == 0
    ]
    yield Table(["Favourable if", *numeric(f"DI of {curve.group}", "95% interval")], rows)


def _features(gaps: list[FeatureGap]) -> Iterator[Part]:
    def described(gap: FeatureGap, spread: Spread | None, side: str) -> str:
        if spread:
            quartiles = " / ".join(map(figure, (spread.q25, spread.median, spread.q75)))
            return f"mean {figure(spread.mean)}; quartiles {quartiles}"
        return "; ".join(f"{own.value} {percent(getattr(own, side), 0)}" for own in gap.shares[:2])

    gaps = [gap for gap in gaps if (gap.gap_share or 0) >= _LEAST_SHARE][:_FEATURES]
    if not gaps:
        return
    rows = [
        [
            own.feature,
            described(own, own.spread, "group"),
            described(own, own.reference_spread, "reference"),
            percent(own.gap_share, 0),
            ratio(own.adjusted_di),
        ]
        for own in gaps
    ]
    headings = [
        "Column",
        gaps[0].group,
        "Reference",
        *numeric("Share of the gap", "DI like for like"),
    ]
    yield from section(f"What differs for {gaps[0].group}", headings, rows)
    yield Paragraph(
        "Shares overlap. A column may stand in for the group, or follow from the decision.", "muted"
    )


def _error_rates(groups: list[ErrorRates], contract: Contract) -> Iterator[Part]:
    rows = [
        [
            own.group,
            count(own.n),
            percent(own.base_rate, 2),
            percent(own.true_positive_rate, 2),
            percent(own.false_negative_rate, 2),
            percent(own.false_positive_rate, 2),
            percent(own.precision, 2),
        ]
        for own in groups
    ]
    rates = "Base rate", "True positives", "False negatives", "False positives", "Precision"
    yield from section("Against true outcomes", ["Group", *numeric("Known", *rates)], rows)
    rows = [
        [
            own.group,
            _gap(own.equal_opportunity),
            _gap(own.false_positive_gap),
            points(own.equalized_odds).removeprefix("+"),  # a size, which has no side
            _gap(own.predictive_parity),
        ]
        for own in groups
        if own.equal_opportunity
    ]
    gaps = numeric("Equal opportunity", "False positives", "Equalized odds", "Predictive parity")
    yield Table(["Gap in points", *gaps], rows)
    yield Paragraph(
        f"Positive is the favourable decision, and it was merited where {contract.merited}."
        " Outcomes that are known only for those who were granted make these rates partial.",
        "muted",
    )


def _gap(own: Gap | None) -> str:
    if own is None or own.ci is None:
        return "-"
    return f"{points(own.value)} ({points(own.ci[0])} to {points(own.ci[1])})"


def _calibration(groups: list[ErrorRates], contract: Contract) -> Iterator[Part]:
    from monitor.export.reports.audit.charts import calibration_chart

    if curves := [own for own in groups if own.calibration and own.n >= contract.min_sample]:
        chart = calibration_chart(curves[:_DETAILED])
        yield Charts([("Calibration: the share who merited it, by score", chart)])


def _what_ifs(what_ifs: list[WhatIf]) -> Iterator[Part]:
    def rule(own: WhatIf) -> str:
        if own.kind == "as_decided":
            return "As decided"
        if own.threshold is not None:
            return f"Threshold {own.threshold:g}: {own.aim}"
        return f"By group, {own.aim}: " + ", ".join(f"{g} {t:g}" for g, t in own.thresholds.items())

    known = any(own.accuracy is not None for own in what_ifs)
    rows = [
        [rule(own), ratio(own.lowest_di), count(own.approvals), f"{own.approvals_change:+,.0f}"]
        + ([percent(own.accuracy), percent(own.recall)] if known else [])
        for own in what_ifs
    ]
    headings = ["Rule", *numeric("Lowest DI", "Favourable", "Change")]
    if known:
        headings += numeric("Accuracy", "Recall")
    yield from section("What if (nothing is applied)", headings, rows)
    if any(own.thresholds for own in what_ifs):
        yield Paragraph(GROUP_THRESHOLD_RISK, "warn")


def _local_law(table: ImpactTable) -> Iterator[Part]:
    rows = [
        [
            own.category,
            count(own.n),
            count(own.selected),
            percent(own.rate),
            "excluded" if own.excluded else ratio(own.impact_ratio),
        ]
        for own in table.categories
    ]
    rate = table.measure.replace("_", " ")
    headings = ["Category", *numeric("Assessed", "Counted", f"{rate.capitalize()}", "Impact ratio")]
    yield from section(f"NYC Local Law 144: {rate}", headings, rows)
    small = [own for own in table.categories if own.small]
    treated = "excluded from" if small and small[0].excluded else "included in"
    yield Paragraph(
        f"Counted where {table.counted_if}; ratios are against {table.best_off}, the best off."
        f" {count(table.unknown)} of unknown category. Categories under {SMALL_PERCENT}%"
        + (f" ({len(small)}) are {treated} the ratios." if small else ": none."),
        "muted",
    )
