"""Options that several commands take, and how results and gates are printed."""

import contextlib
import csv
import gc
import shlex
import signal
import sys
from collections.abc import Iterator, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from niki_ablate.core.errors import AblateError
from niki_ablate.report.text import one_line, wrap

if TYPE_CHECKING:
    from niki_ablate.analysis.result import Comparison
    from niki_ablate.analysis.single import Measurement
    from niki_ablate.report.screen import Screen


class Format(StrEnum):
    table = "table"
    markdown = "markdown"
    json = "json"
    csv = "csv"


class PlainFormat(StrEnum):
    table = "table"
    json = "json"


class Gate(StrEnum):
    worse = "worse"
    not_better = "not-better"
    claim_not_met = "claim-not-met"


def _split_at_commas(typed: list[str] | None) -> list[str]:
    """As in CSV, a name that holds a comma goes in double quotes."""
    rows = (next(csv.reader([" ".join(each.split())], skipinitialspace=True)) for each in typed or ())
    return [name for row in rows for name in [*filter(None, row)] or [""]]


def _refuse_live(given: bool) -> None:
    if given:
        raise AblateError(
            "There is no --live: the harness decides what plays the roles. For real models pass --harness llm, "
            "or --harness niki --project DIR."
        )


def only_ablation() -> Path:
    from niki_ablate.api import locating

    return locating.only_ablation()


AblationPath = Annotated[
    Path | None,
    typer.Argument(metavar="[ABLATION]", help="An ablation's folder. Default: the only one here."),
]
RunPath = Annotated[
    Path | None,
    typer.Argument(
        metavar="[RUN]",
        help="An evidence folder, or an ablation's for its latest run. Default: the only ablation.",
    ),
]
Style = Annotated[Format, typer.Option("--format", help="How to print the result.")]
PlainStyle = Annotated[PlainFormat, typer.Option("--format", help="How to print the result.")]
FailOn = Annotated[Gate | None, typer.Option(help="Exit 1 on this outcome, and on an incomplete run.")]
Difficulty = Annotated[
    list[str] | None,
    typer.Option(
        metavar="D", callback=_split_at_commas, help="Only these strata, as in easy,medium. Repeatable."
    ),
]
Repetitions = Annotated[int | None, typer.Option(metavar="N", help="Repetitions per case; at least 3.")]
Limit = Annotated[int | None, typer.Option(metavar="N", help="A pilot: N cases, drawn from all strata.")]
HarnessName = Annotated[str | None, typer.Option(metavar="NAME", help="Use this harness instead.")]
DatasetPath = Annotated[Path | None, typer.Option(metavar="FILE", help="Use this dataset instead.")]
Project = Annotated[Path | None, typer.Option(metavar="DIR", help="The git project that niki works in.")]
Agents = Annotated[list[str] | None, typer.Option(metavar="NAME", help="Only this agent. Repeatable.")]
MetricName = Annotated[str | None, typer.Option(metavar="NAME", help="The metric that decides.")]
ClusterField = Annotated[
    str | None,
    typer.Option(metavar="FIELD", help="Cases with one value in this field stand or fall together."),
]
Jobs = Annotated[
    int | None,
    typer.Option(
        metavar="N", help="Trials at a time. Default: the cores (at most 8), or a Dask cluster's threads."
    ),
]
Demo = Annotated[
    bool, typer.Option("--demo", help="Allow under 3 repetitions (default 1); marked as no evidence.")
]
Cases = Annotated[list[str] | None, typer.Option(metavar="ID", help="Only this case. Repeatable.")]
Seed = Annotated[int | None, typer.Option(metavar="N", help="The ablation's seed from now on.")]
Fresh = Annotated[bool, typer.Option("--fresh", help="New trials under a new seed.")]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="The evidence folder.")]
MaxSpend = Annotated[float | None, typer.Option(metavar="USD", help="Cap the command's spend.")]
Against = Annotated[
    Path | None, typer.Option(metavar="RUN", help="Compare each arm with itself in this earlier run.")
]
Details = Annotated[bool, typer.Option("--details", help="Print every table and warning, not one screen.")]
Resume = Annotated[bool, typer.Option("--resume", hidden=True)]  # people type it, and every run resumes
Live = Annotated[bool, typer.Option("--live", hidden=True, callback=_refuse_live)]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    """Ctrl-C and SIGTERM end the block with the command that resumes it."""
    gc.set_threshold(300_000)  # such a command may run for hours, in libraries that do make cycles
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs inherit "ignore"
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        yield
    except KeyboardInterrupt:
        say("Interrupted. Finished trials are kept. To resume, run the same command again:")
        print(one_line(f"  niki-ablate {shlex.join(sys.argv[1:])}"), file=sys.stderr)
        raise typer.Exit(130) from None


def say(message: str) -> int:
    """Returns the lines that it took."""
    text = wrap(message, "  ")
    print(text, file=sys.stderr)
    return text.count("\n") + 1


def print_json(data: object) -> None:
    import dataclasses
    import json

    print(json.dumps(data, indent=2, allow_nan=False, default=dataclasses.asdict))


def print_results(results: Sequence["Comparison"], style: str, alone: Sequence["Measurement"] = ()) -> None:
    """Warnings go first and to stderr, so that the last lines on a terminal are the conclusion."""
    from niki_ablate.report.formats import render
    from niki_ablate.report.single import render_measurement

    print_warnings(results)
    for warning in dict.fromkeys(warning for each in alone for warning in each.warnings):
        say(f"warning [{warning.code}]: {warning.message}")
    if style == Format.json and alone and len(everything := [*results, *alone]) > 1:
        print_json(everything)
    else:
        blocks = [render(results, style)] if results else []
        print("\n\n\n".join([*blocks, *(render_measurement(each, style) for each in alone)]))


def print_screens(
    groups: Sequence[Sequence["Comparison"]], alone: Sequence["Measurement"] = (), used: int = 0
) -> None:
    """`groups` are the runs' results, and `used` the lines that the command has printed already."""
    from niki_ablate.api.comparisons import Comparisons
    from niki_ablate.report import screen
    from niki_ablate.report.single import render_measurement

    room = room_left(used)
    shown: list[Screen] = []
    for results in groups:
        changes = results.changes() if isinstance(results, Comparisons) else [[] for _ in results]
        shown += screen.screens(results, changes, room)
    shown += [screen.screen_around(render_measurement(each), each.warnings, room) for each in alone]
    show(shown)


def room_left(used: int) -> int:
    """Many notes before a run do not crowd out its result."""
    from niki_ablate.report.screen import HEIGHT

    return HEIGHT - min(used, 4)


def show(screens: Sequence["Screen"]) -> None:
    for number, screen in enumerate(screens):
        print("\n\n" * bool(number) + screen.figures, end="\n\n", flush=True)
        print(screen.warnings, file=sys.stderr)
        print(screen.conclusion)


def print_warnings(results: Sequence["Comparison"]) -> None:
    from niki_ablate.report.groups import all_warnings

    for whose, warning in all_warnings(results):
        say(f"warning [{warning.code}]: {whose}{warning.message}")


def enforce(results: Sequence["Comparison"], fail_on: Gate | None) -> None:
    if not fail_on:
        return
    from niki_ablate.api.comparing import gate

    if reasons := gate(results, fail_on):
        for reason in reasons:
            say(f"gate {fail_on} failed: {reason}.")
        raise typer.Exit(1)
