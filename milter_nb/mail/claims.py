"""Whom a message claims to come from, and which messages it claims to answer. Any of it may be forged."""

import re
from typing import NamedTuple

from milter_nb.mail import headers, mime
from milter_nb.mail.addresses import addresses, message_ids
from milter_nb.mail.headers import Head

_MAIL_SYSTEM = re.compile(rb"mailer-daemon|postmaster", re.I)
_QUOTED_ID = re.compile(rb"(?i)message-id:[\s>]{0,20}<([^<>\s]{1,300})>")
_BOUNCE_BYTES = 1 << 18  # the returned headers come after a short notice
_MAX_IDS = 50  # of a long thread, the last ones


class Claims(NamedTuple):
    """Nothing is worked out until it is asked for, which for most mail is never."""

    raw: bytes = b""
    head: Head = Head({}, 0)

    def authors(self) -> list[str]:
        """The addresses in all its From fields."""
        return [address for field in self._values(b"from") for address in addresses(field)]

    def sole_author(self) -> str | None:
        """With several, a mail program might show another than the one that we trust."""
        authors = self.authors()
        return authors[0] if len(authors) == 1 and len(self._values(b"from")) == 1 else None

    def return_path(self) -> str:
        """The envelope sender of stored mail. It is empty for a bounce, and if delivery did not note it."""
        field = self.head.fields.get(b"return-path")
        return next(iter(addresses(field)), "") if field else ""

    def answered_ids(self) -> list[bytes]:
        fields = self._values(b"references")[:1] + self._values(b"in-reply-to")[:1]
        return [found for field in fields for found in message_ids(field)][-_MAX_IDS:]

    def bounced_ids(self, envelope_sender: str) -> list[bytes]:
        """The Message-IDs that it quotes, if it has the form of a bounce (RFC 3464)."""
        fields = self.head.fields
        if envelope_sender and not _MAIL_SYSTEM.match(envelope_sender.encode()):
            return []
        if mime.type_of(fields) != "multipart/report" and not _MAIL_SYSTEM.search(fields.get(b"from", b"")):
            return []
        quoted = _QUOTED_ID.findall(self.raw, self.head.body, self.head.body + _BOUNCE_BYTES)
        return quoted[:_MAX_IDS] + self.answered_ids()

    def _values(self, name: bytes) -> list[bytes]:
        return headers.values(self.raw, self.head, name)
