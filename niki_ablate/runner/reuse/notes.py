"""What `plan` and `run` say, before anything is spent, about the trials that were paid for before."""

from collections.abc import Iterator, Sequence

from niki_ablate.core.errors import some
from niki_ablate.core.records import Notice
from niki_ablate.evidence import run_folder
from niki_ablate.runner.plan import Plan
from niki_ablate.runner.reuse.lookup import Replaced, Stored
from niki_ablate.runner.reuse.past import Past
from niki_ablate.runner.workdir import EVIDENCE


def about_paying_again(plan: Plan, past: Past, stored: Stored) -> Iterator[Notice]:
    unscored = {trial for trial, history in stored.history.items() if any(a.unscored for a in history)}
    rescored = [each for trial, each in stored.replaced.items() if trial in unscored]
    rerun = [each for trial, each in stored.replaced.items() if trial not in unscored]
    if rerun:
        yield Notice(
            "paid-again",
            f"{len(rerun):,} finished {'trials' if rerun[1:] else 'trial'}{_cost(rerun)} must run again, "
            "because this changed: "
            f"{_causes(plan, rerun)}. To reuse them, undo the change or, for a file that does not matter, "
            "list it under `ignore` in ablation.toml.",
        )
    if rescored:
        cost = _cost([each for each in rescored if each.attempt.scores])
        yield Notice(
            "scored-again",
            f"{len(rescored):,} stored outputs are scored again, with no new trial, because this changed: "
            f"{_causes(plan, rescored)}." + (f" The last scores{cost} are not used." if cost else ""),
        )
    evidence = plan.options.folders.root / EVIDENCE / plan.ablation.name
    if not past.records and any(map(run_folder.manifest_paths, evidence.glob("*/"))):
        yield Notice(
            "state-missing",
            f"No trial of {evidence} can be reused, because the working state in "
            f"{plan.options.folders.state} does not have them. Keep or cache that folder.",
        )


def _causes(plan: Plan, replaced: Sequence[Replaced]) -> str:
    return plan.redactor.secrets(some({cause for each in replaced for cause in each.causes}))


def _cost(replaced: Sequence[Replaced]) -> str:
    known = [each.attempt.paid_usd for each in replaced if each.attempt.paid_usd is not None]
    if not sum(known):
        return ""
    amount = f"${sum(known):,.2f}" if sum(known) >= 0.01 else f"${sum(known):.2g}"
    is_partial = any(each.attempt.may_have_paid_more for each in replaced)
    return f", which cost {'at least ' if is_partial else ''}{amount},"
