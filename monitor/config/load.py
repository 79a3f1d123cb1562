"""Reads a settings file, and words each mistake as its key and its fix."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.base import Section
from monitor.config.settings import Settings
from monitor.errors import InputError

MAX_BYTES = 4 << 20
MAX_VALUES = 1_000_000
"""After YAML's aliases are expanded."""

SectionT = TypeVar("SectionT", bound=Section)


def load_settings(path: Path) -> Settings:
    try:
        with path.open("rb") as file:
            text = file.read(MAX_BYTES + 1)
        if len(text) > MAX_BYTES:
            raise InputError(f"settings are limited to {MAX_BYTES >> 20} MiB")
        # Braces would end a value inside [...] or {...}, where YAML keeps `$<NAME>` whole.
        text = re.sub(rb"\$\{(\w+)\}", rb"$<\1>$", text)
        # BaseLoader's scalars stay text: YAML would make `NO` false and `010` eight.
        document = yaml.compose(text, Loader=yaml.BaseLoader)
        values = _plain(document, iter(range(MAX_VALUES))) if document else {}
        return validate(Settings, values)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}: line {line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{path}: this is not UTF-8 text; save it as UTF-8") from None
    except RecursionError:
        raise InputError(f"{path}: the settings are nested too deeply") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def validate(section: type[SectionT], values: object) -> SectionT:
    try:
        return section.model_validate(values)
    except ValidationError as error:
        problems = error.errors()
        places = [problem["loc"] for problem in problems]
        # A list whose only item is wrong is also reported as too short.
        causes = [
            _explain(section, problem)
            for problem in problems
            if problem["type"] != "too_short"
            or sum(place[: len(problem["loc"])] == problem["loc"] for place in places) == 1
        ]
        raise InputError("\n  ".join(causes[:20])) from None


def _plain(node: yaml.Node, allowance: Iterator[int]) -> Any:
    """Dicts, lists and text, with the environment filled in and empty keys left out."""
    line = node.start_mark.line + 1
    if next(allowance, None) is None:
        raise InputError(f"settings are limited to {MAX_VALUES:,} values")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, allowance) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if node.style is None and node.value in ("", "~", "null"):
            return None
        return re.sub(
            r"\$(?:\{(\w+)\}|<(\w+)>\$)",
            lambda found: _variable(found[1] or found[2], line),
            node.value,
        )
    inherited: dict[str, Any] = {}
    own: dict[str, Any] = {}
    for key, child in node.value:
        name, value = str(key.value), _plain(child, allowance)
        if name == "<<" and isinstance(value, dict):
            inherited |= value
        elif name in own:
            raise InputError(f"line {key.start_mark.line + 1}: '{name}' stands twice; remove one")
        else:
            own[name] = value
    return {name: value for name, value in (inherited | own).items() if value is not None}


def _variable(name: str, line: int) -> str:
    if name not in os.environ:
        raise InputError(f"line {line}: set the environment variable {name}")
    return os.environ[name]


_WORDING: Mapping[str, str] = {
    "missing": "this key is required; add it",
    "tuple_type": "write a list, as in [a, b]",
    "model_type": "write keys and values here, as in `key: value`",
    "too_short": "list at least one",
}


def _explain(section: type[Section], problem: ErrorDetails) -> str:
    place = problem["loc"]
    key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)[1:]
    if problem["type"] == "extra_forbidden":
        known = _keys_at(section, place[:-1])
        close = get_close_matches(str(place[-1]).lower(), known, 1)
        fix = f"did you mean '{close[0]}'?" if close else f"the keys here are {', '.join(known)}"
        return f"{key}: unknown key; {fix}"
    if problem["type"] == "too_short" and place == ("token",):
        return "token: use at least 16 characters"
    message = _WORDING.get(problem["type"], problem["msg"].removeprefix("Value error, "))
    return f"{key}: {message}" if key else message


def _keys_at(section: type[Section], place: tuple[int | str, ...]) -> list[str]:
    for step in place:
        if isinstance(step, str) and step in section.model_fields:
            section = next(_sections_in(section.model_fields[step].annotation), section)
    return list(section.model_fields)


def _sections_in(annotation: Any) -> Iterator[type[Section]]:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        yield annotation
    for argument in get_args(annotation):
        yield from _sections_in(argument)
