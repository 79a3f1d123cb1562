"""Which kinds of record have come for an id, as bits, and what became of each kind."""

from collections.abc import Mapping
from typing import NamedTuple

from monitor.config.joins import Kind

BIT = {kind: 1 << index for index, kind in enumerate(Kind)}
DECISION = BIT[Kind.DECISIONS]


class JoinStatus(NamedTuple):
    """What became of one model's records of one kind."""

    model: str
    kind: str
    matched: int
    decisions_waiting: int
    """Decisions that have no such record yet."""
    records_waiting: int
    """Such records that have no decision yet."""
    decisions_expired: int
    records_expired: int

    @classmethod
    def of(cls, model: str, kind: str, bit: int, figures: Mapping[str, int]) -> "JoinStatus":
        """`figures` are those of `Waiting`, and `bit` is the kind's."""

        def total(event: str, side: int) -> int:
            """Counts the ids that have this side of the join and lack the other."""
            lonely = (parts for parts in range(2 ** len(Kind)) if parts & (DECISION | bit) == side)
            return sum(figures.get(f"{event} {parts}", 0) for parts in lonely)

        return cls(
            model=model,
            kind=kind,
            matched=figures.get(f"matched {bit}", 0),
            decisions_waiting=total("waiting", DECISION),
            records_waiting=total("waiting", bit),
            decisions_expired=total("expired", DECISION),
            records_expired=total("expired", bit),
        )
