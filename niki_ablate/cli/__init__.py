"""The command line: parse, call the API, print. Heavy libraries load inside the command that needs them."""

import atexit
import gc
import io
import os
import sys

from niki_ablate.core.errors import AblateError


def main() -> None:
    # BLAS threads that we never use would cost a fifth of a short run's CPU. Unlike a change to
    # os.environ, putenv does not reach the environments that we give to trials.
    os.putenv("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(5_000_000, 100)  # our many small records hold no cycles
    atexit.register(gc.freeze)  # nor need the libraries be searched for any on the way out

    from niki_ablate.cli.app import app
    from niki_ablate.report.text import printable

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(prog_name="niki-ablate")
    except AblateError as error:
        print(f"error: {printable(error)}", file=sys.stderr)
        sys.exit(error.exit_code)
    except OSError as error:
        where = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        print(
            printable(f"error: {where}{error.strerror or error}. Mend that and try again."), file=sys.stderr
        )
        sys.exit(AblateError.exit_code)
