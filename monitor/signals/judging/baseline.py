"""What history taught, for one gauge of one model."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import msgspec
import numpy as np

from monitor.signals.series.keys import Key, Keys
from monitor.signals.series.memo import Memo
from monitor.stats.arrays import Floats

Arrays = dict[str, Floats]


class Learned(NamedTuple):
    """The period that one series was learned from."""

    attribute: str
    group: str
    meaning: str
    """Changes with any setting that makes these counts unlike the present ones."""
    start: float
    end: float
    decisions: float
    frozen: bool


class Header(NamedTuple):
    gauge: str
    version: int
    unit: int
    """The length of the buckets that it was learned from."""
    due: float | None
    """When it is next learned again."""
    series: list[Learned]


@dataclass(frozen=True, eq=False)
class Baseline:
    header: Header
    fitted: Arrays
    """The last axis of each is the series."""
    shared: Arrays
    """What all series have in common."""
    memo: Memo = field(default_factory=Memo, init=False)
    """For what follows from it alone."""

    @cached_property
    def keys(self) -> Keys:
        return tuple(Key(own.attribute, own.group) for own in self.header.series)

    @cached_property
    def end(self) -> float:
        return max((own.end for own in self.header.series), default=0)

    def only(self, keys: Collection[Key]) -> "Baseline":
        kept = [place for place, key in enumerate(self.keys) if key in keys]
        header = self.header._replace(series=[self.header.series[place] for place in kept])
        fitted = {name: own[..., kept] for name, own in self.fitted.items()}
        return replace(self, header=header, fitted=fitted)

    def beside(self, other: "Baseline") -> "Baseline":
        header = self.header._replace(series=self.header.series + other.header.series)
        fitted = {n: np.concatenate([own, other.fitted[n]], -1) for n, own in self.fitted.items()}
        return replace(self, header=header, fitted=fitted)

    def encode(self) -> tuple[str, bytes]:
        """The header as JSON; the arrays as MessagePack, each a shape and little-endian doubles."""
        packed = [
            {name: (own.shape, own.astype("<f8").tobytes()) for name, own in arrays.items()}
            for arrays in (self.fitted, self.shared)
        ]
        return msgspec.json.encode(self.header).decode(), msgspec.msgpack.encode(packed)

    @classmethod
    def decode(cls, header: str, payload: bytes) -> "Baseline":
        fitted, shared = (
            {name: np.frombuffer(data, "<f8").reshape(shape) for name, (shape, data) in own.items()}
            for own in msgspec.msgpack.decode(payload)
        )
        return cls(decode_header(header), fitted, shared)


def decode_header(text: str) -> Header:
    return msgspec.json.decode(text, type=Header)


class Acceptance(NamedTuple):
    """A person's word that a period is the new normal."""

    start: float
    end: float | None
    """Without one, the baseline grows from `start` until it is frozen."""
    time: float
    reason: str
