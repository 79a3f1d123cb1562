"""One model's data contract: which records are its own, what they mean, and its days off."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from monitor.config.base import Section, first_repeated, listed
from monitor.config.durations import DAY, WEEK, Duration
from monitor.config.records import DatedJoin, DecisionOutcome, Joins, Kind, Review, Truth
from monitor.config.records import Measure as Measure
from monitor.config.records import Name as Name
from monitor.config.records import Outcome as Outcome
from monitor.config.records import Values as Values
from monitor.errors import InputError

ReferenceRule = Literal["highest", "largest"]


def days_off(holidays: Iterable[str], years: range) -> set[date]:
    return {day for entry in holidays for year in years for day in _days(entry, year)}


@lru_cache(maxsize=4096)
def _days(entry: str, year: int) -> tuple[date, ...]:
    if entry[:1].isdigit():
        day = date.fromisoformat(entry)
        return (day,) if day.year == year else ()
    from holidays import country_holidays

    country, _, region = entry.upper().partition("-")
    calendar = country_holidays(country)
    regions = calendar.subdivisions
    names = {name.upper(): name for name in (*regions, *calendar.subdivisions_aliases)}
    if region:
        return tuple(country_holidays(country, subdiv=names.get(region, region), years=year))
    # Easter Monday is not kept in all of GB, nor Thanksgiving in all of CA.
    kept = Counter(day for one in regions for day in _days(f"{country}-{one}", year))
    nationwide = country_holidays(country, years=year)
    return (*nationwide, *(day for day, count in kept.items() if 2 * count > len(regions)))


def _known(entries: tuple[str, ...]) -> tuple[str, ...]:
    for entry in entries:
        try:
            _days(entry, 2000)
        except (NotImplementedError, ValueError):
            raise ValueError(
                f"'{entry}' is no country, region or date: write one like US, US-NY or 2026-12-24"
            ) from None
    return entries


Holidays = Annotated[tuple[str, ...], BeforeValidator(listed), AfterValidator(_known)]


class Fields(Section):
    """Where a record keeps each thing. `a.b` reaches into nested JSON."""

    time: Values = ()
    """The time of the decision; a list joins a date and a time. Default: its arrival."""
    time_format: str | None = None
    """A strptime format, for times that are ambiguous without one."""
    id: Name | None = None
    """The decision's id. A record that is sent again with the same id and contents counts once."""
    version: Name | None = None
    """The version of the model that decided."""
    score: Name | None = None
    """The model's score, on any scale."""
    count: Name | None = None
    """How many decisions the row stands for."""


class Attribute(Section):
    """A field that divides people into groups."""

    field: Name
    reference: str | None = None
    """The group that the others are compared with, or the rule `highest` or `largest`.

    Default: for the floor the best-off group, and for drift a large one, then pinned.
    """
    reference_rule: SkipJsonSchema[ReferenceRule | None] = None
    """The rule that was written as `reference`, which is then None."""
    bins: tuple[float, ...] = ()
    """Cut points for a number: [25, 62] makes the groups `<25`, `25-62` and `>=62`."""
    groups: Values = ()
    """Groups to show even while they are absent."""
    probabilities: dict[Name, Name] = Field(default_factory=dict, max_length=20)
    """By group, the field with the probability of belonging to it, for records without `field`."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"field": value} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _from_rule(cls, value: object) -> object:
        """A group that really has a rule's name is listed in `groups`."""
        if not isinstance(value, dict) or value.get("reference") not in get_args(ReferenceRule):
            return value
        if value["reference"] in listed(value.get("groups", ())):
            return value
        return value | {"reference": None, "reference_rule": value["reference"]}

    @model_validator(mode="after")
    def _bins_fit(self) -> Self:
        if any(low >= high for low, high in pairwise(self.bins)):
            raise ValueError("write `bins` in increasing order, each once")
        if self.bins and self.probabilities:
            raise ValueError("give either `bins` or `probabilities`")
        if self.bins and self.reference not in (None, *self.bin_names):
            raise ValueError(f"`reference` must be one of the bins: {', '.join(self.bin_names)}")
        return self

    @property
    def declared(self) -> tuple[str, ...]:
        """The groups that the settings name."""
        groups = (*self.groups, *self.probabilities)
        return groups if self.reference is None else (self.reference, *groups)

    @property
    def bin_names(self) -> tuple[str, ...]:
        if not self.bins:
            return ()
        cuts = [f"{cut:.12g}" for cut in self.bins]
        return (f"<{cuts[0]}", *(f"{low}-{high}" for low, high in pairwise(cuts)), f">={cuts[-1]}")


class Grouping(Section):
    """An attribute, or an intersection of several, as the results name it."""

    parts: tuple[Attribute, ...]

    def __hash__(self) -> int:
        return hash(self.name)

    @property
    def name(self) -> str:
        return intersect(*(part.field for part in self.parts))

    @property
    def estimated(self) -> bool:
        """Whether its groups may be probabilities, and so its counts fractions."""
        return any(part.probabilities for part in self.parts)

    @property
    def reference(self) -> str | None:
        references = [part.reference for part in self.parts if part.reference is not None]
        return intersect(*references) if len(references) == len(self.parts) else None

    @property
    def reference_rule(self) -> ReferenceRule | None:
        """The rule that the settings ask for. Where the parts differ, `highest` wins."""
        rules = [part.reference_rule for part in self.parts]
        return "highest" if "highest" in rules else next(filter(None, rules), None)


def intersect(*names: str) -> str:
    """The name of an intersection of attributes, or of their groups."""
    return " & ".join(names)


class Model(Section):
    name: Name
    owner: Name = "unowned"
    """The team that Alertmanager routes this model's alerts to."""
    match: dict[Name, Values] = Field(default_factory=dict)
    """The field values that make a record this model's. Default: every record."""
    shadow: dict[Name, Values] = Field(default_factory=dict)
    """Like `match`, for records that were scored but not acted on. They never count as live."""
    fields: Fields = Fields()
    aliases: dict[Name, Values] = Field(default_factory=dict)
    """By field, other names that it may come under."""
    missing: Values = ()
    """Further values that mean "not recorded"."""
    outcome: DecisionOutcome | None = None
    """It may be left out where there are `measures`."""
    measures: tuple[Measure, ...] = Field((), max_length=20)
    """Numbers that people receive."""
    features: Values = Field((), max_length=100)
    """Inputs of the model, summarised by group so that an explanation can name one."""
    attributes: tuple[Attribute, ...] = Field(min_length=1)
    intersections: tuple[tuple[Name, ...], ...] = ()
    """Attributes to compare in combination."""
    strata: Values = ()
    """Fields that may legitimately explain a gap, such as an income band."""
    truth: Truth | None = None
    """The true outcome; `favorable` lists the values that merited a favourable decision."""
    review: Review | None = None
    """A human reviewer's verdict or rating."""
    joins: Joins = Joins()
    """What comes in records of its own. Anything else stands in the decision's record."""
    timezone: str = "UTC"
    """For times without a zone, and for days and weekends."""
    holidays: Holidays = ()
    """Days off: a country such as US, a region such as US-NY, dates, or a list of those."""
    floor: float = Field(0.8, gt=0, le=1)
    """The DI under which `di_floor` fires."""
    page_below: float = Field(0.5, ge=0, le=1)
    """The DI under which `di_floor` pages, whatever the history or a plan says. 0 turns it off."""
    history: Duration = Field(8 * WEEK, ge=DAY)
    """How much history the baseline grows to before it is frozen."""
    false_pages_per_year: float = Field(1, gt=0, le=365)
    """The budget of all the model's paging signals together. Tickets get as many again."""
    min_change: float = Field(0.01, ge=0, lt=1)
    """The smallest relative change of DI that may page."""
    min_sample: int = Field(50, ge=1)
    """The fewest decisions on which a group is judged against the floor."""

    def __hash__(self) -> int:
        return hash(self.name)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"'{name}' is no IANA zone: write one like Europe/London") from None
        return name

    @model_validator(mode="after")
    def _attributes_fit(self) -> Self:
        declared = [attribute.field for attribute in self.attributes]
        for fields in self.intersections:
            if len(set(fields)) < max(2, len(fields)) or not set(fields) <= set(declared):
                raise ValueError(
                    f"intersections: [{', '.join(fields)}] must name two or more different"
                    f" attributes, out of {', '.join(declared)}"
                )
        if repeated := first_repeated(grouping.name for grouping in self.groupings):
            raise ValueError(f"attributes: '{repeated}' stands twice; remove one")
        for grouping in self.groupings:
            if sum(bool(part.probabilities) for part in grouping.parts) > 1:
                raise ValueError(
                    "intersections: only one attribute in each may have `probabilities`"
                )
        return self

    @field_validator("outcome", mode="before")
    @classmethod
    def _any_outcome(cls, value: object) -> object:
        return dict(value) if isinstance(value, Outcome) else value

    @model_validator(mode="after")
    def _watches_something(self) -> Self:
        if self.outcome is None and not self.measures:
            raise ValueError("outcome: this key is required, unless there are `measures`; add it")
        if self.outcome is None and (self.truth or (self.review and self.review.verdict)):
            raise ValueError("outcome: `truth` and `review.verdict` are compared with it; add it")
        measured = [measure.field for measure in self.measures]
        for key, fields in (("measures", measured), ("features", self.features)):
            if repeated := first_repeated(fields):
                raise ValueError(f"{key}: '{repeated}' stands twice; remove one")
        return self

    @model_validator(mode="after")
    def _aliases_fit(self) -> Self:
        for field in self.aliases:
            if field not in self.named_fields:
                raise ValueError(
                    f"aliases: no setting names the field '{field}'; write the name that the"
                    " settings use first, as in {race: [applicant_race]}"
                )
        return self

    @model_validator(mode="after")
    def _counts_fit(self) -> Self:
        if self.outcome and self.outcome.favorable_count:
            if bool(self.outcome.unfavorable_count) == bool(self.fields.count):
                raise ValueError(
                    "outcome: beside `favorable_count`, give either `unfavorable_count` or the"
                    " total as `fields.count`"
                )
            if self.joins.by_kind:
                raise ValueError("joins: a table of counts has no single decisions to join")
        return self

    @model_validator(mode="after")
    def _joins_fit(self) -> Self:
        if self.joins.by_kind and not self.fields.id:
            raise ValueError("joins: records are joined by the decision's id; set `fields.id`")
        if self.joins.reviews and not self.review:
            raise ValueError("joins.reviews: add `review`, to say what these records hold")
        if self.joins.outcomes and not self.outcomes_due:
            raise ValueError(
                "joins.outcomes: add `truth`, with `due`: how long after a decision its outcome"
                " is known, as in 90d"
            )
        if self.joins.outcomes and self.keep(Kind.OUTCOMES) < self.outcomes_due:
            raise ValueError("joins.outcomes: set `keep` to at least `truth.due`")
        if self.review and self.review.rating and not self.model_rating_field:
            raise ValueError("review.rating: set `fields.score` or `review.model_rating` beside it")
        return self

    def keep(self, kind: Kind) -> float:
        """How long a decision and a joined record of this kind wait for each other."""
        usual = {Kind.REVIEWS: 4 * WEEK, Kind.OUTCOMES: max(2 * self.outcomes_due, WEEK)}
        return self.joins.by_kind[kind].keep or usual.get(kind, WEEK)

    @property
    def groups_due(self) -> float:
        """Decisions younger than this may still stand under `unknown`."""
        return self.joins.groups.due if self.joins.groups else 0

    @property
    def outcomes_due(self) -> float:
        """Decisions younger than this have only some of their outcomes: the quick ones."""
        return (self.truth and self.truth.due) or 0

    @property
    def model_rating_field(self) -> str | None:
        return (self.review and self.review.model_rating) or self.score_field

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The attributes, then the intersections."""
        return _groupings_of(self)

    @property
    def score_field(self) -> str | None:
        if self.fields.score or self.outcome is None or self.outcome.threshold is None:
            return self.fields.score
        return self.outcome.field

    @property
    def named_fields(self) -> set[str]:
        """Every field that a setting names, in records of any kind."""
        fields = self.fields
        names: list[str | None] = [*self.match, *self.shadow, *self.strata, *self.features]
        names += [*fields.time, fields.id, fields.version, fields.score, fields.count]
        names += [measure.field for measure in self.measures]
        for attribute in self.attributes:
            names += [attribute.field, *attribute.probabilities.values()]
        if self.outcome:
            names += [self.outcome.field, self.outcome.unfavorable_count]
        if self.truth:
            names.append(self.truth.field)
        if review := self.review:
            names += [review.rating, review.model_rating, review.reviewer]
            names.append(review.verdict.field if review.verdict else None)
        for join in self.joins.by_kind.values():
            names += [join.id, *(join.match or ())]
            if isinstance(join, DatedJoin):
                names += join.time
        return set(filter(None, names))

    @property
    def paging_floor(self) -> float:
        return min(self.page_below, self.floor)

    @property
    def settings_hash(self) -> str:
        """Identifies these settings in an incident's record."""
        return _settings_hash_of(self)


# These are cached outside the model, since `model_copy` would carry a cached property over.
@lru_cache(maxsize=4096)
def _groupings_of(model: Model) -> tuple[Grouping, ...]:
    by_field = {attribute.field: attribute for attribute in model.attributes}
    singles = [(attribute,) for attribute in model.attributes]
    combined = [tuple(by_field[field] for field in fields) for fields in model.intersections]
    return tuple(Grouping(parts=parts) for parts in singles + combined)


@lru_cache(maxsize=4096)
def _settings_hash_of(model: Model) -> str:
    return hashlib.sha256(model.model_dump_json().encode()).hexdigest()[:12]


def topic_kinds(decision_topics: Iterable[str], models: Iterable[Model]) -> dict[str, Kind]:
    """Every topic to read, and what its records are."""
    kinds = dict.fromkeys(decision_topics, Kind.DECISIONS)
    for model in models:
        for kind, join in model.joins.by_kind.items():
            for topic in join.topics:
                if kinds.setdefault(topic, kind) is not kind:
                    raise InputError(
                        f"the topic '{topic}' is listed for both {kinds[topic]} and {kind};"
                        " give each kind of record a topic of its own"
                    )
    return kinds
