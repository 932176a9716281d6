"""The commands that read results."""

from pathlib import Path
from typing import Annotated

import typer

from niki_ablate.cli import shared
from niki_ablate.cli.shared import Format


def show(
    run: shared.RunPath, case: Annotated[str, typer.Argument(metavar="CASE", help="A case id.")]
) -> None:
    """Show one case's trials in every arm.

    \b
    Example:
      niki-ablate show ablations/a1-reviewer-only page-count
    """
    from niki_ablate.api import running
    from niki_ablate.report import listings

    print("\n\n".join(listings.case(info, arms) for info, arms in running.show(run, case)))


def compare(
    sources: Annotated[
        list[str],
        typer.Argument(metavar="RUN | A B...", help="A run, or one file, folder or quoted glob per arm."),
    ],
    difficulty: shared.Difficulty = None,
    by: Annotated[
        str, typer.Option(metavar="FIELD", help="The case field that makes the strata.")
    ] = "difficulty",
    common: Annotated[bool, typer.Option("--common", help="Keep to the cases that both arms have.")] = False,
    strata: Annotated[Path | None, typer.Option(metavar="FILE", help="A table of labels by case id.")] = None,
    min_retention: Annotated[
        float | None, typer.Option(min=0.01, max=10, metavar="SHARE", help="A claim for other tools' files.")
    ] = None,
    max_cost_ratio: Annotated[
        float | None, typer.Option(min=0.01, max=10, metavar="SHARE", help="A claim for other tools' files.")
    ] = None,
    style: shared.Style = Format.table,
    fail_on: shared.FailOn = None,
) -> None:
    """Compare a run's arms, or results that you already have.

    It reads our manifests, plain CSV and JSON Lines tables, and the files of niki, SWE-bench,
    Inspect, promptfoo and JUnit. The first arm is the reference.

    \b
    Examples:
      niki-ablate compare ablations/a1-reviewer-only --by category
      niki-ablate compare before.csv after.csv --fail-on worse
    """
    from niki_ablate.api import comparing
    from niki_ablate.records import Claim

    claim = Claim(min_retention, max_cost_ratio)
    results = comparing.compare(
        *sources,
        difficulty=difficulty or (),
        by=by,
        common=common,
        strata=strata,
        claim=claim if claim.stated else None,
    )
    shared.print_results(results, style)
    shared.enforce(results, fail_on)
