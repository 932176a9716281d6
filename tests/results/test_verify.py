import json
import shutil

import pytest

from niki_ablate import api
from niki_ablate.evidence.manifest import content_hash
from tests.scripted import edit


def problems(*paths):
    return "\n".join(problem for result in api.verify(*paths) for problem in result.problems)


def tamper(run, change, arm="b"):
    """Edit a manifest and mend its content hash, as a careful editor would."""
    path = run / arm / "eval-manifest.json"
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document | {"content_hash": content_hash(document)}))


def test_untouched_evidence_and_its_claim_hold(ws, run):
    block = ws.cli("report", "run", "--format", "claim").stdout
    rewrapped = block.replace(" points ", "\n> points ").replace("\n", "\r\n")
    ws.write("README.md", f"# Results\n\n{rewrapped}\n```\n{block.replace('worse', 'an example')}```\n")
    assert ws.cli("verify", "run", "README.md").stdout == "ok      run\nok      README.md, line 3\n"


def test_an_edited_claim_exits_1(ws, run):
    ws.write("README.md", api.report("run", "claim").replace("keeps 52%", "keeps 92%"))
    said = ws.cli("verify", code=1).stdout
    assert "keeps 92%" in said
    assert "keeps 52%" in said


def test_a_claim_needs_its_evidence_and_its_end(ws, run):
    block = api.report("run", "claim")
    ws.write("cut.md", block.rpartition("\n")[0])
    assert "no end" in problems("cut.md")
    ws.write("README.md", block)
    tamper(run, lambda document: document["trials"].pop())
    assert "trials are missing" in problems("README.md")
    shutil.rmtree(run)
    assert "cites run, which is missing" in problems("README.md")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda d: d.update(niki_catch_rate=0.9), "niki_catch_rate is 0.9, but the trials give 0.5238"),
        (
            lambda d: d["summary"]["strata"]["hard"]["rate"].update(mean=1),
            "summary.strata.hard.rate.mean is 1",
        ),
        (lambda d: d["trials"].pop(4), "trials are missing: c00 repetition 2"),
        (lambda d: d["trials"].append(d["trials"][4]), "listed twice"),
        (lambda d: d["trials"][6].update(caught=True), "trials[7].caught is true"),
        (lambda d: d["trials"].reverse(), "trials[1].case_id is"),
        (lambda d: d["trials"][6].update(findings=[]), "trials[7].findings is []"),
        (lambda d: d["trials"][6]["metrics"].update(caught=True), "niki_catch_rate"),
        (lambda d: d.update(method=1), "the method of a and b differ"),
        (lambda d: d["trials"][6].update(cost_usd=-1), "cost_usd is -1"),
        (lambda d: d["config"].update(skill=4), "config_hash does not match"),
        (lambda d: d["config"].update(skill=4), "trial ids do not belong to this config"),
        (lambda d: d["config"].update(model="big"), "differ outside the dimension"),
        (lambda d: d["claim"].update(min_retention=0.1), "claim differs between a and b"),
        (lambda d: d.pop("seed"), "seed: missing"),
        (lambda d: d.update(schema_version=3), "Upgrade niki-ablate"),
    ],
)
def test_an_edited_manifest(run, change, named):
    tamper(run, change)
    assert named in problems("run")


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("a/eval-manifest.json", "alert(1)", "alert(2)", "edited after it was written"),
        ("a/eval-manifest.json", "{", "", "not valid JSON"),
        (
            "comparison.json",
            '"verdict": "worse"',
            '"verdict": "equivalent"',
            'overall.verdict is "equivalent"',
        ),
        ("report.md", "is worse", "is better", "report.md: says"),
    ],
)
def test_an_edited_file(ws, run, file, old, new, named):
    edit(ws, f"run/{file}", old, new)
    assert named in problems(".")


def test_missing_and_swapped_arms(run):
    (run / "a").rename(run / "c")
    (run / "b").rename(run / "a")
    (run / "c").rename(run / "b")
    assert "this is arm 'b'" in problems("run")
    shutil.rmtree(run / "a")
    assert "arm 'a' is missing" in problems("run")
    shutil.rmtree(run / "b")
    assert "manifests of its arms are missing" in problems("run")


def test_verifying_nothing_is_no_success(ws):
    ws.write("README.md", "We are 10 points better.")
    assert "nothing was verified" in ws.cli("verify", "README.md", code=2).stderr


def test_compare_warns_of_an_edited_manifest(ws, run):
    edit(ws, "run/b/eval-manifest.json", '"caught": false', '"caught": true')
    assert "edited" in {warning.code for warning in api.compare("run")[0].warnings}
    with pytest.raises(api.AblateError, match="grading would hide that"):
        api.grade("run")
