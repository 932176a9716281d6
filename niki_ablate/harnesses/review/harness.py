"""What the harnesses of the built-in pipeline share: arms, tasks, and the course of a trial."""

import platform
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path

from niki_ablate.core import hashing
from niki_ablate.core.errors import DesignError, TrialError
from niki_ablate.core.records import Arm, Case, Outcome, Status, Table, Traits, Trial
from niki_ablate.harnesses import niki_config
from niki_ablate.harnesses.agent import programs
from niki_ablate.harnesses.niki_config import Chain
from niki_ablate.harnesses.protocol import Harness, Profile
from niki_ablate.harnesses.review import flow, score
from niki_ablate.harnesses.review.dataset import TaskWithAnswer, load_exercise, task_file
from niki_ablate.harnesses.review.mined.case import MinedExercise, is_mined, load_mined
from niki_ablate.harnesses.review.scorer import ReviewScorer, pack
from niki_ablate.harnesses.review.tool_runner import Limits, OutOfTime, ToolRunner
from niki_ablate.harnesses.review.work import GaveUp, Issue, Players
from niki_ablate.spec import guard
from niki_ablate.spec.ablation import Ablation

BEHAVIOUR = "df6fb1b85958780a781575ccaf3ab70110fb93b611b3c7ee1e4e6c1941f2a725"
"""Enters every trial's id. Give it any new value when the flow can give other findings."""


@dataclass(frozen=True, slots=True)
class ReviewArm:
    """An arm as the pipeline understands it."""

    arm: Arm
    config: Table
    chain: Chain


class PipelineHarness(Harness):
    def __init__(self, ablation: Ablation) -> None:
        self.ablation = ablation
        settings = ablation.settings
        self.limits = Limits(**{f.name: settings[f.name] for f in fields(Limits) if f.name in settings})
        self._readings: dict[str, ReviewArm] = {}
        self._scorer = ReviewScorer(self._load, self.tool_runner)
        self._evaluator = cache(programs.evaluator)
        self.has_mined_cases = any(map(is_mined, ablation.dataset.cases))

    def _load(self, case: Case) -> TaskWithAnswer | MinedExercise:
        if not is_mined(case):
            return load_exercise(self.ablation.dataset.path, case)
        settings = {
            "command_seconds": float(self.limits.command_seconds),
            "sandbox_read": sorted(self.ablation.settings.get("sandbox_read", [])),
        }
        return load_mined(self.ablation.dataset.path, case, settings, self._evaluator)

    @abstractmethod
    async def tool_runner(self, trial: Trial, seconds: float) -> ToolRunner:
        """Where the trial's tests run, with a clock that starts now."""

    @abstractmethod
    def played(self, reading: ReviewArm) -> Table:
        """All of an arm that reaches this harness's roles, as JSON data."""

    @abstractmethod
    def describe(self, reading: ReviewArm, shared: Profile) -> Profile:
        """Complete the profile with what only this harness knows."""

    def read(self, arm: Arm) -> ReviewArm:
        if arm.name not in self._readings or self._readings[arm.name].arm != arm:
            config = niki_config.effective_config(arm)
            chain = niki_config.chain(config)
            flow.require_playable(arm.path, config, chain)
            self._readings[arm.name] = ReviewArm(arm, config, chain)
        return self._readings[arm.name]

    def profile(self, arm: Arm) -> Profile:
        reading = self.read(arm)
        self._require_difference(reading)
        identity = {
            "pipeline": BEHAVIOUR,
            "python": platform.python_version(),
            "limits": hashing.fields(self.limits, "test_cpu_seconds", "test_memory_mib", "red_inputs"),
            "played": self.played(reading),
        }
        traits = Traits(
            success_definition=score.DEFINITION,
            unmeasurable=None if flow.can_object(reading.chain) else "no role of this arm checks the patch",
            notes=(*niki_config.topology_notes(arm), *self._mined_notes()),
        )
        return self.describe(reading, Profile(reading.config, identity, traits))

    def _mined_notes(self) -> Iterator[str]:
        if not self.has_mined_cases:
            return
        yield (
            "A mined defect is a fix reversed: the lines that it removes are the right ones, and naming any "
            "line that it changes is a catch. Read the rate with the false alarms, and with --metric caught_by_test."
        )
        if all(case.expected_caught for case in self.ablation.dataset.cases):
            yield "This dataset has no controls, so blocking every patch costs nothing. Use the review.toml of mine."

    def _require_difference(self, variant: ReviewArm) -> None:
        """Refuse arms that pass the guard and would still be played alike."""
        reference = self.read(self.ablation.arms[0])
        found = guard.differences(reference.config, variant.config)
        if not found or self.played(reference) != self.played(variant):
            return
        guard.check_arms(self.ablation.dimension, [(str(r.arm.path), r.config) for r in (reference, variant)])
        raise DesignError(
            "\n".join(
                [
                    f"{reference.arm.path} and {variant.arm.path} differ only in what the "
                    f"{self.ablation.harness} harness does not play, so both would run alike:",
                    *(f"  {difference}" for difference in found),
                    "Vary a setting that it obeys (docs/harness-review.md lists them), "
                    "or choose another harness with --harness.",
                ]
            )
        )

    def case_identity(self, case: Case) -> object:
        return {**case.fields, "task": self._scorer.exercise(case).digest}

    def case_key(self, case: Case) -> object:
        return self._scorer.exercise(case).task_key

    def scorer(self) -> ReviewScorer:
        return self._scorer

    def files(self, cases: Sequence[Case]) -> list[Path]:
        tasks = {path for case in cases if (path := task_file(self.ablation.dataset.path, case))}
        mined = (self._scorer.exercise(case) for case in cases if is_mined(case))
        repos = {each.repo for each in mined if isinstance(each, MinedExercise)}
        return sorted(tasks | {repo / ".git" if (repo / ".git").is_dir() else repo for repo in repos})

    async def judge(self, trial: Trial, players: Players) -> Outcome:
        """Play the trial and score it. What it cost is for the caller to add.

        A first pass stands whatever follows. Only an arm that objects plays a later one, so a miss
        or a retry for what happens there would take away catches and false alarms alone.
        """
        chain, task = self.read(trial.arm).chain, self._scorer.exercise(trial.case).task
        passes: list[tuple[Issue, ...]] = []
        outcome, details = Outcome(), {}
        try:
            await flow.play(chain, players, task, passes)
        except TrialError as error:
            if error.fatal or not passes:
                raise
            outcome, details = Outcome(error=str(error)), {"later_round": Status.ERRORED.value}
        except (OutOfTime, GaveUp) as end:
            failure = end.failure if isinstance(end, GaveUp) else None
            if passes:
                details = {"later_round": failure or Status.TIMED_OUT.value}
            else:
                outcome = (
                    Outcome(failure=failure, error=str(end)) if failure else Outcome(status=Status.TIMED_OUT)
                )
        outcome = replace(
            outcome,
            output=pack(chain.roles, passes[0] if passes else []),
            details={"rounds": len(passes), **details} if passes else {},
        )
        try:
            return replace(await self._scorer.score(trial, outcome), spend_usd=None)
        except (
            TrialError
        ):  # the roles are paid for: the runner has their output scored, and reports any error
            return outcome
