"""Times a niki-ablate command, alone or beside another version."""

import argparse
import os
import subprocess
import sys
import time
from dataclasses import astuple, dataclass
from pathlib import Path
from statistics import median

from niki_ablate.report.text import table


@dataclass(frozen=True)
class Usage:
    wall_seconds: float
    cpu_seconds: float
    peak_megabytes: float

    def cells(self) -> list[str]:
        return [f"{self.wall_seconds:.1f} s", f"{self.cpu_seconds:.1f} s", f"{self.peak_megabytes:.0f} MB"]


def measure(folder: Path, *arguments: str, checkout: Path | None = None) -> Usage:
    """CPU time includes the command's children; memory is that of its largest process, on Linux.

    `checkout` holds another version of niki-ablate to run instead.
    """
    env = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    began = time.monotonic()
    command = [sys.executable, "-m", "niki_ablate", *arguments]
    with subprocess.Popen(
        command, cwd=folder, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as child:
        _, status, used = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        raise subprocess.CalledProcessError(child.returncode, command)
    return Usage(time.monotonic() - began, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def add_versions(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--against", type=Path, metavar="DIR", help="a checkout of another version")
    parser.add_argument("--runs", type=int, default=3, help="how often each version runs")


def in_turns(folders: dict[Path | None, Path], runs: int, *arguments: str) -> str:
    """A table of each checkout's medians. They take turns, so that a machine's changing speed falls on both."""
    turns = [
        {checkout: measure(folder, *arguments, checkout=checkout) for checkout, folder in folders.items()}
        for _ in range(runs)
    ]
    rows = []
    for checkout in folders:
        usual = Usage(*map(median, zip(*(astuple(turn[checkout]) for turn in turns), strict=True)))
        shares = [turn[None].cpu_seconds / turn[checkout].cpu_seconds for turn in turns]
        share = f"{median(shares):.3f} ({min(shares):.3f} to {max(shares):.3f})" if checkout else ""
        rows.append([checkout or "this one", *usual.cells(), share])
    return table(["version", "wall", "CPU", "peak memory", "this one's share of its CPU"], rows, "markdown")
