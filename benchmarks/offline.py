"""How long the shipped ablations take, each from nothing, on two jobs. Run: python -m benchmarks.offline"""

import tempfile
from pathlib import Path

from benchmarks.measure import measure
from niki_ablate import api
from niki_ablate.report.text import table


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = []
        for ablation in api.init(scratch):
            used = measure(Path(scratch), "run", str(ablation), "--jobs", "2")
            rows.append([ablation.name, f"{used.wall_seconds:.0f} s", f"{used.cpu_seconds:.0f} s"])
    print(table(["ablation", "wall", "CPU"], rows, "markdown"))


if __name__ == "__main__":
    main()
