"""The audit from Python."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from monitor.auditing.analyses.comparisons import Comparison
from monitor.auditing.findings import Choices, Findings, investigate
from monitor.auditing.question import Question
from monitor.auditing.sampling.inputs import Files, Frame, sample_of
from monitor.config.periods import Moment, Period
from monitor.config.reading import FileOptions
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

        return pd.DataFrame([asdict(own) for own in self.comparisons])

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
    question = Question(
        groups=_listed(group),
        outcome=outcome,
        favorable=_listed(favorable),
        threshold=threshold,
        favorable_if=favorable_if,
        references=_listed(reference),
        bins={field: _listed(cuts) for field, cuts in (bins or {}).items()},
        count=count,
        favorable_count=favorable_count,
        unfavorable_count=unfavorable_count,
        strata=_listed(strata),
        score=score,
        truth=truth,
        merited=_listed(merited),
        time=_listed(time),
        time_format=time_format,
        timezone=timezone,
        floor=floor,
        min_sample=min_sample,
    )
    is_path = isinstance(data, str | os.PathLike)
    source = Files([Path(data)], files or FileOptions()) if is_path else Frame(data)
    chosen = None if features is None else _listed(features)
    gathered = sample_of(source, [question.model(name)], Period(start, end), chosen)
    return Audit(investigate(gathered, Choices(question.highest, seed, exclude_small)))


def _listed(values: Any) -> list[Any]:
    """One value, or any collection of them, such as an array or a frame's columns."""
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
