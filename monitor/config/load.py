"""Reads a settings file, words each mistake as its key and its fix, and gives the JSON Schema."""

import ast
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from glob import glob
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from monitor.config.base import Section, listed
from monitor.config.settings import Included, Settings
from monitor.errors import InputError

MAX_BYTES = 4 << 20
MAX_VALUES = 1_000_000
"""The most values that the settings may have, once YAML's aliases are expanded."""
_PROBLEMS_SHOWN = 20

_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|seq|map)")
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|<(\w+)>\$)")
_COMMENT_AS_VALUE = re.compile(r" *: +#\S")

SectionT = TypeVar("SectionT", bound=Section)

_SCALAR = {"type": ["string", "number", "boolean"]}


def load_settings(path: Path) -> Settings:
    """In the result, `include` lists the files that were found, and `models` holds theirs too."""
    with _blamed_on(path):
        values = _values_in(path)
        if not (isinstance(values, dict) and values.get("include")):
            return validate(Settings, values)
        files = _included(path, values["include"])
        models = list(validate(Included, {"models": values.get("models", ())}).models)
    homes = {model.name: path for model in models}
    for file in files:
        with _blamed_on(file):
            for model in validate(Included, _values_in(file)).models:
                if model.name in homes:
                    raise InputError(
                        f"models: '{model.name}' stands in {homes[model.name]} already"
                    )
                models.append(model)
                homes[model.name] = file
    with _blamed_on(path):
        return validate(Settings, values | {"include": list(map(str, files)), "models": models})


def _included(path: Path, patterns: object) -> list[Path]:
    """A pattern that finds nothing would leave a team's models unwatched."""
    files: dict[Path, Path] = {}
    for pattern in map(str, listed(patterns)):
        found = [path.parent / name for name in glob(pattern, root_dir=path.parent, recursive=True)]  # noqa: PTH207
        if not found:
            raise InputError(f"include: no file is at '{pattern}', seen from this file's folder")
        files |= {file.resolve(): file for file in sorted(found) if not file.samefile(path)}
    return list(files.values())


def _values_in(path: Path) -> Any:
    with path.open("rb") as file:
        text = file.read(MAX_BYTES + 1)
    if len(text) > MAX_BYTES:
        raise InputError(f"settings are limited to {MAX_BYTES >> 20} MiB")
    # Braces would end a value inside [...] or {...}, where YAML keeps `$<NAME>$` whole.
    document = _document(re.sub(rb"\$\{(\w+)\}", rb"$<\1>$", text))
    return _plain(document, iter(range(MAX_VALUES))) if document else {}


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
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
        around_others = {place[:end] for place in places for end in range(len(place))}
        # A list whose only item is wrong is also reported as too short.
        causes = [
            problem
            for problem in problems
            if problem["type"] != "too_short" or problem["loc"] not in around_others
        ]
        lines = [_explain(section, problem) for problem in causes[:_PROBLEMS_SHOWN]]
        raise InputError("\n  ".join(lines)) from None


def _document(text: bytes) -> yaml.Node | None:
    """Parses the text. The parser's messages may quote a secret, so none is passed on."""
    try:
        loader = _Loader(text)
    except yaml.YAMLError:
        raise InputError("this is not UTF-8 text; save it as UTF-8") from None
    try:
        return loader.get_single_node()
    except yaml.MarkedYAMLError as error:
        unfinished = isinstance(error, yaml.scanner.ScannerError) and error.context_mark
        mark = unfinished or error.problem_mark or loader.get_mark()
    except InputError:
        raise
    except (ValueError, OverflowError):  # an escape such as \UFFFFFFFF
        mark = loader.get_mark()
    raise InputError(
        f"line {mark.line + 1} is not valid YAML, at column {mark.column + 1}. Use plain spaces,"
        " not tabs or no-break ones, and close each bracket and quote. Put a value in single"
        " quotes if it starts with a sign such as * or @, or holds a backslash or a colon"
    )


class _Loader(yaml.BaseLoader):
    """Scalars stay text, since YAML would make `NO` false and `010` eight.

    It refuses what YAML would take for its own syntax, and so drop from a value without a word.
    """

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        event: Any = self.peek_event()  # type: ignore[no-untyped-call]
        if cause := self._loss(event, parent, index):
            raise InputError(f"line {event.start_mark.line + 1}: {cause}")
        return super().compose_node(parent, index)

    def _loss(self, event: Any, parent: Any, key: Any) -> str | None:
        """What YAML would drop from the value that begins with this event, if anything."""
        empty = isinstance(event, yaml.ScalarEvent) and event.style is None and not event.value
        tag = getattr(event, "tag", None)
        if tag and (empty or not _STANDARD_TAG.fullmatch(tag)):
            return "YAML takes a value that starts with ! for a tag; put it in single quotes"
        if empty and event.anchor:
            return "YAML takes a value that starts with & for an anchor; put it in single quotes"
        if not empty or not isinstance(key, yaml.Node):
            return None
        end: Any = key.end_mark
        after_key = end.buffer[end.pointer : end.pointer + 200]
        if _COMMENT_AS_VALUE.match(after_key):
            return "YAML takes a value that starts with # for a comment; put it in single quotes"
        if parent.flow_style and not after_key.lstrip().startswith(":"):
            return (
                "inside { } a comma starts the next `key: value`; write a list as [a, b], and"
                " put text that holds a comma or a brace in single quotes"
            )
        return None


def _plain(node: yaml.Node, allowance: Iterator[int]) -> Any:
    """The node as dicts, lists and text, with the environment filled in and empty keys left out.

    Each value takes one item of `allowance`.
    """
    if next(allowance, None) is None:
        raise InputError(f"settings are limited to {MAX_VALUES:,} values")
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, allowance) for item in node.value]
    if isinstance(node, yaml.ScalarNode):
        if node.style is None and node.value in ("", "~", "null"):
            return None
        return _with_environment(node)
    return _plain_mapping(node, allowance)


def _with_environment(node: yaml.ScalarNode) -> str:
    """Fills in the variables that are written out. One whose `$` is escaped stays text."""
    start: Any = node.start_mark
    end: Any = node.end_mark
    written = start.buffer[start.pointer : end.pointer]

    def filled(found: re.Match[str]) -> str:
        return _variable(found[1] or found[2], start.line + 1) if found[0] in written else found[0]

    return _VARIABLE.sub(filled, node.value)


def _plain_mapping(node: yaml.Node, allowance: Iterator[int]) -> dict[str, Any]:
    inherited: dict[str, Any] = {}
    written: dict[str, Any] = {}
    for key, child in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise InputError(f"line {key.start_mark.line + 1}: a key must be a plain name")
        name, value = key.value, _plain(child, allowance)
        merged = value if isinstance(value, list) else [value]
        if name == "<<" and all(isinstance(mapping, dict) for mapping in merged):
            for mapping in reversed(merged):  # in YAML, the first of several wins
                inherited |= mapping
        elif name in written:
            raise InputError(f"line {key.start_mark.line + 1}: '{name}' stands twice; remove one")
        else:
            written[name] = value
    return {name: value for name, value in (inherited | written).items() if value is not None}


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
    if problem["type"] == "too_short" and place[-1:] in (("token",), ("secret",)):
        return f"{key}: use at least 16 characters"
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


def settings_schema() -> dict[str, Any]:
    schema: dict[str, Any] = _as_written(Settings.model_json_schema())
    definitions = schema["$defs"]
    _describe(Section, definitions | {"Settings": schema}, inherited={})
    definitions["Attribute"] = {"anyOf": [definitions["Attribute"], {"type": "string"}]}
    del definitions["DecisionOutcome"]["required"]  # `favorable_count` may stand for `field`
    schema["anyOf"] = [{"required": [key]} for key in (*schema.pop("required"), "include")]
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _describe(section: type[Section], schemas: dict[str, Any], inherited: dict[str, str]) -> None:
    """Gives the keys of this section and of its subclasses their docstrings as descriptions.

    pydantic's own option would parse the source at each import, and slow every command's start.
    """
    docstrings = dict(inherited)
    (definition,) = ast.parse(inspect.getsource(section)).body
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                docstrings[key] = inspect.cleandoc(text)
    keys = schemas.get(section.__name__, {}).get("properties", {})
    for key in keys.keys() & docstrings.keys():
        keys[key]["description"] = docstrings[key]
    for subclass in section.__subclasses__():
        _describe(subclass, schemas, docstrings)


def _as_written(node: Any) -> Any:
    """Text may be written as any scalar, and a list of one text without its brackets."""
    if isinstance(node, list):
        return [_as_written(item) for item in node]
    if not isinstance(node, dict):
        return node
    if node.get("type") == "string" and not {"pattern", "enum", "const"} & node.keys():
        return node | _SCALAR
    if node.get("items") == {"type": "string"}:
        return node | {"type": ["array", *_SCALAR["type"]], "items": _SCALAR}
    return {key: _as_written(child) for key, child in node.items()}
