"""From a run's attempts to one `Manifest` per arm."""

import platform
from collections.abc import Iterable
from dataclasses import replace
from math import fsum

from niki_ablate import __version__
from niki_ablate.core import plugins
from niki_ablate.core.metrics import PASS_NAMES, SUCCESS
from niki_ablate.core.records import Notice, Trial
from niki_ablate.evidence import niki_fields
from niki_ablate.evidence.grades import read_grades
from niki_ablate.evidence.model import CaseInfo, Design, EarlyStop, Look, Manifest, Period, TrialRow
from niki_ablate.runner import skipping
from niki_ablate.runner.active_run import ActiveRun
from niki_ablate.runner.case_labels import case_infos
from niki_ablate.runner.plan import PlannedArm
from niki_ablate.runner.reuse.binding import Binding
from niki_ablate.runner.run_record import slice_of
from niki_ablate.runner.store import RunRecord


def build_manifests(run: ActiveRun, record: RunRecord) -> list[Manifest]:
    """Only whole blocks are listed, so every arm has the same trials."""
    plan = run.plan
    infos = case_infos(plan)
    cases = {case.id: infos[case.id] for case in run.cases}
    blocks = [block for case in cases for block in plan.blocks[case] if all(map(run.outcome, block))]
    warnings = tuple(_binding(run, (trial for block in blocks for trial in block)).notices())
    arms = [
        _manifest(run, record, planned, cases, [block[number] for block in blocks])
        for number, planned in enumerate(plan.arms.values())
    ]
    measures = plan.ablation.measures
    primary = measures.primary_among({name for arm in arms for name in arm.metric_names}) or arms[0].primary
    if (
        not measures.primary
        and primary in PASS_NAMES
        and not any({*PASS_NAMES} <= {*a.metric_names} for a in arms)
    ):
        primary = SUCCESS if any(SUCCESS in arm.metric_names for arm in arms) else primary
    return [
        replace(
            arm,
            notices=(*arm.notices, *warnings),
            measures=replace(measures, primary=primary),
            traits=replace(arm.traits, measure="success") if primary == SUCCESS else arm.traits,
        )
        for arm in arms
    ]


def _row(run: ActiveRun, trial: Trial) -> TrialRow:
    """Its spend covers every attempt and the scoring. A free scorer does not make an unknown cost known."""
    ended = [attempt for attempt in run.history[trial.id] if attempt.outcome]
    outcome = ended[-1].outcome
    assert outcome
    if len(ended) > 1:
        paid = [a.paid_usd for a in ended if a.paid_usd is not None and (a.paid_usd or not a.scores)]
        spend = round(sum(paid), 12) if paid else None
        outcome = replace(
            outcome, spend_usd=None if ended[-1].scores and spend == outcome.cost_usd else spend
        )
        if spend is not None and any(a.may_have_paid_more for a in run.history[trial.id]):
            outcome = replace(outcome, spend_is_partial=True)
    return TrialRow(trial.case.id, trial.repetition, outcome, trial.id, sum(not a.scores for a in ended))


def _binding(run: ActiveRun, trials: Iterable[Trial]) -> Binding:
    results = [
        (trial.case, attempt) for trial in trials for attempt in run.history[trial.id] if attempt.valid
    ]
    return Binding(run.plan, run.stored.check, results)


def _manifest(
    run: ActiveRun, record: RunRecord, planned: PlannedArm, cases: dict[str, CaseInfo], trials: list[Trial]
) -> Manifest:
    plan, name, profile = run.plan, planned.arm.name, planned.profile
    ablation, options = plan.ablation, plan.options
    rows = [_row(run, trial) for trial in trials]
    listed = {trial.id for trial in trials}
    attempts = {t.id: run.history.get(t.id, []) for t in plan.trials if t.arm.name == name}
    last = [[a for a in attempts[trial.id] if not a.scores][-1] for trial in trials]
    binding = _binding(run, trials)
    period = last and Period(
        min(a.started_at for a in last), max(a.finished_at or a.started_at for a in last)
    )
    notices = [Notice(**notice) for notice in record.notices] + skipping.notices(ablation)
    notices += plan.warnings
    if run.halted and not run.stopped_early:
        notices.append(run.halted)
    design = Design(
        ablation=ablation.name,
        agent=ablation.agent,
        run_id=run.id,
        arms=tuple(plan.arms),
        hypothesis=ablation.hypothesis and plan.redactor.text(ablation.hypothesis),
        dimension=planned.dimension,
        choice=planned.arm.choice
        and replace(planned.arm.choice, values=plan.redactor.data(planned.arm.choice.values)),
        named_files=planned.named_files,
        config=planned.config,
        inputs=binding.shared_files(),
        unbound=binding.unbound(),
        identity_hash=planned.identity_hash,
        slice=slice_of(record, plan),
        earlier_looks=tuple(Look(**look) for look in record.earlier_looks),
        budget=replace(ablation.budget, max_spend_usd=plan.max_spend),
        claim=ablation.claim,
        seed=plan.seed,
        repetitions=plan.repetitions,
        stop_early=EarlyStop(len(plan.cases), run.stopped_early, run.largest_unit)
        if options.stop_early
        else None,
    )
    reported = {model for row in rows for model in row.outcome.models}
    return Manifest(
        arm=name,
        harness=ablation.harness,
        cases=cases,
        trials=rows,
        grades=read_grades(options.folders.root / record.folder / name),
        design=design,
        traits=profile.traits,
        demo=options.demo,
        date_utc=record.started_at[:10],
        period=period or None,
        dataset=plan.redactor.text(ablation.dataset.name),
        method=record.method,
        versions={
            "niki-ablate": __version__,
            "python": platform.python_version(),
            **plugins.outside_package(plugins.HARNESSES, ablation.harness),
            **profile.versions,
        },
        models=tuple(sorted(reported or map(plan.redactor.text, set(profile.models)))),
        unused_spend_usd=round(
            fsum(a.paid_usd or 0.0 for trial, each in attempts.items() if trial not in listed for a in each),
            10,
        ),
        unpriced_attempts=sum(a.may_have_paid_more for each in attempts.values() for a in each),
        notices=tuple(notices),
        **niki_fields.manifest_fields(
            {"harness_commit": record.commit, "harness_dirty": record.dirty, **profile.niki_fields}
        ),
    )
