"""What an audit reads: files or a data frame, and which of their other columns are features."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from monitor.auditing.sample import Choices, Gathered
from monitor.auditing.sampling.gathering import gather
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.config.reading import FileOptions
from monitor.counting.counter import Counter
from monitor.counting.inputs import OnProgress, read_inputs
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, total_bytes
from monitor.sources.frames import frame_names, read_frame
from monitor.sources.names import folded

_SMALL_BYTES, _SMALL_ROWS, _MOST_FEATURES = 10 << 20, 100_000, 40
_NAME_THEM = "name those to compare with --features"


@dataclass(frozen=True)
class Files:
    locations: Sequence[Location]
    options: FileOptions
    joins: Sequence[tuple[Kind, Location]] = ()
    progress: OnProgress | None = None

    @property
    def name(self) -> str:
        names = [location.name for location in self.locations]
        return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"

    def read(self, counter: Counter, besides: Collection[str]) -> Iterable[Batch]:
        return read_inputs(
            counter, self.locations, self.joins, self.options, self.progress, besides
        )

    def columns(self) -> list[str]:
        return column_names(self.locations[0], self.options)

    def is_small(self) -> bool:
        size = total_bytes(self.locations)
        return size is not None and size <= _SMALL_BYTES


@dataclass(frozen=True)
class Frame:
    frame: Any = field(repr=False)
    name = "a data frame"

    def read(self, counter: Counter, besides: Collection[str]) -> Iterable[Batch]:
        optional = counter.optional_fields_of(Kind.DECISIONS)
        return read_frame(self.frame, (counter.fields - optional).union(besides), optional=optional)

    def columns(self) -> list[str]:
        return frame_names(self.frame)[0]

    def is_small(self) -> bool:
        return frame_names(self.frame)[1] <= _SMALL_ROWS


def sample_of(
    source: Files | Frame, models: Sequence[Model], period: Period, choices: Choices
) -> Gathered:
    """Without chosen features, they are the settings', or every other column of a small input."""

    def with_features(features: Sequence[str]) -> Gathered:
        return gather(source.read, source.name, models, period, replace(choices, features=features))

    if choices.features is not None:
        return with_features(choices.features)
    listed = list(dict.fromkeys(feature for model in models for feature in model.features))
    if listed and len(models) == 1:
        return with_features(listed)
    note = f"The other columns of so large an input are not read: {_NAME_THEM}."
    try:
        if source.is_small():
            unused = _unused(source.columns(), models)
            gathered = with_features(unused[:_MOST_FEATURES])
            if len(unused) <= _MOST_FEATURES:
                return gathered
            note = f"Only the first {_MOST_FEATURES} other columns are read: {_NAME_THEM}."
            return _noted(gathered, note)
    except InputError as error:  # a column that nobody asked for must not stop the audit
        note = f"The other columns could not be read ({error}): {_NAME_THEM}."
    return _noted(with_features(()), note)


def _noted(gathered: Gathered, note: str) -> Gathered:
    samples = [replace(sample, notes=[*sample.notes, note]) for sample in gathered.samples]
    return gathered._replace(samples=samples)


def _unused(columns: list[str], models: Sequence[Model]) -> list[str]:
    used = {folded(name) for model in models for name in model.named_fields - set(model.features)}
    used |= {folded(name) for model in models for names in model.aliases.values() for name in names}
    return [column for column in dict.fromkeys(columns) if folded(column) not in used]
