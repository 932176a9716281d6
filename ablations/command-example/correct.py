"""One trial: drop letters from the case's word, and print whether the corrector finds it again."""

import difflib
import json
import random
import sys
import tomllib
from pathlib import Path

config_file, case_file, seed = sys.argv[1:]
config = tomllib.loads(Path(config_file).read_text())
case = json.loads(Path(case_file).read_text())

word = case["id"]
dropped = random.Random(int(seed)).sample(range(len(word)), int(case["slips"]) + 1)
typed = "".join(letter for position, letter in enumerate(word) if position not in dropped)
found = difflib.get_close_matches(typed, Path(config["dictionary"]).read_text().split(), 1, config["cutoff"])

print(json.dumps({"success": found == [word], "cost_usd": 0.0, "findings": [f"{typed}: {found}"]}))
