"""Validation against the JSON Schemas in `schemas/`, with errors that name file, key and remedy."""

import difflib
import json
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from niki_ablate.core.errors import AblateError
from niki_ablate.system.files import shipped
from niki_ablate.system.quick_schema import Check, plainly_fits


def load(name: str) -> Mapping[str, Any]:
    """The contents of `schemas/<name>.schema.json`."""
    return load_file(f"{name}.schema.json")


@cache
def load_file(file_name: str) -> Mapping[str, Any]:
    return dict(json.loads((shipped("schemas") / file_name).read_text(encoding="utf-8")))


def validate(data: object, schema: str | Mapping[str, Any], where: Path | str, table: str = "") -> None:
    """Hold `data` to a schema, or to the shipped one of that name. A key's `description` serves as the remedy.

    `table` is the key under which `data` stands in its file.
    """
    fits = _quick_check(schema) if isinstance(schema, str) else plainly_fits(schema, load=load_file)
    if not fits(data):
        from niki_ablate.system.schema_errors import fault

        if found := fault(data, load(schema) if isinstance(schema, str) else schema, table):
            raise AblateError(f"{where}: {found}")


@cache
def _quick_check(name: str) -> Check:
    return plainly_fits(load(name), load=load_file)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The remedy for a name that is not one of `known`."""
    names = list(known)
    if close := difflib.get_close_matches(word.lower(), names, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Use one of: {', '.join(names[:20])}{', …' if len(names) > 20 else ''}."
