"""Which kinds of record have come for an id, as bits, and what became of each kind."""

from collections.abc import Mapping
from typing import NamedTuple

from monitor.config.joins import Kind
from monitor.config.model import Model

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
        unmatched = [
            sum(figures.get(f"{event} {p}", 0) for p in range(16) if p & (DECISION | bit) == side)
            for event in ("waiting", "expired")
            for side in (DECISION, bit)
        ]
        return cls(model, kind, figures.get(f"matched {bit}", 0), *unmatched)


def statuses(model: Model, figures: Mapping[str, int]) -> list[JoinStatus]:
    return [JoinStatus.of(model.name, kind, BIT[kind], figures) for kind in model.joins.by_kind]
