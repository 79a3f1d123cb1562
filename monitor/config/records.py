"""Which outcomes are favourable, and which records come apart from their decision."""

from enum import StrEnum
from numbers import Real
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from monitor.config.base import Section, listed
from monitor.config.durations import MINUTE, WEEK, Duration

Name = Annotated[str, Field(min_length=1, max_length=200)]
Values = Annotated[tuple[str, ...], BeforeValidator(listed)]


class Outcome(Section):
    """Which values of a field are favourable: those listed, or those beyond a threshold."""

    field: Name
    favorable: Values = ()
    """The values that are good for the person."""
    unfavorable: Values = ()
    """If given, a value in neither list is rejected; otherwise it is unfavourable."""
    threshold: float | None = None
    favorable_if: Literal["at_least", "at_most"] = "at_least"
    """The side of the threshold, itself included, that is favourable."""

    @field_validator("threshold", mode="before")
    @classmethod
    def _as_printed(cls, value: object) -> object:
        # Widened directly, numpy's 32-bit 0.8 is 0.800000012, above the scores that equal it.
        return str(value) if isinstance(value, Real) and not isinstance(value, int) else value

    @model_validator(mode="after")
    def _one_definition(self) -> Self:
        if bool(self.favorable) == (self.threshold is not None):
            raise ValueError("give either `favorable: [values]` or `threshold: number`")
        return self

    @property
    def in_words(self) -> str:
        """What is favourable, as in `decision is approved`."""
        if self.threshold is not None:
            return f"{self.field} is {self.favorable_if.replace('_', ' ')} {self.threshold:.12g}"
        if self.favorable:
            return f"{self.field} is {' or '.join(self.favorable)}"
        return f"counted in {self.field}"


class DecisionOutcome(Outcome):
    """In a table that is summed already, the outcomes may be columns of counts instead."""

    order: Values = ()
    """Every outcome, worst first. Each step is watched; by default the last is the favourable."""
    favorable_count: Name | None = None
    """The field with the number of favourable decisions. It takes the place of `field`."""
    unfavorable_count: Name | None = None
    """The field with the number of the others. Without it, `fields.count` is the total."""

    @property
    def other_steps(self) -> list[str]:
        """Those that one can reach or miss, but for the one from which on it is favourable."""
        order, favorable = self.order, set(self.favorable)
        return [
            step for place, step in enumerate(order) if place and set(order[place:]) != favorable
        ]

    @model_validator(mode="before")
    @classmethod
    def _counted_field(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("favorable_count"):
            return {"field": value["favorable_count"], **value}
        return value

    @model_validator(mode="before")
    @classmethod
    def _split_order(cls, value: object) -> object:
        if not isinstance(value, dict) or not value.get("order"):
            return value
        order = [str(step) for step in listed(value["order"])]
        favorable = [str(step) for step in listed(value.get("favorable") or order[-1])]
        unfavorable = value.get("unfavorable") or [step for step in order if step not in favorable]
        return value | {"favorable": favorable, "unfavorable": unfavorable}

    @model_validator(mode="after")
    def _order_fits(self) -> Self:
        if not self.order:
            return self
        if len(set(self.order)) < max(2, len(self.order)):
            raise ValueError("`order` needs two or more outcomes, each once, worst first")
        step = len(self.order) - len(self.favorable)
        worse, better = set(self.order[:step]), set(self.order[step:])
        if not worse or better != set(self.favorable) or worse != set(self.unfavorable):
            raise ValueError("beside `order`, `favorable` may only list its last values")
        return self

    @model_validator(mode="after")
    def _one_definition(self) -> Self:
        given = [bool(self.favorable), self.threshold is not None, bool(self.favorable_count)]
        if given.count(True) != 1:
            raise ValueError(
                "say what is good for the person: give either `favorable: [values]`"
                " or `order: [worst, ..., best]` or `threshold: number`,"
                " or for a table of counts `favorable_count: field`"
            )
        if self.unfavorable_count and not self.favorable_count:
            raise ValueError("`unfavorable_count` needs `favorable_count` beside it")
        return self


class Measure(Section):
    """A number that people receive, such as a price, a limit or a wait."""

    field: Name
    better: Literal["lower", "higher"]
    """Which way is good for the person."""


class Truth(Outcome):
    """The true outcome; `favorable` lists the values that merited a favourable decision."""

    due: Duration | None = None
    """How long after a decision its outcome is known, good or bad. Younger ones are not judged."""


class Review(Section):
    """What a person made of the same case."""

    verdict: Outcome | None = None
    """The reviewer's own decision."""
    rating: Name | None = None
    """The reviewer's rating, on the scale of `model_rating`."""
    model_rating: Name | None = None
    """The field of the decision that the rating is compared with. Default: the score."""
    reviewer: Name | None = None
    """Who rated, where cases go to a pool."""

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if self.verdict is None and self.rating is None:
            raise ValueError("give `verdict`, `rating` or both")
        return self


class Kind(StrEnum):
    """What a record is."""

    DECISIONS = "decisions"
    GROUPS = "groups"
    REVIEWS = "reviews"
    OUTCOMES = "outcomes"


class Join(Section):
    topics: Values = ()
    """The Kafka topics of these records. They may also come by HTTP and from files."""
    id: Name | None = None
    """The field that holds the decision's id. Default: the same as `fields.id`."""
    match: dict[Name, Values] | None = None
    """Which records are this model's. Default: all but those that contradict its `match`."""
    keep: Duration | None = Field(None, ge=MINUTE)
    """How long either side waits for the other.

    Default: a week for groups, four for reviews, and for outcomes twice `truth.due`.
    """


class GroupsJoin(Join):
    due: Duration = 5 * MINUTE
    """How long after a decision its groups have normally come. Signals lag by this much."""

    @model_validator(mode="after")
    def _kept_until_due(self) -> Self:
        if (self.keep or WEEK) < self.due:
            raise ValueError("set `keep` to at least `due`")
        return self


class DatedJoin(Join):
    time: Values = ()
    """When the review was made or the outcome became known. Default: the record's arrival."""
    time_format: str | None = None
    """A strptime format, for times that are ambiguous without one."""


class Joins(Section):
    groups: GroupsJoin | None = None
    """Records with the attributes and strata that the decision's own record lacks."""
    reviews: DatedJoin | None = None
    """Records with the fields of `review`."""
    outcomes: DatedJoin | None = None
    """Records with the field of `truth`."""

    @property
    def by_kind(self) -> dict[Kind, Join]:
        return {Kind(name): join for name, join in self if join is not None}
