"""Agreement between raters, for a terminal or as a page."""

from collections.abc import Iterator

from monitor.export.rendering.document import Charts, Document, Paragraph, Part, numeric, section
from monitor.export.rendering.numbers import count, percent, ratio
from monitor.rating.result import Agreement
from monitor.stats.icc import Icc
from monitor.stats.kappa import Kappa

_SUITS = [
    ("ICC(1,1)", "each subject has its own raters"),
    ("ICC(2,1)", "the raters stand for others like them, and an offset is disagreement"),
    ("ICC(3,1)", "only these raters matter, and a constant offset does not"),
    ("ICC(_,k)", "decisions rest on the mean of k ratings, not on one"),
]
_READING = (
    "Under 0.40 is read as poor, to 0.59 as fair, to 0.74 as good, and from 0.75 as excellent."
    " Read the interval too: it may span several of these."
)


def document(result: Agreement, source: str, drawn: bool) -> Document:
    parts: list[Part] = [
        Paragraph(_summary(result)),
        *(Paragraph(own, "note") for own in result.notes),
    ]
    if drawn:
        from monitor.export.reports.agreement.charts import (
            interval_chart,  # matplotlib is slow to load
        )

        chart = interval_chart({**(result.icc or {}), **_kappas(result)})
        parts.append(Charts([("Each coefficient with its 95% interval", chart)]))
    return Document(f"Agreement between raters: {source}", [*parts, *_sections(result)], _READING)


def _summary(result: Agreement) -> str:
    size = f"{result.ratings:,} ratings of {result.subjects:,} subjects"
    line = f"{size} by {len(result.raters):,} raters."
    if len(result.raters) == 2 and (offset := result.raters[1].offset_from_first):
        first, second = (rater.name for rater in result.raters)
        side = "higher" if offset > 0 else "lower"
        line += f" On average '{second}' rates {_amount(abs(offset))} {side} than '{first}'."
    return line


def _sections(result: Agreement) -> Iterator[Part]:
    interval_names = ["95% interval", "Bootstrap"] if result.bootstrap else ["95% interval"]
    estimate = [*numeric("Value", *interval_names), "Reading"]

    def estimated(each: Icc | Kappa) -> list[str]:
        intervals = [each.ci, each.bootstrap_ci] if result.bootstrap else [each.ci]
        return [ratio(each.value, 4), *map(_interval, intervals), each.reading or "undefined"]

    if result.icc:
        yield from section(
            f"Intraclass correlation (k = {result.ratings_per_subject:.4g})",
            ["Form", *estimate, *numeric("F", "df", "p")],
            [[form, *estimated(icc), *_test(icc)] for form, icc in result.icc.items()],
        )
    if kappas := _kappas(result):
        yield from section(
            "Kappa",
            ["Coefficient", *estimate, *numeric("Agreement", "By chance")],
            [
                [name, *estimated(kappa), percent(kappa.observed), percent(kappa.expected)]
                for name, kappa in kappas.items()
            ],
        )
    yield from _details(result)
    if result.icc:
        yield from section("Which form suits which design", ["Form", "Use it when"], _SUITS)


def _details(result: Agreement) -> Iterator[Part]:
    if not result.anova:
        raters = [[rater.name, count(rater.ratings)] for rater in result.raters]
        yield from section("Raters", ["Rater", *numeric("Ratings")], raters)
        chosen = [
            [name, count(n), percent(n / result.ratings)]
            for name, n in (result.categories or {}).items()
        ]
        yield from section("Categories", ["Category", *numeric("Ratings", "Share")], chosen)
        return
    yield from section(
        "Analysis of variance",
        ["Source", *numeric("Sum of squares", "df", "Mean square", "F", "p", "Variance")],
        [
            [
                row.source,
                _amount(row.sum_of_squares),
                count(row.df),
                _amount(row.mean_square),
                ratio(row.f, 2),
                _p(row.p_value),
                _amount(row.variance),
            ]
            for row in result.anova
        ],
    )
    yield from section(
        "Raters",
        ["Rater", *numeric("Ratings", "Mean", "Offset from the average rater", "From the first")],
        [
            [
                rater.name,
                count(rater.ratings),
                _amount(rater.mean),
                _amount(rater.offset, "+"),
                _amount(rater.offset_from_first, "+"),
            ]
            for rater in result.raters
        ],
    )


def _kappas(result: Agreement) -> dict[str, Kappa]:
    if result.kappa is None:
        return {}
    name = "Cohen's kappa" if result.kappa.method == "Cohen" else "Fleiss' kappa"
    weighted = (result.weighted_kappa or {}).items()
    return {name: result.kappa} | {f"{name}, {kind} weights": each for kind, each in weighted}


def _test(icc: Icc) -> list[str]:
    df = f"{icc.df[0]:.0f}, {icc.df[1]:.0f}" if icc.df else "-"
    return [ratio(icc.f, 2), df, _p(icc.p_value)]


def _interval(limits: tuple[float | None, float | None] | None) -> str:
    if limits is None:
        return "-"
    low, high = limits
    return f"up to {ratio(high, 4)}" if low is None else f"{ratio(low, 4)} to {ratio(high, 4)}"


def _amount(value: float | None, sign: str = "") -> str:
    if value is None:
        return "-"
    return format(value, f"{sign},.0f" if abs(value) >= 1e4 else f"{sign},.5g")


def _p(value: float | None) -> str:
    return "<0.0001" if value is not None and value < 1e-4 else ratio(value, 4)
