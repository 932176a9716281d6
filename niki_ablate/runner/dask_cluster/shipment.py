"""What a worker gets once per run: the client's files, and what it must find the harness to be."""

import io
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import niki_ablate
from niki_ablate.core.hashing import digest_path
from niki_ablate.core.records import Arm, Table
from niki_ablate.runner.plan import Plan, PlannedArm
from niki_ablate.spec.ablation import Ablation
from niki_ablate.system.secrets import blanked, without_credentials


@dataclass(frozen=True, slots=True)
class Order:
    """One ablation, without credentials, and the client's reading of it."""

    ablation: Ablation
    arms: Mapping[str, tuple[str, Table]]
    case_hashes: Mapping[str, str]


@dataclass(frozen=True, slots=True)
class Shipment:
    """Paths are the client's real ones. A worker repeats them under a root of its own."""

    cwd: Path
    home: Path
    orders: Sequence[Order]
    folders: set[Path] = field(default_factory=set)
    files: dict[Path, bytes] = field(default_factory=dict)
    executables: set[Path] = field(default_factory=set)
    links: dict[Path, Path] = field(default_factory=dict)


def mirrored(pickled: bytes, root: Path) -> Any:
    """Unpickles with every absolute `Path` moved under `root`.

    A relative one stays as it is, because the host works in the mirror of the client's directory.
    """

    def moved(*parts: str) -> Path:
        path = Path(*parts)
        return root.joinpath(*path.parts[1:]) if path.is_absolute() else path

    class Mirroring(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return moved if found is type(root) else found

    return Mirroring(io.BytesIO(pickled)).load()


def unpack(pickled: bytes, root: Path) -> Shipment:
    shipment: Shipment = mirrored(pickled, root)
    for folder in {shipment.cwd, *shipment.folders, *(path.parent for path in shipment.files)}:
        folder.mkdir(parents=True, exist_ok=True)
    for path, data in shipment.files.items():
        path.write_bytes(data)
        path.chmod(0o755 if path in shipment.executables else 0o644)
    for path, target in shipment.links.items():
        path.symlink_to(target)
    return shipment


def installation() -> tuple[str, dict[str, str]]:
    """Our version and file hashes, as built-in types so that any two versions can read each other's."""
    package = Path(niki_ablate.__file__).parent
    code = {file.relative_to(package).as_posix(): digest_path(file) for file in package.rglob("*.py")}
    return niki_ablate.__version__, code


def identities(ablation: Ablation, arms: Mapping[str, PlannedArm]) -> dict[str, tuple[str, Table]]:
    """Each arm's hash and what went into it, so that a refusal can say what differs."""
    watched = {os.path.relpath(path, ablation.folder): digest_path(path) for path in ablation.watched}
    return {
        name: (
            arm.identity_hash,
            without_credentials({**arm.profile.identity, "config": arm.profile.config, "watch": watched}),
        )
        for name, arm in arms.items()
    }


def without_keys(arm: Arm) -> Arm:
    choice = arm.choice and replace(arm.choice, values=blanked(arm.choice.values))
    return replace(arm, config=blanked(arm.config), choice=choice)


def order_for(plan: Plan) -> Order:
    own = plan.ablation
    arms, settings, agents = tuple(map(without_keys, own.arms)), blanked(own.settings), blanked(own.agents)
    clean = replace(own, arms=arms, settings=settings, agents=agents, family=None)
    return Order(clean, identities(own, plan.arms), plan.case_hashes)
