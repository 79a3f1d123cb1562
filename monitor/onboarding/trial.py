"""How the settings read a sample: the counts, the first records, and why any are rejected."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from monitor.config.model import Model
from monitor.counting.breakdown import Breakdown
from monitor.counting.counter import Counter, Intake, Rows
from monitor.counting.counts import Facet
from monitor.counting.decisions import Decisions
from monitor.counting.summing.totals import Totals
from monitor.sources.batch import Batch
from monitor.stats.rates import Rate

_RECORDS, _EXAMPLES = 5, 3


@dataclass(frozen=True)
class Record:
    record: int
    time: float | None
    favorable: bool
    groups: dict[str, str]


@dataclass
class ModelTrial:
    model: str
    first: list[Record] = field(default_factory=list)
    span: tuple[float, float] | None = None
    groups: dict[str, dict[str, Rate]] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    rows: Rows
    rejected_records: dict[str, list[int]]
    """The numbers of the first few, by reason."""
    models: list[ModelTrial]


def try_out(counter: Counter, batches: Iterable[Batch]) -> Trial:
    totals, before = Totals(counter, None), 0
    trials = {model.name: ModelTrial(model.name) for model in counter.models}
    examples: dict[str, list[int]] = {}
    for batch in batches:
        totals.add(intake := counter.read(batch))
        _note_rejected(intake, before, examples)
        for decisions in intake.decisions:
            first = trials[decisions.model.name].first
            first += [
                _record(decisions, own, before)
                for own in range(min(len(decisions.rows), _RECORDS - len(first)))
            ]
        before += batch.size
    counter.check_outcomes()
    tally = totals.tally()
    for model in counter.models:
        if (counts := tally.counts.get((model.name, Facet.TOTAL))) is not None:
            own = trials[model.name]
            own.span = tally.spans[model.name] if model.fields.time else None
            own.groups = {
                each.name: Breakdown.of(counts, each.name).totals for each in model.groupings
            }
    return Trial(tally.rows, examples, list(trials.values()))


def _note_rejected(intake: Intake, before: int, examples: dict[str, list[int]]) -> None:
    for row, reason in sorted(intake.rejected.items()):
        if len(own := examples.setdefault(reason, [])) < _EXAMPLES:
            own.append(before + row + 1)


def _record(decisions: Decisions, place: int, before: int) -> Record:
    model: Model = decisions.model
    groups = {
        name: own.labels[own.codes[place]]
        for name, own in decisions.groups.items()
        if own.codes[place] >= 0
    }
    time = float(decisions.time[place]) if model.fields.time else None
    return Record(
        before + int(decisions.rows[place]) + 1, time, bool(decisions.favorable[place]), groups
    )
