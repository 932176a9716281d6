"""Time and memory of `compare` on large tables. Run: python -m benchmarks.compare [CASES...] [--against DIR]"""

import argparse
import random
import tempfile
from pathlib import Path

from benchmarks.measure import add_versions, in_turns


def write_arm(path: Path, cases: int, rate: float) -> None:
    """Three strata and three repetitions, with costs. One trial in 500 errors, which takes two more analyses."""
    dice = random.Random(rate)
    with path.open("w") as stream:
        stream.write("case_id,difficulty,repetition,caught,cost_usd\n")
        for case in range(cases):
            for repetition in (1, 2, 3):
                caught = "" if dice.random() < 0.002 else dice.random() < rate
                stratum = ("easy", "medium", "hard")[case % 3]
                stream.write(f"c{case},{stratum},{repetition},{caught},{dice.lognormvariate(-3, 1):.5f}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", type=int, nargs="*", default=[5_000, 50_000], metavar="CASES")
    add_versions(parser)
    given = parser.parse_args()
    for cases in given.sizes:
        with tempfile.TemporaryDirectory() as scratch:
            write_arm(Path(scratch, "a.csv"), cases, 0.80)
            write_arm(Path(scratch, "b.csv"), cases, 0.78)
            folders = dict.fromkeys((None, given.against), Path(scratch))
            print(f"{cases:,} cases × 3\n{in_turns(folders, given.runs, 'compare', 'a.csv', 'b.csv')}")


if __name__ == "__main__":
    main()
