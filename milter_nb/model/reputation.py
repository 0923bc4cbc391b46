"""How many ham and spam lessons have each feature of origin. The features are kept only as 64-bit hashes."""

from bisect import bisect_left
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

_SPAM = 1 << 32  # one number holds both counts


class Seen(NamedTuple):
    ham: int = 0
    spam: int = 0


NEVER = Seen()


def key_of(family: str, value: str) -> int:
    return xxh3_64_intdigest(f"{family}\0{value}".encode("utf-8", "replace"))


class Reputation:
    """The counts while they are being learned."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._unsaved: set[int] = set()

    def of(self, key: int) -> Seen:
        return _seen(self._counts.get(key, 0))

    def add(self, keys: Iterable[int], spam: bool) -> None:
        for key in keys:
            self._counts[key] = self._counts.get(key, 0) + (_SPAM if spam else 1)
            self._unsaved.add(key)

    def take_back(self, keys: Iterable[int], spam: bool) -> None:
        for key in keys:
            if self.of(key)[spam]:
                self._counts[key] -= _SPAM if spam else 1
                self._unsaved.add(key)

    def arrays(self) -> list[NDArray[np.uint64]]:
        """The keys in ascending order, and their counts."""
        return _sorted_arrays(self._counts)

    def take_unsaved(self) -> list[NDArray[np.uint64]]:
        """`arrays` for the keys that have changed since the last call."""
        changed, self._unsaved = self._unsaved, set()
        return _sorted_arrays({key: self._counts[key] for key in changed})

    def put(self, keys: NDArray[Any], counts: NDArray[Any]) -> None:
        self._counts.update(zip(keys.tolist(), counts.tolist(), strict=True))


class CompiledReputation:
    """The same counts, read where they lie in a model file."""

    def __init__(self, keys: NDArray[Any], counts: NDArray[Any]) -> None:
        # For a few keys, bisecting a memoryview is several times quicker than a call to numpy.
        self._keys, self._counts = keys.data, counts.data

    def of(self, key: int) -> Seen:
        place = bisect_left(self._keys, key)
        return _seen(self._counts[place]) if place < len(self._keys) and self._keys[place] == key else NEVER


def _seen(both: int) -> Seen:
    return Seen(both % _SPAM, both // _SPAM) if both else NEVER


def _sorted_arrays(counts: dict[int, int]) -> list[NDArray[np.uint64]]:
    keys, values = (np.fromiter(column, np.uint64, len(counts)) for column in (counts, counts.values()))
    order = keys.argsort()
    return [keys[order], values[order]]
