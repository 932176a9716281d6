"""Which of the client's files are packed, and which keys are not."""

import pickle
import subprocess

import pytest

from niki_ablate.core.errors import AblateError
from niki_ablate.core.limits import SHIPMENT_BYTES
from niki_ablate.runner.dask_cluster.packing import pack
from niki_ablate.runner.dask_cluster.shipment import unpack
from niki_ablate.runner.options import RunOptions
from niki_ablate.runner.plan import make_plan
from niki_ablate.spec.ablation import load_ablation
from tests.dask_cluster.support import CLIENT_KEY
from tests.niki.conftest import Checkout


@pytest.fixture
def packed(ws, monkeypatch):
    """Packs the ablation; gives the bytes that would travel, the files among them, and the warnings."""

    def run(*named):
        plan, said = make_plan(load_ablation(ws.path / "abl"), RunOptions(), 0), []
        if named:
            monkeypatch.setattr(plan.harness, "files", lambda _: list(named))
        shipment = pack([plan], said.append)
        return pickle.dumps(shipment), shipment, " ".join(said)

    ws.write("abl/a.toml", "skill = 1")
    ws.write("abl/b.toml", "skill = 2")
    ws.write("abl/cases.csv", "id\nc0\n")
    ws.write(
        "abl/ablation.toml",
        'dimension = "skill"\nharness = "command"\ndataset = "cases.csv"\n'
        'arms = { a = "a.toml", b = "b.toml" }\ncommand.argv = ["true"]\n',
    )
    return run


def both_arms(ws, text):
    ws.write("abl/a.toml", f"skill = 1\n{text}")
    ws.write("abl/b.toml", f"skill = 2\n{text}")


@pytest.mark.parametrize(
    "text",
    [
        f'[providers.x]\napi_key = "{CLIENT_KEY}"',
        f'[[stages]]\nheaders = {{ Authorization = "{CLIENT_KEY}" }}',
        f'[credentials]\nusers = ["{CLIENT_KEY}"]',
        f'env = {{ MY_KEY = "{CLIENT_KEY}" }}',
        f'# api_key = "{CLIENT_KEY}"',
    ],
)
def test_credentials_in_arms_and_key_files_stay_behind(ws, packed, text):
    both_arms(ws, text)
    ws.write("abl/unused-arm.toml", text)
    for name in (".env", ".env.local", "prod.env", ".aws/credentials", "deep/.netrc", ".mine"):
        ws.write(f"abl/{name}", CLIENT_KEY)
    (ws.path / "abl/settings").symlink_to(".env")
    (ws.path / "abl/loop").symlink_to("loop")
    sent, shipment, said = packed()
    assert CLIENT_KEY.encode() not in sent
    assert {path.name for path in shipment.files} == {"a.toml", "b.toml", "ablation.toml", "cases.csv"}
    assert "Not sent to the workers" in said


def test_a_key_among_the_values_of_a_grid_stays_behind(ws, packed):
    ws.write("abl/a.toml", "provider = { name = 'x' }")
    ws.write(
        "abl/ablation.toml",
        'base = "a.toml"\nharness = "command"\ndataset = "cases.csv"\ncommand.argv = ["true"]\n'
        f'vary.provider = [{{ name = "y", api_key = "{CLIENT_KEY}" }}]\n',
    )
    sent, _, said = packed()
    assert CLIENT_KEY.encode() not in sent and "api_key in ablation.toml" in said


def test_an_arm_without_credentials_goes_byte_for_byte(ws, packed):
    both_arms(ws, "# a note\nmax_tokens   = 5\nsort_key = 'alphabetical'\nenv = { LEVEL = 'very-verbose' }")
    _, shipment, said = packed()
    assert shipment.files[ws.path / "abl/a.toml"] == (ws.path / "abl/a.toml").read_bytes()
    assert not said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'url = "https://me:{CLIENT_KEY}@example.invalid"', "url: this looks like a credential"),
        (f'args = ["--api-key", "{CLIENT_KEY}"]', "args: this looks like a credential"),
        (f'dsn = "host=db password={CLIENT_KEY}"', "dsn: this looks like a credential"),
        ('settings = ".env"', r"\.env: the trials of .* may hold keys"),
        ('fixture = "fixture"', r"\.npmrc: the trials of .* may hold keys"),
    ],
)
def test_a_key_that_trials_depend_on_stops_the_run(ws, packed, text, message):
    both_arms(ws, text)
    ws.write("abl/.env", "A=1")
    ws.write("abl/fixture/.npmrc", f"_authToken={CLIENT_KEY}")
    with pytest.raises(AblateError, match=message) as refusal:
        packed()
    assert CLIENT_KEY not in str(refusal.value)


def test_a_repository_goes_without_its_config_and_stash(ws, packed, tmp_path):
    checkout = Checkout(ws)
    checkout.git("remote", "add", "origin", f"https://{CLIENT_KEY}@example.invalid/app")
    checkout.write("app.py", "stashed = 1\n")
    checkout.git("stash")
    sent, _, _ = packed(checkout.path / ".git")
    assert CLIENT_KEY.encode() not in sent
    unpack(sent, tmp_path)
    there = subprocess.check_output(["git", "rev-list", "--all"], cwd=f"{tmp_path}{checkout.path}", text=True)
    assert there == checkout.git("rev-parse", "HEAD")
    checkout.write(".env", "A=1")
    checkout.commit()
    with pytest.raises(AblateError, match=r"its last commit holds \.env"):
        packed(checkout.path / ".git")


def test_a_key_file_is_found_in_a_listing_longer_than_captured_output(ws, packed, monkeypatch):
    checkout = Checkout(ws)
    for name in (*(f"{letter}{number}.py" for letter in "az" for number in range(100)), "m.env"):
        checkout.write(name, "A=1")
    checkout.commit()
    monkeypatch.setattr("niki_ablate.core.limits.CAPTURED_BYTES", 200)
    with pytest.raises(AblateError, match=r"its last commit holds m\.env"):
        packed(checkout.path / ".git")


def test_too_much_to_ship_names_the_largest_file(ws, packed):
    with (ws.path / "abl/weights.bin").open("wb") as file:
        file.truncate(SHIPMENT_BYTES)
    with pytest.raises(AblateError, match=r"over the limit of 256 MiB; the largest so far is .*weights\.bin"):
        packed()
