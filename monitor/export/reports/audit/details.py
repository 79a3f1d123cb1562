"""What may account for one attribute's gaps. A terminal gets less of it than a page."""

import math
from collections.abc import Iterator, Sequence
from heapq import nlargest

from monitor.auditing.analyses.comparisons import Comparison, worst_first
from monitor.auditing.analyses.features import FeatureGap, Quartiles
from monitor.auditing.analyses.strata import Stratified
from monitor.auditing.analyses.thresholds import ThresholdCurve
from monitor.auditing.analyses.truth import ErrorRates, PointsGap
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
    Terms,
    numeric,
    section,
)
from monitor.export.rendering.numbers import (
    count,
    figure,
    interval,
    p_value,
    percent,
    plural,
    points,
    ratio,
)
from monitor.export.reports.audit.charts import COLOURS, calibration_chart, threshold_chart
from monitor.stats.rates import Rate

_DETAILED = 2
"""How many groups get tables and charts of their own: the worst off."""
_LEAST_SHARE = 0.03
"""A column that goes with less of the gap is not shown."""
_FEATURES, _STRATA, _THRESHOLDS = 6, 15, 11
"""The most rows of each that are shown."""
_IN_JSON = "--format json has them all."


def parts(
    found: AttributeFindings, comparisons: Sequence[Comparison], contract: Contract, drawn: bool
) -> Iterator[Part]:
    judged = [row.group for row in worst_first(comparisons, contract.min_sample) if row.judged]
    large = {row.group for row in comparisons if row.n >= contract.min_sample}
    lowest = [group for group in judged if group in large][: _DETAILED if drawn else 1]
    reference = comparisons[0].reference or "-"
    curves = {curve.group: curve for curve in found.thresholds}
    yield from _strata(found.strata, lowest, reference, contract)
    yield from _thresholds([curves[group] for group in lowest if group in curves], contract, drawn)
    yield from _features(found.features, lowest, reference)
    if len(judged) > len(lowest) and (found.strata or found.thresholds or found.features):
        yield Paragraph(
            f"Single strata, thresholds and columns are shown for {len(lowest)} of {len(judged):,}"
            f" groups, the worst off that are large enough; {_IN_JSON}",
            "muted",
        )
    if found.error_rates:
        yield from _error_rates(found.error_rates, reference, contract)
    if drawn:
        yield from _calibration(found.error_rates, [reference, *lowest], contract)
    yield from _what_ifs(found.what_ifs)


def cuts(edges: Sequence[float]) -> str:
    return ", ".join(f"{edge:.12g}" for edge in edges)


def _strata(
    groups: Sequence[Stratified], lowest: list[str], reference: str, contract: Contract
) -> Iterator[Part]:
    if not groups:
        return
    fields = " and ".join(contract.strata)
    rows = [
        [
            pooled.group,
            ratio(pooled.di, 4),
            interval(pooled.ci),
            p_value(pooled.p_value),
            PATTERNS[pooled.pattern],
        ]
        for pooled in groups
    ]
    headings = ["Group", *numeric("DI like for like", "95% interval", "p"), "Reading"]
    yield from section(f"Like for like, by {fields}", headings, rows)
    for field, edges in contract.strata_bins.items():
        yield Paragraph(
            f"{field} is a number with many values, so it is binned by quantile, into"
            f" {len(edges) + 1} bins that are cut at {cuts(edges)}.",
            "muted",
        )
    yield Terms(
        {
            "Stratum": f"the cases that have the same {fields}. Several are strata.",
            "DI like for like": "DI within each stratum, pooled by Mantel and Haenszel's method.",
            "The mix": "how a group's cases are spread over the strata.",
        }
    )
    for pooled in groups:
        if pooled.group in lowest:
            yield from _largest_strata(pooled, " & ".join(contract.strata), reference)


def _largest_strata(pooled: Stratified, fields: str, reference: str) -> Iterator[Part]:
    def described(rate: Rate) -> str:
        return f"{percent(rate.value, 0)} of {count(rate.n)}" if rate.n else "none"

    largest = {row.stratum for row in nlargest(_STRATA, pooled.strata, key=lambda row: row.n)}
    rows = [
        [row.stratum, *map(described, row.rates), ratio(row.di), interval(row.ci)]
        for row in pooled.strata
        if row.stratum in largest
    ]
    sides = (f"Favourable for {group}" for group in (pooled.group, reference))
    yield Table([fields, *numeric(*sides, "DI", "95% interval")], rows)
    if len(rows) < len(pooled.strata):
        left = f"These are the {len(rows)} largest of {len(pooled.strata):,} strata; {_IN_JSON}"
        yield Paragraph(left, "muted")


def _thresholds(curves: list[ThresholdCurve], contract: Contract, drawn: bool) -> Iterator[Part]:
    if not curves:
        return
    yield Heading("DI if the threshold on the score were moved", 3)
    if drawn:
        yield Charts([(curve.group, threshold_chart(curve, contract.floor)) for curve in curves])
        return
    curve = curves[0]
    step = math.ceil(len(curve.points) / _THRESHOLDS)
    rows = [
        [
            f"{curve.favorable_if} {point.threshold:.12g}" + (" (live)" if point.live else ""),
            ratio(point.di, 4),
            interval(point.ci),
        ]
        for place, point in enumerate(curve.points)
        if point.live or place % step == 0
    ]
    yield Table(["Favourable if", *numeric(f"DI of {curve.group}", "95% interval")], rows)
    if len(rows) < len(curve.points):
        yield Paragraph(f"{len(rows)} of {len(curve.points):,} thresholds; {_IN_JSON}", "muted")


def _features(features: Sequence[FeatureGap], lowest: list[str], reference: str) -> Iterator[Part]:
    def described(spread: Quartiles | None, shares: dict[str, float]) -> str:
        if spread:
            middle = f"half are from {figure(spread.q25)} to {figure(spread.q75)}"
            return f"mean {figure(spread.mean)}; {middle}"
        return "; ".join(f"{value} ({percent(share, 0)})" for value, share in shares.items())

    shown = False
    for group in lowest:
        gaps = [gap for gap in features if gap.group == group]
        rows = [
            [
                gap.feature,
                described(gap.spread, {s.value: s.group for s in gap.shares[:2]}),
                described(gap.reference_spread, {s.value: s.reference for s in gap.shares[:2]}),
                percent(gap.gap_share, 0) if (gap.gap_share or 0) <= 1 else "all, and more",
                ratio(gap.adjusted_di),
            ]
            for gap in gaps[:_FEATURES]
            if (gap.gap_share or 0) >= _LEAST_SHARE
        ]
        headings = ["Column", group, reference, *numeric("Share of the gap", "DI like for like")]
        yield from section(f"What differs for {group}", headings, rows)
        if 0 < len(rows) < len(gaps):
            left = f"Less of the gap goes with {plural(len(gaps) - len(rows), 'other column')}."
            yield Paragraph(left, "muted")
        shown |= bool(rows)
    if shown:
        yield Terms(
            {
                "Share of the gap": "how much of the difference in rates would go if both groups"
                " were alike in this column. 'All, and more' means that it would be reversed.",
                "DI like for like": "among cases that are alike in this column.",
            }
        )
        yield Paragraph(
            "Shares overlap. A column may stand in for the group, or follow from the decision.",
            "muted",
        )


def _error_rates(groups: list[ErrorRates], reference: str, contract: Contract) -> Iterator[Part]:
    yield Heading("Against true outcomes", 3)
    yield Paragraph(
        f"Positive is the favourable decision: {contract.favorable}. It was merited where"
        f" {contract.merited}. If outcomes are known only for those who were granted, these rates"
        " are partial."
    )
    rows = [
        [
            group.group,
            count(group.n),
            percent(group.base_rate, 2),
            percent(group.true_positive_rate, 2),
            percent(group.false_negative_rate, 2),
            percent(group.false_positive_rate, 2),
            percent(group.precision, 2),
        ]
        for group in groups
    ]
    rates = "Merited", "Rightly granted", "Wrongly refused", "Wrongly granted", "Precision"
    yield Table(["Group", *numeric("Outcomes known", *rates)], rows)
    yield Terms(
        {
            "Rightly granted, wrongly refused": "of those who merited it; the true-positive and"
            " false-negative rates.",
            "Wrongly granted": "of those who did not; the false-positive rate.",
            "Precision": "of those who were granted, the share who merited it.",
        }
    )
    rows = [
        [
            group.group,
            _gap(group.equal_opportunity),
            _gap(group.false_positive_gap),
            points(group.equalized_odds).removeprefix("+"),  # a size, which has no side
            _gap(group.predictive_parity),
        ]
        for group in groups
        if group.equal_opportunity
    ]
    gaps = numeric("Rightly granted", "Wrongly granted", "The larger of those", "Precision")
    yield Table([f"Points from {reference}", *gaps], rows)
    yield Terms(
        {
            "Points": "the group's percentage minus the reference's, with its 95% interval: 40%"
            " against 50% is -10. The four columns are also known as equal opportunity, the"
            " false-positive gap, equalized odds and predictive parity."
        }
    )


def _gap(gap: PointsGap | None) -> str:
    if gap is None or gap.ci is None:
        return "-"
    return f"{points(gap.value)} ({points(gap.ci[0])} to {points(gap.ci[1])})"


def _calibration(groups: list[ErrorRates], first: list[str], contract: Contract) -> Iterator[Part]:
    """Few curves fit in a chart: those of the groups in `first`, and then the largest."""
    curves = [group for group in groups if group.calibration]
    curves.sort(key=lambda group: group.group not in first)
    shown = [group for group in curves if group.n >= contract.min_sample][: len(COLOURS)]
    if not shown:
        return
    caption = (
        "The share who merited it, by score. Where lines part, a score means different things."
    )
    yield Charts([(caption, calibration_chart(shown))])
    if len(shown) < len(curves):
        yield Paragraph(f"{len(shown)} of {len(curves):,} groups are drawn; {_IN_JSON}", "muted")


def _what_ifs(what_ifs: list[WhatIf]) -> Iterator[Part]:
    def rule(case: WhatIf) -> str:
        if case.kind == "as_decided":
            return "As decided"
        if case.threshold is not None:
            return f"Threshold {case.threshold:.12g}: {case.aim}"
        by_group = ", ".join(f"{group} {at:.12g}" for group, at in case.thresholds.items())
        return f"By group, {case.aim}: {by_group}"

    known = any(case.accuracy is not None for case in what_ifs)
    rows = [
        [rule(case), ratio(case.lowest_di), count(case.approvals), f"{case.approvals_change:+,.0f}"]
        + ([percent(case.accuracy), percent(case.recall)] if known else [])
        for case in what_ifs
    ]
    headings = ["Rule", *numeric("Lowest DI", "Favourable", "Change")]
    if known:
        headings += numeric("Decided rightly", "Rightly granted")
    yield from section("What if (nothing is applied)", headings, rows)
    if any(case.thresholds for case in what_ifs):
        yield Paragraph(GROUP_THRESHOLD_RISK, "warn")
