"""Arms that are derived from a base."""

import json
import shutil
import subprocess
import tomllib

import pytest
import yaml

from niki_ablate.core.errors import AblateError
from niki_ablate.spec import parts
from niki_ablate.spec.ablation import Overrides, load_ablation
from tests.support import REPO, Workspace

RULES = (
    "---\ntitle: x\n---\n# Rules\n\n## Style\n```sh\n## no heading\n```\n### Deep\n\nTests\n-----\nRun them."
)
BASES = {
    "toml": """
        # top
        stages = [
            "plan",  # first
            "code",
        ]
        rerank = true  # slow
        rules = "../rules.md"
        data = "data.txt"
        [retrieve]
        top_k = 5  # tuned
        [[tools]]
        name = "grep"
        [[tools]]
        name = "web"
        # limits
        [limits]
        seconds = 5
        """,
    "yaml": """
        # top
        stages:
          - plan  # first
          - code
        rerank: true  # slow
        rules: ../rules.md
        data: data.txt
        retrieve:
          top_k: 5  # tuned
        tools: [{name: grep}, {name: web}]
        # limits
        limits: {seconds: 5}
        """,
}
BASES["json"] = json.dumps(yaml.safe_load(BASES["yaml"]))
PARSERS = {"toml": tomllib.loads, "yaml": yaml.safe_load, "json": json.loads}
PROGRAM = """
    import json, pathlib, sys, tomllib

    def trial(config, case, repetition, seed, folder=pathlib.Path()):
        rules = (folder / config["rules"]).read_text()
        assert rules == open(config["rules"]).read() and (folder / config["data"]).read_text() == "here"
        seen = {"style": "## Style" in rules, "stages": len(config["stages"]), "k": config["retrieve"]["top_k"]}
        return {"success": "Run them" in rules, "cost_usd": 0.01, **seen}

    if __name__ == "__main__":
        path = pathlib.Path(sys.argv[1])
        parse = json.loads if path.suffix == ".json" else tomllib.loads
        print(json.dumps(trial(parse(path.read_text()), None, 0, 0, path.parent)))
    """
HARNESSES = """
    [python]
    function = "program:trial"
    [command]
    argv = ["{python}", "-S", "program.py", "{config}"]
    """
DESIGN = (
    'parts = ["stages", "rerank", "rules", "tools"]\nrequired = ["code"]\n[vary]\nretrieve.top_k = [3, 5]\n'
)


def write(ws, suffix="toml", design=DESIGN, harness="python"):
    ws.write(f"a/full.{suffix}", BASES[suffix])
    ws.write("rules.md", RULES)
    ws.write("a/data.txt", "here")
    ws.write("a/program.py", PROGRAM)
    ws.write("a/cases.csv", "id\none\n")
    head = f'harness = "{harness}"\ndataset = "cases.csv"\n'
    base = "" if "[arms]" in design else f'base = "full.{suffix}"\n'
    return ws.write("a/ablation.toml", head + base + design + HARNESSES)


def load(ws, **settings):
    return load_ablation(write(ws, **settings), Overrides(state=ws.path / ".niki-ablate"))


@pytest.mark.parametrize("suffix", BASES)
@pytest.mark.smoke
def test_a_derived_config_keeps_its_format_and_comments(ws, suffix):
    ablation = load(ws, suffix=suffix)
    assert [arm.name for arm in ablation.arms] == [
        *("full", "top_k=3", "no-plan", "no-rerank", "no-Style", "no-Tests", "no-grep", "no-web")
    ]
    assert ablation.derive([], {"retrieve.top_k": 5}) == ablation.arms[0]
    arm = ablation.derive(["web", "rerank", "plan"], {"retrieve.top_k": 3})
    assert arm == ablation.derive(["plan", "rerank", "web"], {"retrieve.top_k": 3})
    text = parts.config_text(arm)
    changed = {"stages": ["code"], "rerank": False, "retrieve": {"top_k": 3}, "tools": [{"name": "grep"}]}
    assert PARSERS[suffix](text) == arm.config == {**ablation.arms[0].config, **changed}
    assert suffix == "json" or (
        "# first" not in text and all(c in text for c in ("# top", "# slow", "# tuned", "# limits"))
    )


def test_a_change_under_a_yaml_anchor_reaches_only_its_own_key(ws):
    ws.write("a/tied.yml", "on: &shared {k: 1}\nother: *shared\n")
    path = write(ws, design='[vary]\n"on.k" = [2]\n')
    path.write_text(path.read_text().replace("full.toml", "tied.yml"))
    assert yaml.safe_load(parts.config_text(load_ablation(path).arms[1])) == {
        "on": {"k": 2},
        "other": {"k": 1},
    }


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_patch_takes_out_the_dropped_section(ws, saved):
    write(ws)
    (ws.path / "rules.md").write_bytes(saved(RULES).encode())
    arm = load_ablation(ws.path / "a", Overrides(state=ws.path / ".niki-ablate")).derive(["Style"])
    patch = parts.patches(arm, ws.path)["rules.md"]
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=ws.path, check=True)
    left = saved("---\ntitle: x\n---\n# Rules\n\nTests\n-----\nRun them.").encode()
    assert (ws.path / "rules.md").read_bytes() == left == arm.trimmed["../rules.md"].read_bytes()


@pytest.mark.parametrize(
    ("design", "message"),
    [
        ('parts = ["stage"]\n', "Did you mean 'stages'"),
        ('parts = ["data"]\n', "data has no parts"),
        ('parts = ["stages"]\nrequired = ["coder"]\n', "Did you mean 'code'"),
        ('[vary]\n"retrieve.topk" = [1]\n', "Did you mean 'top_k'"),
        ("[vary]\nrerank = true\n", "give a list"),
        ("[vary]\nk = [1, 1.0]\n", "listed twice"),
        ('[vary]\nk = [1]\nparts = ["stages"]\n', "Move it above"),
        ('parts = ["retrieve"]\n[vary]\nretrieve.top_k = [1]\n', "overlap"),
        ("[vary]\n" + "".join(f"k{n} = [1, 2]\n" for n in range(60)), "over the limit of 256"),
        ("", "say what to change"),
        ('parts = ["stages"]\n[arms]\na = "full.toml"\nb = "full.toml"\n', "parts needs a base"),
    ],
)
def test_a_bad_design_is_refused(ws, design, message):
    with pytest.raises(AblateError, match=message):
        load(ws, design=design)


def trials(ws, run, arm):
    return ws.manifest(run, arm)["trials"]


@pytest.mark.parametrize(("harness", "suffix"), [("python", "yaml"), ("command", "toml")])
def test_trials_get_the_derived_config_and_a_move_bills_nothing(ws, harness, suffix):
    write(ws, suffix, 'parts = ["stages"]\nrequired = ["code"]\n', harness)
    ws.cli("run", "a", "--demo", "--out", "stages")
    write(ws, suffix, 'parts = ["rules"]\n', harness)
    assert "Reused 1 finished" in ws.cli("run", "a", "--demo", "--out", "rules").stderr
    seen = {
        arm: [trials(ws, run, arm)[0]["metrics"][name] for name in ("success", "style", "stages")]
        for run, arm in [("stages", "no-plan"), *(("rules", arm) for arm in ("full", "no-Style", "no-Tests"))]
    }
    assert seen == {"no-plan": [1, 1, 1], "full": [1, 1, 2], "no-Style": [1, 0, 2], "no-Tests": [0, 1, 2]}
    assert not any(word in ws.written_text("rules") for word in (".niki-ablate", "derived/", ws.path.name))
    assert (ws.path / "rules.md").read_text() == RULES

    moved = Workspace(ws.path.rename(ws.path.with_name("moved")))
    shutil.rmtree(moved.path / ".niki-ablate/derived")
    assert "Reused 3 finished" in moved.cli("run", "a", "--demo").stderr
    write(moved, suffix, f'dimension = "none"\n[arms]\na = "full.{suffix}"\nb = "full.{suffix}"\n', harness)
    assert "Reused 1 finished" in moved.cli("run", "a", "--demo").stderr


def test_a_subset_that_the_harness_refuses_is_skipped_and_named(ws):
    shutil.copy(REPO / "ablations/a1-reviewer-only/reviewer-only.toml", ws.path / "base.toml")
    text = (ws.path / "base.toml").read_text()
    tester = '    { role = "tester", provider = "anthropic", model = "claude-sonnet-4-6" },\n    { role = "reviewer"'
    (ws.path / "base.toml").write_text(text.replace('    { role = "reviewer"', tester))
    dataset = json.dumps(str(REPO / "datasets/seeded-python/dataset.toml"))
    design = f'harness = "offline"\ndataset = {dataset}\nbase = "../base.toml"\nparts = ["pipeline.stages"]\n'
    ws.write("a/ablation.toml", design)
    ws.cli("run", "a", "--demo", "--limit", "1", "--out", "run")
    assert {path.parent.name for path in ws.path.glob("run/*/*.json")} == {"base", "no-tester", "no-reviewer"}
    assert "no-coder was skipped, not scored" in (ws.path / "run/report.md").read_text()


def test_an_agent_loses_a_skill_or_a_section(ws):
    ws.cli("init", "--template", "skill")
    folder = ws.path / "ablations/skill-example"
    document = tomllib.loads((folder / "ablation.toml").read_text())
    (folder / "rules.md").write_text("## One\nFirst.\n## Two\nSecond.\n")
    (folder / "all.yaml").write_text("agent: fake\ninstructions: [rules.md]\n")
    design = (
        f'harness = "agent"\ndataset = "{document["dataset"]}"\nbase = "all.yaml"\nparts = ["instructions"]\n'
    )
    (folder / "ablation.toml").write_text(design)
    ws.cli("run", folder, "--demo", "--limit", "1", "--out", "run")
    configs = {json.dumps(ws.manifest("run", arm)["config"]) for arm in ("all", "no-One", "no-Two")}
    assert len(configs) == 3
    ablation = load_ablation(folder, Overrides(state=ws.path / ".niki-ablate"))
    assert ablation.derive(["One", "Two"]).config["instructions"] == []


def test_a_derived_json_config_keeps_an_infinity(ws):
    ws.write("a/open.json", '{"k": 1, "limit": Infinity}')
    path = write(ws, design="[vary]\nk = [2]\n")
    path.write_text(path.read_text().replace("full.toml", "open.json"))
    assert json.loads(parts.config_text(load_ablation(path).arms[1])) == {"k": 2, "limit": float("inf")}


def test_a_file_under_two_names_is_trimmed_under_both_as_its_patch_would(ws):
    write(ws, design='parts = ["rules", "linked"]\n')
    (ws.path / "a/link.md").symlink_to("../rules.md")
    ws.write("a/full.toml", 'rules = "../rules.md"\nlinked = ["link.md", "other", "./link.md"]\n')
    ablation = load_ablation(ws.path / "a", Overrides(state=ws.path / ".niki-ablate"))
    assert ablation.family.optional == ("Style", "Tests", "other")
    arm = ablation.derive(["Style", "other"])
    [patch] = parts.patches(arm, ws.path).values()
    subprocess.run(["git", "apply"], input=patch.encode(), cwd=ws.path, check=True)
    assert arm.config["linked"] == ["link.md", "./link.md"]
    for name in ("../rules.md", "link.md", "./link.md"):
        assert arm.trimmed[name].read_text() == (ws.path / "a" / name).read_text() != RULES


def test_an_emptied_file_leaves_its_list_and_is_empty_where_else_it_is_named(ws):
    write(ws, design='parts = ["notes"]\n')
    ws.write("a/notes.md", "## One\nx\n## Two\ny\n")
    ws.write("a/full.toml", 'notes = ["notes.md", "other", "notes.md"]\n')
    arm = load_ablation(ws.path / "a", Overrides(state=ws.path / ".niki-ablate")).derive(
        ["One", "Two", "other"]
    )
    assert [arm.file(name).read_text() for name in arm.config["notes"]] == [""]
