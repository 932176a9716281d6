"""An ablation for configs that have none."""

import os
from collections.abc import Sequence
from pathlib import Path

from niki_ablate.core import plugins
from niki_ablate.core.errors import AblateError
from niki_ablate.spec.ablation import FILE_NAME
from niki_ablate.spec.parts.finding import slug
from niki_ablate.system import files
from niki_ablate.system.schemas import suggestion


def are_configs(paths: Sequence[Path]) -> bool:
    return len(paths) > 1 and all(path.is_file() and path.name != FILE_NAME for path in paths)


def ablation_for(configs: Sequence[Path], harness: str | None, dataset: Path | None) -> tuple[Path, bool]:
    """The folder of an ablation with these arms, and whether it is new. One that exists is kept as it is."""
    if _lists(configs[0].parent, configs):
        return configs[0].parent, False
    names = [slug(path.stem) for path in configs]
    if len({name.lower() for name in names}) < len(names):
        names = [slug(f"{path.resolve().parent.name}-{path.stem}") for path in configs]
    if len({name.lower() for name in names}) < len(names):
        raise AblateError(f"{configs[0]}: two of these configs would give their arms one name. Rename one.")
    folder = Path("ablations", "-vs-".join(names)[:100])

    def from_there(path: Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    path, harnesses = folder / FILE_NAME, plugins.names(plugins.HARNESSES)
    if _lists(folder, configs):
        return folder, False
    if path.exists():
        raise AblateError(f"{path}: has other arms than these configs. Rename that folder, or a config.")
    if not (harness and dataset):
        raise AblateError("Configs without an ablation.toml need --harness NAME and --dataset FILE.")
    if harness not in harnesses:
        raise AblateError(f"--harness: {harness!r} is not installed. {suggestion(harness, harnesses)}")
    if not dataset.is_file():
        raise AblateError(f"--dataset: there is no file {dataset}.")
    import tomlkit

    arms = dict(zip(names, map(from_there, configs), strict=True))
    files.write_atomic(
        path, tomlkit.dumps({"harness": harness, "dataset": from_there(dataset), "arms": arms})
    )
    return folder, True


def _lists(folder: Path, configs: Sequence[Path]) -> bool:
    """Whether the folder has an ablation whose arms are these, in this order."""
    arms = files.read_toml(folder / FILE_NAME).get("arms") if (folder / FILE_NAME).is_file() else None
    listed = [(folder / str(file)).resolve() for file in arms.values()] if isinstance(arms, dict) else []
    return listed == [config.resolve() for config in configs]
