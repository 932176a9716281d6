"""A spend cap that counts retries, failed and lost attempts, earlier commands and trials in flight.

Nobody knows a trial's cost before it ends, so each one in flight holds back the cost of its arm's
dearest attempt so far, and an attempt of unknown or partly known cost is charged the same on top.
While that estimate is young, no more trials fly than have been priced. Where there is no estimate,
attempts of unknown cost cannot be counted at all, so the run stops before they pile up.
"""

from collections import Counter
from collections.abc import Sequence

from niki_ablate.core.errors import DesignError
from niki_ablate.core.records import Outcome
from niki_ablate.runner.active_run import ActiveRun

SCORING = "scoring"
"""Stands in place of an arm for an attempt that only scores an output."""
_MOST_BLIND_ATTEMPTS = 3


class SpendCap:
    """Over the trials of the given runs. Arms are named by their hash, so a shared one counts once."""

    def __init__(self, limit: float, runs: Sequence[ActiveRun]) -> None:
        self.limit = limit
        self.paid = 0.0
        self.unenforceable: str | None = None
        self.kept_back = 0.0
        """For trials that come after these runs."""
        self.modest: set[str] = set()
        """Arms that only lack parts of another, so that the dearest attempt so far may stand for theirs."""
        self._dearest: dict[str, float] = {}
        self._unknown: Counter[str] = Counter()
        self._flying: Counter[str] = Counter()
        self._priced = 0
        self._blind: Counter[str] = Counter()
        self._scoring: float | None = None
        counted = set()
        for run in runs:
            for name, planned in run.plan.arms.items():
                if planned.profile.traits.priced is False:
                    self.unenforceable = f"the {run.plan.ablation.harness} harness cannot price arm {name}"
            for trial in run.plan.trials:
                for attempt in run.history.get(trial.id, ()):
                    if (trial.id, attempt.started_at) not in counted:
                        counted.add((trial.id, attempt.started_at))
                        self._charge(
                            SCORING if attempt.scores else run.plan.arms[trial.arm.name].hash, attempt.outcome
                        )
        self.refuse_if_unenforceable()

    def refuse_if_unenforceable(self) -> None:
        if self.unenforceable:
            raise DesignError(
                f"The spend cap of ${self.limit:g} cannot be enforced: {self.unenforceable}, and an unknown "
                "cost is not zero. Have every trial report cost_usd, or drop --max-spend and "
                "budget.max_spend_usd. Finished trials are kept."
            )

    @property
    def in_flight(self) -> int:
        return self._flying.total()

    def affords(self, arms: Sequence[str]) -> bool:
        """Whether one more trial of each of these arms fits beside all that is spent and held back."""
        counts = self._unknown + self._flying + Counter(arms)
        fallback = max(self._dearest.values(), default=0.0)
        held = sum(
            count * self._dearest.get(arm, fallback) for arm, count in counts.items() if arm != SCORING
        )
        held += counts.total() * (self._scoring or 0.0)
        return not self.unenforceable and self.paid + held + self.kept_back <= self.limit * (1 + 1e-9)

    def trusts_estimate(self, arms: Sequence[str]) -> bool:
        return not self.in_flight or (all(map(self._knows, arms)) and self.in_flight < self._priced)

    @property
    def has_prices(self) -> bool:
        return bool(self._dearest)

    def is_blind(self, arms: Sequence[str]) -> bool:
        """Whether this command's attempts of unknown cost are too many for what is known of their price."""
        most = _MOST_BLIND_ATTEMPTS if self.has_prices else 1
        return any(self._blind[arm] >= most and not self._knows(arm) for arm in (*arms, SCORING))

    def _knows(self, arm: str) -> bool:
        if arm == SCORING:
            return self._scoring is not None
        return arm in self._dearest or (arm in self.modest and self.has_prices)

    def reserve(self, arms: Sequence[str]) -> None:
        self._flying.update(arms)

    def settle(self, arm: str, outcome: Outcome) -> None:
        self._flying[arm] -= 1
        self._blind[arm] += outcome.paid_usd is None
        self._charge(arm, outcome)

    def _charge(self, arm: str, outcome: Outcome | None) -> None:
        if outcome is not None and (paid := outcome.paid_usd) is not None:
            self.paid += paid
            self._unknown[arm] += arm != SCORING and outcome.may_have_paid_more
            if arm == SCORING and (paid or not outcome.errored):
                self._scoring = max(paid, self._scoring or 0)
            elif paid or not outcome.errored:  # a free failure says nothing about a trial's cost
                self._dearest[arm] = max(paid, self._dearest.get(arm, 0))
                self._priced += 1
            return
        self._unknown[arm] += 1
        if outcome is not None and not outcome.errored and not outcome.timed_out:
            self.unenforceable = "a trial ended without a cost"


def caps_for(runs: Sequence[ActiveRun]) -> dict[ActiveRun, SpendCap]:
    """`--max-spend` caps the whole command; `max_spend_usd` caps its ablation, over all its agents."""
    groups: dict[tuple[object, float], list[ActiveRun]] = {}
    for run in runs:
        if limit := run.plan.max_spend:
            groups.setdefault((None if run.plan.options.max_spend else run.journal, limit), []).append(run)
    caps: dict[ActiveRun, SpendCap] = {}
    for (_, limit), members in groups.items():
        caps |= dict.fromkeys(members, SpendCap(limit, members))
    return caps
