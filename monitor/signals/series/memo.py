"""Keeps what is costly to work out."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[object, Any]] = {}

    def get(self, name: Hashable, work: Callable[[], T], given: object = None) -> T:
        """Does the work again only if `given` differs from what it was the last time."""
        kept = self._kept.get(name)
        if kept is None or kept[0] != given:
            kept = self._kept[name] = given, work()
        found: T = kept[1]
        return found
