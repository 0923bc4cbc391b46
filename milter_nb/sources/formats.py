"""The forms in which mail is kept in files: plain, mbox, Apple's .emlx and Dovecot's sdbox, each perhaps compressed."""

import io
import re
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from itertools import chain
from typing import IO, NamedTuple

from milter_nb.mail.extract import MAX_MESSAGE_BYTES

OPENING_BYTES = 1 << 17  # most messages are no longer
MDBOX = "Dovecot's mdbox, which mixes all folders; use `milter-nb train`, or export it with `doveadm backup`"
_CHUNK_BYTES = 1 << 20
_SEPARATOR_BYTES = 2000  # more than a separator and the field name under it

# By the bytes that a file starts with: how it is compressed, or why it cannot be read.
_COMPRESSED = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # a skippable frame, with which pzstd starts
}
_UNSUPPORTED = {
    b"Dovecot-LZ4": "compressed with Dovecot's LZ4; use `milter-nb train`",
    b"CRYPTED\x03\x07": "encrypted by Dovecot; use `milter-nb train`",
    b"!BDN": "an Outlook PST file; convert it with readpst",
    b"\xd0\xcf\x11\xe0": "an Outlook or Office file; save the message as .eml",
    b"PK\x03\x04": "a ZIP archive; unpack it",
    b"\x01\x01\x01\x01": "an MMDF mailbox; convert it to an mbox",
    BOM_UTF16_LE: "saved as UTF-16; save it as UTF-8",
    BOM_UTF16_BE: "saved as UTF-16; save it as UTF-8",
}
_COMPRESSED_STARTS, _UNSUPPORTED_STARTS = tuple(_COMPRESSED), tuple(_UNSUPPORTED)
# Thunderbird's index, Dovecot's list of UIDs, and common documents.
_OTHER_FILE = re.compile(rb"// <!-- <mdb:mork|\d V\d+ N\d+|%PDF-|<\?xml|bplist|\x89PNG|\xff\xd8\xff|GIF8|\{\\rtf")
_MAIL_FIELD = re.compile(
    rb"(?:\A|\n)(?:from|to|subject|date|received|return-path|message-id|mime-version|content-[a-z-]+)[ \t]*:", re.I
)

# Writers do not always quote a body line that starts with "From ", so a separator must look
# like one (RFC 4155), and have a header field under it.
_SEPARATOR = re.compile(rb"\nFrom (?:[^\n]{0,300}\d:\d\d[^\n]{0,60}|\S{0,300}\s?)\n(?=>?From |[!-9;-~]+[ \t]*:)")
# White space, perhaps under a separator as mail programs write it.
_NO_MESSAGE = re.compile(rb"\s*+(?:From \S++ ++\w{3} \w{3} [ \d]\d \d\d:\d\d.*+\s*+)?")
_QUOTED_FROM = re.compile(rb"\n>(>*From )")
_BLANK_LINE = re.compile(rb"\n\r?\n")
_STATUS_FIELD = re.compile(rb"\n(X-Mozilla-Status2?|X-Status|X-IMAP): *(\w*)")
_MOZILLA_DELETED = {b"X-Mozilla-Status": 0x8, b"X-Mozilla-Status2": 0x200000}
_MAILDIR_TRASHED = re.compile(r"[:;!]2,[A-S]*T[A-Za-z]*\Z")

_EMLX = re.compile(rb"(\d{1,10}) *\n(?=[!-9;-~]+:|From )")
_EMLX_FLAGS, _EMLX_DELETED = re.compile(rb"<key>flags</key>\s*<integer>(\d{1,20})"), 0x2
_DBOX = re.compile(rb"2 M[0-9a-f]+ C[0-9a-f]+\n\x01\x02N +([0-9A-Fa-f]{16})\n")


class NotMailError(Exception):
    """It says what the file is instead."""


class UnreadableMailError(NotMailError):
    """The file probably holds mail. This says why that cannot be read, and what to do."""


class Stored(NamedTuple):
    raw: bytes
    #: Counting from 1 in an mbox of several messages, and otherwise 0.
    position: int = 0
    #: Its mail program has deleted or moved it, and not yet removed it from the file.
    deleted: bool = False


def is_flagged_deleted(path: str) -> bool:
    """By the T in a Maildir file's name."""
    return bool(_MAILDIR_TRASHED.search(path))


def messages(stream: io.BufferedReader, *, may_be_mbox: bool, may_be_bare_text: bool) -> Iterator[Stored]:
    opening = stream.peek(OPENING_BYTES)
    if not opening.startswith(_COMPRESSED_STARTS):
        yield from _uncompressed(stream, may_be_mbox, may_be_bare_text)
        return
    from milter_nb.sources import compression  # its libraries take 3 ms to load, and most mail needs none

    method = next(name for start, name in _COMPRESSED.items() if opening.startswith(start))
    try:
        with compression.decompressed(stream, method) as decompressed:
            yield from _uncompressed(decompressed, may_be_mbox, may_be_bare_text=False)
    except NotMailError:
        raise
    except EOFError:
        raise UnreadableMailError(f"damaged {method} data, which is cut off; get a whole copy of the file") from None
    except Exception:  # each library has errors of its own
        raise UnreadableMailError(f"damaged {method} data; get a good copy of the file") from None


def _uncompressed(stream: IO[bytes], may_be_mbox: bool, may_be_bare_text: bool) -> Iterator[Stored]:
    data = stream.read(OPENING_BYTES)
    has_more, data = len(data) == OPENING_BYTES, data.removeprefix(BOM_UTF8)
    if may_be_mbox and data[:20].lstrip().startswith(b"From ") and not _NO_MESSAGE.fullmatch(data):
        yield from _mbox(data.lstrip(), stream)
        return
    if has_more:
        data += stream.read(MAX_MESSAGE_BYTES - OPENING_BYTES)
    if found := _EMLX.match(data):
        end = _declared_end(data, found.end() + int(found[1]))
        flags = _EMLX_FLAGS.search(data, end)
        yield Stored(data[found.end() : end], deleted=bool(flags and int(flags[1]) & _EMLX_DELETED))
    elif found := _DBOX.match(data):
        end = _declared_end(data, found.end() + int(found[1], 16))
        if data.find(b"\n\x01\x02N", end) >= 0:
            raise UnreadableMailError(MDBOX)
        yield from messages(
            io.BufferedReader(io.BytesIO(data[found.end() : end])), may_be_mbox=False, may_be_bare_text=True
        )
    else:
        _check_is_mail(data, may_be_bare_text)
        yield Stored(data)


def _declared_end(data: bytes, end: int) -> int:
    """Of a file that states its message's length. `data` stops short by itself only at MAX_MESSAGE_BYTES."""
    if len(data) < min(end, MAX_MESSAGE_BYTES):
        raise UnreadableMailError("cut off before the length that it states; get a whole copy of the file")
    return end


def _check_is_mail(data: bytes, may_be_bare_text: bool) -> None:
    if _NO_MESSAGE.fullmatch(data):
        raise NotMailError("empty")
    if data.startswith(_UNSUPPORTED_STARTS):
        raise UnreadableMailError(next(why for start, why in _UNSUPPORTED.items() if data.startswith(start)))
    if data[257:262] == b"ustar":
        raise UnreadableMailError("a tar archive; unpack it")
    if _OTHER_FILE.match(data) or b"\0" in data[:200].partition(b":")[0]:
        raise NotMailError("not mail")
    if not may_be_bare_text and not _MAIL_FIELD.search(data) and not data.startswith((b"\n", b"\r\n")):
        raise NotMailError("not mail")


def _mbox(opening: bytes, stream: IO[bytes]) -> Iterator[Stored]:
    found = _split(opening, stream)
    first, second = next(found), next(found, None)
    for position, raw in [(0, first)] if second is None else enumerate(chain([first, second], found), 1):
        yield Stored(_QUOTED_FROM.sub(rb"\n\1", raw), position, _is_marked_deleted(raw))


def _split(data: bytes, stream: IO[bytes]) -> Iterator[bytes]:
    """Only one message is in memory at a time, and no more of it than is ever read."""
    message = bytearray()
    while True:
        start = 0
        for separator in _SEPARATOR.finditer(data):
            yield bytes(message + data[start : separator.start()])
            message, start = bytearray(), separator.start() + 1
        more = stream.read(_CHUNK_BYTES)
        # A separator may lie across two chunks, so the end of this one is searched again.
        searched = max(start, len(data) - _SEPARATOR_BYTES) if more else len(data)
        if len(message) < MAX_MESSAGE_BYTES:
            message += data[start:searched]
        if not more:
            yield bytes(message)
            return
        data = data[searched:] + more


def _is_marked_deleted(raw: bytes) -> bool:
    """By the first of each status field, which is the mail program's own."""
    blank = _BLANK_LINE.search(raw)
    fields = dict(reversed(_STATUS_FIELD.findall(raw, 0, blank.start() if blank else len(raw))))
    if b"D" in fields.get(b"X-Status", b"") or b"X-IMAP" in fields:  # the second is a server's own bookkeeping
        return True
    return any(
        re.fullmatch(rb"[0-9a-fA-F]+", fields.get(name, b"")) and int(fields[name], 16) & bit
        for name, bit in _MOZILLA_DELETED.items()
    )
