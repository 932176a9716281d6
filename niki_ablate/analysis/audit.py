"""Holds a stored document to what its own trials, cases and config give."""

import itertools
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from niki_ablate.core.errors import some
from niki_ablate.evidence.manifest import arm_hash, from_document, trial_id, unsealed, validate
from niki_ablate.evidence.model import Manifest
from niki_ablate.system import files

_MOST_SHOWN = 5
_HASH_MEANINGS = {
    "config_hash": "the config is not the one that ran",
    "dataset_hash": "the list of cases was changed",
    "grades_hash": "grades.json was changed or removed; `niki-ablate grade` refreshes the figures",
    "content_hash": "the file was edited after it was written",
}
_FIXED_FOR_ALL_ARMS = (
    "ablation",
    "arms",
    "dimension",
    "slice",
    "earlier_looks",
    "budget",
    "claim",
    "seed",
    "repetitions",
    "stop_early",
)


def audit_manifest(path: Path) -> list[str]:
    """The problems of one manifest. Raises `AblateError` if it cannot be read at all."""
    return audited(path)[1]


def audited(path: Path) -> tuple[Manifest, list[str]]:
    """A manifest, with its problems."""
    stored = files.read_json(path)
    manifest = from_document(stored, path)
    validate(stored, path)
    derived = {
        key: value if value == stored.get(key) else json.loads(json.dumps(value))  # tuples become lists
        for key, value in unsealed(manifest).items()
    }
    problems = list(_trial_problems(manifest, claims_complete=stored["complete"]))
    figures = {key: value for key, value in stored.items() if key not in (*_HASH_MEANINGS, "schema_version")}
    problems += mismatches(figures, derived)
    # Hashed as stored, so that fields which a later release derives do not count as edits.
    edited = any(notice.code == "edited" for notice in manifest.notices)
    problems += [
        f"{key} does not match: {meaning}"
        for key, meaning in _HASH_MEANINGS.items()
        if (edited if key == "content_hash" else stored[key] != derived[key])
    ]
    return manifest, [f"{path}: {problem}" for problem in problems]


def _trial_problems(manifest: Manifest, *, claims_complete: bool) -> Iterator[str]:
    design = manifest.design
    assert design
    arm = arm_hash(design.config, design.identity_hash)
    if foreign := [
        f"{row.case_id} #{row.repetition}"
        for row in manifest.trials
        if row.id != trial_id(arm, manifest.cases[row.case_id].hash, row.repetition, design.seed)
    ]:
        yield f"trial ids do not belong to this config, case and seed: {some(foreign, 3)}"
    present = {(row.case_id, row.repetition) for row in manifest.trials}
    planned = set(itertools.product(manifest.cases, range(1, design.repetitions + 1)))
    if claims_complete and (missing := planned - present):
        yield f"trials are missing: {some(f'{case} repetition {n}' for case, n in missing)}"


def audit_arms(arms: Sequence[Manifest]) -> Iterator[str]:
    """The arms of one run share their plan and list the same trials."""
    reference, *variants = arms
    for arm in variants:
        for name in _FIXED_FOR_ALL_ARMS:
            if getattr(arm.design, name) != getattr(reference.design, name):
                yield f"{name} differs between {reference.arm} and {arm.arm}"
        for name in ("measures", "method"):
            if getattr(arm, name) != getattr(reference, name):
                yield f"the {name} of {reference.arm} and {arm.arm} differ"
        keys = [{(row.case_id, row.repetition) for row in each.trials} for each in (reference, arm)]
        if unpaired := keys[0] ^ keys[1]:
            yield f"only one of {reference.arm} and {arm.arm} has: {some(f'{c} repetition {n}' for c, n in unpaired)}"


def mismatches(stored: Any, derived: Any) -> list[str]:
    """The first few stored values that the derived ones contradict, each with its key."""
    found = list(itertools.islice(_mismatches(stored, derived, ""), _MOST_SHOWN + 1))
    return found if len(found) <= _MOST_SHOWN else [*found[:_MOST_SHOWN], "and more figures differ"]


def _mismatches(stored: Any, derived: Any, key: str) -> Iterator[str]:
    if stored == derived:
        return
    if isinstance(stored, dict) and isinstance(derived, dict):
        if key.endswith(("strata", "categories", "failures", "metrics")) and (
            absent := derived.keys() - stored.keys()
        ):
            yield f"{key} lacks {some(absent)}"
        for name, value in stored.items():
            yield from _mismatches(value, derived.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(stored, list) and isinstance(derived, list) and len(stored) == len(derived):
        for number, pair in enumerate(zip(stored, derived, strict=True), 1):
            yield from _mismatches(*pair, f"{key}[{number}]")
    elif not ({type(stored), type(derived)} <= {int, float} and math.isclose(stored, derived, abs_tol=1e-9)):
        shown = (json.dumps(value, ensure_ascii=False)[:120] for value in (stored, derived))
        yield "{} is {}, but the trials give {}".format(key or "the content", *shown)
