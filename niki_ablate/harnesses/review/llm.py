"""The built-in pipeline with an arm's language models in its roles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from importlib.metadata import PackageNotFoundError, version

from niki_ablate.core import hashing
from niki_ablate.core.errors import AblateError, MissingExtra, TrialError
from niki_ablate.core.records import Arm, Case, CostEstimate, Notice, Outcome, Status, Table, Trial
from niki_ablate.harnesses import retirements
from niki_ablate.harnesses.niki_config import Stage
from niki_ablate.harnesses.protocol import Check, Harness, Profile
from niki_ablate.harnesses.review.harness import PipelineHarness, ReviewArm
from niki_ablate.harnesses.review.mined.case import MinedExercise
from niki_ablate.harnesses.review.mined.confinement import ProjectConfinement
from niki_ablate.harnesses.review.mined.runner import ProjectRunner
from niki_ablate.harnesses.review.models import endpoints, meter
from niki_ablate.harnesses.review.tool_runner import Clock, ToolRunner
from niki_ablate.spec.ablation import Ablation
from niki_ablate.system import sandbox, schemas

SETTINGS = schemas.load("harness-llm")

BEHAVIOUR = (
    "c75ad12b05ec2f8c7a243e988f73ae1cbf138db0032ed9dab24713600ce29603",
    "3fc214ed4aeb0782f2d8869764e2a4a0506aae967e900bdf27f219ce80c2a0fa",
)
"""Enters every trial's id. Give it any new value when the prompts or the calls can give another result."""

_EXTRA = ("pydantic-ai-slim", "genai-prices", "openai", "anthropic", "google-genai")
_CAPS = (
    ("general", "spend_cap_usd"),
    *(("budget", key) for key in ("max_usd", "max_steps", "max_wallclock_secs")),
)
_BILLS = "openrouter"
"""This provider says what each call cost."""
OPENING = "Models played the roles of the built-in pipeline, with its prompts, on planted patches."


class LlmHarness(PipelineHarness):
    def __init__(self, ablation: Ablation) -> None:
        super().__init__(ablation)
        try:
            self._versions = {name: version(name) for name in _EXTRA}
            from niki_ablate.harnesses.review.models.connections import Connections
        except (PackageNotFoundError, ImportError) as error:
            raise MissingExtra("The llm harness", "llm") from error
        self._connections = Connections()
        self._sandboxed: bool = ablation.settings.get("sandbox", True)
        self._confinement = ProjectConfinement(ablation)
        self._replies: str = ablation.settings.get("replies", "auto")
        self._prices: Table = ablation.settings.get("prices", {})

    def check(self) -> list[Check]:
        used = [found for arm in self.ablation.arms for found in self._endpoints(self.read(arm)).values()]
        return [*dict.fromkeys(map(_key_check, used)), self._sandbox_check()]

    def _sandbox_check(self) -> Check:
        if not self._sandboxed:
            return Check("sandbox", True, "off by llm.sandbox = false: models' code runs with your rights")
        if problem := sandbox.problem():
            remedy = (
                "Code that models write runs only inside it. Install bubblewrap (Linux), or accept the "
                f"risk with sandbox = false under [llm] in {self.ablation.path}."
            )
            return Check("sandbox", False, f"{problem}. {remedy}")
        return Check("sandbox", True, "bubblewrap")

    def _endpoints(self, reading: ReviewArm) -> dict[str, endpoints.Endpoint]:
        return {
            stage.provider: endpoints.endpoint(reading.arm.path, reading.config, stage.provider)
            for stage in reading.chain.stages
        }

    def played(self, reading: ReviewArm) -> Table:
        return self._played(reading, self._connections.temperature)

    def _played(
        self, reading: ReviewArm, temperature: Callable[[endpoints.Endpoint, Stage], float | None]
    ) -> Table:
        found = self._endpoints(reading)
        stages = [
            hashing.fields(stage, "role", "provider", "model", "max_tokens", "fallbacks", "reasoning_effort")
            | {"temperature": temperature(found[stage.provider], stage)}
            for stage in reading.chain.stages
        ]
        return hashing.fields(reading.chain, "topology", "rounds") | {
            "stages": stages,
            "addresses": {name: hashing.digest(each.address) for name, each in found.items()},
        }

    def describe(self, reading: ReviewArm, shared: Profile) -> Profile:
        from niki_ablate.harnesses.review.models import prices

        _require_obeyable(reading)
        chain = reading.chain
        unlisted = {stage.provider for stage in chain.stages if not prices.is_listed(stage, self._prices)}
        traits = replace(
            shared.traits,
            samples=any(stage["temperature"] != 0 for stage in self.played(reading)["stages"]),
            priced=None if unlisted == {_BILLS} else not unlisted,
            opening=OPENING,
            notes=(*shared.traits.notes, *dict.fromkeys(self._notes(reading))),
        )
        identity = {
            **shared.identity,
            "harness": BEHAVIOUR,
            "client": self._versions["pydantic-ai-slim"],
            "replies": self._replies,
            "sandbox": self._sandboxed,
            "prices": {model: self._prices[model] for model in chain.models if model in self._prices},
        }
        return replace(
            shared,
            identity=identity,
            format_1_identity={"played": self._played(reading, self._connections.format_1_temperature)},
            traits=traits,
            models=chain.models,
            versions=self._versions,
        )

    def _notes(self, reading: ReviewArm) -> Iterator[str]:
        from niki_ablate.harnesses.review.models import prices

        def models(test: Callable[[Stage], bool]) -> str:
            return ", ".join(sorted({stage.model for stage in reading.chain.stages if test(stage)}))

        found = self._endpoints(reading)
        for name in (name for name, each in found.items() if not each.is_default):
            yield f"Provider {name} was reached at a custom address."
        if fixed := models(lambda s: self._connections.temperature(found[s.provider], s) is None):
            yield f"No temperature was sent to {fixed}: such models take none."
        if self.has_mined_cases:
            yield "On a mined case the Coder writes no first draft, so neither arm's cost includes one."
        if unpriced := models(lambda s: s.provider != _BILLS and not prices.is_listed(s, self._prices)):
            yield f"No price is known for {unpriced}. Give one under [llm.prices]."
        if hourly := models(lambda s: prices.varies_by_hour(s, self._prices)):
            yield (
                f"The price of {hourly} depends on the hour. Cost is at the peak price and spend at the hour's, "
                "except in trials that niki-ablate 0.1 ran, whose cost is the hour's too."
            )
        yield from filter(None, map(retirements.warning, reading.chain.models))

    def warnings(self, cases: Sequence[Case]) -> list[Notice]:
        from niki_ablate.harnesses.review.models import prices

        stages = [stage for arm in self.ablation.arms for stage in self.read(arm).chain.stages]
        billed = {s.model for s in stages if s.provider == _BILLS and not prices.is_listed(s, self._prices)}
        message = (
            f"No list price is known for {', '.join(sorted(billed))}, so the cost may be OpenRouter's bill, which "
            "varies with its cache and its choice of host. To compare arms at one price, give one under [llm.prices]."
        )
        return [Notice("billed-cost", message)] if billed else []

    async def estimate(self, arm: Arm, case: Case) -> CostEstimate | None:
        from niki_ablate.harnesses.review.models import rehearsal

        reading = self.read(arm)
        found, task = self._endpoints(reading), self.scorer().exercise(case).task
        return await rehearsal.estimate(
            reading.chain,
            task,
            lambda stage: self._connections.reasons(found[stage.provider], stage),
            self._prices,
        )

    async def run(self, trial: Trial) -> Outcome:
        from niki_ablate.harnesses.review.models.client import Caller
        from niki_ablate.harnesses.review.models.players import ModelPlayers

        await self.scorer().require_sound(trial)
        reading = self.read(trial.arm)
        found = self._endpoints(reading)
        for stage in reading.chain.stages:  # a client takes seconds to load: not on the trial's clock
            self._connections.model(found[stage.provider], stage)
        runner = await self.tool_runner(trial, trial.timeout_seconds)
        caller = Caller(self._connections, found, runner.clock, self._replies, self._prices)
        calls = caller.calls
        try:
            task = self.scorer().exercise(trial.case).task
            outcome = await self.judge(trial, ModelPlayers(reading.chain, caller, runner, task))
        except TrialError as error:
            error.spend_usd = caller.spend_usd
            error.spend_is_partial = caller.may_have_paid_more or None
            error.raw = meter.transcript(calls)
            raise
        cost, paid = meter.total(call.cost_usd for call in calls), caller.spend_usd
        if caller.has_unpriced_call and not outcome.timed_out:
            paid = None  # answers come without a price, so a capped run must stop
        outcome = replace(
            outcome,
            models=tuple(sorted({call.model for call in calls})),
            details={**outcome.details, "roles": meter.by_role(calls), **meter.billed_above_cost(calls)},
            raw=meter.transcript(calls),
            spend_is_partial=(paid is not None and caller.may_have_paid_more) or None,
        )
        if caller.interrupted or outcome.details.get("later_round") == Status.ERRORED:
            # The trial is unfinished, so its cost is unknown. Without any spend it would stop a capped run.
            return replace(outcome, spend_usd=paid)
        return replace(
            outcome,
            cost_usd=cost,
            spend_usd=None if paid == cost else paid,
            input_tokens=meter.total(call.input_tokens for call in calls),
            output_tokens=meter.total(call.output_tokens for call in calls),
            output_hash=None if outcome.failure else hashing.digest([call.reply for call in calls]),
        )

    async def tool_runner(self, trial: Trial, seconds: float) -> ToolRunner:
        exercise = self.scorer().exercise(trial.case)
        if isinstance(exercise, MinedExercise):
            box = self._confinement.around(exercise) if self._sandboxed else None
            return ProjectRunner(exercise, self.limits, Clock(seconds), box)
        return ToolRunner(self.limits, Clock(seconds), sandboxed=self._sandboxed)

    async def close(self) -> None:
        await self._connections.close()


def _key_check(found: endpoints.Endpoint) -> Check:
    name = f"{found.provider} key"
    if found.lacks_key:
        return Check(
            name, False, f"Set {found.key_variable}, or name another provider in the arms.", needs_key=True
        )
    return Check(name, True, "set" if found.key else "none; the server must not need one")


def _require_obeyable(reading: ReviewArm) -> None:
    path = reading.arm.path
    for table, key in _CAPS:
        if reading.config[table][key]:
            raise AblateError(
                f"{path}: {table}.{key}: the llm harness does not enforce niki's caps. Remove it, and set "
                "max_spend_usd or timeout_seconds under [budget] in ablation.toml."
            )
    for stage in reading.chain.stages:
        if stage.fallbacks:
            raise AblateError(
                f"{path}: fallbacks of the {stage.role}: the llm harness never lets another provider "
                "answer for an arm's model. Remove them."
            )
        if stage.reasoning_effort and stage.provider in endpoints.OWN_PROTOCOLS:
            raise AblateError(
                f"{path}: reasoning_effort of the {stage.role}: the llm harness sends it only to "
                f"OpenAI-compatible providers, not to {stage.provider}. Remove it."
            )


def create(ablation: Ablation) -> Harness:
    return LlmHarness(ablation)
