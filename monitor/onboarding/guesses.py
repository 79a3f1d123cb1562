"""What each field of a sample holds, and which role it is likely to have."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from monitor.counting.times import TimeReader
from monitor.counting.values import MISSING, as_text, categorize, key_of, to_numbers
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.tables import folded
from monitor.stats.arrays import Floats

_FEW = 30
_MANY = 1000
"""Among so many values, as of ids and times, merging spellings is slow and tells nothing."""

_TIME = r"ts|time|timestamp|date|datetime|at|when|day|hour|created|decided|epoch|datum|dt"
_NOT_THE_TIME = r"birth|dob|born|expiry|expires|due|wait\w*"
_CLOCK = re.compile(r"\d\d?:\d\d(:[\d.]+)?( ?[AP]M)?", re.IGNORECASE)
_ZONE = re.compile(r"(Z|UTC|:\d\d(\.\d+)? ?[+-]\d\d:?(\d\d)?)$")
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


@dataclass(frozen=True, eq=False)
class Field:
    """One column of a sample."""

    name: str
    column: pa.Array

    @cached_property
    def words(self) -> list[str]:
        """The words in its name: `applicant.ageBand` has applicant, age and band."""
        return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name).lower())

    @cached_property
    def values(self) -> dict[str, int]:
        """How often each value stands, the commonest first, without those that are missing."""
        counted = self.column.value_counts()
        if len(counted) <= _MANY:
            codes, labels = categorize(self.column)
            counts = np.bincount(codes, minlength=len(labels)).tolist()
            keys = list(map(key_of, labels))
        else:
            texts = pc.utf8_trim_whitespace(as_text(counted.field("values")).fill_null(""))
            labels, counts = texts.to_pylist(), counted.field("counts").to_pylist()
            keys = pc.utf8_lower(texts).to_pylist()
        present: Counter[str] = Counter()
        for label, key, count in zip(labels, keys, counts, strict=True):
            if count and key not in MISSING:
                present[label] += count
        return dict(present.most_common())

    @cached_property
    def numbers(self) -> Floats | None:
        """Its numbers, or None unless nearly all of its values are numbers."""
        numbers = to_numbers(self.column, units=True)
        numbers = numbers[np.isfinite(numbers)]
        others = sum(self.values.values()) - len(numbers)
        has_row_of_units = others == 1 and len(numbers) > 2
        return numbers if others < 0.05 * len(numbers) or has_row_of_units else None

    @property
    def commonest(self) -> str:
        return next(iter(self.values))

    @property
    def is_age(self) -> bool:
        """Whether it is an age in years, and not in bands."""
        return self.named("age") and self.numbers is not None

    @property
    def is_categorical(self) -> bool:
        return 2 <= len(self.values) <= _FEW

    @property
    def is_scale(self) -> bool:
        return self.numbers is not None and len(self.values) > 2

    @property
    def is_count(self) -> bool:
        numbers = self.numbers
        return numbers is not None and bool(((numbers >= 0) & (numbers % 1 == 0)).all())

    def named(self, pattern: str) -> bool:
        """Whether any word of its name is one of these."""
        return any(re.fullmatch(pattern, word) for word in self.words)


class Guesses:
    """Gives a sample's fields their roles, the surest first. What the user names is not guessed."""

    def __init__(
        self, batch: Batch, groups: Sequence[str], outcome: str | None, measures: Sequence[str]
    ) -> None:
        fields = (Field(name, column) for name, column in batch.columns.items())
        self._left = [field for field in fields if field.values]
        """Those that have no role yet."""
        named_groups, named_measures = self._take_named(groups), self._take_named(measures)
        named_outcomes = self._take_named([outcome] if outcome else [])
        self.is_outcome_named = bool(outcome)
        for field in named_measures:
            if field.numbers is None:
                example = field.commonest
                raise InputError(f"--measure {field.name}: it holds text, such as '{example}'")

        self.time, self.time_problem = _time(self._left, batch)
        self._remove(self.time)
        self.id = self._take(r"id|uuid|guid", lambda field: _is_decision_id(field, batch.size))
        self.version = self._take(r"version", lambda field: len(field.values) <= 200)
        self.shadow = _shadow(self._left)
        self._remove(self.shadow[:1] if self.shadow else ())
        self.model = self._take(r"model", _names_models)
        self.count = self._take(r"n|count|freq|frequency|decisions", _counts_decisions)

        self.probabilities = {} if groups else _probabilities(self._left)
        self._remove([field for each in self.probabilities.values() for field in each.values()])
        self.measures = dict.fromkeys(named_measures, "") | _measures(named_measures or self._left)
        """By field, whether `lower` or `higher` is better for the person. Empty if unknown."""
        self._remove(self.measures)
        self.tallies = None if outcome else _tallies(self._left)
        self._remove(self.tallies or ())
        self.score = self._take(_SCORE, lambda field: field.is_scale)

        self.attributes = named_groups or _attributes(self._left)
        self._remove(self.attributes)
        has_groups = bool(self.attributes or self.probabilities)
        only_if_named = bool(self.measures) or not has_groups
        self.outcomes = named_outcomes or _outcomes(self._left, only_if_named)
        """The likeliest first."""
        if not has_groups:  # no name tells, so the first other field of a few values must do
            self.attributes = [field for field in self._left if field in self.outcomes[1:]][:1]
        self._remove(self.attributes + self.outcomes[:1])
        self.features = [] if self.tallies or self.count else _features(self._left)

    @property
    def has_zone(self) -> bool:
        if not self.time or self.time[0].numbers is not None:
            return True
        clock = self.time[-1]
        return bool(getattr(clock.column.type, "tz", None) or _ZONE.search(clock.commonest))

    def _remove(self, assigned: Collection[Field]) -> None:
        self._left = [field for field in self._left if field not in assigned]

    def _take_named(self, names: Sequence[str]) -> list[Field]:
        by_name = {folded(field.name): field for field in self._left}
        for name in names:
            if folded(name) not in by_name:
                listed = ", ".join(repr(field.name) for field in self._left)
                raise InputError(f"the sample has no further field '{name}' with values: {listed}")
        chosen = [by_name[key] for key in dict.fromkeys(map(folded, names))]
        self._remove(chosen)
        return chosen

    def _take(self, words: str, fits: Callable[[Field], bool]) -> Field | None:
        """The field with the shortest name that has one of these words, and fits."""
        found = [field for field in self._left if field.named(words) and fits(field)]
        chosen = min(found, key=lambda field: len(field.words), default=None)
        self._remove([chosen] if chosen else ())
        return chosen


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
    return tier > 0, not is_plain, tier, len(field.words) + field.is_scale, len(field.values)


def _counts_decisions(field: Field) -> bool:
    return field.is_count and len(field.words) == 1


def _names_models(field: Field) -> bool:
    return len(field.values) <= 20 and field.numbers is None and len(field.words) < 3


def _shadow(fields: Sequence[Field]) -> tuple[Field, str] | None:
    """The field and value that mark a record as scored but not acted on."""
    for field in fields:
        marks = ("1", "true", "yes") if field.named("shadow") else ("shadow",)
        for value in field.values if field.is_categorical else ():
            if key_of(value) in marks:
                return field, value
    return None


def _probabilities(fields: Sequence[Field]) -> dict[str, dict[str, Field]]:
    """By attribute and group, fields named alike that add up to one, as `p_black` and `p_white`."""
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
        if not field.is_scale or field.named(f"{_INPUT}|id|requested|purchase|property"):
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
    """In a table of totals, the columns of favourable and unfavourable decisions."""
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


def _time(fields: Sequence[Field], batch: Batch) -> tuple[list[Field], str | None]:
    """The field of the time, or a date and a clock; and the error if they need a format."""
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
