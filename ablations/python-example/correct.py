"""One trial: mistype the case's word, and see whether the corrector finds it again."""

import difflib
import random
from pathlib import Path
from typing import Any


def trial(config: dict[str, Any], case: dict[str, Any], repetition: int, seed: int) -> dict[str, Any]:
    dice = random.Random(seed)  # both arms get the same seed, and so the same typo
    letters = list(case["id"])
    for position in dice.sample(range(len(letters)), int(case["slips"])):
        letters[position] = dice.choice("qwxyz")
    typed = "".join(letters)

    words = Path(config["dictionary"]).read_text().split()
    guesses = difflib.get_close_matches(typed, words, n=1, cutoff=config["cutoff"])
    return {"success": guesses == [case["id"]], "cost_usd": 0.0, "findings": [f"{typed}: {guesses}"]}
