"""Which field is likely to be what. Names suggest, and values must agree."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from monitor.counting.parsing.times import TimeReader
from monitor.counting.parsing.values import key_of
from monitor.errors import InputError
from monitor.onboarding.profile import Field
from monitor.sources.batch import Batch

_TIME = r"ts|time|timestamp|date|datetime|at|when|day|hour|created|decided|epoch|datum"
_NOT_THE_TIME = r"birth|dob|born|expiry|expires|due"
_CLOCK = re.compile(r"\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?", re.IGNORECASE)
_GROUP = (
    r"race|ethnic\w*|gender|sex|age|religion|disab\w*|nationality|marital|language|veteran|group"
    r"|tier|region|caste|origin"
)
_OUTCOMES = (
    r"decision|outcome|approved|approval|verdict|accepted|admitted|hired|granted|selected",
    r"prediction|predicted|predictions|pred|result|status|action|class|response|flagged",
    r"score|risk|label|search|issued|y",
)
_SCORE = r"score|scores|probability|prob|proba|confidence|prediction|predictions"
_GOOD = r"approved?|admit(ted)?|hired?|selected|eligible|(accept|grant|offer|pass|allow)(ed)?"
_BAD = r"reject(ed)?|denied|declined|refused|failed"


@dataclass(frozen=True)
class Guesses:
    time: list[Field]
    time_problem: str | None
    has_zone: bool
    id: Field | None
    version: Field | None
    score: Field | None
    count: Field | None
    model: Field | None
    outcomes: list[Field]
    """The likeliest first."""
    tallies: tuple[Field, Field] | None
    """In a table of totals, the columns of favourable and unfavourable decisions."""
    attributes: list[Field]


def guess(batch: Batch) -> Guesses:
    fields = [Field(name, column) for name, column in batch.columns.items()]
    fields = [own for own in fields if own.values]
    time, problem = _time(fields, batch)
    left = [own for own in fields if own not in time]

    def take(pattern: str, fits: Callable[[Field], bool]) -> Field | None:
        found = [own for own in left if own.named(pattern) and fits(own)]
        chosen = min(found, key=lambda own: len(own.words), default=None)
        left[:] = [own for own in left if own is not chosen]
        return chosen

    id_ = take(r"id|uuid|guid", lambda own: _is_decision_id(own, batch.size))
    version = take(r"version", lambda own: len(own.values) <= 200)
    model = take(
        r"model", lambda own: len(own.values) <= 20 and own.numbers is None and len(own.words) < 3
    )
    count = take(
        r"n|count|freq|frequency|decisions", lambda own: own.is_count and len(own.words) == 1
    )
    tallies = _tallies(left)
    left = [own for own in left if own not in (tallies or ())]
    score = take(_SCORE, lambda own: own.numbers is not None and len(own.values) > 2)
    attributes = _attributes(left)
    others = [own for own in left if own.is_categorical and own not in attributes]
    if not attributes and not any(map(is_named_outcome, others)):
        others = []
    outcomes = sorted(others, key=_outcome_rank)
    if not attributes:
        attributes = [own for own in others if own is not outcomes[0]][:1]
    zoned = not time or time[0].numbers is not None or _has_zone(time[-1])
    return Guesses(
        time=time,
        time_problem=problem,
        has_zone=zoned,
        id=id_,
        version=version,
        score=score,
        count=count,
        model=model,
        outcomes=outcomes,
        tallies=tallies,
        attributes=attributes,
    )


def likely_favorable(outcome: Field) -> list[str]:
    """Only where the words leave little doubt."""
    good = [value for value in outcome.values if re.fullmatch(_GOOD, key_of(value))]
    yes = [value for value in outcome.values if key_of(value) in ("1", "true", "yes", "y")]
    return good or (yes if outcome.named(_GOOD) else [])


def is_named_outcome(field: Field) -> bool:
    return _outcome_rank(field)[0] < len(_OUTCOMES)


def _outcome_rank(field: Field) -> tuple[int, int, int]:
    tier = next(
        (tier for tier, words in enumerate(_OUTCOMES) if field.named(words)), len(_OUTCOMES)
    )
    return (
        tier,
        len(field.words) + (field.numbers is not None and len(field.values) > 2),
        len(field.values),
    )


def _tallies(fields: Sequence[Field]) -> tuple[Field, Field] | None:
    counts = [own for own in fields if own.named(f"{_GOOD}|{_BAD}") and own.is_count]
    good = [own for own in counts if own.named(_GOOD) and len(own.values) > 2]
    bad = [own for own in counts if own.named(_BAD) and len(own.values) > 2]
    return (good[0], bad[0]) if good and bad else None


def _is_decision_id(field: Field, rows: int) -> bool:
    """A person's id is none: their second decision would be dropped as a repeat."""
    of_someone = field.named(
        r"user|customer|applicant|person|client|account|member|candidate|patient"
    )
    return len(field.values) >= 0.98 * rows and not of_someone


def _attributes(fields: Sequence[Field]) -> list[Field]:
    """An age in years is one, unless there are bands of age too."""
    usable = [own for own in fields if own.is_age or (own.named(_GROUP) and own.is_categorical)]
    has_bands = any(own.named("age") and not own.is_age for own in usable)
    return [own for own in usable if not (has_bands and own.is_age)]


def _has_zone(field: Field) -> bool:
    stated = getattr(field.column.type, "tz", None)
    return bool(stated or re.search(r"(Z|UTC|:\d\d(\.\d+)? ?[+-]\d\d:?(\d\d)?)$", field.commonest))


def _time(fields: Sequence[Field], batch: Batch) -> tuple[list[Field], str | None]:
    clock = next((own for own in fields if _CLOCK.fullmatch(own.commonest)), None)
    candidates = [own for own in fields if own is not clock and not own.named(_NOT_THE_TIME)]
    for own in sorted(candidates, key=lambda own: not own.named(_TIME)):
        if own.numbers is not None and not own.named(_TIME):
            continue
        joined = [own, clock] if clock and ":" not in own.commonest else [own]
        rescan = batch.rescan and partial(batch.rescan, own.name)
        try:
            times = TimeReader().read([each.column for each in joined], rescan)
        except InputError as error:
            return joined, str(error)
        if np.isfinite(times).mean() >= 0.8:
            return joined, None
    return [], None
