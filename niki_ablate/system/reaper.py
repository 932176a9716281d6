"""Finds and kills process trees. Run as a script, it cleans up after a runner that was itself killed.

Every child carries a mark in its environment, which finds it even after it has left its process
group and lost its parent. The script starts when the runner's end of a pipe closes.
It is started by path and imports nothing from the package.
"""

import contextlib
import shutil
import sys
from collections.abc import Collection

MARK = "NIKI_ABLATE_TREE"
_ROUNDS = 10


def kill_marked(prefix: str, older: Collection[int] = ()) -> None:
    """Kill the processes whose mark starts with `prefix`, and their descendants. `older` ids are skipped."""
    import psutil

    for _ in range(_ROUNDS):  # a process may fork between being listed and being killed
        doomed = []
        for pid in psutil.pids():
            if pid not in older:
                with contextlib.suppress(psutil.Error, OSError):
                    process = psutil.Process(pid)
                    if process.environ().get(MARK, "").startswith(prefix):
                        doomed += [process, *process.children(recursive=True)]
        if not doomed:
            return
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()


if __name__ == "__main__":
    kill_marked(sys.argv[1])
    shutil.rmtree(sys.argv[2], ignore_errors=True)
