"""The quick check passes nothing that jsonschema refuses."""

import pytest
from jsonschema import Draft202012Validator
from referencing import Registry, Resource

from niki_ablate.system import files, schemas
from niki_ablate.system.quick_schema import plainly_fits

SHIPPED = files.shipped("schemas")
ROWS = {
    "cases": {"id": "c", "difficulty": "easy", "expected_caught": True, "labels": {}, "hash": "0" * 64},
    "trials": {
        "case_id": "c",
        "difficulty": "easy",
        "repetition": 1,
        "status": "done",
        "metrics": {"f1": 0.5},
        "cost_usd": None,
        "attempts": 1,
        "id": "x",
        "findings": [{"text": "t"}],
        "models": ["m"],
    },
}
VALUES = [
    None,
    True,
    -1,
    0,
    1,
    0.5,
    "",
    "done",
    "g" * 64,
    [],
    [1],
    [{}],
    {},
    {"k": None},
    {"k": "v"},
    [{"text": 1}],
]


@pytest.mark.parametrize("kind", ROWS)
def test_it_agrees_with_jsonschema_on_every_change_to_a_row(kind):
    schema, row = schemas.load("eval-manifest")["properties"][kind]["items"], ROWS[kind]
    changed = [row | {name: value} for name in [*schema["properties"], "unknown"] for value in VALUES]
    shortened = [{name: value for name, value in row.items() if name != gone} for gone in row]
    fits, validator = plainly_fits(schema), Draft202012Validator(schema)
    assert fits(row)
    assert [each for each in (*changed, *shortened, *VALUES) if fits(each) != validator.is_valid(each)] == []


@pytest.mark.parametrize("kind", ROWS)
def test_one_bad_row_among_good_ones_is_never_passed(kind):
    schema, row = schemas.load("eval-manifest")["properties"][kind], ROWS[kind]
    changed = [
        row | {name: value} for name in [*schema["items"]["properties"], "unknown"] for value in VALUES
    ]
    shortened = [{name: value for name, value in row.items() if name != gone} for gone in row]
    fits, fits_alone = plainly_fits(schema), plainly_fits(schema["items"])
    for each in (*changed, *shortened, *VALUES):
        assert fits([row, each, row]) == fits_alone(each), each


def test_nothing_plainly_fits_an_unknown_keyword():
    assert not plainly_fits({"type": "integer", "minimum": 0, "multipleOf": 3})(3)


def every_schema_in(schema):
    if isinstance(schema, dict):
        yield schema
        for key, value in schema.items():
            inner = value.values() if key in ("properties", "$defs") else value if key == "anyOf" else [value]
            for each in inner if key not in ("const", "dependentSchemas") else ():
                yield from every_schema_in(each)


@pytest.mark.parametrize("path", sorted(SHIPPED.rglob("*.json")), ids=lambda path: path.stem)
def test_no_part_of_a_shipped_schema_passes_what_jsonschema_refuses(path):
    root, passed = schemas.load_file(str(path.relative_to(SHIPPED))), 0
    registry = Registry(retrieve=lambda name: Resource.from_contents(schemas.load_file(name)))
    validator = Draft202012Validator(root, registry=registry)
    for schema in every_schema_in(root):
        limits = [
            value + step for value in schema.values() if type(value) in (int, float) for step in (-1, 0, 1)
        ]
        sized = [each * int(size) for size in limits if size < 300 for each in ("x", ["x"])]
        values = [*VALUES, 1.0, False, "a.md", "a:b", *limits, *sized, *schema.get("enum", ())]
        values += [{name: value} for name in schema.get("properties", ()) for value in VALUES]
        for value in filter(plainly_fits(schema, root, schemas.load_file), values):
            assert validator.evolve(schema=schema).is_valid(value), (schema, value)
            passed += 1
    assert passed or not root.get("properties")
