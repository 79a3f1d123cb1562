"""What an audit reads: files or a data frame, behind the same four members."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from monitor.config.joins import Kind
from monitor.config.reading import FileOptions
from monitor.counting.counter import Counter
from monitor.counting.inputs import OnProgress, read_inputs
from monitor.sources.batch import Batch
from monitor.sources.files import Location, column_names, total_bytes
from monitor.sources.frames import frame_names, read_frame

_SMALL_BYTES, _SMALL_ROWS = 10 << 20, 100_000
"""All columns of so small an input are read, whether or not they were asked for."""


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
        """The records, with the fields that the counter takes and these `besides`."""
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
