"""Whole runs: what is left behind, and what is run again."""

import signal

import psutil
import pytest

from tests.agent.bench import FIX, ONCE, SKILL, contents, git
from tests.support import wait_until

LINGER = """
    child = subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'], start_new_session=True)
    with open(os.environ['LOG'], 'a') as log:
        log.write(json.dumps([os.getpid(), child.pid]) + '\\n')
    time.sleep(600)
"""
STAND_IN = """\
#!/bin/sh
if [ "$1" = --version ]; then cat "$0.version"; exit; fi
echo '{"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 2}}'
"""


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("ending", ["timeout", signal.SIGINT, signal.SIGKILL])
def test_no_process_and_no_worktree_is_left(bench, ws, ending):
    budget = {"timeout_seconds": 3 if ending == "timeout" else 600}
    bench.design(LINGER, agent={"env": ["LOG"]}, budget=budget)
    ws.write("repo/answer.txt", "uncommitted")
    before, log = contents(bench.repo), ws.write("pids", "")
    with ws.start("run", "study", *ONCE, "--jobs", "2", "--out", "out", env={"LOG": str(log)}) as run:
        wait_until(lambda: log.read_text().count("\n") == 2)
        pids = [int(pid) for line in log.read_text().splitlines() for pid in line.strip("[]").split(",")]
        if ending != "timeout":
            assert all(map(alive, pids)) and len(list(ws.tmp.rglob("answer.txt"))) == 2
            run.send_signal(ending)
        _, err = run.communicate(timeout=120)
    assert run.returncode == {"timeout": 0, signal.SIGINT: 130, signal.SIGKILL: -9}[ending], err
    if ending == signal.SIGKILL:  # the cleaning is then left to another process
        wait_until(lambda: not any(ws.tmp.iterdir()))
    assert len(pids) == 4 and not any(map(alive, pids))
    assert not any(ws.tmp.iterdir())
    assert contents(bench.repo) == before
    if ending == "timeout":
        (row,) = bench.rows("b")
        assert (row["caught"], row["timed_out"], row["failure"]) == (False, True, "agent_timeout")


def test_a_change_runs_the_affected_trials_again_and_only_those(bench, ws):
    agent = ws.write("bin/codex", STAND_IN)
    agent.chmod(0o755)
    ws.write("bin/codex.version", "1.0")
    first = git(bench.repo, "rev-parse", "HEAD")
    both = {"agent": "codex-exec", "executable": str(agent)}
    cases = [{"id": "pinned", "revision": first}, {"id": "moving"}]
    bench.design(both=both, cases=cases)
    seen = set()

    def fresh():
        run = f"out-{len(list(ws.path.glob('out-*')))}"
        err = ws.cli("run", "study", *ONCE, "--out", run, env={"OPENAI_API_KEY": "dummy"}).stderr
        rows = {(arm, row["case_id"], row["id"]) for arm in "ab" for row in bench.rows(arm, run)}
        new = {(arm, case) for arm, case, _ in rows - seen}
        assert (f"Reused {4 - len(new)} " in err) == (len(new) < 4)
        seen.update(rows)
        return new

    everything = fresh()
    assert len(everything) == 4
    (ws.path / "study/skill").rename(ws.path / "moved")
    bench.design(both=both, cases=cases, b={"skills": ["../moved"]})
    assert fresh() == set()
    ws.write("moved/SKILL.md", SKILL + "More.\n")
    assert fresh() == {("b", "pinned"), ("b", "moving")}
    bench.commit({"notes.txt": "later"})
    assert fresh() == {("a", "moving"), ("b", "moving")}
    ws.write("bin/codex.version", "1.1")
    assert fresh() == everything


def test_many_jobs_see_nothing_of_each_other(bench, ws):
    script = f"""
        assert subprocess.check_output(['git', 'rev-list', '--all', '--count']).strip() == b'1'
        {FIX}
        subprocess.run(['git', 'commit', '-qam', 'Fix'], check=True)
        subprocess.run(['git', 'branch', 'fix'], check=True)
        print('THE-EVENT')
        """
    bench.design(script)
    before = contents(bench.repo)
    result = ws.json("run", "study", "--jobs", "6")["overall"]
    assert [(result[arm]["rate"]["mean"], result[arm]["errors"]) for arm in "ab"] == [(1, 0), (1, 0)]
    assert contents(bench.repo) == before
    kept = ws.written_text(".niki-ablate")
    assert "THE-EVENT" in kept and "+42" in kept
    assert str(ws.path.parent) not in ws.written_text("manifests")
