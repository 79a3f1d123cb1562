"""A model's settings from a few column names, for an audit without a settings file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import get_args

from monitor.auditing.sample import Choices
from monitor.config.load import validate
from monitor.config.model import Measure, Model, ReferenceRule
from monitor.counting.parsing.values import version_key
from monitor.errors import InputError
from monitor.sources.names import folded


@dataclass(frozen=True, kw_only=True)
class Question:
    groups: Sequence[str] = ()
    outcome: str | None = None
    favorable: Sequence[str] = ()
    unfavorable: Sequence[str] = ()
    order: Sequence[str] = ()
    missing: Sequence[str] = ()
    measures: Sequence[str] = ()
    better: Sequence[str] = ()
    """One for each measure, or one for all."""
    version_field: str | None = None
    threshold: float | None = None
    favorable_if: str | None = None
    references: Sequence[str] = ()
    """One for each of the first groups, or `highest` or `largest` for all."""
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
    def rule(self) -> ReferenceRule | None:
        """The one that is asked for all groups, if there is one."""
        rules: tuple[ReferenceRule, ...] = get_args(ReferenceRule)
        return next((rule for rule in rules if set(self.references) == {rule}), None)

    def with_version_field(self, columns: Sequence[str]) -> "Question":
        """Taking the one column that has `version` in its name."""
        found = [column for column in columns if "version" in folded(column)]
        if len(found) != 1:
            raise InputError(
                "--versions: name the column that holds the model's version with --version-field"
            )
        return replace(self, version_field=found[0])

    def added_to(self, model: Model) -> Model:
        """A model of the settings, with the measures that are asked for here."""
        if self != Question(
            references=self.references if self.rule else (),
            measures=self.measures,
            better=self.better,
        ):
            raise InputError(
                "with -c the settings say what to compare; only --measure, --control, --versions"
                " and --reference highest or largest may be added"
            )
        measures = {measure.field: measure for measure in model.measures}
        if self.better or not measures.keys() >= set(self.measures):
            asked = [validate(Measure, values) for values in self._measures()]
            measures |= {measure.field: measure for measure in asked}
        return model.model_copy(update={"measures": tuple(measures.values())})

    def model(self, name: str) -> Model:
        """With the intersection of the groups, if there are several."""
        self._check()
        references = [self.rule] * len(self.groups) if self.rule else list(self.references)
        attributes: list[dict[str, object]] = [
            {"field": group, "reference": reference, "bins": self.bins.get(group)}
            for group, reference in zip_longest(self.groups, references)
        ]
        outcome: dict[str, object] = {
            "field": self.outcome,
            "favorable": list(self.favorable),
            "unfavorable": list(self.unfavorable),
            "order": list(self.order),
            "threshold": self.threshold,
            "favorable_if": self.favorable_if,
            "favorable_count": self.favorable_count,
            "unfavorable_count": self.unfavorable_count,
        }
        fields: dict[str, object] = {"time": list(self.time), "time_format": self.time_format}
        values: dict[str, object] = {
            "name": name,
            "fields": _given(
                fields | {"score": self.score, "count": self.count, "version": self.version_field}
            ),
            "outcome": _given(outcome) if self.outcome or self.favorable_count else None,
            "measures": self._measures(),
            "missing": list(self.missing),
            "attributes": [_given(attribute) for attribute in attributes],
            "intersections": [list(self.groups)] if len(self.groups) > 1 else None,
            "strata": list(self.strata),
            "truth": self.truth and {"field": self.truth, "favorable": list(self.merited)},
            "timezone": self.timezone,
            "floor": self.floor,
            "min_sample": self.min_sample,
        }
        return validate(Model, _given(values))

    def _measures(self) -> list[dict[str, str]]:
        better = list(self.better) * (len(self.measures) if len(self.better) == 1 else 1)
        if len(better) != len(self.measures) or (self.better and not self.measures):
            raise InputError(
                "--measure and --better go together: the column of numbers, and whether lower or"
                " higher is better for the person"
            )
        return [
            {"field": field, "better": side}
            for field, side in zip(self.measures, better, strict=True)
        ]

    def _check(self) -> None:
        defined = bool(self.favorable or self.order or self.threshold is not None)
        decided = (self.outcome and defined) or self.favorable_count
        measured = self.measures and not (self.outcome or defined or self.unfavorable)
        if not self.groups or not (decided or measured):
            raise InputError(
                "say what to compare: --group with --outcome and --favorable (or --threshold, or"
                " --order), or with --measure and --better; or else a settings file with -c"
            )
        if len(set(map(folded, self.groups))) < len(self.groups):
            raise InputError("--group names a column twice")
        stray = sorted(set(self.bins) - set(self.groups))
        if stray:
            raise InputError(f"--bins: '{stray[0]}' is no --group; write one like age=25,62")
        if len(self.references) > len(self.groups):
            raise InputError("give at most one --reference for each --group, in the same order")
        if bool(self.truth) != bool(self.merited):
            raise InputError(
                "--truth and --merited go together: the column of true outcomes, and its value"
                " that merited a favourable decision"
            )


def check_choices(choices: Choices, models: Sequence[Model]) -> None:
    """Raise if what is asked does not fit a model."""
    for model in models:
        taken = {attribute.field: "a group" for attribute in model.attributes}
        taken |= {measure.field: "a measure" for measure in model.measures}
        if model.outcome:
            taken[model.outcome.field] = "the outcome"
        roles = {folded(field): role for field, role in taken.items()}
        for control in choices.controls:
            if folded(control) in roles:
                raise InputError(
                    f"--control {control}: it is {roles[folded(control)]}, and cannot be held equal"
                )
        if choices.versions and not model.outcome:
            raise InputError("--versions compares DI, which needs an outcome")
        if choices.versions and not model.fields.version:
            raise InputError(f"--versions: set `fields.version` for '{model.name}' in the settings")
    if choices.versions and len(set(map(version_key, choices.versions))) < 2:
        raise InputError("--versions: give two different versions, the old and then the new")


def _given(values: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
