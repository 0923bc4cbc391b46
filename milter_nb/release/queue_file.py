"""The writes that give a Postfix queue file another header. Nothing here touches a file.

A queue file is a series of records, each a type, a length and data (Postfix's record.c and rec_type.h). Postfix edits
one for a milter by adding records at its end, and writing a pointer to them over an old record (cleanup_milter.c).
We do the same. The file keeps its inode, on which its queue id depends, and no record moves, so the offsets in its size
record stay true. So does the length in that record, which never counted a milter's headers.

Anything that does not fit this description raises UnexpectedFormatError.
"""

import re
from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

_SIZE, _ATTRIBUTE, _CONTENT_START, _CONTENT_END = b"C", b"A", b"M", b"X"
_LINE, _PART_OF_LINE, _POINTER, _PADDING = b"N", b"L", b"p", b"w"
_POINTER_BYTES = 17
_SECTOR_BYTES = 512  # a disk writes this much whole or not at all
_CREATE_TIME = re.compile(rb"create_time=\d{10}")


class UnexpectedFormatError(Exception):
    """It says what is wrong with the file."""


class Write(NamedTuple):
    offset: int
    data: bytes


class _Record(NamedTuple):
    kind: bytes
    data: bytes
    start: int
    end: int


def new_header(file: bytes, header: bytes, line_limit: int) -> list[Write]:
    """To be made in order. Until the last of them is, the file has its old header."""
    old, body_start = _header(file)
    new = list(_text_records(header, line_limit))
    for index, (record, replacement) in enumerate(zip(old, new, strict=False)):
        if _can_become_pointer(record):
            added = b"".join(new[index:]) + _pointer(body_start)
            return [Write(len(file), added), Write(record.start, _pointer(len(file)))]
        if _encoded(record.kind, record.data) != replacement:
            break
    raise UnexpectedFormatError("its header has no room for a pointer")


def new_lifetime(file: bytes, now: int) -> Write:
    """Postfix bounces mail older than maximal_queue_lifetime at its first delay. Time on hold must not count."""
    for record in takewhile(lambda record: record.kind != _CONTENT_START, _records(file)):
        if record.kind == _ATTRIBUTE and _CREATE_TIME.fullmatch(record.data):
            return Write(record.start, _encoded(_ATTRIBUTE, b"create_time=%010d" % now))
    raise UnexpectedFormatError("it has no create_time")


def _header(file: bytes) -> tuple[list[_Record], int]:
    """Its records, and the offset of what follows: the blank line, or the end of a message without a body."""
    records = _records(file)
    for record in records:
        if record.kind == _CONTENT_START:
            break
    header: list[_Record] = []
    for record in records:
        starts_line = not header or header[-1].kind == _LINE
        if record.kind == _CONTENT_END or (starts_line and not record.data):
            return header, record.start
        if record.kind not in (_LINE, _PART_OF_LINE):
            break
        header.append(record)
    raise UnexpectedFormatError("its header holds something other than text")


def _records(file: bytes) -> Iterator[_Record]:
    """In the order in which Postfix reads them."""
    if not file.startswith(_SIZE):
        raise UnexpectedFormatError("it does not start with a size record")
    offset, followed = 0, set()
    while True:
        record = _record_at(file, offset)
        offset = record.end
        if record.kind == _POINTER:
            if record.start in followed or not record.data.strip().isdigit():
                raise UnexpectedFormatError("it has a bad pointer")
            followed.add(record.start)
            offset = int(record.data) or record.end  # 0 only keeps a place for a pointer
        elif record.kind != _PADDING:
            yield record


def _record_at(file: bytes, start: int) -> _Record:
    length = 0
    # Seven bits of the length in each byte, the lowest first. The eighth says that more follow.
    for index, byte in enumerate(file[start + 1 : start + 6]):
        length |= (byte & 0x7F) << (7 * index)
        data_start = start + 2 + index
        end = data_start + length
        if byte < 0x80 and end <= len(file):
            return _Record(file[start : start + 1], file[data_start:end], start, end)
    raise UnexpectedFormatError("it is cut off")


def _can_become_pointer(record: _Record) -> bool:
    """Whether one fits in its place, where a power cut cannot leave half of it."""
    room = min(record.end - record.start, _SECTOR_BYTES - record.start % _SECTOR_BYTES)
    return room >= _POINTER_BYTES


def _text_records(text: bytes, line_limit: int) -> Iterator[bytes]:
    for line in text.removesuffix(b"\n").split(b"\n"):
        while len(line) > line_limit:
            yield _encoded(_PART_OF_LINE, line[:line_limit])
            line = line[line_limit:]
        yield _encoded(_LINE, line)


def _pointer(offset: int) -> bytes:
    return _encoded(_POINTER, b"%15d" % offset)


def _encoded(kind: bytes, data: bytes) -> bytes:
    start, length = bytearray(kind), len(data)
    while length >= 0x80:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    start.append(length)
    return bytes(start) + data
