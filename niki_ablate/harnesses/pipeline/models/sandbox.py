"""Confines code that a model wrote: bubblewrap, with no network, home, keys or dataset."""

import shutil
import sys
from pathlib import Path

from niki_ablate import process
from niki_ablate.harnesses.pipeline.bench import PROBE, PYTHON, libraries

_SYSTEM = (
    *("/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local/lib"),
    *("/usr/share/zoneinfo", "/etc/ld.so.cache"),
)
_PACKAGE = PROBE.parents[2]


def confine(folder: Path) -> list[str]:
    """The command that runs Python with its libraries to read and `folder` to write."""
    argv = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent", "--new-session"]
    argv += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
    python = (f"{sys.base_prefix}/lib", f"{sys.base_prefix}/{sys.platlibdir}", PYTHON)
    for path in dict.fromkeys((*_SYSTEM, *(str(Path(place).resolve()) for place in python), *libraries())):
        argv += ["--ro-bind-try", path, path]
    # An installed package holds the shipped dataset, and so its answer keys.
    argv += ["--tmpfs", str(_PACKAGE), "--ro-bind", str(PROBE), str(PROBE)]
    return [*argv, "--bind", str(folder), str(folder), "--chdir", str(folder), "--remount-ro", "/"]


def problem() -> str | None:
    """Why there can be no sandbox here, if so."""
    if not shutil.which("bwrap"):
        return "bubblewrap (bwrap) is not on PATH"
    with process.scratch() as folder:
        done = process.run([*confine(folder), PYTHON, "-S", "-c", "import json"], timeout=60)
    return f"bubblewrap cannot run here: {done.stderr.strip()[-300:]}" if done.returncode else None
