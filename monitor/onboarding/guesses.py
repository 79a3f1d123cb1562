"""Which field is likely to be what. Names suggest, and values must agree."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from monitor.counting.parsing.numbers import to_numbers
from monitor.counting.parsing.times import TimeReader
from monitor.counting.parsing.values import key_of
from monitor.errors import InputError
from monitor.onboarding.profile import Field
from monitor.sources.batch import Batch
from monitor.sources.names import folded

_TIME = r"ts|time|timestamp|date|datetime|at|when|day|hour|created|decided|epoch|datum|dt"
_NOT_THE_TIME = r"birth|dob|born|expiry|expires|due|wait\w*"
_CLOCK = re.compile(r"\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?", re.IGNORECASE)
_GROUP = (
    r"race|ethnic\w*|gender|sex|age|religion|disab\w*|nationality|marital|language|veteran|group"
    r"|tier|region|caste|origin"
)
_GROUPS_OF = {
    "race": r"white|black|hispanic|latino|asian|api|aian|native|multiracial",
    "gender": r"female|male|woman|man|women|men",
}
_OUTCOMES = (
    r"decision|outcome|approved|approval|verdict|accepted|admitted|hired|granted|selected",
    r"prediction|predicted|predictions|pred|result|status|action|class|response|flagged",
    r"score|risk|label|target|search|issued|y",
)
"""Words in an outcome's name, the plainest first."""
_SCORE = r"score|scores|probability|prob|proba|confidence|prediction|predictions"
_GOOD = r"approved?|admit(ted)?|hired?|selected|eligible|(accept|grant|offer|pass|allow)(ed)?"
_BAD = r"reject(ed)?|den(y|ied)|declined?|refused?|fail(ed)?|block(ed)?"
_STEPS = (
    _BAD,
    r"refer(red|ral)?|(manual.?|under.?)?review|manual|escalated?|wait.?list(ed)?|challenged?",
    r"conditional\w*(.approv\w+)?|counter.?offer(ed)?|partial\w*(.approv\w+)?",
    _GOOD,
)
"""The outcomes that stand in a known order, worst first."""
_MEASURES = {
    "lower": r"\b(apr|int(erest)? ?rate|interest|rate spread|price|premium|fees?|wait\w*|bail)\b",
    "higher": r"\b(limit|discount|payout|(offer|approv|grant)\w* (amount|salary|rate)|offer)\b"
    r"|\b(amount|salary) (offered|approved|granted)\b",
}
_NO_INPUT = (
    r"id|uuid|guid|name|zip|zipcode|postcode|phone|reason|reviewer|rating|repaid|truth|actual"
    r"|label|target|y|pred\w*|result|flagged|search|issued"
    r"|latency|output|outputs|score|scores|probability|prob|proba|index|unnamed|year|month"
)
_INPUT = r"features?|inputs?|request|instances"
_SOMEONE = r"user|customer|applicant|person|client|account|member|candidate|patient"
_MOST_FEATURES = 10
_TIMES_TRIED = 2000


@dataclass(frozen=True)
class Guesses:
    time: list[Field]
    """One field, or a date and a time of day, or none."""
    time_problem: str | None
    """Why the times cannot be read without a `time_format`."""
    has_zone: bool
    id: Field | None
    version: Field | None
    score: Field | None
    count: Field | None
    model: Field | None
    shadow: tuple[Field, str] | None
    """The field and value that mark a record as scored but not acted on."""
    outcomes: list[Field]
    """The likeliest first."""
    tallies: tuple[Field, Field] | None
    """In a table of totals, the columns of favourable and unfavourable decisions."""
    attributes: list[Field]
    probabilities: dict[str, dict[str, Field]]
    """By attribute and group, the field with the probability of belonging to it."""
    measures: dict[Field, str]
    """By field, whether `lower` or `higher` is better for the person. Empty if that is unknown."""
    is_outcome_named: bool
    features: list[Field]


class _Unassigned:
    """The fields that have no role yet. The surest roles are given out first."""

    def __init__(self, fields: list[Field]) -> None:
        self.fields = fields

    def remove(self, assigned: Collection[Field]) -> None:
        self.fields = [field for field in self.fields if field not in assigned]

    def take_named(self, names: Sequence[str]) -> list[Field]:
        """Removes the fields that the user has named."""
        by_name = {folded(field.name): field for field in self.fields}
        for name in names:
            if folded(name) not in by_name:
                listed = ", ".join(repr(field.name) for field in self.fields)
                raise InputError(f"the sample has no further field '{name}' with values: {listed}")
        chosen = [by_name[key] for key in dict.fromkeys(map(folded, names))]
        self.remove(chosen)
        return chosen

    def take(self, words: str, fits: Callable[[Field], bool]) -> Field | None:
        """Removes the field with the shortest name that has one of these words, and fits."""
        found = [field for field in self.fields if field.named(words) and fits(field)]
        if not found:
            return None
        chosen = min(found, key=lambda field: len(field.words))
        self.remove([chosen])
        return chosen


def guess(
    batch: Batch,
    groups: Sequence[str] = (),
    outcome: str | None = None,
    measures: Sequence[str] = (),
) -> Guesses:
    """A role that the user has named fields for is not guessed."""
    fields = [Field(name, column) for name, column in batch.columns.items()]
    left = _Unassigned([field for field in fields if field.values])
    named_groups, named_measures = left.take_named(groups), left.take_named(measures)
    named_outcomes = left.take_named([outcome] if outcome else [])
    for field in named_measures:
        if field.numbers is None:
            raise InputError(f"--measure {field.name}: it holds text, such as '{field.commonest}'")

    time, problem = _time(left.fields, batch)
    left.remove(time)
    id_ = left.take(r"id|uuid|guid", lambda field: _is_decision_id(field, batch.size))
    version = left.take(r"version", lambda field: len(field.values) <= 200)
    shadow = _shadow(left.fields)
    if shadow:
        left.remove([shadow[0]])
    model = left.take(r"model", _names_models)
    count = left.take(r"n|count|freq|frequency|decisions", _counts_decisions)

    probabilities = {} if groups else _probabilities(left.fields)
    left.remove([field for family in probabilities.values() for field in family.values()])
    received = dict.fromkeys(named_measures, "") | _measures(named_measures or left.fields)
    left.remove(received)
    tallies = None if outcome else _tallies(left.fields)
    left.remove(tallies or ())
    score = left.take(_SCORE, lambda field: field.numbers is not None and len(field.values) > 2)

    attributes = named_groups or _attributes(left.fields)
    left.remove(attributes)
    has_groups = bool(attributes or probabilities)
    outcomes = named_outcomes or _outcomes(left.fields, bool(received) or not has_groups)
    if not has_groups:  # no name tells, so the first other field of a few values must do
        attributes = [field for field in left.fields if field in outcomes[1:]][:1]
    left.remove(attributes + outcomes[:1])
    return Guesses(
        time=time,
        time_problem=problem,
        has_zone=not time or time[0].numbers is not None or _has_zone(time[-1]),
        id=id_,
        version=version,
        score=score,
        count=count,
        model=model,
        shadow=shadow,
        outcomes=outcomes,
        tallies=tallies,
        attributes=attributes,
        probabilities=probabilities,
        measures=received,
        is_outcome_named=bool(outcome),
        features=[] if tallies or count else _features(left.fields),
    )


def likely_favorable(outcome: Field) -> list[str]:
    """The values that are good for the person, or none if the words leave doubt."""
    good = [value for value in outcome.values if re.fullmatch(_GOOD, key_of(value))]
    yes = [value for value in outcome.values if key_of(value) in ("1", "true", "yes", "y")]
    return good or (yes if outcome.named(_GOOD) else [])


def likely_order(outcome: Field) -> list[str]:
    """The values, worst first, if there are three or more and each is a known step."""
    steps = [[v for v in outcome.values if re.fullmatch(step, key_of(v))] for step in _STEPS]
    order = [values[0] for values in steps if values]
    return order if len(order) == len(outcome.values) > 2 and steps[-1] else []


def is_named_outcome(field: Field) -> bool:
    return any(map(field.named, _OUTCOMES))


def is_plainly_outcome(field: Field) -> bool:
    return field.named(_OUTCOMES[0])


def _outcomes(fields: Sequence[Field], only_if_named: bool) -> list[Field]:
    repeating = [f for f in fields if len(f.values) == 2 or f.values[f.commonest] > 1]
    possible = [field for field in repeating if field.is_categorical]
    if any(map(is_named_outcome, possible)):
        return sorted(possible, key=_outcome_rank)
    # Where no name tells, the outcome is usually the last column.
    possible.reverse()
    return [] if only_if_named else sorted(possible, key=_outcome_rank)


def _outcome_rank(field: Field) -> tuple[int, ...]:
    """Lower is likelier. A whole name, such as `target`, beats a part, as in `work_class`."""
    tier = next((n for n, words in enumerate(_OUTCOMES) if field.named(words)), len(_OUTCOMES))
    last_name = field.name.rpartition(".")[2].lower()
    is_whole_name = any(re.fullmatch(words, last_name) for words in _OUTCOMES)
    is_plain = is_whole_name or bool(likely_favorable(field)) or field.named(r"pred\w*")
    is_scale = field.numbers is not None and len(field.values) > 2
    return tier > 0, not is_plain, tier, len(field.words) + is_scale, len(field.values)


def _counts_decisions(field: Field) -> bool:
    return field.is_count and len(field.words) == 1


def _names_models(field: Field) -> bool:
    return len(field.values) <= 20 and field.numbers is None and len(field.words) < 3


def _shadow(fields: Sequence[Field]) -> tuple[Field, str] | None:
    for field in fields:
        marks = ("1", "true", "yes") if field.named("shadow") else ("shadow",)
        for value in field.values if field.is_categorical else ():
            if key_of(value) in marks:
                return field, value
    return None


def _probabilities(fields: Sequence[Field]) -> dict[str, dict[str, Field]]:
    """Fields that differ in one word, as `p_black` and `p_white` do, and add up to one."""
    families: dict[tuple[str, ...], dict[str, Field]] = defaultdict(dict)
    for field in fields:
        if field.numbers is not None and field.numbers.min() >= 0 and field.numbers.max() <= 1:
            for place, word in enumerate(field.words):
                families[*field.words[:place], "*", *field.words[place + 1 :]][word] = field
    found = {}
    for attribute, groups in _GROUPS_OF.items():
        for family in families.values():
            if sum(bool(re.fullmatch(groups, word)) for word in family) < 2:
                continue
            sums = np.sum([to_numbers(field.column) for field in family.values()], axis=0)
            adding_up = np.sum(np.abs(sums - 1) < 0.02)
            if adding_up > np.isfinite(sums).sum() / 2:
                found[_recorded_as(attribute, fields)] = family
    return found


def _recorded_as(attribute: str, fields: Sequence[Field]) -> str:
    """The field in which some records state this attribute, or else its own name."""
    words = "gender|sex" if attribute == "gender" else r"race|ethnic\w*"
    recorded = (field.name for field in fields if field.named(words) and field.numbers is None)
    return next(recorded, attribute)


def _measures(fields: Sequence[Field]) -> dict[Field, str]:
    measures = {}
    for field in fields:
        is_scale = field.numbers is not None and len(field.values) > 2
        if not is_scale or field.named(f"{_INPUT}|id|requested|purchase|property"):
            continue
        for better, pattern in _MEASURES.items():
            if re.search(pattern, " ".join(field.words)):
                measures[field] = better
    return measures


def _features(fields: Sequence[Field]) -> list[Field]:
    usable = [
        field
        for field in fields
        if (field.is_categorical or (field.numbers is not None and len(field.values) > 1))
        and not field.named(f"{_NO_INPUT}|{_OUTCOMES[0]}|{_NOT_THE_TIME}")
    ]
    return ([field for field in usable if field.named(_INPUT)] or usable)[:_MOST_FEATURES]


def _tallies(fields: Sequence[Field]) -> tuple[Field, Field] | None:
    counts = [field for field in fields if field.is_count and set(field.values) - {"0", "1"}]
    good, bad = ([field for field in counts if field.named(words)] for words in (_GOOD, _BAD))
    return (good[0], bad[0]) if good and bad else None


def _is_decision_id(field: Field, rows: int) -> bool:
    """A person's id is none: it would join one decision with another's outcome."""
    return len(field.values) >= 0.98 * rows and not field.named(_SOMEONE)


def _attributes(fields: Sequence[Field]) -> list[Field]:
    """The fields that hold groups. An age in years is one, unless there are bands of age too."""
    usable = [f for f in fields if f.is_age or (f.named(_GROUP) and f.is_categorical)]
    has_bands = any(field.named("age") and not field.is_age for field in usable)
    return [field for field in usable if not (has_bands and field.is_age)]


def _has_zone(field: Field) -> bool:
    stated = getattr(field.column.type, "tz", None)
    return bool(stated or re.search(r"(Z|UTC|:\d\d(\.\d+)? ?[+-]\d\d:?(\d\d)?)$", field.commonest))


def _time(fields: Sequence[Field], batch: Batch) -> tuple[list[Field], str | None]:
    """The fields that hold the time, and the error if they need a format."""
    clock = next((field for field in fields if _CLOCK.fullmatch(field.commonest)), None)
    candidates = [f for f in fields if f is not clock and not f.named(_NOT_THE_TIME)]
    # A time of day says more than the date that a partition is named by.
    for field in sorted(candidates, key=lambda f: (not f.named(_TIME), f.named("dt|day"))):
        if field.numbers is not None and not field.named(_TIME):
            continue
        joined = [field, clock] if clock and ":" not in field.commonest else [field]
        rescan = batch.rescan and partial(batch.rescan, field.name)
        try:
            times = TimeReader().read([part.column[:_TIMES_TRIED] for part in joined], rescan)
        except InputError as error:
            return joined, str(error)
        if np.isfinite(times).mean() >= 0.8:
            return joined, None
    return [], None
