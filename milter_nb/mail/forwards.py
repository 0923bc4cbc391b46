"""Messages that carry another one: a spam filter's wrapper, or a person's forward."""

import re
from enum import Enum, auto
from typing import NamedTuple

from milter_nb.mail import headers, mime
from milter_nb.mail.headers import Head

# The prefixes that common mail programs use in their major languages.
_FORWARD_SUBJECT = re.compile(r"\W*(?:fwd?|wg|tr|rv|i|enc|doorst|vs|vb|vl|pd|пересл|转发|轉寄|転送|전달)\s?[:：]", re.I)
_FORWARD_LINE = re.compile(
    r"^[> ]*(?:-{3,40} ?[^\W\d][^\n]{5,40}?-{3,40}|_{20,80}|Begin forwarded message:)\s{1,10}(?=[> ]{0,4}From: )", re.M
)
_QUOTE = re.compile(r"^> ?", re.M)
_LINK = re.compile(r"https?:|www\.|href", re.I)
# A longer note of the sender's own, or one with a link, could be the spam itself.
_NOTE_CHARS = 1000
_READ_BYTES = 1 << 17
_MAX_ATTACHED = 500


class Kind(Enum):
    #: SpamAssassin's `report_safe` notice, which stands in for the original.
    WRAPPER = auto()
    FORWARD = auto()


class Carrier(NamedTuple):
    kind: Kind
    #: Empty if the original cannot be told from what surrounds it.
    originals: list[bytes]


def unwrap(raw: bytes, head: Head, *, from_outside: bool) -> Carrier | None:
    """None for an ordinary message. `from_outside` says that a stranger may have made it look like a forward."""
    fields = head.fields
    says_forward = bool(_FORWARD_SUBJECT.match(headers.readable(fields.get(b"subject", b"")[:200])))
    if not says_forward and not mime.type_of(fields).startswith(("multipart/mixed", "message/")):
        return None
    parts = mime.walk(raw, head, open_messages=False)
    if wrapped := [part for part in parts.shown if b"x-spam-type=original" in part.fields.get(b"content-type", b"")]:
        return Carrier(Kind.WRAPPER, [wrapped[0].content()])
    attached = [part.content() for part in parts.shown if _is_message(part)][:_MAX_ATTACHED]
    is_bounce = b"mailer-daemon" in fields.get(b"from", b"").lower() or mime.type_of(fields) == "multipart/report"
    if is_bounce or not (attached or says_forward):
        return None
    texts = [part for part in parts.shown + parts.spare if part.is_text]
    plainest = min(texts, key=lambda part: part.type == "text/html", default=None)
    note = plainest.opening(_READ_BYTES).text() if plainest else ""
    originals = attached
    if not attached and (line := _FORWARD_LINE.search(note)):
        note, originals = note[: line.start()], [_QUOTE.sub("", note[line.end() :]).encode()]
    believable = (says_forward and not from_outside) or (len(note) <= _NOTE_CHARS and not _LINK.search(note))
    return Carrier(Kind.FORWARD, originals if believable else [])


def _is_message(part: mime.Part) -> bool:
    return part.type in mime.MESSAGES or (not part.is_text and part.filename.lower().endswith(".eml"))
