"""A result before it is rendered: a report's document, or strict JSON."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
from markupsafe import Markup


class Document(NamedTuple):
    template: str
    """It holds the report's prose, as HTML that starts with its title."""
    context: Mapping[str, object]


@dataclass(frozen=True)
class Badge:
    text: str
    tone: str = ""

    def __html__(self) -> str:
        return Markup('<span class="badge {}">{}</span>').format(self.tone, self.text)


@cache
def software() -> str:
    return f"fairmon {version('fairmon')}"


def dumps(value: object) -> str:
    """Takes dataclasses and numpy's numbers too. NaN and infinity become null."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=_from_numpy)).decode()


def rfc3339(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _from_numpy(value: Any) -> object:
    return value.tolist()
