"""One run in progress: its plan, the attempts so far, and the reasons to stop."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace

from niki_ablate.core.errors import some
from niki_ablate.core.records import Case, Notice, Outcome, Trial
from niki_ablate.evidence import unit_order
from niki_ablate.evidence.outcomes import outcome_to_json
from niki_ablate.evidence.scales import margin
from niki_ablate.runner.journal import Journal, now
from niki_ablate.runner.metric_checks import MetricChecks
from niki_ablate.runner.plan import Plan
from niki_ablate.runner.reuse.edits import EditWatch
from niki_ablate.runner.reuse.input_check import in_words
from niki_ablate.runner.reuse.lookup import Stored, awaits_score, is_done, lacks_output
from niki_ablate.runner.reuse.outputs import Outputs
from niki_ablate.runner.reuse.past import Past
from niki_ablate.runner.reuse.resuming import new_run_id, results_hash, resumed_record
from niki_ablate.runner.store import Attempt, RunRecord
from niki_ablate.stats.sequential import StoppingRule

CHANGED_DURING_RUN = "changed-during-run"
_FIRST_ERRORS = 4


class ActiveRun:
    def __init__(self, plan: Plan, journal: Journal, past: Past, stored: Stored) -> None:
        self.plan = plan
        self.journal = journal
        self.past = past
        self.stored = stored
        self.history = history = stored.history
        self.resumed = resumed_record(plan, stored, past.records)
        self.id = self.resumed.run if self.resumed else new_run_id(plan, past.records)
        self._outputs = Outputs(plan.options.folders)
        self._edits = EditWatch(plan)
        self.halted: Notice | None = None
        """Why no more trials start, if that is before the verdict."""
        self.cases_judged = 0
        """How many cases, in their order, the stopping rule has passed."""
        self._rule: StoppingRule | None = None
        self._unit_ends = {unit[-1].id: unit for unit in plan.units}
        self.largest_unit = max(sum(case.expected_caught for case in unit) for unit in plan.units)
        self._given_up: set[str] = set()
        self.errored_before = {
            trial for trial, attempts in history.items() if any(a.outcome and not a.valid for a in attempts)
        }
        self._working_arms = {trial.arm.name for trial in plan.trials if self.is_done(trial)}
        self._first_errors: dict[str, list[str]] = {}
        self.metrics = MetricChecks(plan)
        for trial in plan.trials:
            if outcome := self.outcome(trial):
                self.metrics.take(trial, outcome, new=False)

    @property
    def stopped_early(self) -> bool:
        return self._rule is not None and self._rule.verdict is not None

    @property
    def is_over(self) -> bool:
        return self.halted is not None or self.stopped_early or self.metrics.must_stop

    @property
    def cases(self) -> Sequence[Case]:
        """The cases that count: after an early stop, those up to it."""
        return self.plan.cases[: self.cases_judged] if self.stopped_early else self.plan.cases

    def is_done(self, trial: Trial) -> bool:
        return is_done(self.history.get(trial.id, ()))

    def outcome(self, trial: Trial) -> Outcome | None:
        """That of the last attempt that came to an end, unless it is stale or has yet to be scored."""
        last = next((a for a in reversed(self.history.get(trial.id, ())) if a.outcome), None)
        return last.outcome if last and not last.unscored and not last.stale else None

    def attempts(self) -> Iterable[Attempt]:
        return (attempt for attempts in self.history.values() for attempt in attempts)

    def unscored(self, trial: Trial) -> Attempt | None:
        """The attempt whose output the trial's next attempt has to score, if any."""
        return next((a for a in self.history.get(trial.id, ()) if a.unscored and a.valid), None)

    def with_output(self, attempt: Attempt) -> Outcome:
        assert attempt.outcome and attempt.output
        return replace(attempt.outcome, output=self._outputs.get(attempt.output), scored_by=attempt.scored_by)

    def begin(self, trial: Trial) -> None:
        """Log an attempt before it can spend, so that a crash leaves a trace of it."""
        unscored = self.unscored(trial)
        attempt = Attempt(
            trial=trial.id,
            number=self._next_number(trial),
            run=self.id,
            started_at=now(),
            place=(trial.arm.name, trial.case.id, trial.repetition),
            key=self.plan.key(trial),
            scores=unscored.started_at if unscored else None,
            scored_by=self.plan.scorer_keys[trial.case.id] if unscored else None,
        )
        self.history.setdefault(trial.id, []).append(attempt)
        self.journal.append("trial_started", _event(attempt))

    def finish(self, trial: Trial, outcome: Outcome) -> None:
        attempt = self.history[trial.id].pop()
        attempt.finished_at, attempt.status, attempt.paid_usd = now(), outcome.status, outcome.paid_usd
        attempt.spend_is_partial = bool(outcome.spend_is_partial)
        attempt.outcome = replace(outcome, raw={}, output=None, inputs=())
        attempt.inputs = (*outcome.inputs, *self._edits.changed(trial.case))
        if outcome.output is not None and not attempt.scores:
            attempt.output = self._outputs.put(outcome.output, self.plan.redactor)
        attempt.scored_by = attempt.scored_by or outcome.scored_by
        check = self.stored.check
        disproved = check.learn(attempt.inputs, attempt.ended_in_time)
        attempt.inputs += tuple(check.outside_edits())
        changed = check.changed(attempt.inputs, trial.case, is_new=True)
        self._record(trial, replace(attempt, stale=True) if changed else attempt)
        if changed or disproved:
            self._stop_for_edit([*changed, *disproved], look_back=bool(disproved))

    def adopt(self, trial: Trial, attempts: Iterable[Attempt]) -> None:
        """Take over what another ablation of the same command did for an equal trial, as far as it holds here."""
        own = {attempt.started_at for attempt in self.history.get(trial.id, ())}
        for attempt in attempts:
            if self.is_done(trial) or not attempt.outcome or attempt.stale or attempt.started_at in own:
                continue
            unscored = self.unscored(trial)
            if attempt.scores:
                is_next = unscored and attempt.scores == unscored.started_at
                fits = is_next and attempt.scored_by == self.plan.scorer_keys[trial.case.id]
            else:
                fits = not unscored and not (attempt.valid and lacks_output(self.plan, trial, attempt))
            if fits and self.stored.check.has_same_code(attempt.inputs):
                self.stored.check.learn(attempt.inputs, attempt.ended_in_time)
                if not self.stored.check.changed(attempt.inputs, trial.case):
                    place = (trial.arm.name, trial.case.id, trial.repetition)
                    number = self._next_number(trial)
                    self._record(
                        trial, replace(attempt, trial=trial.id, number=number, run=self.id, place=place)
                    )

    def _next_number(self, trial: Trial) -> int:
        self.stored.last_numbers[trial.id] += 1
        return self.stored.last_numbers[trial.id]

    def _record(self, trial: Trial, attempt: Attempt) -> None:
        if attempt.unscored != awaits_score(self.plan, trial, attempt):
            attempt = replace(attempt, unscored=not attempt.unscored)
        self.history.setdefault(trial.id, []).append(attempt)
        assert attempt.outcome
        ending = {
            "finished_at": attempt.finished_at,
            "outcome": outcome_to_json(attempt.outcome),
            "inputs": [self.journal.name_of(each) for each in attempt.inputs],
            "output": attempt.output,
            "pending": attempt.unscored or attempt.stale,
        }
        self.journal.append("trial_finished", _event(attempt) | {k: v for k, v in ending.items() if v})
        if self.is_done(trial):
            self.metrics.take(trial, attempt.outcome, new=True)
            self._working_arms.add(trial.arm.name)

    def _stop_for_edit(self, entries: Sequence[str], look_back: bool) -> None:
        for trial in self.plan.trials if look_back else ():
            history = self.history.get(trial.id, [])
            if any(self.stored.check.changed(each.inputs, trial.case) for each in history if each.valid):
                history[:] = [replace(each, stale=True) for each in history]
        names = self.plan.redactor.text(some({in_words(entry) for entry in entries}))
        self.halt(
            CHANGED_DURING_RUN,
            f"{names} changed while it went on. No trial that may have seen the change is used. Run the same "
            "command again to go on. If the trials write that themselves, first list it under `ignore` in "
            "ablation.toml.",
        )

    def give_up(self, trial: Trial, cause: str | None) -> None:
        """The trial stays errored until the next resume. If an arm has known nothing else, stop the run.

        One broken case must not stop it, and neither must errors that a resume meets again.
        """
        self._given_up.add(trial.id)
        if trial.arm.name in self._working_arms or trial.id in self.errored_before:
            return
        cases = self._first_errors.setdefault(trial.arm.name, [])
        cases.append(trial.case.id)
        if len(cases) >= _FIRST_ERRORS and len(set(cases)) >= (_FIRST_ERRORS if self._working_arms else 2):
            self.halt(
                "first-trials-errored", f"the first trials of arm {trial.arm.name} all errored: {cause}"
            )

    def halt(self, code: str, reason: str) -> None:
        self.halted = self.halted or Notice(code, f"The run stopped because {reason}")

    def judge_cases(self) -> None:
        """Feed the stopping rule every further unit that has ended, in the planned order."""
        while (
            self.plan.options.stop_early
            and not self.stopped_early
            and self.cases_judged < len(self.plan.cases)
        ):
            case = self.plan.cases[self.cases_judged]
            trials = (trial for block in self.plan.blocks[case.id] for trial in block)
            if self.metrics.must_stop or not all(self.is_done(t) or t.id in self._given_up for t in trials):
                return
            self.cases_judged += 1
            if rated := [each for each in self._unit_ends.get(case.id, ()) if each.expected_caught]:
                self._judge(rated)

    def _judge(self, cases: Sequence[Case]) -> None:
        scale = self.metrics.scale

        def values(case: Case, arm: int) -> list[float | None]:
            outcomes = (self.outcome(block[arm]) for block in self.plan.blocks[case.id])
            return [scale.of(outcome) if outcome else None for outcome in outcomes]

        self._rule = self._rule or StoppingRule(
            margin(scale, self.plan.ablation.measures.margin) / (scale.extremes[1] - scale.extremes[0])
        )
        self._rule.update(
            *unit_order.step([(values(c, 0), values(c, 1)) for c in cases], scale, self.largest_unit)
        )

    def log(self, record: RunRecord) -> None:
        """Write the run's record with its progress as of now."""
        paid = [usd for attempt in self.attempts() if (usd := attempt.paid_usd) is not None]
        done = sum(map(self.is_done, self.plan.trials))
        at = now()
        results = results_hash(self.history.values(), at)
        record = replace(
            record,
            at=at,
            done=done,
            spend_usd=sum(paid) if paid else None,
            spend_is_partial=any(attempt.may_have_paid_more for attempt in self.attempts()),
            results=results,
        )
        self.journal.append("run", {"record": asdict(record)})
        self.journal.flush()


def _event(attempt: Attempt) -> dict[str, object]:
    arm, case_id, repetition = attempt.place
    optional = {"key": attempt.key, "scores": attempt.scores, "scored_by": attempt.scored_by}
    return {
        "run": attempt.run,
        "trial": attempt.trial,
        "arm": arm,
        "case_id": case_id,
        "repetition": repetition,
        "attempt": attempt.number,
        "started_at": attempt.started_at,
        **{name: value for name, value in optional.items() if value},
    }
