"""Hold a call's arguments to the tool's own schema, so that the two cannot drift apart."""

import json
from collections.abc import Mapping
from typing import Any

from workstead._tools.limits import brief
from workstead._tools.tool import Schema, ToolError

_LARGEST = 2**53
# In this order, because Python's booleans are integers too.
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "boolean": ((bool,), "true or false"),
    "integer": ((int,), "a whole number"),
    "number": ((int, float), "a number"),
    "string": ((str,), "a string"),
    "array": ((list, tuple), "an array"),
    "object": ((Mapping,), "an object"),
}


def checked(name: str, schema: Schema, arguments: object) -> dict[str, Any]:
    """The arguments with defaults filled in. A null stands for an absent one."""
    if isinstance(arguments, str):
        try:
            arguments = json.loads(arguments) if arguments.strip() else None
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The arguments are not valid JSON: {error}. Send one JSON object.") from None
    if arguments is None:
        arguments = {}
    _require_type(schema, arguments, "The arguments")
    return _object(schema, arguments, name, "")


def _value(schema: Schema, value: Any, where: str) -> Any:
    if schema["type"] == "integer" and isinstance(value, float) and value.is_integer():
        value = int(value)
    _require_type(schema, value, where)
    if "enum" in schema and value not in schema["enum"]:
        raise ToolError(f"{where} cannot be {brief(value)}. Use one of: {', '.join(schema['enum'])}.")
    match schema["type"]:
        case "object":
            return _object(schema, value, where, f"{where}.")
        case "array":
            if not schema["minItems"] <= len(value) <= schema["maxItems"]:
                raise ToolError(f"{where} takes {schema['minItems']} to {schema['maxItems']} items, not {len(value)}.")
            return [_value(schema["items"], item, f"{where}[{index}]") for index, item in enumerate(value)]
        case "string" if schema.get("minLength") and not value:
            raise ToolError(f"{where} cannot be empty. {schema['description']}")
        case "integer" | "number":
            if not value >= schema["minimum"]:
                raise ToolError(f"{where} must be at least {schema['minimum']}. {schema['description']}")
            if value > (most := schema.get("maximum", _LARGEST)):
                raise ToolError(f"{where} must be at most {most}. {schema['description']}")
    return value


def _object(schema: Schema, given: Any, owner: str, prefix: str) -> dict[str, Any]:
    properties = schema["properties"]
    for name in given:
        if name not in properties:
            raise ToolError(f"{owner} has no argument {brief(name)}. It takes: {', '.join(properties)}.")
    values = {}
    for name, inner in properties.items():
        if given.get(name) is not None:
            values[name] = _value(inner, given[name], prefix + name)
        elif name in schema["required"]:
            raise ToolError(f"{owner} needs the argument {name!r}. {inner['description']}")
        else:
            values[name] = inner.get("default")
    return values


def _require_type(schema: Schema, value: object, where: str) -> None:
    types, wanted = _TYPES[schema["type"]]
    if not isinstance(value, types) or (isinstance(value, bool) and bool not in types):
        other = "null" if value is None else type(value).__name__
        found = next((words for kinds, words in _TYPES.values() if isinstance(value, kinds)), other)
        raise ToolError(f"{where} must be {wanted}, not {found}.")
