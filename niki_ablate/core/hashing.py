"""Content hashes, and the seeds and orders that are derived from them."""

import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

GENERATED = {".git", ".niki-ablate", "__pycache__", "node_modules"}
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(value: object) -> str:
    """SHA-256 of JSON data, whatever the order of its keys."""
    return hashlib.sha256(_encode(value).encode()).hexdigest()


def trial_digest(arm: str, case: str | None, repetition: int, seed: int) -> str:
    """`digest` of the four as a list, without the encoder that would take most of the time."""
    return hashlib.sha256(f"[{_encode(arm)},{_encode(case)},{repetition},{seed}]".encode()).hexdigest()


def fields(record: object, *names: str) -> dict[str, object]:
    """What an id takes of a record. The fields are named one by one, so that a new one changes no id."""
    return {name: getattr(record, name) for name in names}


def digest_path(path: Path) -> str:
    """SHA-256 of a file's bytes, or of a folder's names and contents; never of where it lies."""
    if path.is_dir():
        return digest({file.relative_to(path).as_posix(): digest_path(file) for file in walk(path)})
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def walk(folder: Path) -> Iterator[Path]:
    """The files under a folder in a stable order, without caches, git data and virtual environments."""
    for parent, folders, names in os.walk(folder):
        here = Path(parent)
        folders[:] = sorted(
            name for name in folders if name not in GENERATED and not (here / name / "pyvenv.cfg").exists()
        )
        yield from (here / name for name in sorted(names) if (here / name).is_file())


def trial_seed(run_seed: int, case_id: str, repetition: int) -> int:
    """The same for every arm, and small enough for any API that takes a seed."""
    return int(digest([run_seed, case_id, repetition])[:8], 16) >> 1


def case_rank(run_seed: int, case_id: str) -> str:
    """Sorts cases into the run's random order. Adding or removing a case moves no other."""
    return digest(["order", run_seed, case_id])
