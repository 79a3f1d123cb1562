"""The tables that New York City's Local Law 144 asks a bias audit to publish."""

import re
from collections.abc import Iterator

from monitor.auditing.analyses.local_law_144 import ImpactTable
from monitor.auditing.contract import Contract
from monitor.auditing.findings import ModelFindings
from monitor.export.rendering.document import Heading, Paragraph, Part, Table, numeric
from monitor.export.rendering.numbers import count, percent, ratio
from monitor.stats.floor import LEAST_PERCENT

_AGE = re.compile(r"(?<![a-z])age(?![a-z])", re.IGNORECASE)


def parts(model: ModelFindings) -> Iterator[Part]:
    contract = model.contract
    yield Heading("Bias audit tables under NYC Local Law 144")
    if not contract.favorable:
        yield Paragraph("There are none: they need an outcome, and this audit has none.", "warn")
        return
    period = ""
    if contract.start and contract.end:
        period = f", from {contract.start:%Y-%m-%d} to {contract.end:%Y-%m-%d}"
    yield Paragraph(
        f"The data is {count(contract.decisions)} assessments by {contract.model}, in"
        f" {contract.data}{period}. An impact ratio is a category's rate divided by the highest"
        " category's (6 RCNY 5-301)."
    )
    names = [attribute.attribute for attribute in model.attributes]
    of_age = [name for name in names if _AGE.search(name)]
    if of_age:
        yield Paragraph(
            f"The law asks for sex, race or ethnicity, and the two together. {', '.join(of_age)}"
            " is therefore left out here, and stands in the JSON.",
            "muted",
        )
    for attribute in model.attributes:
        if attribute.attribute not in of_age:
            for table in attribute.local_law_144:
                yield from _table(attribute.attribute, table, contract)


def _table(attribute: str, table: ImpactTable, contract: Contract) -> Iterator[Part]:
    title, counted = "Selection rate", "Selected"
    meaning = f"Selected means that {contract.favorable}."
    if table.measure == "scoring_rate":
        title, counted = "Scoring rate", "Scored better than the median"
        meaning = f"Better than the median means that {table.counted_if}."
    rows = [
        [
            row.category,
            count(row.n),
            count(row.selected),
            percent(row.rate),
            "excluded" if row.excluded else ratio(row.impact_ratio),
        ]
        for row in sorted(table.categories, key=lambda row: row.category)
    ]
    yield Heading(f"{title} by {attribute}", 3)
    yield Table([attribute, *numeric("Applicants", counted, title, "Impact ratio")], rows)
    small = [row for row in table.categories if row.small]
    under = f"under {LEAST_PERCENT}% of all {count(table.total)} applicants, the unknown included"
    smallness = f"No category is {under}."
    if small:
        treated = "excluded from" if small[0].excluded else "included in"
        names = "; ".join(row.category for row in small)
        smallness = f"These categories are {under}, and are {treated} the ratios: {names}."
    yield Paragraph(
        f"{meaning} The highest rate is that of {table.best_off}. {count(table.unknown)} applicants"
        f" are of an unknown category, and are in no rate. {smallness}",
        "muted",
    )
    for row in table.categories:
        if row.category == table.best_off and (row.small or row.n < contract.min_sample):
            remedy = " The law allows it to be excluded." if row.small else ""
            yield Paragraph(
                f"Every ratio above is against {row.category}, which has only {count(row.n)}"
                f" applicants. Its rate may be highest by chance.{remedy}",
                "warn",
            )
