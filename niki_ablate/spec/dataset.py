"""Datasets: niki's dataset TOML, or a case per row of CSV or JSON Lines."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from niki_ablate import files, limits, schemas, tabular
from niki_ablate.errors import AblateError
from niki_ablate.records import UNLABELLED, Case


@dataclass(frozen=True, slots=True)
class Dataset:
    """Paths in a case are relative to `path`'s folder."""

    name: str
    path: Path
    cases: tuple[Case, ...]


def load_dataset(path: Path) -> Dataset:
    if path.suffix.lower() == ".toml":
        document = files.read_toml(path, limits.DATASET_BYTES)
    else:
        document = {"cases": list(itertools.islice(_table_cases(path), limits.CASES + 1))}
    if isinstance(found := document.get("cases"), list) and len(found) > limits.CASES:
        raise AblateError(f"{path}: more than the limit of {limits.CASES:,} cases. Split the dataset.")
    schemas.validate(document, "dataset", path)
    cases = tuple(map(_case, document["cases"]))
    first_seen: dict[str, int] = {}
    for number, case in enumerate(cases, 1):
        if first_seen.setdefault(case.id, number) != number:
            raise AblateError(
                f"{path}: duplicate id {case.id!r} in cases {first_seen[case.id]} and {number}. "
                "Give every case an id of its own."
            )
    return Dataset(document.get("name", path.name), path, cases)


def _table_cases(path: Path) -> Iterator[dict[str, Any]]:
    optional = ("difficulty", "expected_caught")
    for row in tabular.read_rows(
        path, ["id"], optional, aliases={"case_id": "id"}, limit=limits.DATASET_BYTES
    ):
        fields = files.plain(row.cells, f"{path}, line {row.line}")
        known = {"difficulty": row.text("difficulty"), "expected_caught": row.flag("expected_caught")}
        row.required("id")
        yield {key: value for key, value in (fields | known).items() if value is not None or key not in known}


def _case(fields: dict[str, Any]) -> Case:
    defect = fields.get("seeded_defect")
    fields["id"] = str(fields["id"]).strip()
    if difficulty := tabular.label(fields.get("difficulty", "")):
        fields["difficulty"] = difficulty
    else:
        difficulty = UNLABELLED if defect is None else "medium"  # niki's default, for cases in its format
    expected = fields.get("expected_caught", (defect or {}).get("expected_caught", True))
    return Case(fields["id"], difficulty, expected, fields)
