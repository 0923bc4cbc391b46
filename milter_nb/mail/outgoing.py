"""Whom one of our own messages was written to."""

import re
from hashlib import sha256
from typing import NamedTuple

from milter_nb.mail import headers, mime
from milter_nb.mail.addresses import addresses, display_name, domain_of, message_ids
from milter_nb.mail.content import content_of
from milter_nb.mail.folding import fold
from milter_nb.mail.headers import Head

#: All that is read of a sent message: these fields, and so much of its body.
FIELDS = (
    "From", "To", "Cc", "Bcc", "Date", "Message-ID", "Subject", "Content-Type", "Content-Transfer-Encoding",
    "Auto-Submitted", "Precedence", "X-Autoreply", "X-Autorespond", "Resent-From",
)  # fmt: skip
BODY_BYTES = 2000
_MAX_RECIPIENTS = 10_000
_OWN_WORDS_BYTES = 300
_FROM_BYTES = 300
# RFC 3834's mark, the older ones, read receipts, and redirected mail, whose recipients somebody else chose.
_AUTOMATIC = re.compile(
    rb"(?im)^(?:auto-submitted:(?!\s*no\b)|precedence:\s*(?:auto.reply|bulk|junk)|x-auto(?:reply|respond):"
    rb"|content-type:\s*multipart/report|resent-from:|subject:\s*(?:automatic reply:|auto(?:matische antwort)?:))"
)
# A request to be left alone, or a declined invitation, in a folded subject or in the writer's own first words.
_REFUSAL = re.compile(
    r"\bunsubscr|\bopt.?out\b|\b(?:remove|delete|take) (?:me|us|my (?:e-?mail|address|name))\b"
    r"|\b(?:stop|not|don.t|never) (?:e-?mailing|sending|spamming|contact(?:ing)?|e-?mail) (?:me|us)\b"
    r"|^(?:\w\w: ?)*(?:please )?(?:remove|stop)\b\W*(?:$|please|thank|sent from)"
    r"|^(?:declined|abgelehnt|refusé|rechazad.) ?:"
    r"|\babmelden\b|\baustragen\b|désinscri|désabonn|\bde baja\b|отпис"
)
_QUOTATION = re.compile(rb"(?:^| )(?:>|on .{5,120} wrote:|from: |-{3})")


class Outgoing(NamedTuple):
    message_id: bytes
    recipients: list[str]
    #: The domain that it was sent from, which is one of our users' own.
    domain: str
    #: The user's display name, if it has several words.
    name: str


def outgoing(raw: bytes) -> Outgoing | None:
    """None unless a person wrote it to somebody from whom they may want to hear."""
    head = headers.split(raw)
    if _AUTOMATIC.search(raw, 0, head.body) or _is_refusal(raw[: head.body + BODY_BYTES], head):
        return None
    fields = [field for name in (b"to", b"cc", b"bcc") for field in headers.each_value(raw, head, name)]
    recipients = list(dict.fromkeys(address for field in fields for address in addresses(field)))[:_MAX_RECIPIENTS]
    if not recipients:
        return None
    ids, authors = message_ids(head.fields.get(b"message-id", b"")), addresses(head.fields.get(b"from", b""))
    message_id = ids[0] if ids else sha256(raw[: head.body]).digest()
    name = display_name(fold(headers.shown(head.fields.get(b"from", b""), _FROM_BYTES, "")))
    return Outgoing(message_id, recipients, domain_of(authors[0]) if authors else "", name)


def _is_refusal(raw: bytes, head: Head) -> bool:
    subject = fold(headers.shown(head.fields.get(b"subject", b""), _OWN_WORDS_BYTES, ""))
    text = fold(content_of(mime.walk(raw, head)).text)
    own_words = _QUOTATION.split(text[: 2 * _OWN_WORDS_BYTES], maxsplit=1)[0][:_OWN_WORDS_BYTES]
    return b"PARTSTAT=DECLINED" in raw or any(
        _REFUSAL.search(each.decode(errors="ignore")) for each in (subject, own_words)
    )
