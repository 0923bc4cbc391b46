"""Decompress a file of one or more frames. Reading raises EOFError if the file ends inside a frame.

Only gzip's own open() can be trusted with this. zstandard's takes a frame that is cut off for a whole one, and those of
bz2 and lzma stop without a word at a later frame that starts with damage or padding.
"""

import bz2
import gzip
import io
import lzma
from collections.abc import Callable, Iterator
from typing import Any

import zstandard

_OUTPUT_BYTES = 1 << 20
_INPUT_BYTES = 1 << 10  # zstandard takes no limit on its output, and can make 32 MB of this much


class _ZstdDecompressor:
    """For one frame, with the interface of bz2's and lzma's."""

    needs_input = True

    def __init__(self) -> None:
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def decompress(self, data: bytes, max_length: int) -> bytes:
        return self._frame.decompress(data)

    @property
    def eof(self) -> bool:
        return self._frame.eof

    @property
    def unused_data(self) -> bytes:
        return self._frame.unused_data


_NewDecompressor = Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor | _ZstdDecompressor]
_DECOMPRESSORS: dict[str, _NewDecompressor] = {
    "bzip2": bz2.BZ2Decompressor,
    "xz": lzma.LZMADecompressor,
    "zstd": _ZstdDecompressor,
}


class _Joined(io.RawIOBase):
    """Pieces of bytes, as one stream."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._piece = pieces, io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not (count := self._piece.readinto(buffer)):
            piece = next(self._pieces, None)
            if piece is None:
                break
            self._piece = io.BytesIO(piece)
        return count


def decompressed(stream: io.BufferedReader, method: str) -> io.BufferedReader:
    if method == "gzip":
        return io.BufferedReader(gzip.open(stream))
    return io.BufferedReader(_Joined(_pieces(stream, _DECOMPRESSORS[method])))


def _pieces(stream: io.BufferedReader, new_decompressor: _NewDecompressor) -> Iterator[bytes]:
    data = b""
    while data := data or stream.read(_INPUT_BYTES):
        data = data.lstrip(b"\0")  # xz and tape drives pad between frames
        if not data:
            continue
        frame = new_decompressor()
        yield frame.decompress(data, _OUTPUT_BYTES)
        while not frame.eof:
            data = stream.read(_INPUT_BYTES) if frame.needs_input else b""
            if frame.needs_input and not data:
                raise EOFError
            yield frame.decompress(data, _OUTPUT_BYTES)
        data = frame.unused_data
