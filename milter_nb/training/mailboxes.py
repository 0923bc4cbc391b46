"""Local mail: message files, mboxes, Maildirs, folders of files and standard input."""

import mmap
import os
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import NamedTuple

from milter_nb.errors import MilterNBError
from milter_nb.mail.extract import MAX_MESSAGE_BYTES

# Writers do not always quote a body line that starts with "From ", so a separator must look
# like one (RFC 4155), and have a header field under it.
_SEPARATOR = re.compile(rb"\nFrom (?:[^\n]{0,300}\d:\d\d[^\n]{0,60}|\S{0,300}\s?)\n(?=>?From |[!-9;-~]+[ \t]*:)")
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_SMALL = 1 << 20


class Source(NamedTuple):
    path: str
    #: A file in a Maildir is one message, whatever it holds.
    may_be_mbox: bool = True
    #: Given by name, rather than found in a folder.
    named: bool = False


class Message(NamedTuple):
    source: str
    raw: bytes
    #: Why there is nothing to read, if so.
    problem: str = ""


def sources(paths: list[str]) -> list[Source]:
    """The files under `paths`, in order. Subfolders are not entered: one might be Junk."""
    found = []
    for path in paths:
        if path == "-" or os.path.isfile(path):
            found.append(Source(path, named=True))
        elif maildir := [f for f in (os.path.join(path, "cur"), os.path.join(path, "new")) if os.path.isdir(f)]:
            found += [Source(name, may_be_mbox=False) for folder in maildir for name in _listing(folder)]
        elif os.path.isdir(path):
            found += map(Source, _listing(path))
        elif os.path.exists(path):  # a pipe
            found.append(Source(path, named=True))
        else:
            raise MilterNBError(f"{path}: no such file or folder; give a message, an mbox, a Maildir or a folder")
    return found


def _listing(folder: str) -> list[str]:
    prefix = os.path.join(folder, "")
    return [prefix + name for name in sorted(os.listdir(folder)) if not name.startswith(".")]


def read(source: Source) -> Iterator[Message]:
    path = source.path
    if path == "-":
        yield Message(path, sys.stdin.buffer.read(MAX_MESSAGE_BYTES).removeprefix(BOM_UTF8))
        return
    try:
        descriptor = os.open(path, os.O_RDONLY | (0 if source.named else os.O_NONBLOCK))
        try:
            data = _contents(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if source.named:
            raise
        yield Message(path, b"", "a subfolder" if isinstance(error, IsADirectoryError) else "unreadable")
        return
    start = 3 * (data[:3] == BOM_UTF8)
    if source.may_be_mbox and data[start : start + 9].lstrip().startswith(b"From "):
        yield from _mbox(path, data, data.find(b"From ", start))
    else:
        yield Message(path, data[start:MAX_MESSAGE_BYTES])


def _contents(descriptor: int) -> bytes | mmap.mmap:
    size = os.fstat(descriptor).st_size
    if size > _SMALL:
        return mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
    if size:
        return os.read(descriptor, size)
    with open(descriptor, "rb", closefd=False) as pipe:
        return pipe.read()


def _mbox(path: str, data: bytes | mmap.mmap, start: int) -> Iterator[Message]:
    number, more = 1, True
    while more:
        separator = _SEPARATOR.search(data, start)
        more, end = bool(separator), separator.start() if separator else len(data)
        raw = _QUOTED_FROM.sub(rb"\n\1", data[start : min(end, start + MAX_MESSAGE_BYTES)])
        yield Message(f"{path}:{number}" if more or number > 1 else path, raw)
        if isinstance(data, mmap.mmap) and number % 100 == 0:
            data.madvise(mmap.MADV_DONTNEED)  # or a large mbox would end up resident
        number, start = number + 1, end + 1
