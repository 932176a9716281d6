"""Appending to the log. Every line stands alone, so logs can be split, joined and repeated freely."""

import contextlib
import errno
import fcntl
import json
import os
import time
from collections.abc import Iterable

from niki_ablate.fragments.coin import Flip
from niki_ablate.fragments.config import DEFAULT_PREDICTION, Config

SCHEMA_VERSION = 1
HOST = "{host}"
OUTCOMES = ("clean", "abandoned", "crashed")
JUDGES = ("check", "exit_status", "caller")

_LOCK_TRIES, _LOCK_PAUSE_SECONDS = 10, 0.005
_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK
_encode = json.JSONEncoder(separators=(",", ":")).encode


def assignment(spawn_id: str, now: float, config: Config, flips: Iterable[Flip]) -> str:
    return _line(
        spawn_id,
        now,
        record="assignment",
        abandoned_after_seconds=config.abandoned_after_seconds,
        **({"simulated": True} if config.simulated else {}),
        fragments=[_entry(flip) for flip in flips],
    )


def outcome(spawn_id: str, now: float, ending: str, judged_by: str) -> str:
    return _line(spawn_id, now, record="outcome", outcome=ending, judged_by=judged_by)


def append(path: str, line: str) -> None:
    """Add the line in one write, which the kernel keeps whole among other writers. Raises OSError.

    The newline before it ends whatever a killed writer left half written.
    """
    data = f"\n{line}\n".encode()
    try:
        descriptor = os.open(path, _APPEND, 0o666)
    except FileNotFoundError:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        descriptor = os.open(path, _APPEND, 0o666)
    try:
        _share_lock(descriptor)
        if os.write(descriptor, data) < len(data) - 1:  # a record that lacks only its newline is read
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
    finally:
        os.close(descriptor)


def _share_lock(descriptor: int) -> None:
    """Writers never wait for each other, and only briefly for a program that is moving the log."""
    for _ in range(_LOCK_TRIES):
        with contextlib.suppress(OSError):  # a file system without locks has no holder to wait for
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(_LOCK_PAUSE_SECONDS)
                continue
        return
    raise OSError(errno.EAGAIN, "Locked by another program")


def _line(spawn_id: str, now: float, **fields: object) -> str:
    # What differs between spawns comes first: a reader parses each distinct remainder only once.
    return _encode({"spawn_id": spawn_id, "time": round(now, 3), "schema_version": SCHEMA_VERSION, **fields})


def _entry(flip: Flip) -> dict[str, object]:
    fragment = flip.fragment
    entry = {
        "id": fragment.id,
        "version": fragment.version,
        "included": flip.included,
        "split": fragment.split,
        "estimated_tokens" if fragment.tokens_estimated else "tokens": fragment.tokens,
    }
    if fragment.prediction != DEFAULT_PREDICTION:
        entry["prediction"] = fragment.prediction
    if fragment.group:
        entry |= {"group": fragment.group, "enrolled": flip.enrolled}
    return entry
