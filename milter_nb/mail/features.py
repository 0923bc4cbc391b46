"""Extracts to hashed features, a batch at a time.

A key packs the message's place in the batch, the feature's family and its
slot into 32 bits. One sort then groups and deduplicates the whole batch.
A message has the same features in any batch.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.extract import Extract
from milter_nb.mail.families import GRAMS, GROUPS, PAIRS, WORDS, Folded
from milter_nb.mail.folding import fold
from milter_nb.mail.tokens import four_grams, scramble, tokenize

# The bits of a key: 6 for the message, 4 for the family, and 22 for the slot.
BATCH, _FAMILY_BITS, SLOT_BITS = 64, 4, 22
_BATCH_BYTES = 1 << 18  # of text; a layout needs up to 100 times as much while it is made
_HASH_TO_SLOT, _SLOT_MASK = np.uint32(32 - SLOT_BITS), np.uint32((1 << SLOT_BITS) - 1)

# Each starts a text, so that no pair or gram reaches from one message into the next. They are equally long.
WORD_MARK, _GRAM_MARK = b" \1 ", b"\1\1\1"
# Features of one family repeat each other, so each counts for less the more there are: by (count + 30) ** -0.4.
_FEW, _DAMPING = 30.0, -0.4


class Features(NamedTuple):
    #: Message after message, and within a message family after family.
    slots: NDArray[np.intp]
    #: By message and family: how many slots there are, and what one of them counts for.
    sizes: NDArray[np.intp]
    scales: NDArray[np.float64]

    @property
    def lengths(self) -> NDArray[np.intp]:
        """How many slots each message has."""
        lengths: NDArray[np.intp] = self.sizes.sum(1)
        return lengths

    def of(self, message: int) -> "Features":
        start = int(self.sizes[:message].sum())
        row = slice(message, message + 1)
        slots = self.slots[start : start + int(self.sizes[row].sum())]
        return Features(slots, self.sizes[row], self.scales[row])


class Layout:
    """The keys of at most BATCH messages: family after family, and within a family in reading order."""

    def __init__(self, extracts: Sequence[Extract]) -> None:
        self.count = count = len(extracts)
        folded = list(map(Folded.of, extracts))
        self.words, word_starts = _join([family.read(each) for family in WORDS for each in folded], WORD_MARK)
        self.grams, gram_starts = _join([family.read(each) for family in GRAMS for each in folded], _GRAM_MARK)
        self.tokens = tokenize(self.words)
        #: For each family of WORDS and each message, the place of its mark among the tokens; then the last mark's.
        self.marks: list[int] = self.tokens.starts.searchsorted(word_starts).tolist()
        paired_marks = self.marks[: len(PAIRS) * count + 1]
        self.word_count, self.pair_count = self.marks[-1], paired_marks[-1]
        hashes = self.tokens.hashes
        pairs = scramble(scramble(hashes[: self.pair_count]) ^ hashes[1 : self.pair_count + 1])
        self.keys = np.concatenate((hashes[: self.word_count], pairs, four_grams(self.grams)))
        self.keys >>= _HASH_TO_SLOT
        lengths = [end - start for run in (self.marks, paired_marks, gram_starts) for start, end in pairwise(run)]
        self.keys ^= _prefixes(count).repeat(lengths)

    def text_slots(self) -> NDArray[np.intp]:
        """For each token of the messages' texts: its own slot, and in a second row that of the pair that it starts."""
        length = self.marks[self.count]
        keys = np.concatenate((self.keys[:length], self.keys[self.word_count : self.word_count + length]))
        return slots_of(keys).reshape(2, length)

    def features(self) -> Features:
        keys = np.sort(self.keys)
        is_first = np.empty(len(keys), bool)
        is_first[0] = True
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        keys = keys.compress(is_first)
        starts, ends = keys.searchsorted(_bounds(self.count))
        sizes = ends - starts
        # Scaled to a length of 1, so that evidence grows only with the root of the number of features.
        scales = (sizes + _FEW) ** _DAMPING
        scales /= np.sqrt((sizes * scales * scales).sum(1, keepdims=True))
        return Features(slots_of(keys), sizes, scales)


def rich(extracts: Sequence[Extract]) -> Features:
    """Words, pairs and 4-grams of text and headers, each counted once in a message."""
    return joined([Layout(batch).features() for batch in batches(extracts)])


def plain(extracts: Sequence[Extract]) -> Features:
    """Every occurrence of every word of the body."""
    text, starts = _join([fold(extract.text) for extract in extracts], WORD_MARK)
    tokens = tokenize(text, punctuation=False)
    sizes = np.diff(tokens.starts.searchsorted(starts))[:, None]
    return Features(slots_of(tokens.hashes >> _HASH_TO_SLOT), sizes, np.ones(sizes.shape))


def batches(extracts: Sequence[Extract]) -> Iterator[Sequence[Extract]]:
    start = size = 0
    for end, extract in enumerate(extracts, 1):
        size += len(extract.text)
        if end - start == BATCH or size > _BATCH_BYTES or end == len(extracts):
            yield extracts[start:end]
            start, size = end, 0


def joined(parts: list[Features]) -> Features:
    return parts[0] if len(parts) == 1 else Features._make(map(np.concatenate, zip(*parts, strict=True)))


def slots_of(keys: NDArray[np.uint32]) -> NDArray[np.intp]:
    return (keys & _SLOT_MASK).astype(np.intp)


def _join(texts: list[bytes], mark: bytes) -> tuple[bytes, list[int]]:
    """The texts between marks, and where each mark starts."""
    return mark.join([b"", *texts, b""]), [0, *accumulate([len(text) + len(mark) for text in texts])]


@cache
def _bounds(count: int) -> NDArray[np.uint32]:
    """By message and family: the lowest key, and the lowest key above it."""
    groups = (np.arange(count)[:, None] << _FAMILY_BITS) + np.arange(len(GROUPS))
    return np.array([groups << SLOT_BITS, (groups + 1) << SLOT_BITS], np.uint32)


@cache
def _prefixes(count: int) -> NDArray[np.uint32]:
    """By family and message: the high bits of its keys, and a salt that gives the family slots of its own."""
    salts = scramble(np.arange(len(GROUPS), dtype=np.uint32)) >> _HASH_TO_SLOT
    return np.ravel((_bounds(count)[0] | salts).T)
