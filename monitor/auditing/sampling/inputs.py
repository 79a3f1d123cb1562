"""What an audit reads: files or a data frame, and which of their other columns are features."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from monitor.auditing.sample import Gathered
from monitor.auditing.sampling.gathering import gather
from monitor.config.joins import Kind
from monitor.config.model import Model
from monitor.config.periods import Period
from monitor.config.reading import FileOptions
from monitor.counting.counter import Counter
from monitor.counting.inputs import Progress, read_inputs
from monitor.errors import InputError
from monitor.sources.batch import Batch
from monitor.sources.files import column_names, expand
from monitor.sources.frames import frame_names, read_frame
from monitor.sources.names import folded

_SMALL_BYTES, _SMALL_ROWS, _MOST_FEATURES = 10 << 20, 100_000, 40
_NAME_THEM = "name those to compare with --features"


@dataclass(frozen=True)
class Files:
    paths: Sequence[Path]
    options: FileOptions
    joins: Sequence[tuple[Kind, Path]] = ()
    progress: Progress | None = None

    @property
    def name(self) -> str:
        names = ["standard input" if str(path) == "-" else path.name for path in self.paths]
        return ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"

    def read(self, counter: Counter, besides: Collection[str]) -> Iterable[Batch]:
        return read_inputs(counter, self.paths, self.joins, self.options, self.progress, besides)

    def columns_if_small(self) -> list[str] | None:
        paths = expand(self.paths)
        small = sum(path.stat().st_size for path in paths if path.is_file()) <= _SMALL_BYTES
        return column_names(paths[0], self.options) if small else None


@dataclass(frozen=True)
class Frame:
    frame: Any = field(repr=False)
    name = "a data frame"

    def read(self, counter: Counter, besides: Collection[str]) -> Iterable[Batch]:
        optional = counter.optional_fields_of(Kind.DECISIONS)
        return read_frame(self.frame, (counter.fields - optional).union(besides), optional=optional)

    def columns_if_small(self) -> list[str] | None:
        names, rows = frame_names(self.frame)
        return names if rows <= _SMALL_ROWS else None


def sample_of(
    source: Files | Frame, models: Sequence[Model], period: Period, features: Sequence[str] | None
) -> Gathered:
    """Without `features`, every other column of a small input is one."""
    if features is not None:
        return gather(source.read, source.name, models, period, features)
    note = f"The other columns of so large an input are not read: {_NAME_THEM}."
    try:
        if (columns := source.columns_if_small()) is not None:
            return gather(source.read, source.name, models, period, _unused(columns, models))
    except InputError as error:  # a column that nobody asked for must not stop the audit
        note = f"The other columns could not be read ({error}): {_NAME_THEM}."
    rows, samples = gather(source.read, source.name, models, period, ())
    return Gathered(rows, [replace(sample, notes=[note]) for sample in samples])


def _unused(columns: list[str], models: Sequence[Model]) -> list[str]:
    used = set(map(folded, Counter(models).fields))
    return [own for own in dict.fromkeys(columns) if folded(own) not in used][:_MOST_FEATURES]
