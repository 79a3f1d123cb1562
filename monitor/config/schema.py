"""The settings' JSON Schema, as an editor needs it: of the YAML that people write."""

from typing import Any

from monitor.config.settings import Settings

_SCALAR = {"type": ["string", "number", "boolean"]}


def settings_schema() -> dict[str, Any]:
    schema: dict[str, Any] = _as_written(Settings.model_json_schema())
    definitions = schema["$defs"]
    definitions["Attribute"] = {"anyOf": [definitions["Attribute"], {"type": "string"}]}
    del definitions["DecisionOutcome"]["required"]  # `favorable_count` may stand for `field`
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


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
