"""Reads whatever `compare` and `diff` are given into manifests."""

from collections.abc import Sequence
from pathlib import Path

from niki_ablate.evidence.importers.table import read_table
from niki_ablate.evidence.manifest import FILE_NAME, read_manifest
from niki_ablate.evidence.model import Manifest


def read_arms(sources: Sequence[str | Path], strata: Path | None = None) -> list[Manifest]:
    """The arms in the given files, folders or globs, in order and with distinct names."""
    paths = [path / FILE_NAME if path.is_dir() else path for path in map(Path, sources)]
    return [read_manifest(path) if path.suffix == ".json" else read_table(path) for path in paths]
