"""Chooses the client's files that go to the workers.

Whether they are sent:

- The ablation's folder: yes, without hidden files, `node_modules`, virtual environments and other TOML files
  that hold credentials. A warning lists what stays.
- Arms, dataset, `watch`, and files or folders that arms and cases name: yes, hidden files too.
- niki's project and the git repositories of `agent` cases: as fresh clones: all committed history, but no
  config, hooks or stash.
- Anything else that trials read: no. List it under `watch`, or install it on the workers.

An absolute path inside an arm or a case is not rewritten: the same file must be at that path on every worker.
An `agent` case's repository must be a clone, not a linked git worktree.
"""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from niki_ablate.core import limits
from niki_ablate.core.errors import AblateError, some
from niki_ablate.core.hashing import walk
from niki_ablate.runner.dask_cluster import keys
from niki_ablate.runner.dask_cluster.shipment import Shipment, order_for
from niki_ablate.runner.plan import Plan
from niki_ablate.system import files, git, process
from niki_ablate.system.redact import Redactor

_BUILT_HERE = ("__pycache__", "node_modules")
_UNREMARKABLE = (".git", ".gitignore", ".niki-ablate", ".DS_Store", "__pycache__")


def pack(plans: Sequence[Plan], warn: Callable[[str], None]) -> Shipment:
    """Warns of every way in which the workers' copy is not the client's."""
    packer = _Packer(Shipment(Path.cwd(), Path.home(), [order_for(plan) for plan in plans]))
    for plan in plans:
        packer.add_named(plan)
    for plan in plans:
        packer.add_folder(plan.ablation.folder, plan.ablation.folder)
    if packer.emptied:
        warn(
            f"Workers get these as empty strings and must use their own keys: {some(packer.emptied)}. "
            "If one is no credential, rename it and run again with --fresh."
        )
    if packer.left:
        warn(
            f"Not sent to the workers, being hidden, installed or holders of keys: {some(packer.left)}. "
            "If trials read one that holds no key, list it under `watch` in ablation.toml."
        )
    return packer.shipment


class _Packer:
    def __init__(self, shipment: Shipment) -> None:
        self.shipment = shipment
        self.emptied: set[str] = set()
        self.left: set[str] = set()
        self._environment = Redactor()
        self._real: dict[Path, Path] = {}
        self._entered: set[Path] = set()
        self._rewritten: set[Path] = set()
        self._arm_files: set[Path] = set()
        self._bytes = 0

    def add_named(self, plan: Plan) -> None:
        """What the trial ids depend on. It goes whole, or the run is refused."""
        ablation = plan.ablation
        listed = files.read_toml(ablation.path).get("arms", {}).values()
        self._arm_files |= {(ablation.folder / name).resolve() for name in listed}
        for path in dict.fromkeys((ablation.path, *(arm.path for arm in ablation.arms))):
            data, emptied = keys.clean_config(path, plan.redactor, self._environment)
            self.emptied |= {f"{key} in {path.name}" for key in emptied}
            self.shipment.files[self._reach(path)] = data or path.read_bytes()
            if data:
                self._rewritten.add(self._reach(path))
        for named in dict.fromkeys(
            (ablation.dataset.path, *ablation.watched, *plan.harness.files(plan.cases))
        ):
            if (named / "HEAD").is_file() and (named / "objects").is_dir():
                self._add_repository(self._reach(named), self._reach(named))
                continue
            for file in walk(named) if named.is_dir() else [named]:
                if self._reach(file) in self._rewritten or self._holds_keys(file, ablation.folder):
                    raise AblateError(
                        f"{file}: the trials of {ablation.path} depend on this file, but it may hold keys, and "
                        "those are never sent to a cluster. Take the keys out, or stop naming or watching it."
                    )
                self._add(file)
            if named.is_dir():
                self.add_folder(named, ablation.folder)
        if any(arm.profile.niki_fields.get("harness_commit") for arm in plan.arms.values()):
            project = self._reach(ablation.project or Path())
            self._add_repository(project, project / ".git")

    def add_folder(self, folder: Path, home: Path) -> None:
        """All else in a folder, which trials may read unannounced. `home` is the ablation's folder."""
        if (real := self._reach(folder)) in self._entered:
            return
        self._entered.add(real)
        self.shipment.folders.add(real)
        for entry in sorted(folder.iterdir()):
            if self._reach(entry) in self.shipment.files:
                continue
            if self._stays(entry, home):
                if entry.name not in _UNREMARKABLE and self._reach(entry) not in self._entered:
                    self.left.add(os.path.relpath(entry, home))
            elif entry.is_dir():
                self.add_folder(entry, home)
            elif entry.is_file():
                self._add(entry)

    def _stays(self, entry: Path, home: Path) -> bool:
        if entry.name.startswith(".") or entry.name in _BUILT_HERE or (entry / "pyvenv.cfg").exists():
            return True
        may_be_arm = entry.suffix == ".toml" or self._reach(entry) in self._arm_files
        return self._holds_keys(entry, home) or (may_be_arm and self._has_credentials(entry))

    def _has_credentials(self, path: Path) -> bool:
        """As an arm that this run does not use may have."""
        try:
            return keys.clean_config(path, self._environment, self._environment)[0] is not None
        except AblateError:
            return True

    def _holds_keys(self, path: Path, home: Path) -> bool:
        """By its name or its link's target, or, if it is hidden, by its text."""
        parts = [path.name, *Path(os.path.relpath(self._reach(path), self._reach(home))).parts]
        hidden = any(part.startswith(".") and part != ".." for part in parts)
        return keys.is_key_file(parts) or (
            hidden
            and path.is_file()
            and keys.shows_key(self._read(path).decode(errors="replace"), self._environment)
        )

    def _add_repository(self, source: Path, git_dir: Path) -> None:
        """As a fresh clone, which has the history but not the config, hooks or stash."""
        if git_dir in self._entered:
            return
        self._entered.add(git_dir)
        with process.scratch() as clone:
            server = "--upload-pack=git -c uploadpack.hideRefs=refs/stash upload-pack"
            options = ("--quiet", "--mirror", "--no-local", "--template=", server)
            cloned = process.run(["git", "clone", *options, "--", source, clone])
            if cloned.returncode:
                raise AblateError(f"{source}: cannot be cloned for the workers: {cloned.stderr.strip()}")
            if found := [name for name in git.tracked(clone, "HEAD") if keys.is_key_file(name.split("/"))]:
                raise AblateError(
                    f"{source}: its last commit holds {some(found)}, and files of keys are never sent to a "
                    "cluster. Remove them from the repository."
                )
            git.git("config", "core.bare", str(git_dir.name != ".git"), cwd=clone)
            for path in clone.rglob("*"):
                if path.is_dir():
                    self.shipment.folders.add(git_dir / path.relative_to(clone))
                else:
                    self._add(path, git_dir / path.relative_to(clone))

    def _add(self, file: Path, place: Path | None = None) -> None:
        if (place := place or self._reach(file)) not in self.shipment.files:
            self.shipment.files[place] = data = self._read(file, place)
            self._bytes += len(data)
            if file.stat().st_mode & 0o111:
                self.shipment.executables.add(place)

    def _read(self, file: Path, place: Path | None = None) -> bytes:
        try:
            if self._bytes + (size := file.stat().st_size) <= limits.SHIPMENT_BYTES:
                return file.read_bytes()
        except OSError as error:
            raise files.unreadable(file, error) from error
        size, largest = max([(size, place or file), *((len(d), p) for p, d in self.shipment.files.items())])
        raise AblateError(
            f"The files for the workers are over the limit of {limits.SHIPMENT_BYTES // limits.MIB} MiB; the largest "
            f"so far is {os.path.relpath(largest)} ({size / limits.MIB:,.0f} MiB). Move what trials do "
            "not read out of the ablation's folder, and install large data on the workers."
        )

    def _reach(self, path: Path) -> Path:
        """The real path. Notes each folder and link on the way, so that `..` leads to the same place there."""
        if path not in self._real:
            if path == path.parent:
                return path.resolve()
            step = self._reach(path.parent) / path.name
            self._real[path] = Path(os.path.realpath(step))
            self.shipment.folders.add(step.parent)
            if step.is_symlink():
                self.shipment.links[step] = step.readlink()
                self._reach(step.parent / step.readlink())
        return self._real[path]
