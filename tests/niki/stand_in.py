"""A scripted stand-in for the niki binary. It writes the files of a release and measures nothing.

Like niki, it adds a Planner, adds Red to its first side unless one is listed, goes solo on topology
"auto", and exits 1 on a miss. `script.json` beside it names the release and what is to go wrong;
every eval is appended to `calls.jsonl`.
"""

import json
import os
import subprocess
import sys
import tomllib
from datetime import UTC, datetime, timedelta
from pathlib import Path

HERE = Path(sys.argv[0]).parent
SCRIPT = json.loads((HERE / "script.json").read_text(encoding="utf-8"))
RELEASE = SCRIPT["release"]
UNDERFLOW = 429496729500.0
FINDING = "The query allows injection."


def option(name):
    return Path(sys.argv[sys.argv.index(name) + 1])


def write(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data), encoding="utf-8")


def stages_of(config, force_red):
    stages = list(config["pipeline"]["stages"])
    roles = [stage["role"] for stage in stages]
    if force_red and "red" not in roles and "reviewer" in roles:
        stages.insert(roles.index("reviewer"), {"role": "red", **config["agents"]["red"]})
    if "planner" not in roles:
        stages.insert(0, {"role": "planner", **config["agents"]["planner"]})
    solo = config["pipeline"].get("topology") != "multiagent"
    return [s for s in stages if not s.get("skip") and (not solo or s["role"] in ("planner", "coder"))]


def run_side(name, config, case):
    """The Reviewer finds a defect that the description calls plain, and any other only after Red."""
    stages = stages_of(config, force_red=name == "niki")
    stages += stages[1:] * SCRIPT.get("revisions", 0)
    roles = [stage["role"] for stage in stages]
    caught = "reviewer" in roles and ("plain" in case["description"] or "red" in roles)
    caught = caught and name != SCRIPT.get("blind_side")
    price = {"niki": 0.01, "baseline": 0.02}[name]
    # Named so that the order of the folders is not the order of the sides.
    folder = Path(config["general"]["output_dir"], "tasks", {"niki": "f0", "baseline": "0f"}[name])
    metrics = []

    def save():
        now = f"{datetime.now(UTC) + timedelta(seconds=SCRIPT.get('delay', 0)):%Y-%m-%dT%H:%M:%S.%f}123Z"
        write(folder / "task.json", {"created_at": now, "status": "Running", "agent_metrics": metrics})

    save()
    for stage in stages:
        role = stage["role"]
        print(f"[2026-01-01T00:00:00Z] [{role.title()}] Starting...", flush=True)
        if SCRIPT.get("fail") == [name, role]:
            sys.exit(f"Error: LLM provider error (openai): {SCRIPT['error']}")
        cost = price if "gpt-4o" in stage["model"] else 0.0
        call = {"role": role, "provider": stage["provider"], "model": stage["model"], "cost_usd": cost}
        metrics.append(call | {"input_tokens": 1000, "output_tokens": 100} | SCRIPT.get(role, {}))
        said = {"red": f"[c1] Major/Security (conf 9): {name}: {FINDING}"}
        said |= {"reviewer": f"Security: {name}: {FINDING}"} if caught else {}
        bullet = f"; • {said[role]}" if role in said else ""
        print(f"[2026-01-01T00:00:00Z] [{role.title()}] Done (0s) — Finished{bullet}")
        save()
    if RELEASE == "0.8":
        issues = [{"category": "style", "description": "Long lines."}]
        issues += [{"category": "security", "description": FINDING}] * caught
        reviews = [
            {"overall_assessment": "First review.", "issues": issues},
            {"overall_assessment": "Later."},
        ]
        write(
            folder / "checkpoint.json", {"produced_artifacts": [["reviewer", json.dumps(r)] for r in reviews]}
        )
    score = {"caught": caught, "caught_by_red": caught and "red" in roles, "caught_by_reviewer": caught}
    return score, sum(call["cost_usd"] for call in metrics)


def evaluate():
    config = tomllib.loads(Path("niki.toml").read_text(encoding="utf-8"))
    cases = tomllib.loads(option("--dataset").read_text(encoding="utf-8"))["cases"]
    seen = {
        "config": config,
        "cases": cases,
        "env": dict(os.environ),
        "home": os.listdir(os.environ["HOME"]),
        "project": sorted(os.listdir(option("--project"))),
        "app": Path("app.py").read_text(encoding="utf-8"),
    }
    with (HERE / "calls.jsonl").open("a", encoding="utf-8") as log:
        log.write(json.dumps(seen) + "\n")
    if "--allow-dirty" in sys.argv and RELEASE != "0.8":
        sys.exit(2)
    dirty = subprocess.check_output(["git", "status", "--porcelain", "-uno"])
    if RELEASE == "0.8" and dirty and "--allow-dirty" not in sys.argv:
        sys.exit("Error: the project has uncommitted changes")
    [case] = cases
    (own, own_cost), (baseline, baseline_cost) = (
        run_side(name, config, case) for name in ("niki", "baseline")
    )
    row = {"case_id": case["id"], "niki": own, "baseline": baseline}
    totals = {
        "n_cases": 1,
        "niki_catch_rate": float(own["caught"]),
        "false_approval_reduction_pct": UNDERFLOW,
    }
    if RELEASE != "0.6":
        row["cost_usd"] = totals["total_cost_usd"] = own_cost + baseline_cost
        totals["niki_version"] = "0.7.0"
        totals |= {"fixture_warnings": []} if RELEASE == "0.8" else {}
        write(option("--out") / "eval-manifest.json", totals | {"mode": SCRIPT.get("mode", "live")})
    write(option("--out") / "eval_report.json", totals | {"cases": [row | SCRIPT.get("row", {})]})
    sys.exit(SCRIPT.get("exit", int(case["seeded_defect"]["expected_caught"] and not own["caught"])))


if "--version" in sys.argv:
    print("niki", "0.6.0" if RELEASE == "0.6" else "0.7.0")  # builds with 0.8's features still say 0.7.0
elif RELEASE == "go":
    sys.exit('unknown command "eval"')
elif "--help" in sys.argv:
    extra = {"0.6": "", "0.7": "  grade  Record a grade", "0.8": "  grade  Record a grade\n  --allow-dirty"}
    print(f"Usage: niki eval\n  --live\n{extra[RELEASE]}")
else:
    evaluate()
