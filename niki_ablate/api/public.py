"""The names that `niki_ablate.api` offers."""

from niki_ablate.analysis.result import Comparison, Row
from niki_ablate.api.comparing import compare, gate
from niki_ablate.api.running import Run, doctor, run, show, status
from niki_ablate.api.starting import init
from niki_ablate.errors import AblateError
from niki_ablate.records import Claim
from niki_ablate.report.formats import render
from niki_ablate.runner.options import RunOptions
from niki_ablate.runner.sitting import Listener

__all__ = [
    "AblateError",
    "Claim",
    "Comparison",
    "Listener",
    "Row",
    "Run",
    "RunOptions",
    "compare",
    "doctor",
    "gate",
    "init",
    "render",
    "run",
    "show",
    "status",
]
