"""An error is not a miss, and a bad trial harms only itself."""

import psutil
import pytest

from tests.scripted import ablation, calls, flat, outcomes
from tests.support import codes, wait_until

NO_RETRIES = "[budget]\nretries = 0\n"


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_errors_are_retried_and_their_spend_is_kept(ws):
    body = 'return {"caught": True, "cost_usd": 1} if tries > 1 else {"error": "429", "cost_usd": 0.5}'
    result = ws.json("run", ablation(ws, body, cases=2), "--out", "out", "--jobs", "6")
    assert (result["overall"]["a"]["errors"], result["overall"]["a"]["cost_usd"]["mean"]) == (0, 2)
    assert ws.manifest("out", "a")["spend_usd"] == 9
    assert {row["attempts"] for row in outcomes(ws, "out", "a")} == {2}


def test_errors_stay_out_of_the_rate_and_are_retried_on_resume(ws):
    body = """
        if config["skill"] == 3 and repetition == 2 and tries == 1:
            raise ConnectionError("no route")
        return {"caught": True}
    """
    result = ws.json("run", ablation(ws, body, tables=NO_RETRIES), code=3)
    b = result["overall"]["b"]
    assert (b["rate"]["mean"], b["errors"], result["complete"]) == (1, 6, False)
    assert {"errors", "incomplete"} <= codes(result)
    assert "ConnectionError: no route" in ws.cli("show", "abl", "c00").stdout
    assert "incomplete" in ws.cli("compare", "abl", "--fail-on", "worse", code=1).stderr
    assert ws.json("run", "abl")["overall"]["b"]["errors"] == 0
    assert len(calls(ws)) == 36 + 6


def test_a_run_whose_first_trials_all_error_stops(ws):
    done = ws.cli("run", ablation(ws, "raise KeyError('API_KEY')", cases=50, tables=NO_RETRIES), code=3)
    assert "KeyError: 'API_KEY'" in flat(done.stderr)
    assert len(calls(ws)) < 20
    assert not (ws.path / "manifests").exists()


def test_one_broken_arm_stops_the_run_too(ws):
    body = 'return {"caught": 1 // (config["skill"] - 3) == 0}'
    result = ws.json("run", ablation(ws, body, cases=50, tables=NO_RETRIES), code=3)
    assert "first-trials-errored" in codes(result)
    assert result["overall"]["b"]["rate"]["mean"] is None
    assert len(calls(ws)) < 40


MISBEHAVING = """
    if repetition == 1 and config["skill"] == 3:
        match case["id"]:
            case "c00":
                child = subprocess.Popen(["sleep", "600"], start_new_session=True)
                open("../grandchild.pid", "w").write(str(child.pid))
                time.sleep(600)
            case "c01":
                for _ in range(300):
                    print("x" * 100_000)
            case "c02":
                os.write(1, b"\\xff\\xfe\\x00\\n")
            case "c03":
                return {"caught": True, "cost_usd": -1}
            case "c04":
                return {"caught": True, "cost_usd": float("nan")}
            case "c05":
                os.kill(os.getpid(), signal.SIGKILL)
            case "c06":
                return {"caught": "perhaps"}
            case "c07":
                return {"caught": True, "findings": ["\\ud800" + "y" * 100_000] * 50}
    return {"caught": True, "cost_usd": 1}
"""


@pytest.mark.parametrize("harness", ["command", "python", "async"])
def test_a_misbehaving_trial_harms_only_itself(ws, harness):
    ablation(ws, MISBEHAVING, harness=harness, cases=14, tables="[budget]\ntimeout_seconds = 5")
    ws.cli("run", "abl", "--out", "out", "--jobs", "4")
    assert all(row["caught"] for row in outcomes(ws, "out", "a"))
    odd = {row["case_id"]: row for row in outcomes(ws, "out", "b") if not row["caught"]}
    assert {case: row["caught"] for case, row in odd.items()} == {"c00": False} | dict.fromkeys(
        ["c03", "c04", "c05", "c06"]
    )
    assert odd["c00"]["timed_out"]
    assert "cost_usd is -1" in odd["c03"]["error"]
    assert (ws.path / "out/b/eval-manifest.json").stat().st_size < 200_000
    wait_until(lambda: is_gone(int((ws.path / "grandchild.pid").read_text())), 5)
    assert not list(ws.tmp.iterdir())


def test_an_async_trial_that_waits_too_long_is_a_miss_and_its_neighbours_go_on(ws):
    body = 'await asyncio.sleep(600 if case["id"] == "c00" else 0.01)\nreturn {"caught": True}'
    ablation(ws, body, harness="async", tables="[budget]\ntimeout_seconds = 3")
    a = ws.json("run", "abl", "--jobs", "12")["overall"]["a"]
    assert (a["timeouts"], a["errors"], a["rate"]["mean"]) == (3, 0, pytest.approx(5 / 6))


def test_a_valid_result_counts_whatever_the_exit_code(ws):
    ablation(ws, "print(json.dumps({'success': True}))\nsys.exit(1)", harness="command", cases=1)
    assert ws.json("run", "abl")["overall"]["a"]["rate"]["mean"] == 1
