"""The `python` harness: the user's function, bound to what each call reads."""

import platform
from pathlib import Path

from niki_ablate.core.errors import TrialError
from niki_ablate.core.records import Case, Outcome, Status, Table, Trial
from niki_ablate.harnesses.open_harness import OpenHarness
from niki_ablate.harnesses.protocol import Check, Harness, Scorer
from niki_ablate.harnesses.python.function import Function
from niki_ablate.harnesses.python.scorer import FunctionScorer
from niki_ablate.harnesses.results import read_result
from niki_ablate.spec.ablation import Ablation
from niki_ablate.spec.parts import handed_config
from niki_ablate.system import schemas

SETTINGS = schemas.load("harness-python")


def create(ablation: Ablation) -> Harness:
    return PythonHarness(ablation)


class PythonHarness(OpenHarness):
    def __init__(self, ablation: Ablation) -> None:
        super().__init__(ablation)
        self._function = Function(ablation.settings["function"], 4, self.around)
        self._scorer = FunctionScorer(ablation.scorer, self.around) if ablation.scorer else None

    def check(self) -> list[Check]:
        target, error = self._function.target, self._function.greeting.get("error")
        remedy = "It is looked up from the ablation's folder and takes (config, case, repetition, seed)."
        detail = f"python.function: cannot use {target}: {error}. {remedy}" if error else target
        checks = [Check("function", not error, detail)]
        if self._scorer:
            checks += self._scorer.check()
            self._function.scorer_words = self._scorer.words
        return checks

    def program_identity(self) -> object:
        self.check()
        module = self._function.greeting.get("file")
        return [platform.python_version(), module and self._digest(Path(module))]

    def program_key(self) -> Table:
        return {"python.function": self._function.target, "Python's version": platform.python_version()}

    def case_key(self, case: Case) -> object:
        return self._function.case_key(case)

    def scorer(self) -> Scorer | None:
        return self._scorer

    async def run(self, trial: Trial) -> Outcome:
        arguments = [handed_config(trial.arm), trial.case.fields, trial.repetition, trial.seed]
        answer = await self._function.call(trial, arguments, self.around.of_arm(trial.arm))
        if answer.timed_out:
            return Outcome(status=Status.TIMED_OUT, raw=answer.raw, inputs=answer.inputs)
        try:
            outcome = read_result(
                answer.result, answer.raw, self.ablation.measures.primary, to_score=bool(self._scorer)
            )
        except TrialError as error:
            raise error.having_read(answer.inputs) from None
        outcome.inputs = answer.inputs
        return outcome

    async def close(self) -> None:
        self._function.close()
        if self._scorer:
            await self._scorer.close()
