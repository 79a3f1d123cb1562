"""An attribute is stored under a name that changes with its definition."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa

from monitor.config.model import Model
from monitor.counting.counts import PACKED, Packed, text_of
from monitor.counting.ledger import attribute_meaning


@lru_cache(maxsize=4096)
def stored_names(model: Model) -> dict[str, str]:
    return {grouping.name: attribute_meaning(grouping) for grouping in model.groupings}


@lru_cache(maxsize=4096)
def shown_names(model: Model) -> dict[str, str]:
    return {stored: name for name, stored in stored_names(model).items()}


def renamed(counts: Packed, names: Mapping[str, str]) -> Packed:
    """Without the attributes that `names` lacks. Counts of no attribute stay."""
    attribute = counts.column("attribute")
    old = attribute.dictionary.to_pylist()
    new = text_of(tuple(names.get(own, own) for own in old))
    column = pa.DictionaryArray.from_arrays(attribute.indices, new, safe=False)
    counts = counts.set_column(1, PACKED.field(1), column)
    known = [not own or own in names for own in old]
    return counts if all(known) else counts.filter(np.array(known)[attribute.indices.to_numpy()])
