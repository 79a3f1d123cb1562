"""Records that belong to a decision but come apart from it, and how long they are awaited."""

from enum import StrEnum
from typing import Self

from pydantic import Field, model_validator

from monitor.config.base import Section
from monitor.config.durations import MINUTE, WEEK, Duration
from monitor.config.outcomes import Name, Values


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
