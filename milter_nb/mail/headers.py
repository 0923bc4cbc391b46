"""The header fields that a sender wrote, out of a block that delivery has added to.

Fields are chosen from a list of names. Whatever a relay, a mailbox or another
filter adds is therefore neither text to be learned nor part of a message's identity.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from email.errors import MessageError
from email.header import decode_header
from functools import cache
from itertools import islice
from typing import NamedTuple

from milter_nb.mail.patterns import run_of
from milter_nb.mail.text import decode, visible

Fields = dict[bytes, bytes]

#: Besides From and Subject. Those that can run long come last, where they crowd nothing out.
EVIDENCE = (
    b"reply-to", b"sender", b"x-mailer", b"user-agent", b"organization", b"x-priority", b"x-msmail-priority",
    b"importance", b"precedence", b"list-id", b"in-reply-to", b"to", b"cc", b"list-unsubscribe",
)  # fmt: skip
IDENTITY = (b"message-id", b"date", b"from", b"to")
_MIME = (b"content-type", b"content-transfer-encoding", b"content-disposition")
_ORIGIN = (b"return-path", b"delivered-to", b"dkim-signature", b"list-post")
_WANTED = frozenset((b"subject", *EVIDENCE, *IDENTITY, *_MIME, *_ORIGIN))

#: Fields further down a header block than this are not seen.
MAX_BLOCK_BYTES = 4 << 20
_FIELD_BYTES = 4096  # four times the longest line that RFC 5322 allows
_WHOLE_FIELD_BYTES, _MAX_COPIES = 60_000, 20  # the first is where Postfix cuts a field
_PLAIN = bytes([*b"\t\r\n", *range(32, 127)])
_NAMES = b"|".join(sorted(_WANTED))
_FIRST_LETTERS = bytes(sorted({name[0] for name in _WANTED}))
_VALUE = (".*+" + run_of(r"\n[ \t].*+")).encode()
_FIELD = re.compile(rb"\n(?=[%s])(%s)[ \t]*:[ \t]*+(%s)" % (_FIRST_LETTERS, _NAMES, _VALUE), re.IGNORECASE)
_ANY_FIELD = re.compile(rb"\n([!-9;-~]++)[ \t]*+:(%s)" % _VALUE)
# RFC 5322 section 2.2. As in the MTAs, the first line that is no field starts the body.
_BLOCK = re.compile(rb"(?:>?From .*+\n)?" + run_of(r"[!-9;-~]++[ \t]*+:.*+\n?|[ \t].*+\n?").encode())


class Head(NamedTuple):
    #: The first of each wanted field, by lower-case name.
    fields: Fields
    #: Where the body begins.
    body: int


def split(raw: bytes, start: int = 0) -> Head:
    """Read the header block at `start`."""
    block = _BLOCK.match(raw, start)
    body = block.end() if block else start
    found = _FIELD.findall(b"\n" + raw[start : min(body, start + MAX_BLOCK_BYTES)])
    fields = {name.lower(): value[:_FIELD_BYTES] for name, value in reversed(found)}
    if raw.startswith(b"\r\n", body):
        return Head(fields, body + 2)
    return Head(fields, body + 1 if raw.startswith(b"\n", body) else body)


def values(raw: bytes, head: Head, name: bytes) -> list[bytes]:
    """Every copy of any one field, and all of each, within reason."""
    return [value[-_WHOLE_FIELD_BYTES:] for value in each_value(raw, head, name)]


def each_value(raw: bytes, head: Head, name: bytes) -> Iterator[bytes]:
    """From the top down, and only as far as the caller reads."""
    found = _field_named(name).finditer(b"\n" + raw[: min(head.body, MAX_BLOCK_BYTES)])
    return (match[1] for match in islice(found, _MAX_COPIES))


@cache
def _field_named(name: bytes) -> re.Pattern[bytes]:
    return re.compile(rb"\n%s[ \t]*:[ \t]*+(%s)" % (name, _VALUE), re.IGNORECASE)


def all_fields(raw: bytes, head: Head) -> list[tuple[bytes, bytes]]:
    """Each name and value as it is written, with the blank after the colon."""
    return _ANY_FIELD.findall(b"\n" + raw[: min(head.body, MAX_BLOCK_BYTES)])


def readable(value: bytes, charset: str = "") -> str:
    """A field as a mail program shows it (RFC 2047). Raw text is UTF-8 (RFC 6532), or else in `charset`."""
    with suppress(UnicodeDecodeError):
        value.decode()
        charset = ""
    if b"=?" not in value:
        return decode(value, charset)
    try:
        pieces = decode_header(b" ".join(value.split())[:_FIELD_BYTES].decode("latin-1"))
    except MessageError:
        return decode(value, charset)
    return "".join(
        decode(piece if isinstance(piece, bytes) else piece.encode("latin-1"), label or charset)
        for piece, label in pieces
    )


def shown(value: bytes, limit: int, charset: str) -> bytes:
    """The visible text of a field. Most are plain ASCII, which needs no decoding."""
    if value.translate(None, _PLAIN) or value.find(b"=?") >= 0:
        return visible(readable(value, charset), limit)
    return b" ".join(value.split())[:limit].rstrip()
