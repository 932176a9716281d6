"""What reaches a worker, and what must not."""

import json
import shutil

import pytest

from tests.dask_cluster.support import CLIENT_KEY, TRIAL, WORKER_KEY, can_hide, rows, words, write_ablation
from tests.niki.conftest import Checkout, StandIn
from tests.review import support as pipeline
from tests.review.provider_server import ProviderServer
from tests.support import lacking, wait_until

LOOKS_AROUND = """
import json, os, subprocess, sys, tomllib
config, case = tomllib.load(open(sys.argv[1], "rb")), json.load(open(sys.argv[2]))
seen = {
    "client": os.path.exists(bytes.fromhex(config["client"])),
    "folder": sorted(os.listdir()),
    "arm": config["api_key"],
    "own": os.environ["SERVICE_API_KEY"],
    "tool": subprocess.check_output(["../tools/greet"], text=True),
    "linked": open("lib/shared.txt").read(),
    "fixture": sorted(os.listdir("../data/" + case["fixture"])),
    "size": os.path.getsize("large.bin"),
    "here": os.getcwd(),
    "outside": os.path.realpath("../../beside/notes.txt"),
}
print(json.dumps({"caught": True, "findings": [json.dumps(seen, ensure_ascii=False)]}))
"""


def test_a_worker_that_cannot_see_the_client_gets_its_files_and_none_of_its_keys(ws, cluster):
    if not can_hide():
        lacking("needs bubblewrap to hide the client's folder from the workers")
    write_ablation(ws, arm=f'api_key = "{CLIENT_KEY}"\nclient = "{bytes(ws.path).hex()}"')
    ws.write(
        "abl/ablation.toml",
        f"""
        dimension = "skill"
        harness = "command"
        dataset = "{ws.path}/data/cases.csv"
        watch = ["../tools/*", "../../beside/notes.txt"]
        arms = {{ a = "a.toml", b = "b.toml" }}
        [command]
        argv = ["{{python}}", "look.py", "{{config}}", "{{case_file}}"]
        env = ["SERVICE_API_KEY"]
        """,
    )
    ws.write("abl/look.py", LOOKS_AROUND)
    ws.write("abl/.env", f"KEY={CLIENT_KEY}")
    ws.write("abl/large.bin", "x" * 3_000_000)
    ws.write("../beside/notes.txt", "")
    ws.write("tools/greet", "#!/bin/sh\nprintf hello").chmod(0o755)
    ws.write("common/shared.txt", "shared")
    (ws.path / "abl/lib").symlink_to("../common")
    ws.write("data/cases.csv", "id,fixture\nc0,fix\n")
    ws.write("data/fix/.gitignore", "*.o")
    (ws.path / "data/fix/empty").mkdir()
    said = words(ws.cli("run", ws.path / "abl", "--out", "far", "--scheduler", cluster.address).stderr)
    assert "api_key in a.toml" in said and "holders of keys: .env." in said
    assert len(rows(ws, "far")) == 6
    for row in rows(ws, "far"):
        assert json.loads(row["findings"][0]["text"]) == {
            "client": False,
            "folder": ["a.toml", "ablation.toml", "b.toml", "large.bin", "lib", "look.py", "trial.py"],
            "arm": "",
            "own": "[redacted]",
            "tool": "hello",
            "linked": "shared",
            "fixture": [".gitignore", "empty"],
            "size": 3_000_000,
            "here": "<path>",
            "outside": "<path>/notes.txt",
        }
    assert WORKER_KEY not in ws.written_text("far", ".niki-ablate")
    wait_until(lambda: not cluster.leftovers())


def test_waiting_for_a_worker_does_not_use_a_trials_time(ws, cluster):
    slow_start = "import time\ntime.sleep(1.5)\ndef trial(*_):\n    return {'caught': True}\n"
    write_ablation(ws, cases=1, code=slow_start, settings="budget.timeout_seconds = 1")
    shutil.copytree(ws.path / "abl", ws.path / "other")
    ws.write("other/trial.py", "def trial(*_):\n    return {'caught': False}\n")
    ws.cli("run", "abl", "other", "--out", "far", "--scheduler", cluster.address)
    assert [row["caught"] for row in rows(ws, "far/abl")] == [True] * 6
    assert [row["caught"] for row in rows(ws, "far/other")] == [False] * 6


def test_another_harness_is_refused_before_anything_is_spent(ws, cluster):
    cluster.add_workers("two")
    write_ablation(ws)
    only_here = ws.write("data/input.txt", "text")
    ws.write("data/cases.csv", f"id,file\nc0,{only_here if can_hide() else ''}\nc1,\n")
    text = (ws.path / "abl/ablation.toml").read_text().replace('"python"', '"command"')
    ws.write("abl/ablation.toml", text + '[command]\nargv = ["true"]\n')
    ws.write("bin/true", "#!/bin/sh\n").chmod(0o755)
    env = {"PATH": f"{ws.path}/bin:{ws.env['PATH']}"}
    said = words(ws.cli("run", "abl", "--scheduler", cluster.address, env=env, code=2).stderr)
    assert said.count("Refused worker tcp://127.0.0.1:") == 1
    assert "the harness differs (client, then worker) in program:" in said
    assert ("the files that these cases name differ: c0 " in said) == can_hide()
    assert "trial_started" not in ws.written_text(".niki-ablate/events")
    wait_until(lambda: not cluster.leftovers())


@pytest.mark.slow
def test_niki_runs_on_a_shipped_project_with_the_workers_key(ws, empty_cluster):
    checkout = Checkout(ws)
    niki = StandIn(checkout)
    tools = shutil.move(niki.folder, empty_cluster.folder / "bin")
    path = {"PATH": f"{tools}:{ws.env['PATH']}"}
    command = ["run", "ablations/a3-red-blue", "--harness", "niki", "--project", checkout.path, "--demo"]
    command += ["--out", "far", "--scheduler", empty_cluster.address]
    assert "Set OPENAI_API_KEY" in words(ws.cli(*command[:-2], env=path, code=2).stderr)
    empty_cluster.add_workers("keyed", OPENAI_API_KEY=WORKER_KEY, **path)
    ws.cli(*command, env=path)
    assert sum(row["caught"] for row in rows(ws, "far", ["red-on"])) == 4
    assert sum(row["caught"] for row in rows(ws, "far", ["red-off"])) == 2
    empty_cluster.add_workers("keyless", **path)
    said = words(ws.cli(*command[:-4], "--fresh", *command[-2:], env=path, code=2).stderr)
    assert "openai key: Set OPENAI_API_KEY" in said


@pytest.mark.slow
def test_the_pipeline_calls_models_with_the_workers_key(ws, empty_cluster):
    pytest.importorskip("pydantic_ai", reason="needs the [llm] extra")
    with ProviderServer() as server:
        providers = {"openai": {"base_url": server.url, "api_key": CLIENT_KEY}}
        arm = pipeline.arm(*pipeline.REVIEWER_ONLY, providers=providers)
        tasks = {"clamp": pipeline.clamp_task()}
        pipeline.write_ablation(ws.path / "abl", tasks, arm, harness="llm", llm={"sandbox": False})
        empty_cluster.add_workers("one", OPENAI_API_KEY=WORKER_KEY)
        ws.cli("run", "abl", "--demo", "--out", "far", "--scheduler", empty_cluster.address)
        server.shutdown()
    assert len(server.requests) == 4
    assert all(f"Bearer {WORKER_KEY}" in request.headers.values() for request in server.requests)


def test_workers_accept_arms_with_secrets_under_any_name(ws, cluster):
    write_ablation(
        ws, arm=f'token = "{CLIENT_KEY}"\nvendor_key = "fake0123456789abcdef"\nsecrets.scanner = "quick"'
    )
    said = words(ws.cli("run", "abl", "--out", "far", "--scheduler", cluster.address).stderr)
    assert "token in a.toml" in said and "vendor_key in a.toml" in said and "scanner" not in said
    assert rows(ws, "far")


def test_workers_score_stored_outputs_and_a_local_run_reuses_their_trials(ws, cluster):
    code = TRIAL.replace(
        '{"caught": random.Random(seed).random() < config["skill"],', '{"output": config["skill"],'
    )
    write_ablation(ws, cases=2, code=code, settings='score.function = "grader:score"')
    for factor, place in ((1, cluster.address), (10, cluster.address), (100, None)):
        ws.write("abl/grader.py", f"def score(output, case):\n    return output * {factor}")
        result = ws.json("run", "abl", *(("--scheduler", place) if place else ()))
        assert result["overall"]["b"]["rate"]["mean"] == pytest.approx(0.7 * factor)
    assert len((cluster.trace / "starts").read_text().splitlines()) == 12


def test_a_trial_is_bound_to_the_shipped_files_that_it_read_and_not_to_the_workers_variables(ws, cluster):
    code = TRIAL.replace("    trace =", '    open(case["id"] + ".txt").read()\n    trace =')
    write_ablation(ws, cases=2, code=code)
    for name in ("c0", "c1", "unread"):
        ws.write(f"abl/{name}.txt", name)
    far = ("run", "abl", "--scheduler", cluster.address)
    ws.cli(*far, "--out", "far")
    assert "on a Dask cluster" in " ".join(ws.manifest("far", "a")["unbound"])
    ws.write("abl/unread.txt", "edited")
    assert "Reused 12 finished" in ws.cli("run", "abl", env={"WORKER": "another"}).stderr
    ws.write("abl/c1.txt", "edited")
    assert "must run again, because this changed: c1.txt" in words(ws.cli(*far).stderr)
    assert sum(start[2] == "c1" for start in cluster.starts()) == 12
