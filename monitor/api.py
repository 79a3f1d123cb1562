"""The audit and the counterfactual test, from Python."""

import json
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from typing import Any, Literal

import pandas as pd

from monitor.auditing.comparisons import Comparison
from monitor.auditing.counterfactual import PREDICTION, Flips, GroupFlips, flip_groups
from monitor.auditing.investigation import Findings, investigate
from monitor.auditing.measures import MeasureComparison
from monitor.auditing.question import Question
from monitor.auditing.row_sample import Files, Frame, from_rows
from monitor.auditing.versions import VersionComparison
from monitor.config.base import check_seed, texts
from monitor.config.durations import Moment, Period
from monitor.config.load import validate
from monitor.config.model import Outcome
from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.export.document import Document, dumps
from monitor.export.reports.audit_data import as_json
from monitor.sources.files import Location

Names = str | Sequence[str]
Value = str | float | bool


@dataclass(frozen=True, repr=False)
class Audit:
    """What `audit` returns. It prints as the answers, and in a notebook shows as the report."""

    findings: Findings

    @property
    def comparisons(self) -> list[Comparison]:
        return self.findings.comparisons

    @property
    def steps(self) -> list[Comparison]:
        """Of an ordered outcome, the comparisons at every step."""
        return self.findings.steps

    @property
    def measures(self) -> list[MeasureComparison]:
        return self.findings.measures

    @property
    def versions(self) -> list[VersionComparison]:
        return self.findings.versions

    def to_frame(self) -> pd.DataFrame:
        """A row for each comparison."""
        columns = [field.name for field in fields(Comparison)]
        return pd.DataFrame([asdict(row) for row in self.comparisons], columns=columns)

    def to_dict(self) -> dict[str, Any]:
        """What `fairmon audit --format json` prints."""
        plain: dict[str, Any] = json.loads(dumps(as_json(self.findings)))
        return plain

    def to_html(self, local_law_144: bool = False, about: Names = ()) -> str:
        """The report; or the summary that the law asks for, with the paragraphs in `about`."""
        from monitor.export.html import page
        from monitor.export.reports.audit_report import document, local_law_document

        if local_law_144:
            return page(local_law_document(self.findings, texts(about)))
        return page(document(self.findings))

    def card(self) -> str:
        """The model card, in YAML."""
        from monitor.export.reports.model_card import card

        return card(self.findings)

    def __repr__(self) -> str:
        answers, notes = self.findings.models[0].answers, self.findings.models[0].notes
        lines = [answers.headline, answers.besides, answers.difference]
        lines += [answers.size, *answers.measures.values(), answers.accounted_for, *notes]
        return "\n".join(dict.fromkeys(filter(None, lines)))

    def _repr_html_(self) -> str:
        from monitor.export.html import page
        from monitor.export.reports.audit_report import document

        return page(document(self.findings), "fragment.html")


@dataclass(frozen=True, repr=False)
class Counterfactual:
    """What `counterfactual` returns."""

    flips: Flips
    changed: pd.DataFrame
    """The people whose decision changes, with a column `change`: `gain` or `lose`."""

    def to_frame(self) -> pd.DataFrame:
        """A row for each group but the reference."""
        columns = [field.name for field in fields(GroupFlips)]
        return pd.DataFrame([asdict(row) for row in self.flips.groups], columns=columns)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.flips)

    def __repr__(self) -> str:
        return "\n".join([self.flips.answer, *self.flips.notes])

    def _repr_html_(self) -> str:
        from monitor.export.html import page

        return page(Document("audit/counterfactual.html", {"flips": self.flips}), "fragment.html")


def counterfactual(
    predict: Callable[[pd.DataFrame], Any],
    frame: Any,
    *,
    group: Hashable,
    reference: Value,
    favorable: Value | Sequence[Value] = (),
    threshold: float | None = None,
    favorable_if: Literal["at_least", "at_most"] = "at_least",
) -> Counterfactual:
    """Calls `predict` on the frame, and again with everyone's `group` changed to `reference`.

    `predict` takes a frame and gives a decision for each row, or with `threshold` a score.

    >>> people = {"sex": ["f", "f", "m"], "income": [30, 50, 30]}
    >>> decide = lambda rows: rows.income + 20 * (rows.sex == "m") > 40
    >>> counterfactual(decide, people, group="sex", reference="m", favorable=True).flips.groups
    [GroupFlips(group='f', n=2, favorable=1, would_gain=1, would_lose=0)]
    """
    if not callable(predict):
        raise InputError("predict: give a function of a frame, such as model.predict")
    definition = {
        "favorable": texts(favorable),
        "threshold": threshold,
        "favorable_if": favorable_if,
    }
    outcome = validate(Outcome, {"field": PREDICTION, **definition})
    return Counterfactual(*flip_groups(predict, frame, group, reference, outcome))


def audit(
    data: Any,
    *,
    group: Names,
    outcome: str | None = None,
    favorable: Value | Sequence[Value] = (),
    unfavorable: Value | Sequence[Value] = (),
    order: Sequence[Value] = (),
    missing: Value | Sequence[Value] = (),
    threshold: float | None = None,
    favorable_if: Literal["at_least", "at_most"] = "at_least",
    measure: Names = (),
    better: Names = (),
    control: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    latest_per: str | None = None,
    versions: Sequence[Value] = (),
    version_field: str | None = None,
    reference: Value | Sequence[Value] = (),
    bins: Mapping[str, Sequence[float]] | None = None,
    count: str | None = None,
    favorable_count: str | None = None,
    unfavorable_count: str | None = None,
    strata: Names = (),
    score: str | None = None,
    truth: str | None = None,
    merited: Value | Sequence[Value] = (),
    features: Names | None = None,
    time: Names = (),
    start: Moment = None,
    end: Moment = None,
    time_format: str | None = None,
    timezone: str = "UTC",
    floor: float = 0.8,
    min_sample: int = 50,
    local_law_144: bool = False,
    exclude_small: bool = False,
    seed: int = 0,
    name: str = "model",
    files: FileOptions | None = None,
    query: str | None = None,
) -> Audit:
    """Audits a data frame, a mapping of columns or a file. Bad input raises InputError.

    The arguments are those of `fairmon audit`, with its flags for reading a file as `files`.

    >>> table = {"sex": ["f", "f", "m", "m"], "hired": [1, 0, 1, 0], "n": [60, 40, 75, 25]}
    >>> result = audit(table, group="sex", outcome="hired", favorable=1, reference="m", count="n")
    >>> result.comparisons[0].di, result.comparisons[0].below_floor
    (0.8, False)
    """
    check_seed(seed)
    if bins is not None and not isinstance(bins, Mapping):
        raise InputError("bins: give the cuts by column, like {'age': [25, 62]}")
    cuts = {str(field): texts(its) for field, its in (bins or {}).items()}
    question = Question.of(locals() | {"bins": cuts})
    if len(question.versions) not in (0, 2):
        raise InputError("versions: give the old and the new, like ('1.4', '1.5')")
    source: Files | Frame = Frame(data)
    if isinstance(data, str | os.PathLike):
        source = Files([Location(os.fspath(data), query)], files or FileOptions())
    model = question.model(name, source.columns)
    return Audit(investigate(from_rows(source, [model], Period(start, end), question), question))
