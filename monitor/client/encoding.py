"""Decisions, in whatever types a model server holds them, as lines of JSON."""

import dataclasses
from collections.abc import Mapping
from enum import Enum
from typing import Any

import msgspec

_SCALARS = frozenset({str, int, float, bool, type(None)})


def lines_of(decision: Any, fields: dict[str, Any], now: float) -> list[bytes | None]:
    """One line, or for a data frame one a row, each with `fields` added. It never raises.

    None stands for a decision that cannot be encoded.
    """
    try:
        shared = _record(fields)
        rows = [{}] if decision is None else _rows(decision)
    except Exception:
        return [None]
    return [_line(row, shared, now) for row in rows]


def _line(row: Any, shared: dict[str, Any], now: float) -> bytes | None:
    try:
        return _encode({"logged_at": now, **_record(row), **shared})
    except Exception:
        return None


def _rows(decision: Any) -> list[Any]:
    if getattr(decision, "ndim", 1) == 2:
        # By column, since a row would give all its values one type.
        names = list(decision.columns)
        arrays = (decision[name].to_numpy() for name in names)
        columns = [array if array.dtype == object else _plain(array) for array in arrays]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]
    if hasattr(decision, "to_numpy"):
        return [dict(zip(decision.index, decision.to_numpy(), strict=True))]
    return [decision]


def _record(fields: Any) -> dict[str, Any]:
    """An Enum that is not text also gives its name, for settings that say `favorable: [NAME]`."""
    if type(fields) is not dict:
        fields = _as_mapping(fields)
    record = {}
    for key, value in fields.items():
        if type(value) in _SCALARS:
            record[str(key)] = value
            continue
        record[str(key)] = _plain(value)
        name = _enum_name(value)
        if name:
            record[f"{key}:name"] = name
    return record


def _as_mapping(fields: Any) -> Any:
    if hasattr(fields, "_asdict"):
        return fields._asdict()
    if dataclasses.is_dataclass(fields):
        return {field.name: getattr(fields, field.name) for field in dataclasses.fields(fields)}
    return fields


def _enum_name(value: Any) -> str | None:
    """Model servers wrap a prediction in a list of one, so that is looked into."""
    if isinstance(value, Enum):
        return None if isinstance(value.value, str | bytes) else value.name
    single = isinstance(value, list | tuple) or getattr(value, "shape", None) == (1,)
    return _enum_name(next(iter(value))) if single and len(value) == 1 else None


def _plain(value: Any) -> Any:
    """The value as JSON can hold it. msgspec alone would write bytes as base64."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, Enum):
        return _plain(value.value)
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    if isinstance(value, Mapping) or dataclasses.is_dataclass(value):
        return _record(value)
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    dtype = str(getattr(value, "dtype", ""))
    if dtype.startswith("datetime64"):  # or it would become a number, which is always in UTC
        return value.astype(str).tolist()
    if dtype in ("float16", "float32"):  # widened directly, 0.7 would be 0.699999988
        return value.astype(str).astype(float).tolist()
    return _plain(value.tolist()) if hasattr(value, "tolist") else value


def _unknown(value: Any) -> Any:
    """What msgspec has no form for is null: it must not cost the decision."""
    if hasattr(value, "isoformat"):
        return value.isoformat()
    return next((kind(value) for kind in (str, int, float) if isinstance(value, kind)), None)


_encode = msgspec.json.Encoder(enc_hook=_unknown).encode
