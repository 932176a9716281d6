"""The fields of a manifest that go by niki's names, so that what reads niki's manifests can read ours."""

from typing import Any

from niki_ablate.core.metrics import PASS_NAMES
from niki_ablate.core.records import Outcome, Table
from niki_ablate.evidence import format1
from niki_ablate.evidence.figures import ArmFigures
from niki_ablate.evidence.model import Manifest


def header(manifest: Manifest, overall: ArmFigures) -> dict[str, Any]:
    """A score is no catch rate, so those fields are null for it."""
    is_rate = manifest.primary in PASS_NAMES
    return {
        "date_utc": manifest.date_utc,
        "niki_version": manifest.niki_version,
        "harness_commit": manifest.commit,
        "harness_dirty": manifest.dirty,
        "mode": manifest.mode,
        "dataset": manifest.dataset,
        "n_cases": len(manifest.cases),
        "success_definition": manifest.traits.success_definition,
        "niki_catch_rate": overall.rate.mean if is_rate else None,
        "baseline_catch_rate": overall.baseline_catch_rate,
        "false_approval_reduction_pct": overall.false_approval_reduction_pct,
        "total_cost_usd": overall.cost_usd and overall.cost_usd.mean,
        "cost_per_niki_caught": overall.cost_per_caught
        if is_rate and not manifest.traits.compares_cpu
        else None,
        "graded_cases": len({grade.case_id for grade in manifest.grades}),
        "grader_agreement": overall.grader_agreement and overall.grader_agreement.rate,
        "fixture_warnings": manifest.fixture_warnings,
    }


def manifest_fields(stated: Table) -> dict[str, Any]:
    """What a manifest's JSON, or a harness, states under niki's names, as fields of a `Manifest`."""
    names = {
        "niki_version": "niki_version",
        "mode": "mode",
        "harness_commit": "commit",
        "harness_dirty": "dirty",
    }
    fields = {ours: stated[theirs] for theirs, ours in names.items() if theirs in stated}
    warnings = stated.get("fixture_warnings")
    return fields | {"fixture_warnings": None if warnings is None else tuple(warnings)}


def trial(manifest: Manifest, outcome: Outcome) -> dict[str, Any]:
    """What a trial's row repeats of its status and metrics, for programs that read format 1's keys."""
    row: dict[str, Any] = {}
    if manifest.primary in PASS_NAMES or manifest.has("caught"):
        row["caught"] = outcome.caught
    for name in format1.FLAGS:
        if name in outcome.metrics:
            row[name] = bool(outcome.metrics[name])
    return row | {"timed_out": True} if outcome.timed_out else row
