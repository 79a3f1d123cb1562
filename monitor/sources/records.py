"""What all decoders share: records as Python objects, and why one could not be read."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

MAX_RECORD_BYTES = 4 << 20

Record = dict[str, Any]
"""One decision, or half of one, by the names of its fields."""

Headers = Sequence[tuple[str, bytes | None]] | None
"""One message's headers, as both Kafka clients give them."""
AllHeaders = Sequence[Headers] | None
"""Those of each message, if its decoder needs them."""


class UnreadableError(Exception):
    """A message cannot be read. The argument is the reason under which it is rejected."""


def read_each(
    read: Callable[[Any], Any], messages: Iterable[Any], blank: Any = None
) -> tuple[list[Any], dict[int, str]]:
    """What `read` makes of each message, or `blank` and the reason where it cannot."""
    records: list[Any] = []
    unreadable = {}
    for message in messages:
        try:
            records.append(read(message))
        except Exception as error:  # parsers of binary formats raise all kinds on bad bytes
            reason = str(error) if isinstance(error, UnreadableError) else "malformed"
            unreadable[len(records)] = reason
            records.append(blank)
    return records, unreadable
