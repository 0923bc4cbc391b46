"""Local mail: message files, mboxes, Maildirs, folders of files and standard input."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from io import BufferedReader, FileIO
from typing import NamedTuple, TypeVar

from milter_nb.errors import MilterNBError
from milter_nb.sources import formats
from milter_nb.sources.formats import NotMailError, UnreadableMailError

T = TypeVar("T")

_DELETED = "deleted"
_BATCH_BYTES = 8 << 20


class Source(NamedTuple):
    path: str
    #: Given by name, rather than found in a folder.
    named: bool = False
    in_maildir: bool = False


class Message(NamedTuple):
    #: Its path, and its position if that is an mbox of several.
    source: str
    raw: bytes


class Unread(NamedTuple):
    """Something that gives no message."""

    source: str
    reason: str
    #: It was asked for by name, or holds mail that cannot be read. The command goes on, and fails at the end.
    is_failure: bool = False

    def __str__(self) -> str:
        return f"{self.source}: {self.reason}"


def sources(paths: list[str]) -> list[Source]:
    """The files under `paths`, in order. Subfolders are not entered: one might be Junk."""
    if paths.count("-") > 1:
        raise MilterNBError("standard input can be read only once; give - once")
    return [source for path in paths for source in _sources(path)]


def _sources(path: str) -> list[Source]:
    if path == "-" or os.path.isfile(path):
        return [Source(path, named=True)]
    if not os.path.exists(path):
        raise MilterNBError(f"{path}: no such file or folder; give a message, an mbox, a Maildir or a folder")
    if not os.path.isdir(path):  # a pipe
        return [Source(path, named=True)]
    names = set(os.listdir(path))
    if maildir := [os.path.join(path, name) for name in ("cur", "new") if name in names]:
        return [Source(file, in_maildir=True) for folder in maildir for file in _listing(folder)]
    if "dbox-Mails" in names:  # a folder of Dovecot's sdbox
        return list(map(Source, _listing(os.path.join(path, "dbox-Mails"))))
    if {"mailboxes", "storage"} <= names:
        raise MilterNBError(f"{path}: {formats.MDBOX}")
    if path.rstrip("/").endswith(".mbox") and "mbox" not in names:  # one of Apple Mail's own mailboxes
        files = [os.path.join(folder, name) for folder in _apple_folders(path) for name in os.listdir(folder)]
        if files:
            return list(map(Source, sorted(files)))
    # The cur folder of a Maildir is often named by itself.
    in_maildir = os.path.basename(os.path.abspath(path)) in ("cur", "new")
    return [Source(file, in_maildir=in_maildir) for file in _listing(path)]


def _listing(folder: str) -> list[str]:
    prefix = os.path.join(folder, "")
    return [prefix + name for name in sorted(os.listdir(folder)) if not name.startswith(".")]


def _apple_folders(mailbox: str) -> Iterator[str]:
    for folder, inner, _ in os.walk(mailbox):
        inner[:] = [name for name in inner if not name.endswith(".mbox") and name != "Attachments"]
        if os.path.basename(folder) == "Messages":
            yield folder


def read(source: Source, *, named_even_if_deleted: bool = False) -> Iterator[Message | Unread]:
    path = source.path
    wants_deleted = named_even_if_deleted and source.named
    if not wants_deleted and formats.is_flagged_deleted(path):
        yield Unread(path, _DELETED)
        return
    try:
        with _opened(source) as stream:
            for stored in formats.messages(stream, may_be_mbox=not source.in_maildir, may_be_bare_text=source.named):
                place = f"{path}:{stored.position}" if stored.position else path
                if stored.deleted and (stored.position or not wants_deleted):
                    yield Unread(place, _DELETED)
                else:
                    yield Message(place, stored.raw)
    except UnreadableMailError as error:
        yield Unread(path, str(error), is_failure=True)
    except NotMailError as error:
        if source.named:
            yield Unread(path, f"{error}; give a message or an mbox", is_failure=True)
        else:
            yield Unread(path, str(error))
    except IsADirectoryError:
        yield Unread(path, "a subfolder")
    except FileNotFoundError:  # a mail program has just moved it
        yield Unread(path, "gone", is_failure=source.named)
    except OSError as error:
        yield Unread(path, f"{error.strerror}; let this user read it", is_failure=True)


def in_batches(messages: Iterable[T], count: int, size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Of so many, or of fewer where they are large."""
    batch, size = [], 0
    for message in messages:
        batch.append(message)
        size += size_of(message)
        if len(batch) == count or size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _opened(source: Source) -> BufferedReader:
    if source.path == "-":
        return BufferedReader(FileIO(sys.stdin.fileno(), closefd=False))
    waiting = 0 if source.named else os.O_NONBLOCK  # in case a folder holds a pipe
    file = FileIO(source.path, opener=lambda name, flags: os.open(name, flags | waiting))
    return BufferedReader(file, formats.OPENING_BYTES)


def full_name(path: str) -> str:
    """What a lesson calls the path that it was learned from."""
    return path if path == "-" else os.fsencode(os.path.abspath(path)).decode("utf-8", "replace")
