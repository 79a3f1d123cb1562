"""What every source yields."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from monitor.config.joins import Kind
from monitor.stats.arrays import Floats


class Halves(NamedTuple):
    key: pa.Array
    """The same text in both halves of a record."""
    is_response: NDArray[np.bool_]


@dataclass(frozen=True)
class Batch:
    """Records as columns, under the field names that the settings use."""

    size: int
    columns: Mapping[str, pa.Array]
    """Each `size` long, of any scalar type, dictionary-encoded or not. An absent one is null."""
    unreadable: Mapping[int, str] = field(default_factory=dict)
    """The reason, by row, for each record that could not be decoded. Its cells are null."""
    arrived: Floats | None = None
    """When each record reached the source, in epoch seconds. Files have no such time."""
    origin: NDArray[np.intp] | None = None
    """The message that each row came from, where a message is not always one row."""
    rescan: Callable[[str], Iterable[pa.Array]] | None = None
    """Yields one column of the whole input again, to settle what this part leaves ambiguous."""
    kind: Kind = Kind.DECISIONS
    """What the records are."""
    halves: Halves | None = None
    """Set where each row is half of a record: a request, or its response."""
    topic: str | None = None
    """A joined record from a topic is only for the models that list that topic."""
