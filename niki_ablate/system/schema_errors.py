"""What jsonschema finds wrong with data, in words that name key and remedy."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from referencing import Registry, Resource

from niki_ablate.system.quick_schema import plainly_fits
from niki_ablate.system.schemas import load_file, suggestion


def _items(validator: Any, items: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """A fault in a manifest's header need not wait for its many thousand rows."""
    if not (isinstance(instance, list) and all(map(plainly_fits(items), instance))):
        yield from Draft202012Validator.VALIDATORS["items"](validator, items, instance, schema)


_Validator = extend(Draft202012Validator, {"items": _items})  # type: ignore[no-untyped-call]


def fault(data: object, schema: Mapping[str, Any], table: str) -> str | None:
    registry: Registry[Any] = Registry(retrieve=lambda name: Resource.from_contents(load_file(name)))  # type: ignore[call-arg]
    errors = list(_Validator(schema, registry=registry).iter_errors(data))
    # A misspelt key also makes the real one missing; the misspelling is the more useful report.
    error = best_match([e for e in errors if e.validator == "additionalProperties"] or errors)
    return error and _explain(error, table)


def _explain(error: ValidationError, table: str) -> str:
    path = [table, *error.absolute_path] if table else error.absolute_path
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in path)
    schema: Any = error.schema
    found: Any = error.instance
    if error.validator == "additionalProperties":
        known = schema.get("properties", {})
        patterns = schema.get("patternProperties", {})
        name = next(n for n in found if n not in known and not any(re.search(p, n) for p in patterns))
        return f"{f'{key}.{name}'[1:]}: unknown key. {suggestion(name, known)}"
    if error.validator == "required":
        name = next(name for name in schema["required"] if name not in found)
        meaning = schema.get("properties", {}).get(name, {}).get("description", "")
        return f"{f'{key}.{name}'[1:]}: missing; add it. {meaning}".rstrip()
    key = key.lstrip(".") or "top level"
    if error.validator == "enum":
        return f"{key}: {found!r} is not allowed. {suggestion(str(found), map(str, schema['enum']))}"
    problem = error.message if len(error.message) < 200 else f"{error.message[:80]} … {error.message[-80:]}"
    return f"{key}: {problem}. {schema.get('description', 'Correct the value.')}"
