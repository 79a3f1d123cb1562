"""What an audit is asked. Each option is named like its flag, and its keyword in Python."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from itertools import zip_longest
from typing import Any, Self, get_args

from monitor.config.base import texts
from monitor.config.load import validate
from monitor.config.model import Measure, Model, ReferenceRule
from monitor.counting.values import version_key
from monitor.errors import InputError
from monitor.sources.tables import folded


@dataclass(frozen=True, kw_only=True)
class Choices:
    """The options that may stand beside a settings file: they apply to this one audit."""

    reference: Sequence[str] = ()
    """One for each of the first groups, or `highest` or `largest` for all."""
    missing: Sequence[str] = ()
    measure: Sequence[str] = ()
    better: Sequence[str] = ()
    """One for each measure, or one for all."""
    features: Sequence[str] | None = None
    """The columns to compare. By default, every other column of a small input."""
    control: Sequence[str] = ()
    categorical: Sequence[str] = ()
    """Controls, strata and features whose numbers are only codes."""
    numeric: Sequence[str] = ()
    """Columns whose numbers are all amounts in one unit, however odd they look."""
    latest_per: str | None = None
    """The column that names the person, of whose rows only the latest counts."""
    versions: Sequence[str] = ()
    """The old and the new."""
    local_law_144: bool = False
    exclude_small: bool = False
    """From Local Law 144's ratios, the categories under 2%."""
    seed: int = 0

    @property
    def rule(self) -> ReferenceRule | None:
        """`highest` or `largest`, if that is asked for. It overrides the settings."""
        rules: tuple[ReferenceRule, ...] = get_args(ReferenceRule)
        return next((rule for rule in rules if set(self.reference) == {rule}), None)

    @property
    def is_for_local_law(self) -> bool:
        return self.local_law_144 or self.exclude_small

    def is_categorical(self, field: str) -> bool:
        return folded(field) in map(folded, self.categorical)

    def is_numeric(self, field: str) -> bool:
        return folded(field) in map(folded, self.numeric)


@dataclass(frozen=True, kw_only=True)
class Question(Choices):
    """With the options that stand in for a settings file."""

    group: Sequence[str] = ()
    outcome: str | None = None
    favorable: Sequence[str] = ()
    unfavorable: Sequence[str] = ()
    order: Sequence[str] = ()
    version_field: str | None = None
    threshold: float | None = None
    favorable_if: str | None = None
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

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        """Takes its options from the command's or the function's arguments, which hold them all.

        One value will do for a list, and a number for a text.
        """
        options: dict[str, Any] = {}
        for option in fields(cls):
            if (value := arguments[option.name]) is None:
                continue
            if option.type in (Sequence[str], Sequence[str] | None):
                value = tuple(texts(value))
            options[option.name] = str(value) if option.type == str | None else value
        return cls(**options)

    def added_to(self, model: Model) -> Model:
        """A model of the settings, with the measures that are asked for here."""
        given = {name for name, value in vars(self).items() if value not in (None, (), {})}
        if given - vars(Choices()).keys() or (self.reference and not self.rule):
            raise InputError(
                "with -c the settings say what to compare; only --measure, --control,"
                " --versions, --missing and --reference highest or largest may be added"
            )
        measures = {measure.field: measure for measure in model.measures}
        if self.better or not measures.keys() >= set(self.measure):
            asked = [validate(Measure, values) for values in self._measures()]
            measures |= {measure.field: measure for measure in asked}
        update = {"measures": tuple(measures.values()), "missing": (*model.missing, *self.missing)}
        return self._checked(model.model_copy(update=update))

    def model(self, name: str, columns: Callable[[], Sequence[str]]) -> Model:
        """The settings that it stands for. Several groups are also intersected."""
        version = self.version_field
        if self.versions and not version:
            version = _version_column(columns())
        self._check()
        references = [self.rule] * len(self.group) if self.rule else self.reference
        attributes = [
            _given(field=group, reference=reference, bins=self.bins.get(group))
            for group, reference in zip_longest(self.group, references)
        ]
        outcome = _given(
            field=self.outcome,
            favorable=self.favorable,
            unfavorable=self.unfavorable,
            order=self.order,
            threshold=self.threshold,
            favorable_if=self.favorable_if,
            favorable_count=self.favorable_count,
            unfavorable_count=self.unfavorable_count,
        )
        columns_named = _given(
            time=self.time,
            time_format=self.time_format,
            score=self.score,
            count=self.count,
            version=version,
        )
        values = _given(
            name=name,
            fields=columns_named,
            outcome=outcome if self.outcome or self.favorable_count else None,
            measures=self._measures(),
            missing=self.missing,
            attributes=attributes,
            intersections=[self.group] if len(self.group) > 1 else None,
            strata=self.strata,
            truth=self.truth and {"field": self.truth, "favorable": self.merited},
            timezone=self.timezone,
            floor=self.floor,
            min_sample=self.min_sample,
        )
        return self._checked(validate(Model, values))

    def _measures(self) -> list[dict[str, str]]:
        better = list(self.better)
        if len(better) == 1:
            better *= len(self.measure)
        if len(better) != len(self.measure) or (self.better and not self.measure):
            raise InputError(
                "--measure and --better go together: the column of numbers, and whether lower or"
                " higher is better for the person"
            )
        return [
            {"field": field, "better": side}
            for field, side in zip(self.measure, better, strict=True)
        ]

    def _check(self) -> None:
        defined = bool(self.favorable or self.order or self.threshold is not None)
        decided = (self.outcome and defined) or self.favorable_count
        measured = self.measure and not (self.outcome or defined or self.unfavorable)
        if not self.group or not (decided or measured):
            raise InputError(
                "say what to compare: --group with --outcome and --favorable (or --threshold, or"
                " --order), or with --measure and --better; or else a settings file with -c"
            )
        if len(set(map(folded, self.group))) < len(self.group):
            raise InputError("--group names a column twice")
        if stray := sorted(set(self.bins) - set(self.group)):
            raise InputError(f"--bins: '{stray[0]}' is no --group; write one like age=25,62")
        if len(self.reference) > len(self.group):
            raise InputError("give at most one --reference for each --group, in the same order")
        if bool(self.truth) != bool(self.merited):
            raise InputError(
                "--truth and --merited go together: the column of true outcomes, and its value"
                " that merited a favourable decision"
            )

    def _checked(self, model: Model) -> Model:
        """Raises InputError if the controls or the versions do not fit the model."""
        roles = {folded(attribute.field): "a group" for attribute in model.attributes}
        roles |= {folded(measure.field): "a measure" for measure in model.measures}
        if model.outcome:
            roles[folded(model.outcome.field)] = "the outcome"
        for control in self.control:
            if role := roles.get(folded(control)):
                raise InputError(f"--control {control}: it is {role}, and cannot be held equal")
        if self.versions and not model.fields.version:
            raise InputError(f"--versions: set `fields.version` for '{model.name}' in the settings")
        if len(set(map(version_key, self.versions))) == 1:
            raise InputError("--versions: give two different versions, the old and then the new")
        return model


def _version_column(columns: Sequence[str]) -> str:
    found = [column for column in columns if "version" in folded(column)]
    if len(found) != 1:
        raise InputError(
            "--versions: name the column that holds the model's version with --version-field"
        )
    return found[0]


def _given(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value is not None}
