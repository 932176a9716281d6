"""Small ablations whose trials do what the test says, and tables of results."""

import csv
import json
from textwrap import dedent, indent

DEFAULT = 'return {"caught": seed % 10 < config["skill"], "cost_usd": config["skill"] / 100}'

FUNCTION = """
import {modules}

{kind} trial(config, case, repetition, seed):
    with open({log!r}, "a") as log:
        log.write(json.dumps([config["skill"], case["id"], repetition, seed]) + "\\n")
    tries = open({log!r}).read().count(json.dumps([config["skill"], case["id"], repetition, seed]))
{body}

if __name__ == "__main__":
    config, case = {{}}, json.load(open(sys.argv[2]))
    exec(open(sys.argv[1]).read(), config)  # these configs are Python too, and tomllib is slow to load
    print(json.dumps(trial(config, case, int(sys.argv[3]), int(sys.argv[4]))))
"""


def ablation(ws, body=DEFAULT, *, name="abl", harness="python", cases=6, skills=(8, 3), top="", tables=""):
    """Arms a, b, … differ in `skill`. `harness` may also be "async". The body can read `tries`."""
    arms = dict(zip("abcd", skills, strict=False))
    for arm, skill in arms.items():
        ws.write(f"{name}/{arm}.toml", f'skill = {skill}\nmodel = "m1"\n')
    if isinstance(cases, int):
        cases = [{"id": f"c{n:02}", "difficulty": ("easy", "hard")[n % 2]} for n in range(cases)]
    ws.write(f"{name}/cases.jsonl", "".join(json.dumps(case) + "\n" for case in cases))
    kind = "async def" if harness == "async" else "def"
    modules = [
        "json, os, sys, time",
        *(name for name in ("asyncio", "signal", "subprocess") if f"{name}." in body),
    ]
    source = FUNCTION.format(
        modules=", ".join(modules),
        kind=kind,
        log=str(ws.path / "calls.log"),
        body=indent(dedent(body), "    "),
    )
    ws.write(f"{name}/trial.py", source)
    lines = [
        f'dimension = "{"skill" if len(set(skills)) > 1 else "none"}"',
        f'harness = "{"command" if harness == "command" else "python"}"',
        'dataset = "cases.jsonl"',
        top,
        "[arms]",
        *(f'{arm} = "{arm}.toml"' for arm in arms),
        '[python]\nfunction = "trial:trial"',
        # With cached bytecode, Python misses an edit of the same size within the same second.
        '[command]\nargv = ["{python}", "-SB", "trial.py", "{config}", "{case_file}", "{repetition}", "{seed}"]',
        tables,
    ]
    ws.write(f"{name}/ablation.toml", "\n".join(lines) + "\n")
    return name


def calls(ws):
    """Every call so far, as (skill, case id, repetition, seed)."""
    log = ws.path / "calls.log"
    return [tuple(json.loads(line)) for line in log.read_text().splitlines()] if log.exists() else []


def edit(ws, name, old, new):
    file = ws.path / name
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new, 1), encoding="utf-8")


def outcomes(ws, run, arm):
    """An arm's trials without what the clock decides."""
    return [
        {k: v for k, v in row.items() if k != "duration_seconds"} for row in ws.manifest(run, arm)["trials"]
    ]


def table(ws, name, patterns, cost=None, **columns):
    """A result table. A pattern has a letter per repetition: 1 caught, 0 missed, e errored."""
    with (ws.path / name).open("w", newline="", encoding="utf-8") as stream:
        rows = csv.writer(stream)
        rows.writerow(["case_id", "repetition", "caught", "cost_usd", *columns])
        for n, pattern in enumerate(patterns):
            for repetition, letter in enumerate(pattern, 1):
                extra = [values[n] for values in columns.values()]
                price = cost(n) if callable(cost) else cost
                rows.writerow([f"c{n:03}", repetition, letter.replace("e", ""), price, *extra])
    return ws.path / name


def flat(text):
    """Output without its line wrapping."""
    return " ".join(text.split())
