"""The bounded evidence in one message: all that is scored, and all that a lesson keeps."""

import re
import struct
from hashlib import sha256
from typing import NamedTuple

from milter_nb.mail import headers, mime
from milter_nb.mail.content import content_of
from milter_nb.mail.headers import Head
from milter_nb.mail.text import edges, visible

#: A message is read this far. Postfix's own default limit is 10 MB.
MAX_MESSAGE_BYTES = 64 << 20
_SHORT_START_BYTES, _SHORT_END_BYTES = 6 << 10, 2 << 10
# Real fields are shorter, and longer ones would drown the text.
_SENDER_BYTES, _SUBJECT_BYTES, _HEADERS_BYTES = 300, 600, 800
#: So much of the body is part of a message's identity, which is less than the trainer always fetches.
_IDENTITY_BYTES = 1 << 17

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
# A filter's tag comes back in replies, and in mail sorted after it was tagged.
_TAGS = rb"[\[{(*]++ ?(?:possible |probable |suspected )?(?:spam|junk)\b[ :=?(\d./]*+[\]})*]++"
_GTUBE_MARK = b"gtube\ntest"  # no attachment can give a line without a slash
# The last two labels of the address, or three where the second is a suffix such as co.uk.
_SENDING_DOMAIN = re.compile(rb"[@.]([\w-]++\.(?:(?:com?|org|net|ac|gov|or|ne)\.(?=\w\w\W*$))?[a-z]++)\W*$")
_HOST = re.compile(rb"\nhttps?://([\w.-]++)(?![^/\n?#]*@)")
_NUMBERS = struct.Struct("<2I")


class Extract(NamedTuple):
    """Text fields are UTF-8 without control characters, bar a newline between entries."""

    text: bytes
    subject: bytes
    sender: bytes
    #: The other fields that are evidence, with their names.
    headers: bytes
    links: bytes
    #: The kinds of part, the attachments' names, and marks such as "over-limit".
    parts: bytes
    #: Characters of hidden text, and the number of images.
    hidden: int
    images: int

    @property
    def is_gtube(self) -> bool:
        return self.parts == _GTUBE_MARK

    @property
    def links_to_its_sender(self) -> bool:
        """Whether a link leads to the From domain, or to a host under it or beside it."""
        if not self.links or not (found := _SENDING_DOMAIN.search(self.sender.lower())):
            return False
        domain, links = found[1], self.links.lower()
        if domain not in links:
            return False
        return any(host == domain or host.endswith(b"." + domain) for host in _HOST.findall(b"\n" + links))

    def shortened(self) -> "Extract":
        """Without the middle of a long text."""
        return self._replace(text=edges(self.text, _SHORT_START_BYTES, _SHORT_END_BYTES))

    def pack(self) -> bytes:
        texts = self.text, self.subject, self.sender, self.headers, self.links, self.parts
        return _NUMBERS.pack(self.hidden, self.images) + b"\0".join(texts)

    @classmethod
    def unpack(cls, packed: bytes) -> "Extract":
        return cls._make((*packed[_NUMBERS.size :].split(b"\0"), *_NUMBERS.unpack_from(packed)))


class Reader:
    """Reads raw messages. `subject_tag` is the site's own, which is never evidence."""

    def __init__(self, subject_tag: str | None = None) -> None:
        own = visible(subject_tag or "", _SUBJECT_BYTES)
        self._tags = re.compile(rb"(?:%s) ?" % (_TAGS + b"|" + re.escape(own) if own else _TAGS), re.I)

    def extract(self, raw: bytes, head: Head | None = None) -> Extract:
        """`head` is what headers.split gives, for a caller that has it already."""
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
        )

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
