"""Tells fast that data plainly fit a JSON Schema. It never finds fault: whatever it doubts is for jsonschema.

That library takes a tenth of a millisecond for each of a manifest's rows, and longer to load than a config to read.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import chain, repeat
from operator import ge, gt, itemgetter, le, lt
from typing import Any

Check = Callable[[Any], bool]
CheckAll = Callable[[Sequence[Any]], bool]
"""Rules take many values at once, such as one field of every row, which is several times faster."""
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
    "minimum": ("number", ge),
    "maximum": ("number", le),
    "exclusiveMinimum": ("number", gt),
    "exclusiveMaximum": ("number", lt),
    "minLength": ("string", lambda value, limit: len(value) >= limit),
    "maxLength": ("string", lambda value, limit: len(value) <= limit),
    "minItems": ("array", lambda value, limit: len(value) >= limit),
    "maxItems": ("array", lambda value, limit: len(value) <= limit),
    "minProperties": ("object", lambda value, limit: len(value) >= limit),
    "maxProperties": ("object", lambda value, limit: len(value) <= limit),
    "pattern": ("string", lambda value, pattern: re.search(pattern, value)),
}
_REFERENCE = re.compile(r"([\w.-]+\.schema\.json)?(#(/[A-Za-z$][\w-]*)+)?")
_NO_RULES = {"type", "description", "title", "$schema", "$defs"}


def plainly_fits(schema: Any, root: Any = None, load: Load | None = None) -> Check:
    """True only for valid data. With a keyword that is unknown here, nothing plainly fits.

    `root` is the document that holds the schema, and `load` gives another by its file name.
    """
    all_fit = _all_fit(schema, root or schema, load)
    return lambda value: all_fit([value])


def _all_fit(schema: Any, root: Any, load: Load | None) -> CheckAll:
    if isinstance(schema, bool):
        return lambda values: schema or not values
    types, keys = _types(schema), schema.keys() - _NO_RULES
    keys -= {"additionalProperties"} if "properties" in keys else set()  # one rule covers both
    rules = [_rule(key, schema, root, load) for key in keys]
    return lambda values: (
        not values or (types.issuperset(map(type, values)) and all(rule(values) for rule in rules))
    )


def _only(kind: str, values: Sequence[Any]) -> Sequence[Any]:
    types = {*_TYPES[kind]}
    return values if types.issuperset(map(type, values)) else [each for each in values if type(each) in types]


def _types(schema: Mapping[str, Any]) -> set[type]:
    named = schema.get("type", [*_TYPES])
    return {each for name in ([named] if isinstance(named, str) else named) for each in _TYPES[name]}


def _rule(key: str, schema: Mapping[str, Any], root: Any, load: Load | None) -> CheckAll:
    given = schema[key]
    if key in _BOUNDS:
        kind, holds = _BOUNDS[key]
        return lambda values: all(map(holds, _only(kind, values), repeat(given)))
    if key == "required":
        return lambda values: all(map(ge, map(dict.keys, _only("object", values)), repeat({*given})))
    if key in ("enum", "const"):
        allowed = [
            (type(each), each)
            for each in (given if key == "enum" else [given])
            if not isinstance(each, list | dict)
        ]
        return lambda values: all(map(allowed.__contains__, zip(map(type, values), values, strict=True)))
    if key in ("items", "propertyNames"):
        kind, fit = "array" if key == "items" else "object", _all_fit(given, root, load)
        return lambda values: fit([*chain.from_iterable(_only(kind, values))])
    if key == "properties" or (key == "additionalProperties" and "properties" not in schema):
        return _of_properties(schema, root, load)
    if key == "not" and isinstance(given, dict) and given.keys() == {"pattern"}:
        return lambda values: all(
            type(each) is str and not re.search(given["pattern"], each) for each in values
        )
    if key == "anyOf":
        choices = [_all_fit(each, root, load) for each in given]
        return lambda values: all(any(fit([each]) for fit in choices) for each in values)
    if key in ("if", "then", "else") and schema.get("if") == {"type": "array"}:
        fit = _all_fit(True if key == "if" else given, root, load)
        return lambda values: fit([each for each in values if (type(each) is list) == (key == "then")])
    if key == "$ref" and load and _REFERENCE.fullmatch(given):
        target = cache(lambda: _referred(given, root, load))
        return lambda values: target()(values)
    return lambda _: False


def _of_properties(schema: Mapping[str, Any], root: Any, load: Load | None) -> CheckAll:
    checks = {name: _all_fit(each, root, load) for name, each in schema.get("properties", {}).items()}
    other = _all_fit(schema.get("additionalProperties", True), root, load)

    def fit(values: Sequence[Any]) -> bool:
        tables = _only("object", values)
        names: set[str] = set().union(*tables)
        if (unnamed := names - checks.keys()) and not other(
            [item for table in tables for name, item in table.items() if name in unnamed]
        ):
            return False
        return all(checks[name](_column(tables, name)) for name in names - unnamed)

    return fit


def _column(tables: Sequence[Mapping[str, Any]], name: str) -> list[Any]:
    try:
        return list(map(itemgetter(name), tables))
    except KeyError:
        return [table[name] for table in tables if name in table]


def _referred(reference: str, root: Any, load: Load) -> CheckAll:
    file_name, _, pointer = reference.partition("#")
    schema = root = load(file_name) if file_name else root
    for step in pointer.split("/")[1:]:
        schema = schema[step]
    return _all_fit(schema, root, load)
