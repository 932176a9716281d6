"""The SQLite state of the runs in the working directory, fed from their event logs.

Only `sync` writes, and reading an event twice changes nothing. So one path serves a normal run,
a crash between log and store, and a store that was deleted or damaged.
"""

import contextlib
import fcntl
import functools
import json
import os
import sqlite3
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from niki_ablate.core import inputs
from niki_ablate.core.errors import StorageError
from niki_ablate.core.inputs import InputSet
from niki_ablate.core.records import Outcome, Status, Table
from niki_ablate.evidence import format1
from niki_ablate.evidence.outcomes import outcome_from_json
from niki_ablate.runner.journal import VERSION
from niki_ablate.runner.workdir import Workdir
from niki_ablate.system import files

_TABLES = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS journals (journal TEXT PRIMARY KEY, bytes_read INTEGER NOT NULL);
    CREATE TABLE IF NOT EXISTS runs (
        journal TEXT, run TEXT, at TEXT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (journal, run));
    CREATE TABLE IF NOT EXISTS attempts (
        journal TEXT, trial TEXT, number INTEGER, run TEXT NOT NULL, started_at TEXT NOT NULL,
        finished_at TEXT, valid INTEGER, paid_usd REAL, outcome TEXT, about TEXT,
        PRIMARY KEY (journal, trial, number));
    CREATE TABLE IF NOT EXISTS input_sets (name TEXT PRIMARY KEY, entries TEXT NOT NULL);
    PRAGMA user_version = {VERSION};
"""
# The logs are read again, but one may be gone, so the rows are converted too.
_FROM_FORMAT_1 = """
    BEGIN;
    ALTER TABLE attempts ADD about TEXT;
    UPDATE attempts SET outcome = in_format_2(outcome) WHERE outcome IS NOT NULL;
    DELETE FROM journals;
    COMMIT;
"""
_ABOUT = ("key", "arm", "case_id", "repetition", "scores", "inputs", "output", "scored_by")


@dataclass(slots=True, kw_only=True)  # as with `Outcome`, there are too many to freeze
class Attempt:
    """At a trial, or at scoring its output. If it has no end, it was cut off and nobody knows what it cost."""

    trial: str
    number: int
    run: str
    started_at: str
    place: tuple[str, str, int]
    """The arm's name, the case's id and the repetition."""
    key: str | None
    """Under which it can be reused, if its `inputs` match. Format 1 has none."""
    scores: str | None = None
    """The start of the attempt whose output this one scores."""
    finished_at: str | None = None
    status: str | None = None
    paid_usd: float | None = None
    spend_is_partial: bool = False
    outcome: Outcome | None = None
    inputs: tuple[InputSet, ...] = ()
    output: str | None = None
    """Its name in `Outputs`."""
    scored_by: str | None = None
    unscored: bool = False
    """Its output has yet to be scored by this run's scorer."""
    stale: bool = False
    """An input changed under it, or after it."""

    @property
    def valid(self) -> bool:
        return self.status not in (None, Status.ERRORED) and not self.stale

    @property
    def ended_in_time(self) -> bool:
        return self.status == Status.DONE

    @property
    def may_have_paid_more(self) -> bool:
        """An attempt that only scores repeats what the scored one said of its own spend."""
        return self.paid_usd is None or (self.spend_is_partial and not self.scores)


@dataclass(frozen=True, slots=True, kw_only=True)
class RunRecord:
    """A run as it stood `at` a moment: its start, a resume or its end."""

    run: str
    at: str
    ablation: str
    agent: str | None
    seed: int
    fresh: bool
    arms_hash: str
    claim: Table
    started_at: str
    commit: str | None
    dirty: bool | None
    default_folder: str
    folder: str
    notices: Sequence[Table]
    planned: int
    done: int
    spend_usd: float | None
    status: str
    """One of "started", "incomplete" and "complete"."""
    spend_is_partial: bool = False
    verdict: str | None = None
    plan_key: str | None = None
    """Equal for plans that differ in nothing that a trial depends on. Format 1 lacks it, and the next four."""
    results: str | None = None
    location: str | None = None
    configs: Sequence[str] = ()
    arm_parts: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    method: int = 1
    """The statistical method. Records of format 1 name none."""
    was_complete: bool = False
    measures: Table | None = None
    """How its trials are judged."""
    outline: Table | None = None
    """A `looks.Outline`. Records of format 1 lack it, and the next two."""
    slice: Table | None = None
    earlier_looks: Sequence[Table] = ()
    search: Table | None = None
    """How far it got, if it is a search. The confirmation has a record of its own."""
    metric: str | None = None
    means: Mapping[str, float | None] = field(default_factory=dict)
    """Arm → its mean of the primary `metric`, once the run has evidence."""


class Store:
    def __init__(self, workdir: Workdir, warn: Callable[[str], None]) -> None:
        self._events, self._path, self._warn = workdir.events, workdir.state / "state.sqlite3", warn
        with _translated(self._path), _one_at_a_time(workdir.state):
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                    raise
                self.close()
                aside = self._path.replace(self._path.with_name(f"{self._path.name}.damaged"))
                for suffix in ("-wal", "-shm"):
                    self._path.with_name(self._path.name + suffix).unlink(missing_ok=True)
                warn(
                    f"{self._path} was damaged ({error}). It is now {aside} and was rebuilt from the event logs."
                )
                self._open()
        self.sync(*sorted(self._events.glob("*.jsonl")))

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=60, isolation_level=None)
        if (version := self._db.execute("PRAGMA user_version").fetchone()[0]) > VERSION:
            raise StorageError(
                f"{self._path}: format {version} is from a later release. Upgrade niki-ablate."
            )
        if (state := self._db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            damage = sqlite3.DatabaseError(state.splitlines()[-1])
            damage.sqlite_errorcode = sqlite3.SQLITE_CORRUPT
            raise damage
        self._db.executescript(_TABLES)
        if "about" not in [column[1] for column in self._db.execute("PRAGMA table_info(attempts)")]:
            self._db.create_function("in_format_2", 1, _in_format_2)
            self._db.executescript(_FROM_FORMAT_1)

    def close(self) -> None:
        self._db.close()

    def sync(self, *journals: Path) -> None:
        """Take in the whole lines that were appended since the last time."""
        for path in journals:
            with _translated(self._path), self._db, path.open("rb") as stream:
                self._db.execute("BEGIN IMMEDIATE")
                query = "SELECT coalesce(max(bytes_read), 0) FROM journals WHERE journal = ?"
                position = self._db.execute(query, [path.name]).fetchone()[0]
                stream.seek(max(0, position - 1))
                if position and stream.read(1) != b"\n":  # the log was cut or replaced
                    position = stream.seek(0)
                for line in stream:
                    if not line.endswith(b"\n"):
                        break
                    try:
                        self._take(path.name, json.loads(line))
                    except (ValueError, KeyError, TypeError):
                        self._warn(
                            f"{path}: skipped a torn line at byte {position}; all other events are kept."
                        )
                    position += len(line)
                self._db.execute("REPLACE INTO journals VALUES (?, ?)", [path.name, position])

    def _take(self, journal: str, event: Table) -> None:
        if event["schema_version"] > VERSION:
            raise StorageError(f"{self._events / journal}: written by a later release. Upgrade niki-ablate.")
        if event["event"] == "run":
            record = RunRecord(**event["record"])
            row = [journal, record.run, record.at, json.dumps(event["record"])]
            self._db.execute("REPLACE INTO runs VALUES (?, ?, ?, ?)", row)
            return
        if event["event"] == "inputs":
            self._db.execute(
                "REPLACE INTO input_sets VALUES (?, ?)", [event["name"], json.dumps(event["entries"])]
            )
            return
        key = [journal, event["trial"], event["attempt"], event["run"], event["started_at"]]
        about = {name: event[name] for name in _ABOUT if name in event}
        if event["event"] == "trial_started":
            self._db.execute(
                "INSERT OR IGNORE INTO attempts VALUES (?, ?, ?, ?, ?, NULL, 0, NULL, NULL, ?)",
                [*key, json.dumps(about)],
            )
            return
        outcome = (
            event["outcome"] if event["schema_version"] > 1 else format1.outcome_fields(event["outcome"])
        )
        paid = outcome.get("spend_usd", outcome["cost_usd"])
        is_done = outcome["status"] != Status.ERRORED and not event.get("pending")
        ending = [event["finished_at"], is_done, paid, json.dumps(outcome), json.dumps(about)]
        self._db.execute("REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", key + ending)

    def runs(self, journal: Path | None = None) -> list[tuple[Path, RunRecord]]:
        """Oldest first, each with its event log."""
        query = "SELECT journal, record FROM runs WHERE ?1 IS NULL OR journal = ?1 ORDER BY at"
        rows = self._db.execute(query, [journal and journal.name])
        return [(self._events / name, RunRecord(**json.loads(record))) for name, record in rows]

    def attempts(self, journal: Path, keys: Container[str]) -> Iterator[Attempt]:
        """All of a log's, oldest first. Only those with one of the keys, or else ids, come with their outcome."""
        query = """SELECT trial, number, run, started_at, finished_at, paid_usd, outcome, about,
                          json_extract(outcome, '$.status'), json_extract(outcome, '$.spend_is_partial')
                   FROM attempts WHERE journal = ? ORDER BY started_at"""
        input_set = functools.cache(self._input_set)
        for trial, number, run, began, ended, paid, outcome, text, status, is_partial in self._db.execute(
            query, [journal.name]
        ):
            about = json.loads(text or "{}")
            is_wanted = outcome and (about.get("key") or trial) in keys
            yield Attempt(
                trial=trial,
                number=number,
                run=run,
                started_at=began,
                place=(about.get("arm"), about.get("case_id"), about.get("repetition")),
                key=about.get("key"),
                scores=about.get("scores"),
                finished_at=ended,
                status=status,
                paid_usd=paid,
                spend_is_partial=bool(is_partial),
                outcome=outcome_from_json(json.loads(outcome)) if is_wanted else None,
                inputs=tuple(map(input_set, about.get("inputs", ()))),
                output=about.get("output"),
                scored_by=about.get("scored_by"),
            )

    def _input_set(self, name: str) -> InputSet:
        row = self._db.execute("SELECT entries FROM input_sets WHERE name = ?", [name]).fetchone()
        if row is None:  # its line in the log was torn
            return ((f"{inputs.WATCHED}:the record of the trial's inputs", inputs.CHANGED),)
        return tuple(map(tuple, json.loads(row[0])))

    def progress(self, journal: Path, record: RunRecord) -> tuple[int, float | None, bool]:
        """The run's finished trials, its spend, and whether that may be short: in its record, and since."""
        query = """SELECT total(valid), sum(paid_usd),
                          max(paid_usd IS NULL OR json_extract(outcome, '$.spend_is_partial'))
                   FROM attempts WHERE journal = ? AND run = ? AND started_at > ?"""
        done, paid, is_partial = self._db.execute(query, [journal.name, record.run, record.at]).fetchone()
        spend = record.spend_usd if paid is None else paid + (record.spend_usd or 0)
        return record.done + int(done), spend, record.spend_is_partial or bool(is_partial)


def _in_format_2(outcome: str) -> str:
    return json.dumps(format1.outcome_fields(json.loads(outcome)))


@contextlib.contextmanager
def _one_at_a_time(state: Path) -> Iterator[None]:
    """SQLite does not wait for a rival that is creating the same database."""
    folder = os.open(state, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    finally:
        os.close(folder)


@contextlib.contextmanager
def _translated(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise files.unwritable(path, error) from error
