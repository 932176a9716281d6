"""A search's evidence folder: where it lies, its log, and the files of the chosen config."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from niki_ablate import __version__
from niki_ablate.analysis.context import slice_name
from niki_ablate.core.errors import AblateError, some
from niki_ablate.core.hashing import digest_path
from niki_ablate.core.records import Notice
from niki_ablate.evidence import run_folder, search_log
from niki_ablate.evidence.model import Slice
from niki_ablate.evidence.search_log import LoggedArm, LoggedCase, SearchLog
from niki_ablate.runner.journal import now
from niki_ablate.runner.workdir import DEMOS, EVIDENCE
from niki_ablate.search import strategy
from niki_ablate.search.exploring import Exploration, taken
from niki_ablate.search.problem import BASE, Config
from niki_ablate.search.space import Space
from niki_ablate.search.trimmed_files import includes_left_behind
from niki_ablate.spec.parts import config_text, patches
from niki_ablate.system import files, git

_MOST_REASONS = 3


def check_out(out: Path | None, space: Space) -> None:
    """Before anything is spent."""
    place = out or space.options.folders.root / EVIDENCE / space.ablation.name
    existing = next(path for path in (place, *place.parents) if os.path.exists(path))
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise files.unwritable(place, f"{existing} is read-only or no folder")
    if not out:
        return
    if (out / search_log.FILE_NAME).exists():
        held = "another run or search" if search_log.read_log(out).plan_id != space.id else None
    elif (out / run_folder.COMPARISON).exists():
        held = "another run or search"
    else:
        own = (search_log.CHOSEN, search_log.CONFIRMATION, search_log.RESULT, search_log.REPORT)
        held = some(name for name in own if os.path.lexists(out / name))
    if held:
        raise AblateError(f"--out {out} holds {held}, which would be overwritten. Name a new folder.")


def has_result(folder: Path) -> bool:
    """False for a search that the cap stopped before it had a candidate."""
    if not search_log.holds_search(folder):
        return False
    return (folder / search_log.CONFIRMATION).exists() or not search_log.read_log(folder).cut_short


def folder_for(found: Exploration, results: str, out: Path | None) -> Path:
    """Evidence is never rewritten with other results, unless it is of a search that had found nothing yet."""
    options, ablation = found.space.options, found.space.ablation

    def is_own(folder: Path) -> bool:
        log = search_log.read_log(folder) if search_log.holds_search(folder) else None
        return bool(
            log and log.plan_id == found.space.id and (log.results == results or not has_result(folder))
        )

    if out:
        if search_log.holds_search(out) and not is_own(out):
            raise taken(out)
        return out
    parent = options.folders.root / (DEMOS if options.demo else EVIDENCE) / ablation.name
    name = "-".join(filter(None, ("search", found.space.id, ablation.agent)))
    for folder in sorted(parent.glob(f"*-search-{found.space.id}*")):
        if is_own(folder):
            return folder
    folders = (parent / f"{now()[:10]}-{name}{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    return next(folder for folder in folders if not os.path.exists(folder))


def write_chosen(space: Space, choice: Config, folder: Path) -> tuple[dict[str, str], list[Notice]]:
    """The config and a patch for each trimmed file, with their digests. A file with a secret stays out of evidence."""
    arm = space.family.arm(choice.dropped, space.grid[choice.point])
    texts = {arm.path.name: config_text(arm)}
    for path, patch in patches(arm, space.options.folders.root).items():
        names = (f"{Path(path).name}{f'.{n}' * (n > 1)}.patch" for n in itertools.count(1))
        texts[next(name for name in names if name not in texts)] = patch
    digests, notices = {}, []
    for name, text in texts.items():
        shown = space.whole.redactor.text(text)
        files.write_atomic(folder / search_log.CHOSEN / name, shown)
        digests[name] = digest_path(folder / search_log.CHOSEN / name)
        if shown != text:
            whole = space.options.folders.state / search_log.CHOSEN / space.id / name
            files.write_atomic(whole, text)
            place = os.path.relpath(whole, space.options.folders.root)
            message = f"Secrets and local paths are masked in {search_log.CHOSEN}/{name}. The one to use is {place}."
            notices.append(Notice("chosen-masked", message))
    return digests, notices


def log_of(
    found: Exploration, results: str, folder: Path, chosen: Mapping[str, str], notices: list[Notice]
) -> SearchLog:
    space, plan = found.space, found.space.whole
    ablation, options, base = space.ablation, space.options, next(iter(plan.arms.values()))
    candidate = [found.choice.config] if found.choice else []
    configs = dict.fromkeys([BASE, *(request.config for request in found.trials), *candidate])
    held_out = {*space.split.held_out_cases}
    is_slice = len(plan.cases) < len(ablation.dataset.cases)
    cut = Slice(tuple(sorted(options.difficulty)), tuple(options.cases), options.limit)
    before = search_log.read_log(folder) if search_log.holds_search(folder) else None
    commit, dirty = (before.commit, before.dirty) if before else git.state(ablation.folder, ignoring=EVIDENCE)

    def logged(config: Config) -> LoggedArm:
        return LoggedArm(space.arm(config).name, list(config.dropped), config.point)

    if found.spend_is_partial and all(trial.spend_usd is not None for trial in found.trials.values()):
        notices = [
            *notices,
            Notice("spend-incomplete", "Some attempts may have cost more than the spend counts."),
        ]
    return SearchLog(
        ablation=ablation.name,
        agent=ablation.agent,
        plan_id=space.id,
        results=results,
        harness=ablation.harness,
        dimension=base.dimension,
        slice=slice_name(cut) if is_slice else None,
        ended_utc=max(a.finished_at or "" for run in found.rounds for a in run.attempts()),
        commit=commit,
        dirty=dirty,
        version=__version__,
        strategy=strategy.VERSION,
        seed=plan.seed,
        demo=options.demo,
        opening=base.profile.traits.opening,
        claim=ablation.claim,
        repetitions=plan.repetitions,
        metric=found.gauge.scale.metric,
        lower_is_better=found.gauge.scale.lower_is_better,
        cost_unit=found.gauge.cost_unit,
        parts=space.family.optional,
        grid=plan.redactor.data(space.grid),
        config=plan.redactor.data(space.arm(candidate[0]).config) if candidate else None,
        cut_short=found.is_cut,
        files=chosen,
        notices=[*_refusals(space), *includes_left_behind(found.rounds[0], space.family), *notices],
        cases=[LoggedCase(*member, member.id in held_out) for member in sorted(space.members)],
        arms=list(map(logged, configs)),
        refused=list(map(logged, space.refused)),
        trials=list(found.trials.values()),
    )


def _refusals(space: Space) -> Iterator[Notice]:
    examples: dict[str, str] = {}
    for config, reason in sorted(space.refused.items(), key=lambda each: len(each[0].dropped)):
        examples.setdefault(reason, space.arm(config).name)
    if examples:
        listed = " ".join(f"{name}: {reason}" for reason, name in list(examples.items())[:_MOST_REASONS])
        yield Notice(
            "skipped-configs",
            f"Configs that cannot run were skipped, not scored: {len(space.refused):,}. {listed}",
        )
