"""What the settings would do: to the stored history, and with a sample of records.

The fields of these results are the keys in the JSON of `fairmon check`.
"""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from monitor.config.settings import Settings
from monitor.counting.breakdown import Breakdown
from monitor.counting.checks import Screened
from monitor.counting.counter import Counter, Rows
from monitor.counting.counts import UNKNOWN, Facet
from monitor.counting.decisions import Decisions
from monitor.counting.totals import Totals
from monitor.counting.values import categorize, key_of, missing_keys
from monitor.errors import StoreUnavailableError
from monitor.sources.batch import Batch
from monitor.stats.rates import Rate

_FIRST_RECORDS = 5
_REJECTED_RECORDS = 3


@dataclass(frozen=True)
class Preview:
    """What the settings would do to the store."""

    models: list[str]
    starts_afresh: dict[str, list[str]] = field(default_factory=dict)
    """By model, what these settings would do to its history."""
    to_correct: dict[str, str] = field(default_factory=dict)
    """By model, the part of its history that is kept, but was counted otherwise."""
    store_problem: str | None = None


@dataclass(frozen=True)
class SampleRecord:
    record: int
    """Its number, from 1."""
    time: float | None
    favorable: bool | None
    groups: dict[str, str]


@dataclass
class ModelTrial:
    model: str
    period: tuple[float, float] | None = None
    first: list[SampleRecord] = field(default_factory=list)
    groups: dict[str, dict[str, Rate]] = field(default_factory=dict)
    values: dict[str, list[str]] = field(default_factory=dict)
    """The outcome's values, by what each was taken for."""
    means: dict[str, float | None] = field(default_factory=dict)
    """By measure."""
    no_numbers: dict[str, str] = field(default_factory=dict)
    """By field that needs numbers, a value that is none."""


@dataclass(frozen=True)
class SampleTrial:
    rows: Rows
    rejected_records: dict[str, list[int]]
    """The numbers of the first few, by reason."""
    rejected_values: dict[str, str]
    models: list[ModelTrial]


def preview(settings: Settings) -> Preview:
    """Looks at the store without changing it, even if it has an older format."""
    names = [model.name for model in settings.models]
    if settings.sqlite_path and not settings.sqlite_path.is_file():
        return Preview(names)
    from monitor.store import history  # slow to import, and a first check has no store yet
    from monitor.store.store import Store

    try:
        with closing(Store(settings.store, migrate=False)) as store, store.reading() as connection:
            afresh = history.consequences(connection, settings.models)
            return Preview(names, afresh, history.to_correct(connection, settings.models))
    except StoreUnavailableError as error:
        return Preview(names, store_problem=str(error))


def try_out(counter: Counter, batches: Iterable[Batch]) -> SampleTrial:
    """Counts the sample as the settings would, and stores nothing."""
    totals, before = Totals(counter, None), 0
    trials = {model.name: ModelTrial(model.name) for model in counter.models}
    records: dict[str, list[int]] = {}
    values: dict[str, str] = {}
    for batch in batches:
        intake = counter.read(batch)
        totals.add(intake)
        for row, reason in sorted(intake.rejected.items()):
            if len(records.setdefault(reason, [])) < _REJECTED_RECORDS:
                records[reason].append(before + row + 1)
        values = intake.examples | values
        for screened in intake.models:
            trial, decisions = trials[screened.model.name], screened.decisions
            wanted = min(len(decisions.rows), _FIRST_RECORDS - len(trial.first))
            trial.first += [_record(decisions, place, before) for place in range(wanted)]
            trial.no_numbers = _no_numbers(screened) | trial.no_numbers
        before += batch.size
    counter.check_outcomes()
    tally = totals.tally()
    for model in counter.models:
        trial, counts = trials[model.name], tally.counts.get((model.name, Facet.TOTAL))
        if counts is None:
            continue
        trial.period = tally.spans[model.name] if model.fields.time else None
        trial.groups = {g.name: Breakdown.of(counts, g.name).totals for g in model.groupings}
        trial.values = {kind: seen for kind, seen in counter.outcome_values(model).items() if seen}
        for measure in model.measures:
            measured = tally.counts[model.name, Facet.measure(measure.field)]
            table = Breakdown.of(measured, model.attributes[0].field)
            n = table.n[:, np.array(table.levels) != UNKNOWN].sum()
            trial.means[measure.field] = float(table.sum.sum() / n) if n else None
    return SampleTrial(tally.rows, records, values, list(trials.values()))


def _no_numbers(screened: Screened) -> dict[str, str]:
    model, columns = screened.model, screened.columns
    found: dict[str, str] = {}
    binned = [attribute.field for attribute in model.attributes if attribute.bins]
    missing = missing_keys(model.missing)
    measured = [measure.field for measure in model.measures]
    for name in filter(None, [*binned, *measured, model.fields.score]):
        rows = screened.accepted[np.isnan(columns.numbers(name)[screened.accepted])]
        labels = categorize(columns.raw(name).take(rows)).labels
        examples = [label for label in labels if key_of(label) not in missing]
        if examples:
            found[name] = examples[0]
    return found


def _record(decisions: Decisions, place: int, before: int) -> SampleRecord:
    model = decisions.model
    groups = {
        name: labels[codes[place]]
        for name, (codes, labels) in decisions.groups.items()
        if codes[place] >= 0
    }
    time = float(decisions.time[place]) if model.fields.time else None
    favorable = bool(decisions.favorable[place]) if model.outcome else None
    return SampleRecord(before + int(decisions.rows[place]) + 1, time, favorable, groups)
