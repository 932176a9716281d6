"""The command line: parse, call the API, print. Heavy libraries load inside the command that needs them."""

import io
import os
import sys

from niki_ablate.errors import AblateError


def main() -> None:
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
