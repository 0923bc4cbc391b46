"""The files that scoring reads. They hold hashed features and no mail text.

A file is 8 magic bytes, a checksum of the rest, the lengths of a JSON note and
of a JSON list of arrays, those two, and then the arrays, each 64-byte aligned.
numpy is not imported here, so that `status` starts quickly.
"""

import json
import mmap
import os
import struct
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_64, xxh3_64_intdigest, xxh3_128_hexdigest

from milter_nb import files
from milter_nb.model.recipe import Facts

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAGIC = b"milterNB"
_START = struct.Struct("<8sQ")
_LENGTHS = struct.Struct("<II")
_ALIGN = 64


class UnusableModelError(Exception):
    """The message is a few ASCII words, fit for a header."""


class Contents(NamedTuple):
    note: str
    #: The bytes of each array, its numpy type and its shape.
    arrays: list[tuple[memoryview, str, list[int]]]


def site_path(state_dir: Path) -> Path:
    return state_dir / "model" / "site"


def personal_folder(state_dir: Path) -> Path:
    return state_dir / "model" / "personal"


def personal_name(account: str) -> str:
    """Safe as a file name, whatever the account is called."""
    return xxh3_128_hexdigest(account.encode("utf-8", "replace"))


def encode(note: str, arrays: Sequence["NDArray[Any]"]) -> list[bytes | memoryview]:
    """The pieces of a file, in order."""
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
    text, layout = _LENGTHS.unpack_from(view, _START.size)
    start = _START.size + _LENGTHS.size
    position, arrays = start + text + layout, []
    for size, kind, shape in json.loads(bytes(view[start + text : position])):
        position += -position % _ALIGN
        arrays.append((view[position : position + size], kind, shape))
        position += size
    return Contents(str(view[start : start + text], "utf-8"), arrays)


def write(path: Path, pieces: Sequence[bytes | memoryview]) -> None:
    files.make_folder(path.parent, 0o750)
    with files.replacing(path, 0o640, state=True) as stream:
        stream.writelines(pieces)


def read(path: Path) -> Contents:
    """Mapped read-only, so that all workers share one copy."""
    try:
        with path.open("rb") as stream:
            return decode(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    except FileNotFoundError:
        raise UnusableModelError("there is no model") from None
    except OSError as error:
        raise UnusableModelError(f"the model cannot be read: {error.strerror}") from None
    except ValueError:  # an empty file cannot be mapped
        raise UnusableModelError("the model is damaged") from None


def facts_of(contents: Contents) -> Facts:
    try:
        return Facts.loads(contents.note)
    except ValueError:
        raise UnusableModelError("the model is from another release") from None


def installed(state_dir: Path) -> Facts | str:
    """What the site's model file says of itself, or why it cannot be used."""
    path = site_path(state_dir)
    return _installed(path, fingerprint(path))


def fingerprint(path: Path) -> tuple[int, ...]:
    """It starts with the inode, and changes whenever the file does."""
    try:
        found = os.stat(path)
    except OSError as error:
        return 0, error.errno or 0
    return found.st_ino, found.st_size, found.st_ctime_ns


@lru_cache(maxsize=1)
def _installed(path: Path, _fingerprint: tuple[int, ...]) -> Facts | str:
    try:
        return facts_of(read(path))
    except UnusableModelError as error:
        return str(error)


def arrays_of(contents: Contents) -> list["NDArray[Any]"]:
    import numpy as np

    return [np.frombuffer(data, kind).reshape(shape) for data, kind, shape in contents.arrays]
