"""Carries out a search's rounds through the ordinary scheduler, up to its choice."""

import itertools
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from niki_ablate.core.errors import AblateError, DesignError, RunStopped, some
from niki_ablate.core.hashing import digest
from niki_ablate.core.metrics import CAUGHT
from niki_ablate.core.records import Choice
from niki_ablate.evidence.scales import declared_scale
from niki_ablate.evidence.search_log import LoggedTrial
from niki_ablate.runner.journal import now
from niki_ablate.runner.reuse.past import location_of, written_configs
from niki_ablate.runner.store import RunRecord
from niki_ablate.search import reserve, strategy
from niki_ablate.search.forecast import most_trials
from niki_ablate.search.problem import BASE, Candidate, Config, Request, Seen, Step
from niki_ablate.search.replay import reading_of
from niki_ablate.search.rounds import RESUME, Gauge, Round, negative_metric, require_same_inputs
from niki_ablate.search.session import SearchSession
from niki_ablate.search.space import Space


@dataclass(frozen=True, slots=True)
class Memory:
    """What a resume must know to take the same path."""

    rounds: int = 0
    """Those that the search went past. Their errors stand, since another reading could change all that followed."""
    cut_at: float | None = None
    """The spend cap that ended the search in the next round."""
    confirming: bool = False
    """Its confirmation has begun and not ended, so a higher cap goes to that."""
    candidates: Sequence[tuple[Sequence[str], int]] = ()
    """The configs whose confirmation it has paid for. They count against a cap even if it now chooses another."""


class Exploration:
    def __init__(self, space: Space, session: SearchSession, full_out: Path | None = None) -> None:
        """`full_out` is an `--out` that has this search's result already, so that no new trial has a place to go."""
        self._full_out = full_out
        self.space, self._session = space, session
        self.past = session.past(space.ablation)
        self.record = next((r for r in self.past.records if r.run == space.id), None) or self._new_record()
        self._earlier = Memory(**self.record.search or {})
        self.memory = self._earlier
        self.rounds: list[Round] = []
        self.trials: dict[Request, LoggedTrial] = {}
        self.choice: Candidate | None = None
        self._seen = Seen()
        self._counted: set[str] = set()
        self._is_replaying = True
        measures = space.ablation.measures
        name = measures.primary or CAUGHT
        self.gauge = Gauge(declared_scale(name, measures.of(name)), None)
        self.problem = space.problem(self.gauge.scale)

    def explore(self) -> None:
        """Raises `RunStopped` if there is nothing to report."""
        self._count_earlier_candidates()
        self._play(strategy.pricing(self.problem, self._seen))
        self._check_gauge()
        self.problem = self.space.problem(self.gauge.scale)
        for step in strategy.after_pricing(self.problem, self._seen):
            self.choice = step.choice
            if self.is_cut or not step.requests or not self._play(step):
                break
        if all(request.config == BASE for request in self.trials) and self.is_cut:
            raise self.short_of_money("leaves nothing to search with", self._reserve())

    @property
    def has_begun(self) -> bool:
        """Whether this command has set out on new trials."""
        return not self._is_replaying

    @property
    def is_cut(self) -> bool:
        return bool(self.rounds) and len(self.rounds[-1].ended) < len(self.rounds[-1].plan.trials)

    @property
    def base_usd(self) -> list[float]:
        paid = (trial.spend_usd for request, trial in self.trials.items() if request.config == BASE)
        return [usd for usd in paid if usd is not None]

    @property
    def results(self) -> str:
        """Stands for the very attempts that the choice rests on."""
        return digest(sorted(a.started_at for run in self.rounds for a in run.attempts() if a.outcome))[:16]

    @property
    def spend_is_partial(self) -> bool:
        return any(attempt.may_have_paid_more for run in self.rounds for attempt in run.attempts())

    def log(self, **changes: object) -> None:
        paid = [trial.spend_usd for trial in self.trials.values() if trial.spend_usd is not None]
        self.record = replace(
            self.record,
            at=now(),
            planned=sum(len(run.plan.trials) for run in self.rounds),
            done=sum(run.is_done(trial) for run in self.rounds for trial in run.plan.trials),
            spend_usd=sum(paid) if paid else None,
            spend_is_partial=self.spend_is_partial,
            search=asdict(self.memory),
            **changes,  # type: ignore[arg-type]
        )
        self._session.log(self.record)

    def begin_confirming(self) -> None:
        assert self.choice
        candidates = list(dict.fromkeys([*self._candidates, self.choice.config]))
        self.memory = replace(self.memory, confirming=True, candidates=candidates)
        self.log(status="complete")

    def short_of_money(self, symptom: str, needed: float) -> RunStopped:
        return RunStopped(
            f"{self.space.ablation.title}: the spend cap of ${self._session.limit:g} {symptom}: "
            f"${self._session.paid:.3g} is spent, and the confirmation needs about ${needed:.3g} more. "
            "Finished trials are kept. Raise the cap and run the same command again; `niki-ablate plan` gives the cost."
        )

    @property
    def _candidates(self) -> list[Config]:
        return [Config(tuple(dropped), point) for dropped, point in self.memory.candidates]

    def _count_earlier_candidates(self) -> None:
        """The base's share of their confirmations is left out, as the reserve for the next one holds it."""
        if self._session.limit and (configs := self.space.allowed(self._candidates)):
            repetitions = range(1, self.problem.repetitions + 1)
            trials = itertools.product(configs, self.space.split.held_out_cases, repetitions)
            self._session.open(Round, self.space.round([Request(*trial) for trial in trials]))

    def _play(self, step: Step) -> bool:
        """False if none of its trials could run."""
        number = len(self.rounds)
        run = self._session.open(Round, self.space.round(step.requests))
        run.id = self.space.id
        require_same_inputs(run, self.rounds)
        self.rounds.append(run)
        is_whole = len(run.ended) == len(run.plan.trials)
        is_closed = self._is_replaying and number < self._earlier.rounds and is_whole
        stays_cut = self._is_replaying and number == self._earlier.rounds and self._stays_cut()
        if not (is_closed or stays_cut):
            if self._full_out:
                raise taken(self._full_out)
            self._is_replaying = False
            self._carry_out(run, step)
        if not self._is_replaying:
            whole = number + (not self.is_cut)
            cut_at = self._session.limit if self.is_cut else None
            self.memory = Memory(whole, cut_at, candidates=self.memory.candidates)
        if number == 0:
            self._read_gauge(run)
        self._read(run, step.requests)
        return bool(run.ended)

    def _stays_cut(self) -> bool:
        cut_at, limit = self._earlier.cut_at, self._session.limit
        return cut_at is not None and (self._earlier.confirming or (limit is not None and limit == cut_at))

    def _carry_out(self, run: Round, step: Step) -> None:
        self._announce(run)
        self.memory = Memory(len(self.rounds) - 1, candidates=self.memory.candidates)
        parts = {name: arm.parts for name, arm in run.plan.arms.items() if _is_plain(arm.arm.choice)}
        self.log(status="started", arm_parts={**self.record.arm_parts, **parts})
        ahead = most_trials(self.problem) - sum(len(each.plan.trials) for each in self.rounds)
        subsets = {self.space.arm(r.config).name for r in step.requests if not r.config.point}
        confirming = 2 * self.problem.repetitions * len(self.problem.split.held_out_cases)
        self._session.carry_out(
            run,
            ahead=max(ahead, confirming),
            kept_back=self._reserve(),
            modest={run.plan.arms[name].hash for name in subsets},
        )
        problem = run.metrics.problem()
        if problem and (run.metrics.must_stop or len(self.rounds) == 1):
            raise problem
        title = self.space.ablation.title
        if run.halted and (run.halted.code != "spend-cap" or len(self.rounds) == 1):
            raise RunStopped(f"{title}: {run.halted.message}\nNo evidence was written. {RESUME}")
        if error := run.outage():
            raise RunStopped(f"{title}: most trials of this round errored: {error}\n{RESUME}")

    def _reserve(self) -> float:
        return reserve.reserve_usd(self.problem, self.base_usd, self.choice)

    def _announce(self, run: Round) -> None:
        plain = {trial.id for trial in run.plan.trials if _is_plain(trial.arm.choice)}
        stale = {t: each for t, each in run.stored.replaced.items() if t in plain}
        rerun = [each for t, each in stale.items() if not any(a.unscored for a in run.history.get(t, ()))]
        if rerun:
            causes = run.plan.redactor.secrets(some({cause for each in rerun for cause in each.causes}))
            self._session.listener.warn(
                f"Finished trials have to run again, because this changed: {causes}. To reuse them, undo the "
                "change or, for a file that does not matter, list it under `ignore` in ablation.toml."
            )

    def _read_gauge(self, run: Round) -> None:
        if problem := run.metrics.problem():
            raise problem
        self.gauge = Gauge.of(run)

    def _check_gauge(self) -> None:
        ablation, scale = self.space.ablation, self.gauge.scale
        if scale.range and scale.range[0] < 0:
            raise negative_metric(ablation.title, f"the range of {scale.metric} starts at {scale.range[0]:g}")
        if not self.gauge.cost_unit and (self.problem.points > 1 or ablation.claim.max_cost_ratio):
            raise DesignError(
                f"{ablation.title}: the base's trials report no cost, so no config can be called cheaper. "
                "Have them return cost_usd, or input_tokens and output_tokens."
            )

    def _read(self, run: Round, requests: Sequence[Request]) -> None:
        ended = {(t.arm.name, t.case.id, t.repetition): (t, outcome) for t, outcome in run.ended}
        for request in requests:
            if found := ended.get((self.space.arm(request.config).name, request.case, request.repetition)):
                logged = self.gauge.logged(run, *found)
                if (
                    found[0].id in self._counted and logged.spend_usd
                ):  # two configs that the harness reads alike
                    logged = logged._replace(spend_usd=0.0)
                self._counted.add(found[0].id)
                self.trials[request] = logged
                self._seen.readings[request] = reading_of(logged)

    def _new_record(self) -> RunRecord:
        ablation, options, at = self.space.ablation, self.space.options, now()
        return RunRecord(
            run=self.space.id,
            at=at,
            ablation=ablation.name,
            agent=ablation.agent,
            seed=self.space.whole.seed,
            fresh=options.fresh,
            arms_hash="",
            claim=asdict(ablation.claim),
            started_at=at,
            commit=None,
            dirty=None,
            default_folder="",
            folder="",
            notices=[],
            planned=0,
            done=0,
            spend_usd=None,
            status="started",
            plan_key=self.space.id,
            location=location_of(ablation, options.folders),
            configs=written_configs(self.space.whole.ablation),
        )


def taken(out: Path) -> AblateError:
    return AblateError(
        f"--out {out} holds this search as it was on other trials, which would be overwritten. "
        "Name a new folder; no finished trial that still holds will run again."
    )


def _is_plain(choice: Choice | None) -> bool:
    """Whether `run` has such an arm too. Only of those does the record keep what went into their keys."""
    return choice is None or len(choice.dropped) <= 1
