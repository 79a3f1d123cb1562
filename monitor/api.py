"""The audit from Python."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.findings import Choices, Findings, investigate
from monitor.auditing.question import Question
from monitor.auditing.sampling.inputs import Files, Frame, sample_of
from monitor.config.arguments import check_seed, text, texts
from monitor.config.periods import Moment, Period
from monitor.config.reading import FileOptions
from monitor.errors import InputError
from monitor.export.rendering.json import dumps
from monitor.export.reports.audit.data import as_json

if TYPE_CHECKING:
    import pandas as pd

Names = str | Sequence[str]
Value = str | float | bool


@dataclass(frozen=True, repr=False)
class Audit:
    findings: Findings

    @property
    def comparisons(self) -> list[Comparison]:
        return self.findings.comparisons

    def to_frame(self) -> "pd.DataFrame":
        """A row for each comparison."""
        import pandas as pd

        columns = [own.name for own in fields(Comparison)]
        return pd.DataFrame([asdict(own) for own in self.comparisons], columns=columns)

    def to_dict(self) -> dict[str, Any]:
        """What `fairmon audit --format json` prints."""
        plain: dict[str, Any] = json.loads(dumps(as_json(self.findings)))
        return plain

    def to_html(self) -> str:
        from monitor.export.rendering.html import page
        from monitor.export.reports.audit.report import document

        return page(document(self.findings, drawn=True))

    def card(self) -> str:
        """The model card, in YAML."""
        from monitor.export.reports.audit.card import card

        return card(self.findings)

    def __repr__(self) -> str:
        answers = self.findings.models[0].answers
        return "\n".join((answers.difference, answers.size, answers.accounted_for))

    def _repr_html_(self) -> str:
        from monitor.export.rendering.html import fragment
        from monitor.export.reports.audit.report import document

        return fragment(document(self.findings, drawn=True))


def audit(
    data: Any,
    *,
    group: Names,
    outcome: str | None = None,
    favorable: Value | Sequence[Value] = (),
    threshold: float | None = None,
    favorable_if: Literal["at_least", "at_most"] = "at_least",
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
    exclude_small: bool = False,
    seed: int = 0,
    name: str = "model",
    files: FileOptions | None = None,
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
    question = Question(
        groups=texts(group),
        outcome=text(outcome),
        favorable=texts(favorable),
        threshold=threshold,
        favorable_if=favorable_if,
        references=texts(reference),
        bins={str(field): texts(cuts) for field, cuts in (bins or {}).items()},
        count=text(count),
        favorable_count=text(favorable_count),
        unfavorable_count=text(unfavorable_count),
        strata=texts(strata),
        score=text(score),
        truth=text(truth),
        merited=texts(merited),
        time=texts(time),
        time_format=time_format,
        timezone=timezone,
        floor=floor,
        min_sample=min_sample,
    )
    is_path = isinstance(data, str | os.PathLike)
    source = Files([Path(data)], files or FileOptions()) if is_path else Frame(data)
    chosen = None if features is None else texts(features)
    gathered = sample_of(source, [question.model(name)], Period(start, end), chosen)
    return Audit(investigate(gathered, Choices(question.highest, seed, exclude_small)))
