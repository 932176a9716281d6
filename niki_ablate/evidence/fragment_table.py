"""Reading a user's own table, with one row per spawn and fragment."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from niki_ablate import schemas, tabular
from niki_ablate.evidence.fragment_tally import LATEST_TIME, Ending, Experiment, Spawns, Tally, arm_bit
from niki_ablate.fragments.config import DEFAULT_SPLIT, Config, Thresholds
from niki_ablate.fragments.log import OUTCOMES
from niki_ablate.records import Notice

_REQUIRED = ("spawn_id", "fragment", "included", "outcome")
_OPTIONAL = ("fragment_version", "planned_split", "fragment_tokens")
_MEANING = (*_REQUIRED[1:], *_OPTIONAL)
_ALIASES = {"spawn": "spawn_id", "spawnid": "spawn_id", "fragment_id": "fragment"} | dict.fromkeys(
    ("timestamp", "started_at", "date"), "time"
)
_ENDINGS: dict[str, Ending] = {outcome: (outcome, "caller") for outcome in OUTCOMES}
_UNIX_TIME = re.compile(r"\d{10,13}([.,]\d+)?")  # seconds or milliseconds; a shorter number is no date


def read_tables(paths: Sequence[Path], config: Config | None, split: float | None) -> Tally:
    """An experiment's plan is its `planned_split`, or else `split`, the config's, or a half."""
    reader = _Reader()
    for path in paths:
        reader.read(tabular.read_rows(path, _REQUIRED, ("time", *_OPTIONAL), aliases=_ALIASES))
    declared = {tabular.label(f.id): f for f in (config.fragments if config else ())}
    order, experiments = [], []
    for (name, version), number in sorted(reader.numbers.items()):
        experiment = Experiment(max(reader.spellings[number]), version or None)
        if fragment := declared.get(name):
            experiment = replace(
                experiment,
                id=fragment.id,
                prediction=fragment.prediction,
                tokens=fragment.tokens,
                tokens_estimated=fragment.tokens_estimated,
            )
        if number in reader.tokens:
            experiment = replace(experiment, tokens=reader.tokens[number], tokens_estimated=False)
        planned = reader.splits.get(number) or split or (fragment.split if fragment else DEFAULT_SPLIT)
        order.append(number)
        experiments.append(replace(experiment, split=planned))
    return Tally(
        config.thresholds if config else Thresholds(),
        bool(config and config.simulated),
        (reader.undated,) if reader.undated else (),
        tuple(experiments),
        reader.spawns.cells(order),
    )


class _Reader:
    def __init__(self) -> None:
        self.spawns = Spawns()
        self.numbers: dict[tuple[str, str], int] = {}
        self.spellings: dict[int, set[str]] = {}
        self.splits: dict[int, float] = {}
        self.tokens: dict[int, int] = {}
        self.undated: Notice | None = None

    def read(self, rows: Iterable[tabular.Row]) -> None:
        spawns = self.spawns
        understood: dict[tuple[Any, ...], tuple[int, int, Ending | None]] = {}
        for row in rows:
            key = tuple(map(row.cells.get, _MEANING))
            try:
                arm, other_arm, ending = understood[key]
            except KeyError:
                arm, other_arm, ending = understood[key] = self._meaning(row)
            except TypeError as error:
                raise row.error(
                    "a value is a list or an object. Write one line per spawn and fragment."
                ) from error
            spawn_id = row.required("spawn_id")
            if (at := spawns.rows.get(spawn_id)) is None:
                at = spawns.add(spawn_id)
            if spawns.arms[at] & other_arm:
                raise row.error(
                    f"spawn {spawn_id!r} is both with and without {row.text('fragment')!r}. "
                    "Give every spawn its own id, or delete the wrong row."
                )
            spawns.arms[at] |= arm
            if ending and (earlier := spawns.endings[at]) is not ending:
                if earlier:
                    raise row.error(
                        f"spawn {spawn_id!r} is {ending[0]} here and {earlier[0]} in another row. A spawn "
                        "has one outcome: give every spawn its own id, or correct the wrong row."
                    )
                spawns.endings[at] = ending
            if "time" in row.cells:
                self._date(at, row)

    def _date(self, at: int, row: tabular.Row) -> None:
        when = _seconds(text := row.text("time") or "")
        if when < self.spawns.times[at]:
            self.spawns.times[at] = when
        elif when == math.inf and text and not self.undated:
            self.undated = Notice(
                "unreadable-time",
                f"{row.path.name}, line {row.line}: the time {text[:40]!r} is not understood. Such spawns count, "
                "but the plot cannot place them. Write 2025-01-31T14:00:00Z, or seconds since 1970.",
            )

    def _meaning(self, row: tabular.Row) -> tuple[int, int, Ending | None]:
        """The row's arm, the opposite arm and its ending. Notes what it says of its experiment."""
        name = row.required("fragment")
        key = (tabular.label(name), row.text("fragment_version") or "")
        number = self.numbers.setdefault(key, len(self.numbers))
        self.spellings.setdefault(number, set()).add(name)
        if (included := row.flag("included")) is None:
            raise row.error("included is empty. Write true or false, or delete the row.")
        outcome = tabular.label(row.text("outcome") or "")
        if outcome and outcome not in _ENDINGS:
            raise row.error(
                f"outcome is {row.text('outcome')!r:.80}. {schemas.suggestion(outcome, OUTCOMES)} "
                "An empty outcome counts as abandoned."
            )
        if (split := row.amount("planned_split")) is not None:
            if not 0 < split < 1:
                raise row.error(f"planned_split is {split:g}. Write a share between 0 and 1, as 0.5.")
            if self.splits.setdefault(number, split) != split:
                raise row.error(
                    f"planned_split of {name!r} is {split:g} here and {self.splits[number]:g} in another row. "
                    "Those are two experiments: give each its own fragment_version."
                )
        if (tokens := row.count("fragment_tokens")) is not None:
            self.tokens[number] = max(tokens, self.tokens.get(number, 0))
        return arm_bit(number, included), arm_bit(number, not included), _ENDINGS.get(outcome)


@lru_cache(maxsize=1024)
def _seconds(text: str) -> float:
    """Seconds since 1970 of an ISO 8601 time (UTC unless it says otherwise) or of a Unix time."""
    try:
        if _UNIX_TIME.fullmatch(text):
            seconds = float(text.replace(",", "."))
            seconds /= 1000 if seconds >= LATEST_TIME else 1
        else:
            moment = datetime.fromisoformat(text)
            seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except ValueError:
        return math.inf
    return seconds if 0 <= seconds < LATEST_TIME else math.inf
