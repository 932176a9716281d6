"""Tells fast that data plainly fit a JSON Schema. It never finds fault: whatever it doubts is for jsonschema.

That library takes a tenth of a millisecond for each of a manifest's rows, and longer to load than a config to read.
"""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

Check = Callable[[Any], bool]
Load = Callable[[str], Any]

_TYPES: Mapping[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_BOUNDS: Mapping[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "minimum": ("number", lambda value, limit: value >= limit),
    "maximum": ("number", lambda value, limit: value <= limit),
    "exclusiveMinimum": ("number", lambda value, limit: value > limit),
    "exclusiveMaximum": ("number", lambda value, limit: value < limit),
    "minLength": ("string", lambda value, limit: len(value) >= limit),
    "maxLength": ("string", lambda value, limit: len(value) <= limit),
    "minItems": ("array", lambda value, limit: len(value) >= limit),
    "maxItems": ("array", lambda value, limit: len(value) <= limit),
    "minProperties": ("object", lambda value, limit: len(value) >= limit),
    "maxProperties": ("object", lambda value, limit: len(value) <= limit),
    "pattern": ("string", lambda value, pattern: re.search(pattern, value)),
    "required": ("object", lambda value, names: all(map(value.__contains__, names))),
}
_REFERENCE = re.compile(r"([\w.-]+\.schema\.json)?(#(/[A-Za-z$][\w-]*)+)?")
_NO_RULES = {"type", "description", "title", "$schema", "$defs"}


def plainly_fits(schema: Any, root: Any = None, load: Load | None = None) -> Check:
    """True only for valid data. With a keyword that is unknown here, nothing plainly fits.

    `root` is the document that holds the schema, and `load` gives another by its file name.
    """
    if isinstance(schema, bool):
        return lambda _: schema
    types, keys = _types(schema), schema.keys() - _NO_RULES
    keys -= {"additionalProperties"} if "properties" in keys else set()  # one rule covers both
    rules = [_rule(key, schema, root or schema, load) for key in keys]

    def fits(value: Any) -> bool:
        if type(value) not in types:
            return False
        for rule in rules:  # noqa: SIM110 - a generator would take most of the time
            if not rule(value):
                return False
        return True

    return fits


def _types(schema: Mapping[str, Any]) -> set[type]:
    named = schema.get("type", [*_TYPES])
    return {each for name in ([named] if isinstance(named, str) else named) for each in _TYPES[name]}


def _rule(key: str, schema: Mapping[str, Any], root: Any, load: Load | None) -> Check:
    given = schema[key]
    if key in _BOUNDS:
        types, holds = _TYPES[_BOUNDS[key][0]], _BOUNDS[key][1]
        return lambda value: type(value) not in types or holds(value, given)
    if key in ("enum", "const"):
        allowed = [(type(each), each) for each in (given if key == "enum" else [given])]
        return lambda value: type(value) not in (list, dict) and (type(value), value) in allowed
    if key in ("items", "propertyNames"):
        kind, fits = list if key == "items" else dict, plainly_fits(given, root, load)
        return lambda value: type(value) is not kind or all(map(fits, value))
    if key == "properties" or (key == "additionalProperties" and "properties" not in schema):
        return _of_properties(schema, root, load)
    if key == "not" and isinstance(given, dict) and given.keys() == {"pattern"}:
        return lambda value: type(value) is str and not re.search(given["pattern"], value)
    if key == "anyOf":
        choices = [plainly_fits(each, root, load) for each in given]
        return lambda value: any(fits(value) for fits in choices)
    if key in ("if", "then", "else") and schema.get("if") == {"type": "array"}:
        fits = plainly_fits(True if key == "if" else given, root, load)
        return lambda value: (type(value) is list) != (key == "then") or fits(value)
    if key == "$ref" and load and _REFERENCE.fullmatch(given):
        target = cache(lambda: _referred(given, root, load))
        return lambda value: target()(value)
    return lambda _: False


def _of_properties(schema: Mapping[str, Any], root: Any, load: Load | None) -> Check:
    named = schema.get("properties", {})
    checks = {name: plainly_fits(each, root, load) for name, each in named.items()}
    other = plainly_fits(schema.get("additionalProperties", True), root, load)
    only_typed = {
        (name, kind)
        for name, each in named.items()
        if isinstance(each, dict) and each.keys() <= _NO_RULES
        for kind in _types(each)
    }

    def fits(value: Any) -> bool:
        for name, item in value.items() if type(value) is dict else ():
            if (name, type(item)) not in only_typed and not checks.get(name, other)(item):
                return False
        return True

    return fits


def _referred(reference: str, root: Any, load: Load) -> Check:
    file_name, _, pointer = reference.partition("#")
    schema = root = load(file_name) if file_name else root
    for step in pointer.split("/")[1:]:
        schema = schema[step]
    return plainly_fits(schema, root, load)
