"""Time and memory of `verify` on a large run. Run: python -m benchmarks.verify [CASES] [--against DIR]

Each version verifies the evidence of its own run, which takes much longer to make than to verify.
"""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.measure import add_versions, in_turns, measure

_FILES = {
    "a.toml": "rate = 0.80\n",
    "b.toml": "rate = 0.78\n",
    "ablation.toml": """hypothesis = "One arm passes more often."
dimension = "rate"
harness = "python"
dataset = "cases.jsonl"
repetitions = 3
[arms]
a = "a.toml"
b = "b.toml"
[python]
function = "dice:trial"
""",
    "dice.py": """import random

async def trial(config, case, repetition, seed):
    dice = random.Random(f"{seed} {config}")
    return {"success": dice.random() < config["rate"], "cost_usd": round(dice.lognormvariate(-3, 0.5), 5)}
""",
}


def write_run(folder: Path, cases: int, checkout: Path | None) -> None:
    """Two arms, three strata and three repetitions, with the evidence in `out`."""
    (folder / "ablation").mkdir(parents=True)
    for name, text in _FILES.items():
        (folder / "ablation" / name).write_text(text)
    lines = (
        json.dumps({"id": f"c{n}", "difficulty": ("easy", "medium", "hard")[n % 3]}) for n in range(cases)
    )
    (folder / "ablation" / "cases.jsonl").write_text("\n".join(lines))
    measure(folder, "run", "ablation", "--jobs", "32", "--out", "out", checkout=checkout)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=int, nargs="?", default=6_000)
    add_versions(parser)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folders = {checkout: Path(scratch, str(n)) for n, checkout in enumerate((None, given.against))}
        for checkout, folder in folders.items():
            write_run(folder, given.cases, checkout)
        print(f"{given.cases:,} cases × 3\n{in_turns(folders, given.runs, 'verify', 'out')}")


if __name__ == "__main__":
    main()
