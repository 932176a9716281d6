import json
import subprocess

import pytest

from niki_ablate.evidence.manifest import read_manifest, write_manifest
from tests.scripted import ablation, calls, edit, flat, outcomes
from tests.support import codes

NIKI_FIELDS = {
    *("date_utc", "niki_version", "mode", "dataset", "success_definition", "n_cases", "graded_cases"),
    *("harness_dirty", "harness_commit", "niki_catch_rate", "baseline_catch_rate", "total_cost_usd"),
    *("false_approval_reduction_pct", "cost_per_niki_caught", "grader_agreement", "fixture_warnings"),
}
BY_PLAN = """
    caught = config["skill"] == 8 or (case["difficulty"] == "easy" and repetition > 1)
    return {"caught": caught, "cost_usd": config["skill"] * repetition / 100, "models": ["m1-2026"]}
"""


@pytest.mark.parametrize("harness", ["python", "async", "command"])
def test_figures_of_a_run(ws, harness):
    cases = [{"id": f"c{n}", "difficulty": ("easy", "hard")[n % 2]} for n in range(4)]
    cases.append({"id": "clean", "difficulty": "hard", "expected_caught": False})
    result = ws.json("run", ablation(ws, BY_PLAN, harness=harness, cases=cases), "--out", "out")
    row = result["overall"]
    assert row["n_cases"] == 4
    assert [row["b"]["rate"][key] for key in ("mean", "min", "max")] == pytest.approx([1 / 3, 0, 0.5])
    assert row["b"]["cost_usd"] == pytest.approx({"mean": 0.3, "min": 0.15, "max": 0.45})
    assert row["a"]["cost_per_caught"] == pytest.approx(0.2)
    assert row["cost_ratio"]["estimate"] == pytest.approx(3 / 8)
    assert (row["a"]["false_alarms"], row["b"]["false_alarms"]) == (
        {"count": 3, "of": 3},
        {"count": 0, "of": 3},
    )
    assert result["strata"]["easy"]["difference"]["estimate"] == pytest.approx(-1 / 3)
    assert result == json.loads((ws.path / "out/comparison.json").read_text())
    manifest = ws.manifest("out", "b")
    assert manifest.keys() >= NIKI_FIELDS
    assert (manifest["total_cost_usd"], manifest["spend_usd"], manifest["models"]) == (0.3, 0.9, ["m1-2026"])


def test_arms_are_interleaved_in_a_seeded_order_with_equal_seeds(ws):
    ws.cli("run", ablation(ws), "--jobs", "1")
    made = calls(ws)
    pairs = list(zip(made[::2], made[1::2], strict=True))
    assert all(first[1:] == second[1:] and first[0] != second[0] for first, second in pairs)
    assert {first[0] for first, _ in pairs} == {8, 3}
    assert len({call[3] for call in made}) == 18
    order = list(dict.fromkeys(call[1] for call in made))
    assert order != sorted(order)


def test_reading_a_run_back(ws):
    printed = ws.cli(
        "run", ablation(ws, 'return {"caught": case["id"] == "c01", "findings": ["line 4"]}')
    ).stdout
    assert max(map(len, printed.splitlines())) <= 80
    assert "harness python" in printed
    assert ws.cli("compare", "abl").stdout == printed
    [run] = ws.json("status")
    assert (run["state"], run["done"], run["planned"], run["spend_usd"]) == ("complete", 36, 36, None)
    shown = ws.cli("show", run["folder"], "c01").stdout
    assert (shown.count("caught"), shown.count("line 4")) == (6, 6)
    assert "Did you mean" in ws.cli("show", "abl", "c1", code=2).stderr
    path = ws.path / run["folder"] / "a/eval-manifest.json"
    write_manifest(read_manifest(path), ws.path / "again")
    assert (ws.path / "again/eval-manifest.json").read_bytes() == path.read_bytes()


def test_slices_pilots_and_demos(ws):
    ws.cli("run", ablation(ws, cases=10), "--difficulty", "Easy")
    assert {int(call[1][1:]) % 2 for call in calls(ws)} == {0}
    pilot = ws.json("run", "abl", "--limit", "4")
    assert [row["n_cases"] for row in pilot["strata"].values()] == [2, 2]
    before = set((ws.path / "manifests/abl").iterdir())
    demo = ws.json("run", "abl", "--demo")
    assert (demo["demo"], demo["overall"]["a"]["trials"]) == (True, 10)
    assert set((ws.path / "manifests/abl").iterdir()) == before
    assert "DEMO" in ws.cli("compare", "abl").stdout


def test_more_than_two_arms_get_holms_correction(ws):
    body = 'return {"caught": config["skill"] == 8 or (config["skill"] == 1 and case["id"] != "c00")}'
    zero, one = ws.json("run", ablation(ws, body, skills=(8, 0, 1)))
    assert (zero["overall"]["p_value"], zero["overall"]["p_adjusted"]) == (2 / 64, 4 / 64)
    assert (zero["overall"]["verdict"], one["overall"]["b"]["name"]) == ("inconclusive", "c")
    assert ws.json("run", "abl", "--arm", "b")["overall"]["verdict"] == "worse"


def test_equal_arms_never_share_a_trial(ws):
    ws.cli("run", ablation(ws, skills=(5, 5)))
    assert len(calls(ws)) == 36


def test_ablations_share_an_arm_only_when_one_run_names_both(ws):
    ablation(ws, name="one", skills=(8, 3))
    ablation(ws, name="two", skills=(8, 5))
    ablation(ws, name="three", skills=(8, 1))
    assert "18 trials are shared" in ws.cli("run", "one", "two", "--out", "out").stderr
    assert len(calls(ws)) == 3 * 18
    assert outcomes(ws, "out/one", "a") == outcomes(ws, "out/two", "a")
    ws.cli("run", "three")
    assert len(calls(ws)) == 5 * 18
    ablation(ws, name="four", skills=(8, 2))
    assert "different-periods" in codes(ws.json("run", "four", "one")[0])
    assert len(calls(ws)) == 6 * 18


def test_the_commit_and_a_dirty_tree_are_recorded(ws):
    def git(*arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=ws.path, env=ws.env, text=True)

    ablation(ws, cases=2)
    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    origin = ws.json("run", "abl")["provenance"]["a"]
    assert (origin["commit"], origin["dirty"]) == (git("rev-parse", "HEAD").strip(), False)
    assert ".niki-ablate" not in git("status", "--porcelain")
    edit(ws, "abl/b.toml", "3", "4")
    assert "dirty-tree" in codes(ws.json("run", "abl"))


def test_secrets_and_local_paths_stay_out(ws):
    body = """
        leak = f"{os.environ['SERVICE_TOKEN']} {os.environ['DSN']} {config['auth']['api_key']} {os.getcwd()} {config['url']}"
        print(leak)
        if case["id"] == "c00":
            raise RuntimeError(leak)
        return {"caught": True, "findings": [leak], "models": [leak]}
    """
    ablation(ws, body, cases=12, tables="[budget]\nretries = 0")
    for arm in "ab":
        extra = f'env = ["DSN"]\nurl = "https://me:hunter2pass@example.com/?key=querysecret"\nlib = "{ws.tmp}/x/y"\n'
        edit(ws, f"abl/{arm}.toml", '"m1"\n', f'"m1"\n{extra}[auth]\napi_key = "in-the-arm-{arm}"\n')
    done = ws.cli("run", "abl", env={"SERVICE_TOKEN": "from-the-environment", "DSN": "in-the-arm-by-name"})
    everything = done.stdout + done.stderr + ws.written_text("manifests", ".niki-ablate")
    assert not [
        s for s in ("from-the-environment", "in-the-arm", "hunter2pass", "querysecret") if s in everything
    ]
    assert "[redacted]" in everything
    assert str(ws.path.parent) not in ws.written_text("manifests")


def test_ids_stay_text_and_never_become_paths(ws):
    cases = [{"id": name} for name in ("../../escape", "007", "{seed} $(touch x); *", "é/ü")]
    ablation(ws, harness="command", cases=cases)
    ws.write(
        "abl/echo.py",
        "import json, sys\nprint(sys.argv)\nprint(json.dumps({'caught': True, 'findings': sys.argv[1]}))",
    )
    edit(ws, "abl/ablation.toml", '"trial.py", "{config}"', '"echo.py", "{case}"')
    ws.cli("run", "abl", "--out", "out")
    assert all(row["findings"] == [{"text": row["case_id"]}] for row in outcomes(ws, "out", "a"))
    assert not list(ws.path.parent.rglob("escape*"))


def test_a_command_sees_only_the_named_variables(ws):
    body = 'return {"caught": True, "findings": [" ".join(sorted({"WANTED", "OTHER"} & set(os.environ)))]}'
    ablation(ws, body, harness="command", cases=1, tables='env = ["WANTED"]')
    ws.cli("run", "abl", "--out", "out", env={"WANTED": "1", "OTHER": "2"})
    assert outcomes(ws, "out", "a")[0]["findings"] == [{"text": "WANTED"}]


def test_init_never_overwrites(ws):
    ws.cli("init", "--template", "python")
    ws.cli("init", "--template", "command")
    edit(ws, "ablations/python-example/strict.toml", "0.8", "0.9")
    assert "nothing was written" in flat(ws.cli("init", "--template", "python", code=2).stderr)
    assert "0.9" in (ws.path / "ablations/python-example/strict.toml").read_text()
