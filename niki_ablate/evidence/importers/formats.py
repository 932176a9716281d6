"""Tells by a file's content which tool wrote it, and reads the files of one source."""

import codecs
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from niki_ablate import files, limits, tabular
from niki_ablate.errors import AblateError, some
from niki_ablate.evidence import manifest
from niki_ablate.evidence.importers import inspect_log, junit, niki, promptfoo, swebench
from niki_ablate.evidence.importers.runs import Run
from niki_ablate.evidence.importers.source import Source
from niki_ablate.evidence.importers.table import read_table
from niki_ablate.evidence.run_folder import read_run

_READABLE = (
    "Give a manifest, a table with case_id and caught, or the results of niki, SWE-bench, Inspect, "
    "promptfoo (-o results.json) or JUnit."
)
_DAMAGE = (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def read_source(source: Source, strata: Path | None) -> list[list[Run]]:
    """For each file that holds results, its arms."""
    if source.location.is_dir() and (ours := _our_folder(source.location)):
        return [ours]
    found: dict[Path, list[Run]] = {}
    tables, others = [], []
    for path in source.files():
        is_strata = strata and not source.is_one_file and path.resolve() == strata.resolve()
        if is_strata or niki.other_half(path) in found:
            continue
        if (kind := _kind(path)) == "table":
            tables.append(path)
        elif runs := _read(path, kind, source):
            found[path] = runs
        else:
            others.append(path)
    if found:
        others += tables
    else:
        found = {path: [_table(path)] for path in tables}
    if not found:
        problem = (
            "this is no kind of result that can be read"
            if source.is_one_file
            else "there are no results here"
        )
        raise AblateError(f"{source.location}: {problem}. {_READABLE}")
    first, *rest = found.values()
    return [_warn_of(others, first), *rest]


def _our_folder(folder: Path) -> list[Run]:
    return [Run(path=folder / arm.arm / manifest.FILE_NAME, manifest=arm) for arm in read_run(folder) or ()]


def _warn_of(others: Sequence[Path], runs: list[Run]) -> list[Run]:
    if not others or runs[0].manifest.design:
        return runs
    names = some({path.name for path in others})
    message = f"Files that are no {runs[0].manifest.harness} results were passed over for {{arm}}: {names}."
    return [
        run.warned("skipped-files", f"{message} Use a glob to name the files that count.") for run in runs
    ]


def _table(path: Path) -> Run:
    return Run(path=path, manifest=read_table(path)).changed(arm="")


def _kind(path: Path) -> str:
    try:
        with path.open("rb") as stream:
            start = stream.read(limits.MIB).removeprefix(codecs.BOM_UTF8).lstrip()
    except OSError as error:
        raise files.unreadable(path, error) from error
    if not start:
        raise AblateError(f"{path}: the file is empty. Check that its run ended, or remove it.")
    if start.startswith(b"PK\x03\x04"):
        return "zip"
    files.check_size(path, limits.RESULT_BYTES)
    if start.startswith(b"<"):
        return "xml"
    if start.startswith(b"{"):
        return "table" if _opens_json_lines(start, path) else "json"
    return "json" if start.startswith(b"[") and path.suffix == ".json" else "table"


def _opens_json_lines(start: bytes, path: Path) -> bool:
    line, _, rest = start.partition(b"\n")
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return False
    if "promptIdx" in record:
        raise AblateError(
            f"{path}: promptfoo's JSON Lines output is not read. Write it with -o results.json."
        )
    return bool(rest.strip() or {"case_id", "id"} & set(map(tabular.column_name, record)))


def _read(path: Path, kind: str, source: Source) -> list[Run]:
    """Nothing if the file is sound but of no known tool."""
    try:
        if kind == "xml":
            return [run] if (run := junit.read(path)) else []
        return _document(inspect_log.unpack(path) if kind == "zip" else files.read_json(path), path, source)
    except _DAMAGE as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise AblateError(
            f"{path}: the results are damaged, or of a version that is not read: {problem}. "
            "Restore the file, or write it again with its tool."
        ) from error


def _document(document: Any, path: Path, source: Source) -> list[Run]:
    if not isinstance(document, dict):
        return []
    if manifest.is_ours(document):
        return [Run(path=path, manifest=manifest.from_document(document, path))]
    if niki.recognises(document):
        return [niki.read(document, path)]
    if inspect_log.recognises(document):
        return [inspect_log.read(document, path, source)]
    if promptfoo.recognises(document):
        return promptfoo.read(document, path)
    return [swebench.read(document, path)] if swebench.recognises(document) else []
