"""An ablation's append-only event log. It is the record of truth; the store is an index of it."""

import fcntl
import json
import os
from datetime import UTC, datetime
from pathlib import Path

from niki_ablate import files
from niki_ablate.errors import AblateError
from niki_ablate.hashing import digest
from niki_ablate.records import Table

STATE = Path(".niki-ablate")
EVENTS = STATE / "events"
VERSION = 1

_encode = json.JSONEncoder(separators=(",", ":")).encode


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")


def journal_path(folder: Path) -> Path:
    """Named by where the ablation lies relative to the working directory, so that a project can move."""
    folder = folder.resolve()
    return EVENTS / f"{folder.name[:50]}-{digest(os.path.relpath(folder))[:8]}.jsonl"


def raw_folder(trial_id: str) -> Path:
    return STATE / "raw" / trial_id


def is_in_use(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


class Journal:
    """Open for appending, and locked against a second run of the same ablation."""

    def __init__(self, folder: Path) -> None:
        self.path = journal_path(folder)
        try:
            EVENTS.mkdir(parents=True, exist_ok=True)
            if not (STATE / ".gitignore").exists():
                (STATE / ".gitignore").write_text("*\n")
            self._descriptor = os.open(self.path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        except OSError as error:
            raise files.unwritable(self.path, error.strerror) from error
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            self.close()
            raise AblateError(
                f"{folder}: another run of this ablation is already going on here. Wait for it or stop it; "
                "`niki-ablate status` shows its progress."
            ) from error

    def end_torn_line(self) -> None:
        """Close a line that a crash or a full disk cut short, so that it cannot swallow the next one."""
        size = os.fstat(self._descriptor).st_size
        if size and os.pread(self._descriptor, 1, size - 1) != b"\n":
            self._write(b"\n")

    def append(self, event: str, fields: Table) -> None:
        """Once this returns, the event survives `kill -9`; after `flush`, a power cut too."""
        self._write(_encode({"schema_version": VERSION, "event": event, **fields}).encode() + b"\n")

    def _write(self, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError as error:
            raise files.unwritable(self.path, error.strerror) from error

    def flush(self) -> None:
        try:
            os.fsync(self._descriptor)
        except OSError as error:
            raise files.unwritable(self.path, error.strerror) from error

    def close(self) -> None:
        os.close(self._descriptor)
