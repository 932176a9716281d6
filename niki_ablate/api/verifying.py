"""Derives committed figures again from committed trials. It needs no key and no harness.

- A block that `report --format claim` printed: holds its words to the run that it cites, wherever in a line the
  block starts.
- A block whose first or last line is missing or damaged: fails.
- A block in inline code or a fenced code block: passes over it as an example, unless the fence was left open.
- Files that prettier or a JSON tool has rewritten: accepts other wrapping, padding, escapes and order of keys,
  and `1` for `1.0`. This goes for a fragments report too.
- `report.md` from another release: holds its title, conclusion, warnings and first table word for word. Every
  other row or paragraph may be worded otherwise, but its numbers and verdicts must be those of the evidence.
"""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path

from niki_ablate import __version__
from niki_ablate.analysis.audit import audit_arms, audit_manifest, audited, mismatches
from niki_ablate.analysis.compare import CompareOptions, compare_arms
from niki_ablate.analysis.context import without_context
from niki_ablate.analysis.result import Comparison
from niki_ablate.api import imported_evidence
from niki_ablate.api.locating import Location, require_runs
from niki_ablate.core.errors import AblateError
from niki_ablate.core.hashing import walk
from niki_ablate.core.metrics import Measures
from niki_ablate.core.records import Notice
from niki_ablate.evidence import format1, imported, manifest, run_folder, search_log
from niki_ablate.report import claim
from niki_ablate.report.audit import figures, first_difference, report_problems
from niki_ablate.report.formats import render
from niki_ablate.runner.workdir import EVIDENCE
from niki_ablate.spec.ablation import FILE_NAME as ABLATION_FILE
from niki_ablate.system import files

_FRAGMENTS = "fragments-report.json"
_DERIVED = (
    run_folder.COMPARISON,
    run_folder.REPORT,
    _FRAGMENTS,
    imported.FILE_NAME,
    search_log.FILE_NAME,
    search_log.RESULT,
    search_log.REPORT,
)
_MARKDOWN = (".md", ".markdown", ".mdx")
_CONTEXT = ("slice", "earlier_looks", "p_adjusted_for", "unbound")
_MOST_SHOWN = 5
_SIGN = re.compile(rb"ablate\W*claim|\xb7 harness ", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Verified:
    """A run, a manifest or a claim in a document. It holds if there are no problems."""

    subject: str
    problems: Sequence[str]


RunCheck = Callable[[Path], tuple[list[str], list[Comparison]]]


def verify(*paths: Location) -> list[Verified]:
    """Check the evidence and the claim blocks in `paths`, which are files and folders.

    By default those are manifests/, and the Markdown files in the working directory and under docs/.
    """
    targets = [Path(path) for path in paths] or _usual_places()
    check_run = cache(_check_run)
    results = []
    for path in targets:
        if not path.exists():
            raise AblateError(
                f"{path}: no such file or folder. Name evidence, or a Markdown file with claims."
            )
        found = list(_verify(path, check_run))
        for document in _with_claims(walk(path)):
            found += _verify(document, check_run)
        if paths and not found:
            raise AblateError(f"{path}: holds no evidence and no claim block, so nothing was verified.")
        results += found
    if not results:
        raise AblateError("There is no evidence here to verify. Run an ablation first, or name a path.")
    return results


def _usual_places() -> list[Path]:
    documents = _with_claims([*sorted(Path().iterdir()), *walk(Path("docs"))])
    return [*([EVIDENCE] if EVIDENCE.exists() else []), *documents]


def _with_claims(paths: Iterable[Path]) -> Iterator[Path]:
    """The Markdown files that may hold a block. Others need not even be UTF-8."""
    for path in paths:
        is_derived = path.name in (run_folder.REPORT, search_log.REPORT) and _is_evidence(path.parent)
        if (
            path.suffix.lower() in _MARKDOWN
            and path.is_file()
            and not is_derived
            and _SIGN.search(path.read_bytes())
        ):
            yield path


def _verify(path: Path, check_run: RunCheck) -> Iterator[Verified]:
    if path.name in _DERIVED and _is_evidence(path.parent):
        path = path.parent
    if (path / ABLATION_FILE).is_file():
        yield from _verify_ablation(path, check_run)
    elif (single := path / manifest.FILE_NAME).is_file() or (single := path).suffix == ".json":
        yield Verified(str(single), _guarded(lambda: audit_manifest(single)))
    elif path.is_dir():
        for folder in filter(_is_evidence, sorted(path.glob("**/"))):
            if search_log.holds_search(folder):
                yield Verified(str(folder), _check_search(folder))
            elif (folder / _FRAGMENTS).exists():
                yield Verified(str(folder), _check_fragments(folder))
            else:
                yield Verified(str(folder), check_run(folder)[0])
    else:
        for block in claim.find_blocks(files.read_text(path)):
            yield Verified(f"{path}, line {block.line}", _check_claim(path, block, check_run))


def _verify_ablation(path: Path, check_run: RunCheck) -> Iterator[Verified]:
    from niki_ablate.api.search_evidence import find_searches

    searches = find_searches(path)
    for folder in searches:
        yield from _verify(folder, check_run)
    if not searches:
        yield from (Verified(str(run), check_run(run)[0]) for run in require_runs(path))


def _is_evidence(folder: Path) -> bool:
    """Other tools' manifests hold nothing to derive, and are passed over."""

    def is_ours(path: Path) -> bool:
        return b'"config_hash"' in path.read_bytes()

    marked = (
        (folder / run_folder.COMPARISON).exists() or (folder / _FRAGMENTS).exists() or imported.holds(folder)
    )
    return marked or search_log.holds_search(folder) or any(map(is_ours, run_folder.manifest_paths(folder)))


def _guarded(check: Callable[[], list[str]]) -> list[str]:
    """Evidence that cannot be read has failed verification; it is no fault in the call."""
    try:
        return check()
    except AblateError as error:
        return [str(error)]


def _check_search(folder: Path) -> list[str]:
    from niki_ablate.api.search_evidence import check_search

    return check_search(folder)[0]


def _check_fragments(folder: Path) -> list[str]:
    from niki_ablate.fragments.report import verify_evidence

    return _guarded(lambda: verify_evidence(folder))


def _check_run(folder: Path) -> tuple[list[str], list[Comparison]]:
    problems: list[str] = []
    results: list[Comparison] = []
    try:
        if imported.holds(folder):
            run = imported.read(folder)
            if not run.is_intact:
                problems.append(f"{folder / imported.FILE_NAME}: the file was edited after it was written")
            results = compare_arms(*imported_evidence.as_stored(run))
            return [*problems, *_check_derived(folder, results, run.version == __version__)], results
        paths = run_folder.manifest_paths(folder)
        read = {}
        for path in paths:
            read[path], found = audited(path)
            problems += found
        if not (arms := run_folder.read_run(folder, read)):
            return [f"{folder}: the manifests of its arms are missing"], []
        problems += [
            f"{path}: not an arm of this run"
            for path in paths
            if path.parent.name not in {a.arm for a in arms}
        ]
        problems += audit_arms(arms)
        results = compare_arms(arms)
        problems += _check_derived(folder, results, arms[0].versions.get("niki-ablate") == __version__)
    except AblateError as error:
        problems.append(str(error))
    return problems, results


def _check_derived(folder: Path, results: list[Comparison], same_release: bool) -> Iterator[str]:
    """Figures and verdicts are held to any release's files, the rest of the wording only to this release's."""
    stored = [dict(pair) for pair in run_folder.read_comparisons(folder)]
    derived = json.loads(json.dumps([asdict(result) for result in results]))
    problems: list[str] = []
    if len(stored) != len(results):
        yield f"{folder / run_folder.COMPARISON}: has {len(stored)} comparisons, and the arms give {len(results)}"
        return
    if not results:  # one arm, whose figures stand in its manifest alone
        return
    in_format_1 = stored[0]["schema_version"] == 1 and results[0].method == 1
    if not same_release:
        warned = [tuple(Notice(**warning) for warning in pair.pop("warnings")) for pair in stored]
        for pair, warnings, result in zip(stored, warned, results, strict=True):
            del pair["schema_version"]
            problems += _warning_problems(warnings, result, in_format_1)
        results = [
            replace(result, warnings=warnings) for result, warnings in zip(results, warned, strict=True)
        ]
    for pair, fresh in zip(stored, derived, strict=True):
        problems += mismatches(pair, fresh)
        problems += [f"{key} is missing" for key in _CONTEXT if key not in pair and not in_format_1]
    yield from (f"{folder / run_folder.COMPARISON}: {problem}" for problem in problems)
    text = files.read_text(path := folder / run_folder.REPORT)
    difference = first_difference(text, render(results, "markdown"))
    if difference and same_release:
        yield f"{path}: {difference}"
    elif difference:
        found = report_problems(text, results, in_format_1=in_format_1)
        yield from (f"{path}: {problem}" for problem in itertools.islice(found, _MOST_SHOWN))


def _warning_problems(stored: Sequence[Notice], result: Comparison, in_format_1: bool) -> Iterator[str]:
    """Another release's warnings may be worded otherwise, but none that it knew may be lacking."""
    due = {warning.code for warning in result.warnings if not in_format_1 or warning.code in format1.WARNINGS}
    yield from (f"lacks the warning {code}" for code in sorted(due - {warning.code for warning in stored}))
    for warning in stored:
        stated = Counter(figures(warning.message))
        alike = [Counter(figures(each.message)) for each in result.warnings if each.code == warning.code]
        if alike and not any(stated <= each for each in alike):
            yield f"the trials do not give the figures of the warning {warning.code}"


def _check_claim(document: Path, block: claim.Block, check_run: RunCheck) -> list[str]:
    if block.damage:
        return [block.damage]
    bases = (document.parent, Path(), *document.resolve().parents)
    folder = next((base / block.folder for base in bases if _is_evidence(base / block.folder)), None)
    if folder is None:
        return [f"the claim cites {block.folder}, which is missing. Commit that run's evidence."]
    if search_log.holds_search(folder):
        return _check_search_claim(folder, block, check_run)
    problems, results = check_run(folder)
    if results and (block.asked != Measures() or block.difficulty):
        try:
            asked = CompareOptions(measures=block.asked, difficulty=block.difficulty)
            if imported.holds(folder):
                results = compare_arms(*imported_evidence.read(folder, asked))
            else:
                results = compare_arms(require_runs(folder)[folder], asked)
        except AblateError as error:
            return [str(error), *problems]
    if not results:
        return problems
    if results[0].method == 1:
        as_released = claim.claim_text([*map(without_context, results)], block.folder, format1.WARNINGS)
        if not first_difference(block.text, as_released):
            return problems
    difference = first_difference(block.text, claim.claim_text(results, block.folder))
    return [f"the claim {difference}", *problems] if difference else problems


def _check_search_claim(folder: Path, block: claim.Block, check_run: RunCheck) -> list[str]:
    from niki_ablate.api.search_evidence import check_search
    from niki_ablate.report import search

    problems, result = check_search(folder)
    if result and result.confirmation:
        problems += check_run(folder / search_log.CONFIRMATION)[0]
    difference = result and first_difference(block.text, search.claim_text(result, block.folder))
    return [f"the claim {difference}", *problems] if difference else problems
