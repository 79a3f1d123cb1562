"""The settings' JSON Schema, as an editor needs it: of the YAML that people write."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from monitor.config.base import Section
from monitor.config.settings import Settings

_SCALAR = {"type": ["string", "number", "boolean"]}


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
