"""A model's settings from a few column names, for an audit without a settings file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from monitor.config.load import validate
from monitor.config.model import Model
from monitor.errors import InputError
from monitor.sources.names import folded

HIGHEST = "highest"


@dataclass(frozen=True, kw_only=True)
class Question:
    groups: Sequence[str] = ()
    outcome: str | None = None
    favorable: Sequence[str] = ()
    threshold: float | None = None
    favorable_if: str | None = None
    references: Sequence[str] = ()
    """One for each of the first groups, or `highest` for all."""
    bins: Mapping[str, Sequence[str]] = field(default_factory=dict)
    count: str | None = None
    favorable_count: str | None = None
    unfavorable_count: str | None = None
    strata: Sequence[str] = ()
    score: str | None = None
    truth: str | None = None
    merited: Sequence[str] = ()
    time: Sequence[str] = ()
    time_format: str | None = None
    timezone: str | None = None
    floor: float | None = None
    min_sample: int | None = None

    @property
    def highest(self) -> bool:
        return set(self.references) == {HIGHEST}

    def model(self, name: str) -> Model:
        """With the intersection of the groups, if there are several."""
        self._check()
        references = [] if self.highest else list(self.references)
        attributes: list[dict[str, object]] = [
            {"field": group, "reference": reference, "bins": self.bins.get(group)}
            for group, reference in zip_longest(self.groups, references)
        ]
        outcome: dict[str, object] = {
            "field": self.outcome,
            "favorable": list(self.favorable),
            "threshold": self.threshold,
            "favorable_if": self.favorable_if,
            "favorable_count": self.favorable_count,
            "unfavorable_count": self.unfavorable_count,
        }
        fields: dict[str, object] = {"time": list(self.time), "time_format": self.time_format}
        values: dict[str, object] = {
            "name": name,
            "fields": _given(fields | {"score": self.score, "count": self.count}),
            "outcome": _given(outcome),
            "attributes": [_given(own) for own in attributes],
            "intersections": [list(self.groups)] if len(self.groups) > 1 else None,
            "strata": list(self.strata),
            "truth": self.truth and {"field": self.truth, "favorable": list(self.merited)},
            "timezone": self.timezone,
            "floor": self.floor,
            "min_sample": self.min_sample,
        }
        return validate(Model, _given(values))

    def _check(self) -> None:
        decided = self.outcome and (self.favorable or self.threshold is not None)
        if not self.groups or not (decided or self.favorable_count):
            raise InputError(
                "say what to compare: --group, --outcome and --favorable (or --threshold),"
                " or else a settings file with -c"
            )
        if len(set(map(folded, self.groups))) < len(self.groups):
            raise InputError("--group names a column twice")
        if stray := sorted(set(self.bins) - set(self.groups)):
            raise InputError(f"--bins: '{stray[0]}' is no --group; write one like age=25,62")
        if len(self.references) > len(self.groups):
            raise InputError("give at most one --reference for each --group, in the same order")
        if bool(self.truth) != bool(self.merited):
            raise InputError(
                "--truth and --merited go together: the column of true outcomes, and its value"
                " that merited a favourable decision"
            )


def _given(values: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
