"""The bounded evidence in one message: all that is scored, and all that a lesson keeps."""

import re
import struct
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from milter_nb.mail import headers, html, mime
from milter_nb.mail.headers import Head
from milter_nb.mail.text import clip, visible

#: A message is read this far. Postfix's own default limit is 10 MB.
MAX_MESSAGE_BYTES = 64 << 20
TEXT_BYTES = 6000
FIELD_BYTES = 300
HEADERS_BYTES = 800
LINKS_BYTES = 1000
_LINK_BYTES = 120
_MAX_LINKS = _MAX_ATTACHMENTS = 20
_IDENTITY_BYTES = _OPENING_BYTES = 1 << 17

GTUBE = b"XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"
# A filter's tag comes back in replies, and in mail sorted after it was tagged.
_TAGS = rb"[\[{(*]++ ?(?:possible |probable |suspected )?(?:spam|junk)\b[ :=?(\d./]*+[\]})*]++"
_URL = re.compile(rb"https?://[^\s<>\"']++")
_NUMBERS = struct.Struct("<2I")


class Extract(NamedTuple):
    """Text fields are UTF-8 without control characters, bar a newline between entries."""

    text: bytes
    subject: bytes
    sender: bytes
    #: The other fields that are evidence, with their names.
    headers: bytes
    links: bytes
    #: The kinds of part, the attachments' names, and marks such as "hidden-text".
    parts: bytes
    #: Characters of hidden text, and the number of images.
    hidden: int
    images: int

    @property
    def is_gtube(self) -> bool:
        return self.parts.startswith(b"gtube\n")

    def pack(self) -> bytes:
        texts = self.text, self.subject, self.sender, self.headers, self.links, self.parts
        return _NUMBERS.pack(self.hidden, self.images) + b"\0".join(texts)

    @classmethod
    def unpack(cls, packed: bytes) -> "Extract":
        return cls._make((*packed[_NUMBERS.size :].split(b"\0"), *_NUMBERS.unpack_from(packed)))


class Reader:
    """Reads raw messages. `subject_tag` is the site's own, which is never evidence."""

    def __init__(self, subject_tag: str | None = None) -> None:
        own = visible(subject_tag or "", FIELD_BYTES)
        self._tags = re.compile(rb"(?:%s) ?" % (_TAGS + b"|" + re.escape(own) if own else _TAGS), re.I)

    def extract(self, raw: bytes, head: Head | None = None) -> Extract:
        """`head` is what headers.split gives, for a caller that has it already."""
        fields, start = head = head or headers.split(raw)
        content = _Content(mime.walk(raw, head))
        if GTUBE in content.text or raw.find(GTUBE, start) >= 0:
            content.marks = {b"gtube": None, b"test": None}
        charset = mime.charset(fields)
        subject = headers.shown(fields.get(b"subject", b""), 2 * FIELD_BYTES, charset)
        others = b" ".join([b"%s: %s" % (name, fields[name]) for name in headers.EVIDENCE if name in fields])
        return Extract(
            content.text,
            self._tags.sub(b"", subject).strip(),
            headers.shown(fields.get(b"from", b""), FIELD_BYTES, charset),
            headers.shown(others, HEADERS_BYTES, charset),
            clip(b"\n".join(content.links), LINKS_BYTES),
            b"\n".join(content.marks),
            content.hidden,
            content.images,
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


class _Content:
    """What the displayed parts of a body add up to."""

    def __init__(self, body: mime.Body) -> None:
        self.text = b""
        self.links: dict[bytes, None] = {}
        self.links_room = LINKS_BYTES
        self.marks: dict[bytes, None] = {}
        self.hidden = self.images = self.tags = 0
        for part in body.shown:
            if not part.is_text and len(self.marks) < _MAX_ATTACHMENTS:
                self.marks[visible(f"{part.type} {part.filename}", _LINK_BYTES)] = None
        self._read_texts([part for part in body.shown if part.is_text])
        if len(self.text) < 20 and not (self.links or self.images):
            # Nothing to see, so the reader opens whatever else there is.
            pages = [part for part in body.shown if part.type == "text/html" and not part.is_text]
            self._read_texts([part for part in body.spare if part.is_text] + pages)
        if self.hidden > 200:  # more than a newsletter's preview line
            self.marks[b"hidden-text"] = None
        if body.over_limit or self.tags > html.MAX_TAGS:
            self.marks[b"over-limit"] = None

    def _read_texts(self, parts: list[mime.Part]) -> None:
        for part in parts:
            if (room := TEXT_BYTES - len(self.text) - 1) > 4:
                self._read_text(part, room)

    def _read_text(self, part: mime.Part, room: int) -> None:
        # The start of a huge part is enough, unless it is padding.
        opening = part.opening(html.MAX_CHARS if part.type == "text/html" else _OPENING_BYTES)
        page = self._page(opening)
        shown = visible(page.text, room)
        if opening is not part and len(shown) < room - 4:
            page = self._page(part)
            shown = visible(page.text, room)
        if part.type == "text/html":
            self.marks[b"text/html"] = None
            self.tags += page.tags + 20  # an empty page costs about as much as this
            self.hidden += page.hidden
            self.images += page.images
            self._link(visible(link, _LINK_BYTES) for link in list(dict.fromkeys(page.links))[:_MAX_LINKS])
        self._link(_URL.findall(shown))
        self.text = (self.text + b" " + shown).strip()

    def _page(self, part: mime.Part) -> html.Page:
        if part.type == "text/html":
            return html.render(part.text(), max(0, html.MAX_TAGS - self.tags))
        return html.Page(part.text(), [], 0, 0, 0)

    def _link(self, targets: Iterable[bytes]) -> None:
        for target in targets:
            if self.links_room <= 0:
                break
            target = clip(target, _LINK_BYTES)
            if target not in self.links and not target.startswith((b"#", b"data:", b"cid:")):
                self.links[target] = None
                self.links_room -= len(target) + 1
