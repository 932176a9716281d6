"""Runs arms on an unmodified niki: one `niki eval --live` per trial, in a fresh clone with an empty home."""

import asyncio
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

import tomlkit

from niki_ablate.core import hashing
from niki_ablate.core.errors import AblateError, TrialError
from niki_ablate.core.records import Arm, Case, Notice, Outcome, Trial
from niki_ablate.harnesses import niki_config
from niki_ablate.harnesses.niki import providers, results, traits, translate
from niki_ablate.harnesses.niki.project import Project, find_project
from niki_ablate.harnesses.niki.release import Release, find_release
from niki_ablate.harnesses.protocol import Check, Harness, Profile
from niki_ablate.spec.ablation import Ablation
from niki_ablate.system import files, format1_secrets, process, schemas
from niki_ablate.system.secrets import identity_of, without_credentials

SETTINGS = schemas.load("harness-niki")

_TOOLS = ("git", "node", "npm", "python3")
_SIDES = 2


def create(ablation: Ablation) -> Harness:
    return NikiHarness(ablation)


class NikiHarness(Harness):
    def __init__(self, ablation: Ablation) -> None:
        translate.check_cases(ablation.dataset)
        self._ablation = ablation
        self._setups = {arm.name: translate.set_up(arm) for arm in ablation.arms}
        # niki would apply these to some roles only. Base URLs reach it through the config instead.
        self._variables = sorted(
            {name for name in ablation.settings.get("env", []) if not name.endswith(("_MODEL", "_BASE_URL"))}
        )

    @cached_property
    def _release(self) -> Release:
        return find_release(self._ablation)

    @cached_property
    def _project(self) -> Project:
        return find_project(self._ablation.project or Path())

    def check(self) -> list[Check]:
        missing = [tool for tool in _TOOLS if not shutil.which(tool)]
        lacking = f"niki needs {', '.join(missing)} on PATH, even for other languages. Install that."
        return [
            _check("niki binary", lambda: f"niki {self._release.version or '(no version)'} with eval"),
            _check("git project", lambda: f"commit {self._project.commit[:12]}"),
            Check("tools", not missing, lacking if missing else ", ".join(_TOOLS)),
            *self._key_checks(),
        ]

    def _key_checks(self) -> Iterator[Check]:
        keys = [item for setup in self._setups.values() for item in setup.keys.items()]
        for name in sorted(dict(keys)):
            found = all(key for provider, key in keys if provider == name)
            remedy = f"Set {providers.key_variables(name)[0]}; a local server takes any value."
            yield Check(f"{name} key", found, "set" if found else remedy, needs_key=True)

    def profile(self, arm: Arm) -> Profile:
        setup, release, project = self._setups[arm.name], self._release, self._project
        translate.check_pair(self._setups[self._ablation.arms[0].name], setup, release)
        given = translate.niki_toml(setup, release)
        return Profile(
            config=setup.config,
            identity={
                "binary": release.sha256,
                "project": project.commit,
                "niki.toml": hashing.digest(identity_of(given)),
                "env": self._variables,
            },
            format_1_identity={"niki.toml": hashing.digest(format1_secrets.without_credentials(given))},
            traits=traits.describe(setup, release, project, self._ablation.dataset),
            models=setup.chain.models,
            versions={"niki": release.version or "unknown", "niki_sha256": release.sha256},
            niki_fields={
                "niki_version": release.version,
                "mode": "live",
                "fixture_warnings": [] if release.checks_dirty else None,  # a live run reads no fixture
                "harness_commit": project.commit,
                "harness_dirty": project.dirty,
            },
        )

    def warnings(self, cases: Sequence[Case]) -> list[Notice]:
        return niki_config.default_model_warnings(setup.chain for setup in self._setups.values())

    def case_key(self, case: Case) -> object:
        """niki scores inside the paid run, so the defect's category and keyword are no mere labels."""
        defect = case.fields["seeded_defect"]
        return [case.fields["description"], defect["category"], defect.get("keyword")]

    async def run(self, trial: Trial) -> Outcome:
        return await asyncio.to_thread(self._run, trial)

    def _run(self, trial: Trial) -> Outcome:
        setup, release = self._setups[trial.arm.name], self._release
        config = translate.niki_toml(setup, release)
        with process.scratch() as folder:
            clone, home, tmp, out = (folder / name for name in ("project", "home", "tmp", "out"))
            for empty in (clone, home, tmp):
                empty.mkdir()
            self._project.clone(clone)
            dataset = folder / "dataset.toml"  # outside the clone, and with no grades beside it
            files.write_atomic(dataset, tomlkit.dumps(translate.dataset_toml(trial.case)), durable=False)
            files.write_atomic(clone / "niki.toml", tomlkit.dumps(config), durable=False)
            keys = {providers.key_variables(name)[0]: key for name, key in setup.keys.items() if key}
            env = process.minimal_env(self._variables) | keys | {"HOME": str(home), "TMPDIR": str(tmp)}
            argv: process.Argv = [
                *(release.path, "eval", "--live", "--dataset", dataset, "--project", clone, "--out", out),
                *(["--allow-dirty"] if release.checks_dirty else []),  # the project may track a niki.toml
            ]
            started = time.time()
            try:
                done = process.run(argv, cwd=clone, env=env, timeout=_SIDES * trial.timeout_seconds)
            except OSError as error:
                raise TrialError(f"niki cannot be started: {error}", spend_usd=0.0, fatal=True) from error
            output = results.NikiOutput(done, started, out, clone / translate.OUTPUT_DIR / "tasks")
            given = {"niki.toml": tomlkit.dumps(without_credentials(config))}
            return results.read_outcome(output, trial, setup.chain, release, given)


def _check(name: str, look: Callable[[], str]) -> Check:
    try:
        return Check(name, True, look())
    except AblateError as error:
        return Check(name, False, str(error))
