"""Extracts to hashed features, a batch at a time.

A key packs the message's place in the batch, the feature's family and its
slot into 32 bits. One sort then groups and deduplicates the whole batch.
A message has the same features in any batch.
"""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milter_nb.mail.extract import Extract
from milter_nb.mail.text import clip, fold
from milter_nb.mail.tokens import four_grams, scramble, tokenize

BATCH = 64
SLOT_BITS = 22
_FAMILY_BITS = 4
_DROP = np.uint32(32 - SLOT_BITS)

# Families, named for where they are read. The first few also give pairs of tokens.
WORDS = ("text", "text", "header", "subject", "link", "part")
PAIRS = WORDS[:3]
GRAMS = ("text", "sender")
FAMILIES = len(WORDS + PAIRS + GRAMS)
_EDGE_BYTES, _GRAM_BYTES, _SENDER_BYTES = 120, 750, 200
_CONTINUATIONS = bytes(range(0x80, 0xC0))
# Starts each text, so that no pair or gram reaches from one message into the next.
_WORD_MARK, _GRAM_MARK = b" \1 ", b"\1\1\1"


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
        return Features(self.slots[start : start + int(self.sizes[row].sum())], self.sizes[row], self.scales[row])


class Layout:
    """A batch's keys in reading order, with the text that each came from."""

    def __init__(self, extracts: Sequence[Extract]) -> None:
        count = len(extracts)
        by_family = list(zip(*map(_sources, extracts), strict=True))
        words = [text for family in by_family[: len(WORDS)] for text in family]
        grams = [text for family in by_family[len(WORDS) :] for text in family]
        self.words, word_edges = _join(words, _WORD_MARK)
        self.grams, gram_edges = _join(grams, _GRAM_MARK)
        self.tokens = tokens = tokenize(self.words)
        edges = tokens.starts.searchsorted(word_edges).tolist()
        paired = edges[: len(PAIRS) * count + 1]
        self.word_count, self.pair_count = edges[-1], paired[-1]
        pairs = scramble(scramble(tokens.hashes[: paired[-1]]) ^ tokens.hashes[1 : paired[-1] + 1])
        self.keys = np.concatenate((tokens.hashes[:-1], pairs, four_grams(self.grams)))
        self.keys >>= _DROP
        lengths = [b - a for run in (edges, paired, gram_edges) for a, b in pairwise(run)]
        self.keys ^= _tags(count).repeat(lengths)


def rich(extracts: Sequence[Extract]) -> Features:
    """Words, pairs and 4-grams of text and headers, each counted once a message."""
    if len(extracts) > BATCH:
        batches = [rich(extracts[start : start + BATCH]) for start in range(0, len(extracts), BATCH)]
        return Features._make(map(np.concatenate, zip(*batches, strict=True)))
    keys = Layout(extracts).keys
    keys.sort()
    distinct = np.empty(len(keys), bool)
    distinct[0] = True
    np.not_equal(keys[1:], keys[:-1], out=distinct[1:])
    keys = keys.compress(distinct)
    first, last = keys.searchsorted(_bounds(len(extracts)))
    sizes = last - first
    # Features of one family repeat each other, so the many of a long text must not drown the
    # few of a header, and evidence grows with the root of their number.
    scales = (sizes + 30.0) ** -0.4
    scales /= np.sqrt((sizes * scales * scales).sum(1, keepdims=True))
    return Features(slots_of(keys), sizes, scales)


def plain(extracts: Sequence[Extract]) -> Features:
    """Every occurrence of every word of the body."""
    text, edges = _join([fold(extract.text) for extract in extracts], _WORD_MARK)
    tokens = tokenize(text, punctuation=False)
    sizes = np.diff(tokens.starts.searchsorted(edges))[:, None]
    return Features(slots_of(tokens.hashes >> _DROP), sizes, np.ones(sizes.shape))


def slots_of(keys: NDArray[np.uint32]) -> NDArray[np.intp]:
    return (keys & np.uint32((1 << SLOT_BITS) - 1)).astype(np.intp)


def _sources(extract: Extract) -> tuple[bytes, ...]:
    """The text for each family of WORDS, then of GRAMS."""
    subject, sender = fold(extract.subject), fold(extract.sender)
    text = b"%s %s " % (subject, fold(extract.text))
    header = b"%s %s" % (sender, fold(extract.headers))
    return (
        text, _ends(text, _EDGE_BYTES), header, subject, fold(extract.links), fold(extract.parts),
        _ends(text, _GRAM_BYTES), clip(sender, _SENDER_BYTES),
    )  # fmt: skip


def _ends(text: bytes, size: int) -> bytes:
    """Its start and its end: padding put before a spam leaves one of them alone."""
    if len(text) <= 2 * size:
        return text
    return b"%s %s" % (clip(text, size), text[-size:].lstrip(_CONTINUATIONS))


def _join(texts: list[bytes], mark: bytes) -> tuple[bytes, list[int]]:
    """The texts between marks, and where each mark starts."""
    return mark.join([b"", *texts, b""]), [0, *accumulate([len(text) + 3 for text in texts])]


@cache
def _bounds(count: int) -> NDArray[np.uint32]:
    """By message and family: the lowest key, and the lowest key above it."""
    groups = (np.arange(count)[:, None] << _FAMILY_BITS) + np.arange(FAMILIES)
    return np.array([groups << SLOT_BITS, groups + 1 << SLOT_BITS], np.uint32)


@cache
def _tags(count: int) -> NDArray[np.uint32]:
    """By family and message: the high bits of its keys, and a salt that sets the family apart."""
    salts = scramble(np.arange(FAMILIES, dtype=np.uint32)) >> _DROP
    return np.ravel((_bounds(count)[0] | salts).T)
