"""Strict JSON: null for what is undefined, and times in RFC 3339."""

from datetime import UTC, datetime
from typing import Any

import msgspec


def dumps(value: object) -> str:
    """Takes dataclasses and numpy's numbers too. NaN and infinity become null."""
    return msgspec.json.format(msgspec.json.encode(value, enc_hook=_from_numpy)).decode()


def rfc3339(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _from_numpy(value: Any) -> object:
    return value.tolist()
