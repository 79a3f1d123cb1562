"""What an audit is asked. The command line and the Python API both fill in these two values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import get_args

from monitor.config.load import validate
from monitor.config.model import Measure, Model, ReferenceRule
from monitor.counting.parsing.values import version_key
from monitor.errors import InputError
from monitor.sources.names import folded


@dataclass(frozen=True, kw_only=True)
class Question:
    """The options that stand in for a settings file. Each is named like its flag."""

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
        """`highest` or `largest`, if that is the reference that is asked for."""
        rules: tuple[ReferenceRule, ...] = get_args(ReferenceRule)
        return next((rule for rule in rules if set(self.references) == {rule}), None)

    def with_version_field(self, columns: Sequence[str]) -> "Question":
        """The same question, with versions read from the one column that is named like them."""
        found = [column for column in columns if "version" in folded(column)]
        if len(found) != 1:
            raise InputError(
                "--versions: name the column that holds the model's version with --version-field"
            )
        return replace(self, version_field=found[0])

    def added_to(self, model: Model) -> Model:
        """A model of the settings, with the measures that are asked for here."""
        given = {name for name, value in vars(self).items() if value not in (None, (), [], {})}
        given -= {"measures", "better", "references", "missing"}
        if given or (self.references and not self.rule):
            raise InputError(
                "with -c the settings say what to compare; only --measure, --control,"
                " --versions, --missing and --reference highest or largest may be added"
            )
        measures = {measure.field: measure for measure in model.measures}
        if self.better or not measures.keys() >= set(self.measures):
            asked = [validate(Measure, values) for values in self._measures()]
            measures |= {measure.field: measure for measure in asked}
        missing = (*model.missing, *self.missing)
        return model.model_copy(update={"measures": tuple(measures.values()), "missing": missing})

    def model(self, name: str) -> Model:
        """The settings that it stands for. Several groups are also intersected."""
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
        fields: dict[str, object] = {
            "time": list(self.time),
            "time_format": self.time_format,
            "score": self.score,
            "count": self.count,
            "version": self.version_field,
        }
        values: dict[str, object] = {
            "name": name,
            "fields": _given(fields),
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
        better = list(self.better)
        if len(better) == 1:
            better *= len(self.measures)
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


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options that no model's settings hold: they apply to this one audit."""

    reference: ReferenceRule | None = None
    """The rule to use, whatever the settings name."""
    features: Sequence[str] | None = None
    """The columns to compare. By default, every other column of a small input."""
    controls: Sequence[str] = ()
    categorical: Sequence[str] = ()
    """Controls, strata and features whose numbers are only codes."""
    numeric: Sequence[str] = ()
    """Columns whose numbers are all amounts in one unit, however odd they look."""
    latest_per: str | None = None
    """The column that names the person, of whose rows only the latest counts."""
    versions: tuple[str, str] | None = None
    """The old and the new."""
    local_law_144: bool = False
    exclude_small: bool = False
    """From Local Law 144's ratios, the categories under 2%."""
    seed: int = 0

    def is_categorical(self, field: str) -> bool:
        return folded(field) in map(folded, self.categorical)

    def is_numeric(self, field: str) -> bool:
        return folded(field) in map(folded, self.numeric)

    def check(self, model: Model) -> None:
        """Raise if they do not fit the model."""
        roles = {folded(attribute.field): "a group" for attribute in model.attributes}
        roles |= {folded(measure.field): "a measure" for measure in model.measures}
        if model.outcome:
            roles[folded(model.outcome.field)] = "the outcome"
        for control in self.controls:
            if folded(control) in roles:
                raise InputError(
                    f"--control {control}: it is {roles[folded(control)]}, and cannot be held equal"
                )
        if not self.versions:
            return
        if not model.fields.version:
            raise InputError(f"--versions: set `fields.version` for '{model.name}' in the settings")
        if len(set(map(version_key, self.versions))) < 2:
            raise InputError("--versions: give two different versions, the old and then the new")


def _given(values: dict[str, object]) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
