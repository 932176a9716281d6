"""`eval-manifest.json`: a `Manifest` as JSON and back."""

import json
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from niki_ablate.core.errors import AblateError
from niki_ablate.core.hashing import digest, trial_digest
from niki_ablate.core.metrics import Measures, Metric
from niki_ablate.core.records import Budget, Choice, Claim, Notice, Table, Traits
from niki_ablate.evidence import format1, niki_fields, scales, whole_numbers
from niki_ablate.evidence.figures import arm_figures
from niki_ablate.evidence.grades import read_grades
from niki_ablate.evidence.model import CaseInfo, Design, EarlyStop, Look, Manifest, Period, Slice, TrialRow
from niki_ablate.evidence.outcomes import outcome_from_json, outcome_to_json
from niki_ablate.system import files, schemas

FILE_NAME = "eval-manifest.json"
SCHEMA_VERSION = 2

_ONE_PER_LINE = ("cases", "trials")
_compact = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def arm_hash(config: Table, identity_hash: str) -> str:
    return digest([digest(config), identity_hash])


def trial_id(arm: str, case: str | None, repetition: int, seed: int) -> str:
    """From the arm's and the case's hash, so that anyone can derive it again from a manifest."""
    return trial_digest(arm, case, repetition, seed)[:24]


def content_hash(document: Table) -> str:
    content = {key: value for key, value in document.items() if key != "content_hash"}
    return digest(content if document["schema_version"] == 1 else whole_numbers.as_floats(content))


def _is_intact(document: Table) -> bool:
    """Format 1 hashed 1.0 and 1 differently, so it takes a search to tell a reformatted file from an edited one."""

    def fits(candidate: Table) -> bool:
        return bool(content_hash({**candidate, "config": document["config"]}) == document["content_hash"])

    if document["schema_version"] > 1:
        return fits(document)
    return (
        whole_numbers.as_written({**document, "config": None}, fits, format1.FLOATS, format1.INTS) is not None
    )


def _config_as_written(document: Table) -> Table:
    """The config's hash enters the trials' ids, and tells 1.0 from 1."""
    stated: Table = document["config"]
    return (
        whole_numbers.as_written(stated, lambda config: digest(config) == document["config_hash"]) or stated
    )


def to_document(manifest: Manifest) -> dict[str, Any]:
    """The manifest's JSON, with every figure and hash derived from its trials, cases and config."""
    document = unsealed(manifest)
    return document | {"content_hash": content_hash(document)}


def unsealed(manifest: Manifest) -> dict[str, Any]:
    """The same without the hash of the whole."""
    design = manifest.design
    assert design, "only our own runs are written as manifests"
    unit = "cpu_seconds" if manifest.traits.compares_cpu else "usd"
    scale = scales.scale_of(manifest.primary, [manifest])
    means = manifest.columns.case_means(scales.counted(manifest, scale))
    overall = arm_figures(manifest, list(manifest.cases), unit, scale, means=means)
    return {
        "schema_version": SCHEMA_VERSION,
        "ablation": design.ablation,
        "agent": design.agent,
        "run_id": design.run_id,
        "arm": manifest.arm,
        "arms": list(design.arms),
        "hypothesis": design.hypothesis,
        "dimension": design.dimension,
        "harness": manifest.harness,
        "demo": manifest.demo,
        "complete": manifest.complete,
        "method": manifest.method,
        "metric": manifest.primary,
        "metrics": {name: asdict(metric) for name, metric in sorted(manifest.measures.declared.items())},
        "cluster": manifest.measures.cluster,
        "margin": manifest.measures.margin,
        **niki_fields.header(manifest, overall),
        "spend_usd": manifest.spend_usd,
        "unused_spend_usd": manifest.unused_spend_usd,
        "unpriced_attempts": manifest.unpriced_attempts,
        "period": manifest.period and asdict(manifest.period),
        "versions": dict(sorted(manifest.versions.items())),
        "models": manifest.models,
        "traits": asdict(manifest.traits),
        "seed": design.seed,
        "repetitions": design.repetitions,
        "budget": asdict(design.budget),
        "claim": asdict(design.claim),
        "stop_early": design.stop_early and asdict(design.stop_early),
        "slice": asdict(design.slice),
        "earlier_looks": [asdict(look) for look in design.earlier_looks],
        "choice": design.choice and asdict(design.choice),
        "named_files": dict(sorted(design.named_files.items())),
        "inputs": dict(sorted(design.inputs.items())),
        "unbound": list(design.unbound),
        "warnings": [asdict(notice) for notice in manifest.notices],
        "config": json.loads(json.dumps(design.config, sort_keys=True)),
        "config_hash": digest(design.config),
        "identity_hash": design.identity_hash,
        "dataset_hash": digest({case.id: case.hash for case in manifest.cases.values()}),
        "grades_hash": digest([asdict(grade) for grade in manifest.grades]) if manifest.grades else None,
        "content_hash": None,
        "summary": {
            "cost_unit": unit,
            "overall": asdict(overall),
            "strata": {
                name: asdict(arm_figures(manifest, ids, unit, scale, means=means))
                for name, ids in manifest.strata.items()
            },
        },
        "cases": [_case_to_json(manifest.cases[case_id]) for case_id in sorted(manifest.cases)],
        "trials": [
            _row_to_json(row, manifest)
            for row in sorted(manifest.trials, key=lambda row: (row.case_id, row.repetition))
        ],
    }


def _case_to_json(case: CaseInfo) -> dict[str, Any]:
    return {
        "id": case.id,
        "difficulty": case.difficulty,
        "expected_caught": case.expected_caught,
        "labels": dict(sorted(case.labels.items())),
        "hash": case.hash,
    }


def _row_to_json(row: TrialRow, manifest: Manifest) -> dict[str, Any]:
    return {
        "case_id": row.case_id,
        "difficulty": manifest.cases[row.case_id].difficulty,
        "repetition": row.repetition,
        **outcome_to_json(row.outcome),
        **niki_fields.trial(manifest, row.outcome),
        "attempts": row.attempts,
        "id": row.id,
    }


def write_manifest(manifest: Manifest, folder: Path) -> None:
    """Strict JSON in a stable order, with one line per case and trial so that a diff reads well."""
    parts = []
    for key, value in to_document(manifest).items():
        if key in _ONE_PER_LINE and value:
            text = "[\n  " + ",\n  ".join(map(_compact, value)) + "\n]"
        else:
            text = json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False)
        parts.append(f'"{key}": {text}')
    files.write_atomic(folder / FILE_NAME, "{\n  " + ",\n".join(parts).replace("\n", "\n  ") + "\n}\n")


def is_ours(document: object) -> bool:
    return isinstance(document, dict) and "schema_version" in document and "config_hash" in document


def validate(document: Table, path: Path) -> None:
    schemas.validate(
        document, "format-1/eval-manifest" if document["schema_version"] == 1 else "eval-manifest", path
    )


def read_manifest(path: Path) -> Manifest:
    return from_document(files.read_json(path), path)


def from_document(document: Any, path: Path) -> Manifest:
    """The stored figures are ignored. Rows get a quick check here; `verify` holds them to the schema."""
    if not is_ours(document):
        raise AblateError(f"{path}: not a manifest written by niki-ablate. Check the path.")
    if document["schema_version"] not in (1, SCHEMA_VERSION):
        raise AblateError(
            f"{path}: schema_version is {document['schema_version']!r}, and this release reads "
            f"1 to {SCHEMA_VERSION}. Upgrade niki-ablate."
        )
    header = files.plain(document | {key: [] for key in _ONE_PER_LINE}, path)
    validate(header, path)
    document = document | {"config": _config_as_written(document)}
    try:
        manifest = _manifest(
            document | (format1.header_fields(document) if document["schema_version"] == 1 else {})
        )
        is_intact = _is_intact(document)
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise AblateError(f"{path}: a case or trial is damaged: {problem}. Restore the file.") from error
    notices = manifest.notices
    if not is_intact:
        message = f"The manifest of {manifest.arm} was edited after its run. `niki-ablate verify` says where."
        notices += (Notice("edited", message),)
    return replace(manifest, grades=read_grades(path.parent), notices=notices)


def _manifest(document: Table) -> Manifest:
    cases = {case["id"]: CaseInfo(**case) for case in document["cases"]}
    trials = [
        TrialRow(row["case_id"], int(row["repetition"]), outcome_from_json(row), row["id"], row["attempts"])
        for row in document["trials"]
    ]
    seen = set()
    for row in trials:
        if row.case_id not in cases or (row.case_id, row.repetition) in seen:
            raise ValueError(
                f"{row.case_id!r}, repetition {row.repetition}, is listed twice or is of no case"
            )
        seen.add((row.case_id, row.repetition))
    return Manifest(
        arm=document["arm"],
        harness=document["harness"],
        cases=cases,
        trials=trials,
        design=Design(
            ablation=document["ablation"],
            agent=document["agent"],
            run_id=document["run_id"],
            arms=tuple(document["arms"]),
            hypothesis=document["hypothesis"],
            dimension=document["dimension"],
            config=document["config"],
            identity_hash=document["identity_hash"],
            slice=Slice(**_with_tuples(document["slice"])),
            budget=Budget(**document["budget"]),
            claim=Claim(**document["claim"]),
            seed=document["seed"],
            repetitions=document["repetitions"],
            stop_early=document["stop_early"] and EarlyStop(**document["stop_early"]),
            earlier_looks=tuple(Look(**look) for look in document.get("earlier_looks", ())),
            choice=Choice(**_with_tuples(document["choice"])) if document.get("choice") else None,
            named_files=document.get("named_files", {}),
            inputs=document.get("inputs", {}),
            unbound=tuple(document.get("unbound", ())),
        ),
        traits=Traits(**_with_tuples(document["traits"])),
        measures=Measures(
            document["metric"],
            document["cluster"],
            {name: Metric(**_with_tuples(table)) for name, table in document["metrics"].items()},
            document["margin"],
        ),
        method=document["method"],
        demo=document["demo"],
        date_utc=document["date_utc"],
        period=document["period"] and Period(**document["period"]),
        dataset=document["dataset"],
        versions=document["versions"],
        models=tuple(document["models"]),
        unused_spend_usd=document["unused_spend_usd"],
        unpriced_attempts=document["unpriced_attempts"],
        notices=tuple(Notice(**notice) for notice in document["warnings"]),
        **niki_fields.manifest_fields(document),
    )


def _with_tuples(table: Table) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}
