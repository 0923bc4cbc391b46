"""Whom one of our own messages was written to."""

import re
from hashlib import sha256
from typing import NamedTuple

from milter_nb.mail import headers
from milter_nb.mail.addresses import addresses, display_name, domain_of, message_ids
from milter_nb.mail.folding import fold

#: All that is read of a sent message.
FIELDS = (
    "From", "To", "Cc", "Bcc", "Date", "Message-ID", "Subject", "Content-Type",
    "Auto-Submitted", "Precedence", "X-Autoreply", "X-Autorespond",
)  # fmt: skip
_FROM_BYTES = 300
# RFC 3834's mark, the older ones, read receipts, and the request to be taken off a list.
_AUTOMATIC = re.compile(
    rb"(?im)^(?:auto-submitted:(?!\s*no\b)|precedence:\s*(?:auto.reply|bulk|junk)|x-auto(?:reply|respond):"
    rb"|content-type:\s*multipart/report|subject:\s*(?:unsubscribe|automatic reply:|auto(?:matische antwort)?:))"
)


class Outgoing(NamedTuple):
    message_id: bytes
    recipients: list[str]
    #: The domain that it was sent from, which is one of our users' own.
    domain: str
    #: The user's display name, if it has several words.
    name: str


def outgoing(raw: bytes) -> Outgoing | None:
    """None unless a person wrote it to somebody."""
    head = headers.split(raw)
    if _AUTOMATIC.search(raw, 0, head.body):
        return None
    fields = [field for name in (b"to", b"cc", b"bcc") for field in headers.values(raw, head, name)]
    recipients = list(dict.fromkeys(address for field in fields for address in addresses(field)))
    if not recipients:
        return None
    ids, authors = message_ids(head.fields.get(b"message-id", b"")), addresses(head.fields.get(b"from", b""))
    message_id = ids[0] if ids else sha256(raw[: head.body]).digest()
    name = display_name(fold(headers.shown(head.fields.get(b"from", b""), _FROM_BYTES, "")))
    return Outgoing(message_id, recipients, domain_of(authors[0]) if authors else "", name)
