"""Whether a message is so surely spam that it is safe to lose, as it is where a Sieve rule discards at 10.0.

Naive Bayes counts correlated features many times, so one lesson can move all
mail with its footer, its template or its script by 15 points. Certainty takes more:

- The text must be spam by those features alone that spam from several different places has had.
- If its sender is well run, it must have taught no spam, which would be a witness against its own wrapper.
- It must be written in letters that the site's good mail has too.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.extract import Extract
from milter_nb.mail.features import SLOT_BITS
from milter_nb.mail.folding import fold
from milter_nb.mail.origin import Source
from milter_nb.mail.text import beyond_ascii, first_bytes
from milter_nb.model.bayes import Indexes
from milter_nb.model.lesson import Lesson

#: How far past the 5.0 point those features alone must take it, in log-odds.
MARGIN = 3.0
_WITNESSES, _KINDS_OF_WITNESS = 5, 16  # each is told from the others by one bit
_HAM_WITH_A_LETTER = 3  # lessons, so that one quotation or one rescue does not make a script familiar
_STRANGE_SHARE = 0.01  # of a text's characters; German has more umlauts than that
_SAMPLE_BYTES = 2000


class Witnesses:
    """For each slot, who has sent spam with it."""

    def __init__(self) -> None:
        self._masks = np.zeros(1 << SLOT_BITS, np.uint16)

    def add(self, lesson: Lesson, source: Source, slots: Indexes) -> None:
        """A form, a service or a forwarder is one witness, however much it sends. What `learn` is given is many."""
        name = (source.organisation or source.network or source.author) if lesson.account else ""
        self._masks[slots] |= 1 << crc32(name.encode() or lesson.identity) % _KINDS_OF_WITNESS

    def established(self) -> NDArray[np.uint8]:
        """One bit for each slot."""
        return np.packbits(np.bitwise_count(self._masks) >= _WITNESSES, bitorder="little")


def are_established(established: NDArray[np.uint8], slots: Indexes) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = (established.take(slots >> 3) >> (slots & 7).astype(np.uint8) & 1).view(bool)
    return found


def familiar_letters(ham: Iterable[Extract]) -> tuple[str, ...]:
    lessons = Counter(letter for extract in ham for letter in _letters(extract))
    return tuple(sorted(letter for letter, count in lessons.items() if count >= _HAM_WITH_A_LETTER))


def is_in_strange_letters(extract: Extract, familiar: Collection[str]) -> bool:
    allowed = _STRANGE_SHARE * min(len(extract.text), _SAMPLE_BYTES)
    if len(beyond_ascii(first_bytes(extract.text, _SAMPLE_BYTES))) <= allowed:  # as with a few curly quotes
        return False
    return sum(count for letter, count in _letters(extract).items() if letter not in familiar) > allowed


def _letters(extract: Extract) -> Counter[str]:
    """Those beyond ASCII. A Latin letter stands for itself, and any other for its script."""
    letters: Counter[str] = Counter()
    if not extract.text.isascii():
        for char, count in Counter(beyond_ascii(fold(first_bytes(extract.text, _SAMPLE_BYTES)))).items():
            if char.isalpha():
                letters[_kind_of(char)] += count
    return letters


@lru_cache(maxsize=1 << 13)
def _kind_of(letter: str) -> str:
    script = unicodedata.name(letter, "").partition(" ")[0]
    return letter if script == "LATIN" else script
