"""Find and hash the words of many texts at once, with no Python loop over them.

A token is a run of letters and digits, or one mark of punctuation, or one
character of a script written without spaces. Pairs of tokens then stand in
for the words of Chinese, Japanese and Thai.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_SPACE, _LETTER, _ALONE = 0, 1, 2
_CLASSES = bytes(
    _SPACE if byte in b" \n" else _LETTER if byte > 127 or chr(byte).isalnum() else _ALONE for byte in range(256)
)

# By the first two bytes of a UTF-8 sequence: its length if it is a token by itself, else 0.
_WIDTHS = np.zeros(1 << 16, np.uint8)
_WIDTHS[0xC280:0xC300] = 2  # Latin-1 punctuation
_WIDTHS[0xE0B8:0xE0BC] = 3  # Thai, Lao
_WIDTHS[0xE180:0xE183] = 3  # Myanmar
_WIDTHS[0xE19E:0xE1A0] = 3  # Khmer
_WIDTHS[0xE200:0xEA00] = 3  # punctuation, symbols, kana, Han
_WIDTHS[0xF000:0xF100] = 4  # emoji, rare Han

# By a token's length: which of the eight bytes at its start are its own.
_OWN_BYTES = np.array([(1 << 8 * length) - 1 for length in range(9)], np.uint64)
_ODD = [np.uint64(number) for number in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93, 0xBF58476D1CE4E5B9)]
_HALF, _ODD_32 = np.uint64(32), np.uint32(0x9E3779B1)


class Tokens(NamedTuple):
    starts: NDArray[np.intp]
    ends: NDArray[np.intp]
    hashes: NDArray[np.uint32]


def tokenize(text: bytes, *, punctuation: bool = True) -> Tokens:
    padded = b" " + text + b" " * 8
    classes = np.frombuffer(padded.translate(_CLASSES), np.uint8)
    cuts = (classes[1:] & classes[:-1]) != _LETTER
    if not text.isascii():
        leads = (np.frombuffer(text, np.uint8) >= 0xC2).nonzero()[0]
        widths = _WIDTHS[_windows(padded, ">u2")[leads]]
        alone = widths > 0
        leads = leads[alone]
        cuts[leads] = cuts[leads + widths[alone]] = True
    inked = classes != _SPACE if punctuation else classes == _LETTER
    starts = (cuts & inked[1:]).nonzero()[0]
    ends = (cuts & inked[:-1]).nonzero()[0]
    return Tokens(starts, ends, _hash(_windows(padded, "<u8"), starts, ends - starts))


def four_grams(text: bytes) -> NDArray[np.uint32]:
    """A hash of the four bytes at each position, bar the last three."""
    return scramble(np.ndarray(len(text) - 3, "<u4", text, strides=(1,)))


def scramble(values: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Makes the high bits depend on all the others."""
    return values * _ODD_32


def _windows(padded: bytes, dtype: str) -> NDArray[np.uint64]:
    return np.ndarray(len(padded) - 8, dtype, padded, 1, (1,))


def _hash(windows: NDArray[np.uint64], starts: NDArray[np.intp], lengths: NDArray[np.intp]) -> NDArray[np.uint32]:
    """Of a token's first, middle and last eight bytes, and its length."""
    hashes = windows.take(starts) & _OWN_BYTES.take(lengths, mode="clip")
    hashes *= _ODD[0]
    long = (lengths > 8).nonzero()[0]
    first, extra = starts[long], lengths[long] - 8
    middle = windows[first + (extra >> 1)] * _ODD[1] + extra.view(np.uint64)
    hashes[long] += (middle ^ (middle >> _HALF) ^ windows[first + extra]) * _ODD[2]
    hashes ^= hashes >> _HALF
    hashes *= _ODD[1]
    return (hashes >> _HALF).astype(np.uint32)
