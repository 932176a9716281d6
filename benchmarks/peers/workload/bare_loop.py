"""The floor: the bare client in a plain loop that flushes one JSON line per trial.

Usage: bare_loop.py JOBS REPETITIONS ARM=PROMPT...
"""

import asyncio
import json
import sys
from itertools import product
from pathlib import Path

from bare_client import trial


async def work(trials):
    for case, repetition, (arm, prompt) in trials:
        result = await trial({"prompt": prompt}, case, repetition, 0)
        with_ids = {"case_id": case["id"], "repetition": repetition, **result}
        print(json.dumps(with_ids), file=arm, flush=True)


async def main(jobs, repetitions, *arms):
    cases = [json.loads(line) for line in Path("cases.jsonl").read_text().splitlines()]
    outputs = [(Path(f"{name}.jsonl").open("w"), prompt) for name, prompt in (arm.split("=") for arm in arms)]  # noqa: SIM115
    trials = product(cases, range(1, int(repetitions) + 1), outputs)
    await asyncio.gather(*(work(trials) for _ in range(int(jobs))))


asyncio.run(main(*sys.argv[1:]))
