"""JSON has one kind of number, and most tools that rewrite a file turn 1.0 into 1. Hashes must survive that."""

import itertools
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

_MOST_TRIES = 20_000
_MOST_CHARACTERS = 10_000_000
_NO_NUMBERS = frozenset((str, bool, type(None)))

Place = tuple[str, int]
"""A whole number and the key that it stands under."""


def as_floats(data: Any) -> Any:
    """JSON data in which equal numbers are written alike."""
    if isinstance(data, float):
        return data + 0.0  # -0.0 becomes 0.0
    if type(data) is int:  # past the largest float it is infinite, as in any reader
        return float(data if abs(data) < 1e308 else str(data))
    if isinstance(data, dict):
        return {
            key if isinstance(key, str) else json.dumps(key): item
            if type(item) in _NO_NUMBERS or (type(item) is float and item)
            else as_floats(item)
            for key, item in data.items()
        }
    return list(map(as_floats, data)) if isinstance(data, list | tuple) else data


def as_written(
    data: Any, fits: Callable[[Any], bool], floats: Collection[str] = (), ints: Collection[str] = ()
) -> Any | None:
    """The data with those whole numbers as floats that make it `fit` a hash; None if no choice does.

    The numbers under the keys `floats` always were floats, and those under `ints` never. The search gives up
    after a few seconds.
    """
    if fits(data):
        return data
    places = [place for place in dict.fromkeys(_places(data, "")) if place[0] not in ints]
    certain = {place for place in places if place[0] in floats}
    tries = min(_MOST_TRIES, 2 + _MOST_CHARACTERS // len(json.dumps(data)))
    for chosen in itertools.islice(_choices([place for place in places if place not in certain]), tries):
        candidate = _with_floats(data, "", certain | chosen)
        if fits(candidate):
            return candidate
    return None


def _choices(places: Sequence[Place]) -> Iterator[set[Place]]:
    """The fewest floats first: all the numbers under some keys, or else some of those numbers."""
    keys = list(dict.fromkeys(key for key, _ in places))
    for size in range(len(places) + 1):
        for chosen in itertools.combinations(keys, size):
            yield {place for place in places if place[0] in chosen}
        if len(keys) < len(places):
            yield from map(set, itertools.combinations(places, size))


def _places(data: Any, key: str) -> Iterator[Place]:
    if isinstance(data, dict):
        for name, value in data.items():
            yield from _places(value, name)
    elif isinstance(data, list):
        for value in data:
            yield from _places(value, key)
    elif type(data) is int and abs(data) < 1e21:
        yield key, data


def _with_floats(data: Any, key: str, places: Collection[Place]) -> Any:
    if isinstance(data, dict):
        return {name: _with_floats(value, name, places) for name, value in data.items()}
    if isinstance(data, list):
        return [_with_floats(value, key, places) for value in data]
    return float(data) if type(data) is int and (key, data) in places else data
