import csv
import json

import pytest

from niki_ablate import api


def grades(run, arm):
    path = run / arm / "grades.json"
    return json.loads(path.read_text())["grades"] if path.exists() else []


def test_grading_refreshes_figures_and_leaves_trials_alone(ws, run):
    trials = ws.manifest("run", "a")["trials"]
    assert "ungraded" in (run / "report.md").read_text()
    flags = ["grade", "run", "--arm", "a", "--reviewer", "model"]
    ws.cli(*flags, "--case", "c01", "--verdict", "no-merge", "--note", "noise")
    ws.cli(*flags, "--case", "c03", "--repetition", "2", "--verdict", "merge")
    manifest = ws.manifest("run", "a")
    assert (manifest["graded_cases"], manifest["grader_agreement"], manifest["trials"]) == (2, 0.25, trials)
    red = json.loads((run / "comparison.json").read_text())["red"]
    assert (red["caught_by_red"]["trials"], red["without_noise"]["trials"]) == (30, 27)
    assert "c01" not in red["without_noise"]["only_red"]
    assert "1 of 4 (25%)" in (run / "report.md").read_text()
    assert not api.verify("run")[0].problems
    (run / "a/grades.json").unlink()
    assert "grades_hash does not match" in " ".join(api.verify("run")[0].problems)


def test_interactive_grading_hides_the_arm_and_keeps_each_answer(ws, run):
    asked = ws.cli("grade", "run", "--reviewer", "model", stdin="what\ny\nfine\ns\nn\n\n").stdout.partition(
        "abl ·"
    )[0]
    assert "[4 of 96]" in asked
    assert "alert(1)" in asked
    assert not {"a", "b", "Red"} & set(asked.split())
    assert sorted((g["merge_worthy"], g["note"]) for arm in "ab" for g in grades(run, arm)) == [
        (False, ""),
        (True, "fine"),
    ]
    assert len(api.ungraded("run")) == 94
    assert not api.verify("run")[0].problems


def test_a_sheet_comes_back_from_a_spreadsheet(ws, run):
    header, *rows = csv.reader(ws.cli("grade", "run", "--sheet").stdout.splitlines())
    assert all(not cell.startswith("=") for row in rows for cell in row)
    with (ws.path / "sheet.csv").open("w", encoding="utf-8-sig", newline="") as stream:
        filled = [[*row[:3], "TRUE" if row[0] == "a" else "", *row[4:]] for row in rows]
        csv.writer(stream, delimiter=";").writerows([["My grades"], [h.upper() for h in header], [], *filled])
    ws.cli("grade", "run", "--from", "sheet.csv", "--reviewer", "model")
    assert (len(grades(run, "a")), grades(run, "b")) == (63, [])


def test_nikis_grades_need_an_arm(ws, run):
    grade = {"case_id": "c01", "reviewer": "model", "note": "ok", "date": "2026-09-08", "merge_worthy": True}
    ws.write("grades/c01.json", json.dumps(grade))
    assert "--arm" in ws.cli("grade", "run", "--from", "grades", code=2).stderr
    ws.cli("grade", "run", "--from", "grades", "--arm", "b")
    assert ws.manifest("run", "b")["grader_agreement"] == 0


@pytest.mark.parametrize(
    "bad", [{"case_id": "zz"}, {"repetition": 9}, {"arm": "z"}, {"merge_worthy": False}, {"reviewer": None}]
)
def test_one_bad_ruling_records_none(run, bad):
    good = {"arm": "a", "case_id": "c01", "merge_worthy": True, "reviewer": "model"}
    with pytest.raises(api.AblateError):
        api.grade("run", [api.Ruling(**good), api.Ruling(**good | bad)])
    assert not grades(run, "a")
