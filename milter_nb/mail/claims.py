"""Whom a message claims to come from, and which messages it claims to answer. Any of it may be forged."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from milter_nb.mail import headers, mime
from milter_nb.mail.addresses import addresses, message_ids
from milter_nb.mail.headers import Head

_MAIL_SYSTEM = re.compile(r"(?:mailer-daemon|postmaster)(?:@|$)", re.I)
# As RFC 3464 names a recipient who could not be reached, and as qmail does.
_FAILED = re.compile(rb"(?im)^(?:(?:final|original)-recipient:\s*rfc822;\s*(\S{3,300})|(<[^<>\s]{3,300}>):)")
_MAILTO = re.compile(rb"mailto:([^<>?\s]+)", re.I)
_QUOTED_ID = re.compile(rb"(?i)message-id:[\s>]{0,20}<([^<>\s]{1,300})>")
_BOUNCE_BYTES = 1 << 18  # the returned headers come after a short notice
_MAX_BOUNCED = 5
_MAX_IDS = 50  # of a long thread, the last ones


class Bounce(NamedTuple):
    """What a delivery report says has failed."""

    message_ids: Sequence[bytes] = ()
    recipients: Sequence[str] = ()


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

    def bounce(self, envelope_sender: str) -> Bounce:
        """Empty unless it has the form of one (RFC 3464)."""
        if envelope_sender and not _MAIL_SYSTEM.match(envelope_sender):
            return Bounce()
        is_from_mail_system = any(map(_MAIL_SYSTEM.match, addresses(self.head.fields.get(b"from", b""))))
        if mime.type_of(self.head.fields) != "multipart/report" and not is_from_mail_system:
            return Bounce()
        body = self.raw[self.head.body : self.head.body + _BOUNCE_BYTES]
        named = [*self._values(b"x-failed-recipients"), *map(b"".join, _FAILED.findall(body))]  # the first is Exim's
        recipients = [address for each in named[:_MAX_IDS] for address in addresses(each)]
        return Bounce((_QUOTED_ID.findall(body) + self.answered_ids())[:_MAX_BOUNCED], recipients[:_MAX_IDS])

    def list_address(self) -> str:
        """Where one posts to the mailing list that it came through (RFC 2369), if it names that."""
        found = _MAILTO.search(self.head.fields.get(b"list-post", b""))
        return "".join(addresses(found[1])[:1]) if found else ""

    def is_from_its_list(self, author: str) -> bool:
        """Many lists put their own address into From and sign that, whoever has written the message."""
        fields = self.head.fields
        if b"list-id" not in fields and b"list-post" not in fields:
            return False
        recipients = addresses(fields.get(b"to", b"") + b"," + fields.get(b"cc", b""))
        is_list_id = author.replace("@", ".").encode() in fields.get(b"list-id", b"").lower()
        return author in (self.list_address(), *recipients) or is_list_id or b" via " in fields.get(b"from", b"")

    def _values(self, name: bytes) -> list[bytes]:
        return headers.values(self.raw, self.head, name)
