"""A note and some arrays, as one checksummed run of bytes. Model files and the store's models both use it.

It is 8 magic bytes, a checksum of the rest, the lengths of a JSON note and of
a JSON list of arrays, those two, and then the arrays, each 64-byte aligned.
numpy is imported only when arrays are asked for, so that `status` starts quickly.
"""

import json
import mmap
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest

from milter_nb.model.recipe import Facts

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAGIC = b"milterNB"
_START = struct.Struct("<8sQ")
_LENGTHS = struct.Struct("<II")
_ALIGN = 64  # a cache line


class UnusableModelError(Exception):
    """The message is a few ASCII words, fit for a header."""


class _Array(NamedTuple):
    data: memoryview
    dtype: str
    shape: list[int]


class Contents(NamedTuple):
    note: str
    raw_arrays: list[_Array]

    def facts(self) -> Facts:
        try:
            return Facts.loads(self.note)
        except ValueError:
            raise UnusableModelError("the model is from another release") from None

    def arrays(self) -> list["NDArray[Any]"]:
        import numpy as np

        return [np.frombuffer(array.data, array.dtype).reshape(array.shape) for array in self.raw_arrays]


def encode(note: str, arrays: Sequence["NDArray[Any]"]) -> list[bytes | memoryview]:
    """The pieces, in order. The first holds the checksum."""
    text, layout = note.encode(), json.dumps([(a.nbytes, a.dtype.str, a.shape) for a in arrays]).encode()
    pieces: list[bytes | memoryview] = [_LENGTHS.pack(len(text), len(layout)) + text + layout]
    size = _START.size + len(pieces[0])
    for array in arrays:
        pieces += [bytes(-size % _ALIGN), array.ravel().view("u1").data]
        size += -size % _ALIGN + array.nbytes
    checksum = xxh3_64()
    for piece in pieces:
        checksum.update(piece)
    return [_START.pack(_MAGIC, checksum.intdigest()), *pieces]


def decode(data: bytes | mmap.mmap) -> Contents:
    view = memoryview(data)
    if view[: _START.size] != _START.pack(_MAGIC, xxh3_64_intdigest(view[_START.size :])):
        raise UnusableModelError("the model is damaged")
    note_length, layout_length = _LENGTHS.unpack_from(view, _START.size)
    note_start = _START.size + _LENGTHS.size
    layout_start = note_start + note_length
    position, arrays = layout_start + layout_length, []
    for size, dtype, shape in json.loads(bytes(view[layout_start:position])):
        position += -position % _ALIGN
        arrays.append(_Array(view[position : position + size], dtype, shape))
        position += size
    return Contents(str(view[note_start:layout_start], "utf-8"), arrays)
