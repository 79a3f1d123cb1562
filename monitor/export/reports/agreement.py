"""Agreement between raters, for a reader who is no statistician: the answer, then the detail."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from monitor.export.rendering.charts import Estimate, Mark, Symbol, forest
from monitor.export.rendering.document import (
    Charts,
    Document,
    Heading,
    Paragraph,
    Part,
    Table,
    Terms,
    facts,
    numeric,
    software,
)
from monitor.export.rendering.numbers import count, interval, p_value, percent, ratio
from monitor.rating.result import Agreement, AnovaRow
from monitor.stats.icc import Icc, reading
from monitor.stats.kappa import Kappa

_USES = {
    "ICC(1,1)": "One rating counts, and each subject has different raters.",
    "ICC(2,1)": "One rating counts, and a rater who is always higher or lower disagrees.",
    "ICC(3,1)": "One rating counts, and a rater who is always higher or lower still agrees.",
    "ICC(1,k)": "As ICC(1,1), but decisions rest on the average of the ratings.",
    "ICC(2,k)": "As ICC(2,1), but decisions rest on the average of the ratings.",
    "ICC(3,k)": "As ICC(3,1), but decisions rest on the average of the ratings.",
    "kappa": "Only the very same rating is agreement.",
    "linear": "A near miss is partly agreement, in proportion to its distance.",
    "quadratic": "A near miss is nearly agreement, and a far one is not.",
}
_REASONS = {
    "ICC(2,1)": "they are numbers, and it tells whether one rater could stand in for another.",
    "ICC(1,1)": "they are numbers, and the raters share too few subjects for any other form.",
    "quadratic": "they are categories in an order, and it gives credit for a near miss.",
    "kappa": "they are categories, and it allows for the agreement that chance alone would give.",
}
_TONES = {"excellent": "good", "good": "good", "fair": "warn", "poor": "bad"}
_ICC = (
    "intraclass correlation, the share of the differences in ratings that comes from the subjects,"
    " and not from who rated them."
)
_KAPPA = "how far the raters get from the agreement of chance towards full agreement."
_FOOTER = (
    "Agreement is not accuracy: raters can agree and all be wrong. It also depends on the subjects,"
    " since the same raters score lower on subjects that are much alike."
)


class _Coefficient(NamedTuple):
    name: str
    estimate: Icc | Kappa


def document(result: Agreement, source: str, options: str) -> Document:
    coefficients = _coefficients(result)
    quoted = coefficients.pop(result.quote)
    parts = [
        *_answer(result, quoted),
        *_data(result, source, options),
        *_raters(result),
        *_other_coefficients(coefficients),
        *_for_statisticians(result),
    ]
    return Document(f"Agreement between raters: {source}", parts, _FOOTER)


def _coefficients(result: Agreement) -> dict[str, _Coefficient]:
    found = {form: _Coefficient(form, icc) for form, icc in (result.icc or {}).items()}
    if result.kappa:
        name = "Cohen's kappa" if result.kappa.method == "Cohen" else "Fleiss' kappa"
        found["kappa"] = _Coefficient(name, result.kappa)
        for weights, kappa in (result.weighted_kappa or {}).items():
            found[weights] = _Coefficient(f"{name} with {weights} weights", kappa)
    return found


def _answer(result: Agreement, quoted: _Coefficient) -> Iterator[Part]:
    name, estimate = quoted
    notes = [Paragraph(note, "note") for note in result.notes]
    if estimate.value is None or estimate.reading is None:
        yield Paragraph(f"These ratings leave {name} undefined.", "warn", "Cannot tell.")
        yield from notes
        return
    low, high = estimate.ci or (None, None)
    low = -1 if low is None else low
    least, most = reading(low), reading(1 if high is None else high)
    lead, tone = f"Agreement is {estimate.reading}.", _TONES[estimate.reading]
    text = (
        f"{name} is {ratio(estimate.value, 2)}, where 1 is full agreement and 0 is chance."
        f" Its 95% interval is {_interval(estimate.ci, 2) if estimate.ci else 'undefined'}."
    )
    if least != most:
        lead = f"Agreement is {estimate.reading} on these ratings."
        text += f" With {result.subjects:,} subjects, it could really be from {least} to {most}."
        tone = tone if _TONES[str(least)] == _TONES[str(most)] else "warn"
    yield Paragraph(text, tone, lead)
    yield Paragraph(
        f"It suits these ratings: {_REASONS[result.quote]}",
        lead=f"Quote {name}, with its interval.",
    )
    yield from map(Paragraph, _in_plain_figures(result))
    yield from notes
    limits = None if high is None else (low, high)
    row = Estimate(name, estimate.value, limits, shown=ratio(estimate.value, 2))
    marks = [
        Mark(0, "Chance"),
        Mark(0.4, "Fair from 0.40", "warn", dashed=True),
        Mark(0.6, "Good from 0.60", "good", dashed=True),
        Mark(0.75, "Excellent from 0.75", "good"),
        Mark(1, "Full agreement", "ink"),
    ]
    key = [Symbol("dot", "accent", "The estimate"), Symbol("line", "accent", "Its 95% interval")]
    yield Charts([("Where it lies on the scale", forest([row], marks, key, bounds=(-1, 1)))])
    yield Terms(
        {
            "Subject": "who or what was rated.",
            **_meanings([estimate]),
            "95% interval": "the values that fit these ratings. More subjects narrow it.",
            "Poor, fair, good, excellent": "under 0.40, from 0.40, from 0.60 and from 0.75."
            " This is a convention (Cicchetti, 1994), not a rule.",
        }
    )


def _in_plain_figures(result: Agreement) -> Iterator[str]:
    if result.kappa and result.kappa.observed is not None:
        yield (
            f"Two raters give a subject the very same rating {percent(result.kappa.observed, 0)} of"
            f" the time. By chance they would {percent(result.kappa.expected, 0)} of the time."
        )
    placed = [
        (rater.offset_from_first, rater.name)
        for rater in result.raters
        if rater.offset_from_first is not None
    ]
    is_yes_or_no = len(result.categories or ()) == 2
    if placed and len(placed) == len(result.raters) and not is_yes_or_no:
        (lowest, strict), (highest, lenient) = min(placed), max(placed)
        if highest - lowest > 1e-9 * max(abs(rater.mean or 0) for rater in result.raters):
            widest = " That is the widest gap between two raters." if len(placed) > 2 else ""
            gap = _amount(highest - lowest)
            yield f"On average '{lenient}' rates {gap} higher than '{strict}'.{widest}"


def _data(result: Agreement, source: str, options: str) -> Iterator[Part]:
    by = f" by {len(result.raters):,} raters" if result.raters else ", as counts"
    yield Heading("Data and settings")
    yield facts(
        {
            "Data": source,
            "Size": f"{result.ratings:,} ratings of {result.subjects:,} subjects{by}",
            "Read as": "numbers" if result.icc else "categories",
            "Options": options or "the defaults",
            "Software": software(),
        }
    )


def _raters(result: Agreement) -> Iterator[Part]:
    if result.anova:
        largest = max(abs(rater.mean or 0) for rater in result.raters) or 1
        digits = max(2 - math.floor(math.log10(largest)), 1)
        yield Heading("The raters")
        rows = [
            [r.name, count(r.ratings), ratio(r.mean, digits), _signed(r.offset, digits)]
            for r in result.raters
        ]
        yield Table(["Rater", *numeric("Ratings", "Mean", "Offset")], rows)
        yield Terms(
            {"Offset": "how much higher than the average rater this one rates the same subjects."}
        )
        return
    if result.raters:
        yield Heading("The raters")
        yield Table(
            ["Rater", *numeric("Ratings")],
            [[rater.name, count(rater.ratings)] for rater in result.raters],
        )
    yield Heading("The categories")
    yield Table(
        ["Category", *numeric("Ratings", "Share")],
        [
            [name, count(n), percent(n / result.ratings)]
            for name, n in (result.categories or {}).items()
        ],
    )


def _other_coefficients(others: dict[str, _Coefficient]) -> Iterator[Part]:
    if not others:
        return
    yield Heading("Other coefficients")
    yield Paragraph(
        "Each answers another question, so they differ. Choose by how your ratings are used, and"
        " never by which is highest."
    )
    yield Table(
        ["Coefficient", *numeric("Value", "95% interval"), "Quote it instead if"],
        [
            [name, ratio(estimate.value, 2), _interval(estimate.ci, 2), _USES[key]]
            for key, (name, estimate) in others.items()
        ],
    )
    yield Terms(_meanings([estimate for _, estimate in others.values()]))


def _meanings(estimates: list[Icc | Kappa]) -> dict[str, str]:
    meanings = {}
    if any(isinstance(estimate, Icc) for estimate in estimates):
        meanings["ICC"] = _ICC
    if any(isinstance(estimate, Kappa) for estimate in estimates):
        meanings["Kappa"] = _KAPPA
    return meanings


def _for_statisticians(result: Agreement) -> Iterator[Part]:
    intervals = ["95% interval", "Bootstrap"] if result.bootstrap else ["95% interval"]

    def estimated(name: str, estimate: Icc | Kappa) -> list[str]:
        limits = (estimate.ci, estimate.bootstrap_ci)[: len(intervals)]
        return [name, ratio(estimate.value, 4), *(_interval(pair, 4) for pair in limits)]

    yield Heading("For statisticians")
    terms = {}
    if result.bootstrap:
        terms["Bootstrap"] = (
            f"the 95% interval from {result.bootstrap:,} resamplings of the subjects."
        )
    if result.kappa:
        yield Table(
            ["Coefficient", *numeric("Value", *intervals, "Observed", "By chance")],
            [
                [*estimated(name, kappa), percent(kappa.observed), percent(kappa.expected)]
                for name, kappa in _coefficients(result).values()
                if isinstance(kappa, Kappa)
            ],
        )
        terms["Observed, by chance"] = (
            "the share of pairs of ratings that agree, and that would if raters drew lots."
        )
    if result.icc and result.anova:
        yield Table(
            ["Form", *numeric("Value", *intervals, "F", "df", "p")],
            [[*estimated(form, icc), *_test(icc)] for form, icc in result.icc.items()],
        )
        figures = numeric("Sum of squares", "df", "Mean square", "F", "p", "Variance")
        yield Table(["Source of variation", *figures], list(map(_anova_cells, result.anova)))
        terms |= {
            "k": f"the ratings of a subject, here {result.ratings_per_subject:.4g}.",
            "F, df, p": "the test that there is no such agreement or variation, its degrees of"
            " freedom, and the chance of so large an F if there is none.",
            "Residual": "what neither the subject nor the rater's offset explains.",
            "Variance": "each source's part of a rating's variance. An estimate can be negative.",
        }
    yield Terms(terms)


def _anova_cells(row: AnovaRow) -> list[str]:
    squares = _amount(row.sum_of_squares), count(row.df), _amount(row.mean_square)
    return [row.source, *squares, ratio(row.f, 2), p_value(row.p_value), _amount(row.variance)]


def _test(icc: Icc) -> list[str]:
    df = f"{icc.df[0]:.0f}, {icc.df[1]:.0f}" if icc.df else "-"
    return [ratio(icc.f, 2), df, p_value(icc.p_value)]


def _interval(limits: tuple[float | None, float | None] | None, digits: int) -> str:
    if limits and limits[0] is None:
        return f"up to {ratio(limits[1], digits)}"
    return interval(limits, digits)


def _signed(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:+z,.{digits}f}"


def _amount(value: float | None) -> str:
    if value is None:
        return "-"
    return format(value, ",.0f" if abs(value) >= 1e4 else ",.4g")
