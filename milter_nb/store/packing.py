"""Compression of what the store keeps."""

import threading

import zstandard

from milter_nb.mail.extract import Extract
from milter_nb.store.database import DamagedStoreError


class _Codecs(threading.local):
    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, write_checksum=True)
        self.decompressor = zstandard.ZstdDecompressor()


_codecs = _Codecs()
#: So much of the start of compressed data tells its size (RFC 8878 section 3.1.1).
HEADER_BYTES = 18
_DAMAGED = "the store is damaged; run `milter-nb restore BACKUP`"


def compress(data: bytes) -> bytes:
    return _codecs.compressor.compress(data)


def decompress(data: bytes | None) -> bytes:
    try:
        return _codecs.decompressor.decompress(data or b"")
    except (zstandard.ZstdError, MemoryError):
        raise DamagedStoreError(_DAMAGED) from None


def unpacked_size(data: bytes) -> int:
    try:
        return zstandard.frame_content_size(data)
    except zstandard.ZstdError:
        raise DamagedStoreError(_DAMAGED) from None


def pack_extract(extract: Extract) -> bytes:
    return compress(extract.pack())


def unpack_extract(data: bytes | None) -> Extract:
    try:
        return Extract.unpack(decompress(data))
    except ValueError:
        raise DamagedStoreError(_DAMAGED) from None
