import os
import pty
import resource
import signal
import sys
from pathlib import Path

import pytest

from niki_ablate.api import fragments
from tests.fragments.support import CONFIG, EVERYTHING, records, report, words
from tests.support import COMMAND, wait_until

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and /proc")


@pytest.fixture(autouse=True)
def _config(here):
    here.write("fragments.toml", CONFIG.replace("text", "split = 0.999999\ntext"))


def ending():
    last = records("fragments.jsonl")[-1]
    return last["outcome"], last["judged_by"]


def test_the_agent_gets_its_context_and_keeps_its_streams(ws):
    script = 'cat; cat "$2"; echo "|$1|$NIKI_ABLATE_CONTEXT|$NIKI_ABLATE_SPAWN_ID|$3|$OWN"; echo note >&2'
    command = ["sh", "-c", script, "sh", "{context}", "{context_file}", "{spawn_id}{other}"]
    done = ws.cli("fragments", "exec", "--spawn-id", "j1", "--", *command, stdin="in|", env={"OWN": "kept"})
    assert done.stdout == f"in|{EVERYTHING}|{EVERYTHING}|{EVERYTHING}|j1|j1{{other}}|kept\n"
    assert done.stderr == "note\n"
    assert ending() == ("clean", "exit_status")
    assert "exit status only" in words(fragments.render(fragments.report()))
    assert not list(ws.tmp.iterdir())


@pytest.mark.parametrize(
    ("agent", "check", "code", "outcome"),
    [
        ("touch done", "test -f done && echo fine", 0, "clean"),
        ("true", "test -f done", 0, "abandoned"),
        ("true", "sleep 60", 0, "abandoned"),
        ("exit 3", "true", 3, "crashed"),
        ("kill -9 $$", "true", 137, "crashed"),
    ],
)
def test_the_outcome_comes_from_the_exit_and_the_check(ws, agent, check, code, outcome):
    patience = 0.2 if "sleep" in check else 60
    done = ws.cli(
        "fragments", "exec", "--check", check, "--check-timeout", patience, "sh", "-c", agent, code=code
    )
    assert (done.stdout, ending()) == ("", (outcome, "check"))


def test_an_agent_cannot_talk_its_outcome_up(ws):
    ws.cli(
        "fragments", "exec", "--check", "false", "--", *COMMAND, "fragments", "record", "{spawn_id}", "clean"
    )
    assert (report()["total"]["clean"], report()["total"]["abandoned"]) == (0, 1)


def test_a_command_that_does_not_exist(ws):
    assert "cannot be started" in ws.cli("fragments", "exec", "--", "./absent", code=127).stderr
    assert ending() == ("crashed", "exit_status")


def test_a_signal_reaches_the_agent_and_a_stopped_agent_is_not_clean(ws):
    script = 'trap "echo stopping; exit 0" TERM; touch ready; while :; do sleep 0.05; done'
    with ws.start("fragments", "exec", "--", "sh", "-c", script) as wrapper:
        wait_until(Path("ready").exists)
        wrapper.terminate()
        assert wrapper.communicate(timeout=60) == ("stopping\n", "")
    assert (wrapper.returncode, ending()) == (0, ("abandoned", "exit_status"))


def test_the_agent_outlives_its_wrapper(ws):
    script = "touch ready; while [ ! -f go ]; do sleep 0.05; done; touch survived"
    with ws.start("fragments", "exec", "--", "sh", "-c", script) as wrapper:
        wait_until(Path("ready").exists)
        wrapper.send_signal(signal.SIGKILL)
    wait_until(lambda: not list(ws.tmp.iterdir()))
    Path("go").touch()
    wait_until(Path("survived").exists)
    assert report()["total"]["pending"] == 1


def test_ctrl_c_in_a_terminal_reaches_the_agent_once(ws):
    agent = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
open("ready", "w").close()
signal.sigwait([signal.SIGINT])
import time; time.sleep(0.5)
sys.exit(10 + len(signal.sigpending()) if os.isatty(0) else 99)
"""
    ours, theirs = pty.openpty()
    command = ["fragments", "exec", "--", sys.executable, "-c", agent]
    with ws.start(*command, preexec_fn=lambda: os.login_tty(theirs)) as wrapper:
        wait_until(Path("ready").exists)
        os.write(ours, b"\x03")
        assert wrapper.wait(60) == 10
    os.close(ours)
    os.close(theirs)


def test_a_broken_config_costs_one_warning(ws):
    ws.write("fragments.toml", CONFIG + "split = 2")
    done = ws.cli("fragments", "exec", "--", "sh", "-c", 'echo "$NIKI_ABLATE_CONTEXT"; exit 5', code=5)
    assert (done.stdout, len(done.stderr.splitlines())) == (EVERYTHING + "\n", 1)


def test_a_context_too_large_for_the_environment_comes_as_a_file(ws):
    ws.write("fragments.toml", f'[[fragments]]\nid = "big"\nsplit = 0.999999\ntext = "{"x" * 200_000}"')
    assert len(ws.cli("fragments", "exec", "--", "cat", "{context_file}").stdout) == 200_000


@linux_only
def test_no_file_can_grow(ws):
    def full():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = ws.cli("fragments", "exec", "--check", "true", "--", "echo", "{context}", preexec_fn=full)
    assert (done.stdout, len(done.stderr.splitlines())) == (EVERYTHING + "\n", 1)


@linux_only
def test_a_warning_that_cannot_be_written_leaves_the_exit_code_alone(ws):
    with (
        open("/dev/full", "w") as full,
        ws.start("fragments", "exec", "--log", full.name, "true", stderr=full) as run,
    ):
        assert run.wait(60) == 0
