"""The bounded evidence in one message: all that is scored, and all that a lesson keeps."""

import re
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from milter_nb.mail import headers, mime, record, trace
from milter_nb.mail.content import content_of
from milter_nb.mail.headers import Head
from milter_nb.mail.networks import Network
from milter_nb.mail.origin import Origin, Source, origin_of, source_of
from milter_nb.mail.text import edges, visible
from milter_nb.mail.trace import Hop

#: A message is read this far. Postfix's own default limit is 10 MB.
MAX_MESSAGE_BYTES = 64 << 20
_SHORT_START_BYTES, _SHORT_END_BYTES = 6 << 10, 2 << 10
# Real fields are shorter, and longer ones would drown the text.
_SENDER_BYTES, _SUBJECT_BYTES, _HEADERS_BYTES = 300, 600, 800
#: So much of the body is part of a message's identity, which is less than the trainer always fetches.
_IDENTITY_BYTES = 1 << 17

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
# A filter's tag comes back in replies, and in mail sorted after it was tagged.
SUBJECT_TAGS = rb"[\[{(*]++ ?(?:possible |probable |suspected )?(?:spam|junk)\b[ :=?(\d./]*+[\]})*]++"
_GTUBE_MARK = b"gtube\ntest"  # no attachment can give a line without a slash


class Extract(NamedTuple):
    """Text fields are UTF-8 without control characters, bar a newline between entries.

    A field that a stored lesson lacks reads as empty, so a new kind of evidence needs only a field here, or in Origin.
    """

    text: bytes = b""
    subject: bytes = b""
    sender: bytes = b""
    #: The other fields that are evidence, with their names.
    headers: bytes = b""
    links: bytes = b""
    #: The kinds of part, the attachments' names, and marks such as "over-limit".
    parts: bytes = b""
    #: Characters of hidden text, and the number of images.
    hidden: int = 0
    images: int = 0
    #: It stays the last field.
    origin: Origin = Origin()

    @property
    def is_gtube(self) -> bool:
        return self.parts == _GTUBE_MARK

    def source(self) -> Source:
        is_html, is_reply = b"text/html" in self.parts, b"in-reply-to: " in self.headers
        return source_of(self.origin, self.sender, is_html=is_html, is_reply=is_reply)

    def shortened(self) -> "Extract":
        """Without the middle of a long text."""
        return self._replace(text=edges(self.text, _SHORT_START_BYTES, _SHORT_END_BYTES))

    def pack(self) -> bytes:
        values = [
            value if isinstance(value, bytes) else str(value or "").encode() for value in (*self[:-1], *self.origin)
        ]
        return record.pack(zip(_STORED_NAMES, values, strict=True))

    @classmethod
    def unpack(cls, packed: bytes) -> "Extract":
        """Raises ValueError if it is not a record."""
        found = record.unpack(packed)
        own = [kind(found[name]) if name in found else kind() for name, kind in _OWN_FIELDS.items()]
        return cls._make([*own, Origin._make([found.get(name, b"").decode() for name in _ORIGIN_FIELDS])])


#: By the name under which each is stored.
_OWN_FIELDS = {name.encode(): type(empty) for name, empty in Extract._field_defaults.items() if name != "origin"}
_ORIGIN_FIELDS = [f"origin.{name}".encode() for name in Origin._fields]
_STORED_NAMES = [*_OWN_FIELDS, *_ORIGIN_FIELDS]


class Reader:
    """Reads raw messages. `subject_tag` is the site's own, which is never evidence."""

    def __init__(self, subject_tag: str | None = None, relays: Sequence[Network] = ()) -> None:
        self.relays = relays
        own = visible(subject_tag or "", _SUBJECT_BYTES)
        self._tags = re.compile(rb"(?:%s) ?" % (SUBJECT_TAGS + b"|" + re.escape(own) if own else SUBJECT_TAGS), re.I)

    def extract(self, raw: bytes, head: Head | None = None, hop: Hop | None = None) -> Extract:
        """`head` is what headers.split gives, for a caller that has it already. Only the daemon is told the `hop`."""
        fields, start = head = head or headers.split(raw)
        content = content_of(mime.walk(raw, head))
        is_gtube = GTUBE in content.text or raw.find(GTUBE, start) >= 0
        charset = mime.charset(fields)
        subject = headers.shown(fields.get(b"subject", b""), _SUBJECT_BYTES, charset)
        others = b" ".join([b"%s: %s" % (name, fields[name]) for name in headers.EVIDENCE if name in fields])
        return Extract(
            text=content.text,
            subject=self._tags.sub(b"", subject).strip(),
            sender=headers.shown(fields.get(b"from", b""), _SENDER_BYTES, charset),
            headers=headers.shown(others, _HEADERS_BYTES, charset),
            links=content.links,
            parts=_GTUBE_MARK if is_gtube else content.marks,
            hidden=content.hidden,
            images=content.images,
            origin=self.origin(raw, head, hop),
        )

    def origin(self, raw: bytes, head: Head, hop: Hop | None = None) -> Origin:
        return origin_of(raw, head, trace.first_hop(raw, head, self.relays) if hop is None else hop)

    @staticmethod
    def identity(raw: bytes, head: Head, subject: bytes) -> bytes:
        """The same for every copy of a message, whatever delivery and storage did to it.

        Message-ID alone would not do: it can be missing, or reused by a spammer.
        """
        fields, start = head
        names = b"\0".join([fields.get(name, b"") for name in headers.IDENTITY])
        body = raw[start : start + 2 * _IDENTITY_BYTES].replace(b"\r", b"")[:_IDENTITY_BYTES]
        whole = (b"".join(names.split()), subject, body.strip())
        return sha256(b"\0".join(whole)).digest()[:16]
