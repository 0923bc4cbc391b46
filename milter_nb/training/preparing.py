"""A raw message, reduced to what a lesson needs."""

import re
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from milter_nb.config.settings import Settings
from milter_nb.errors import safe_summary
from milter_nb.mail import forwards, headers
from milter_nb.mail.addresses import address_key, sender_key
from milter_nb.mail.claims import Claims
from milter_nb.mail.extract import Reader
from milter_nb.mail.headers import Head
from milter_nb.mail.origin import Origin, Proof
from milter_nb.mail.trace import Hop
from milter_nb.policy import marking
from milter_nb.store.packing import pack_extract

_RECEIVED = re.compile(rb"(?:\A|\n)Received:(?:[^;\n]|\n[ \t]){0,1000};\s*+([^\n]{0,20}(?:\n[ \t])?[^\n]{0,60})")


class Prepared(NamedTuple):
    identity: bytes
    #: Its compressed extract.
    packed: bytes
    received: float | None
    sender: int
    origin: Origin
    #: It is from its sender, as far as is known.
    is_proven: bool
    #: A key, as `sender` is, of the mailing list that it came through; or 0.
    list_address: int


class Skipped(NamedTuple):
    reason: str


class Learnable(NamedTuple):
    """One stored message, and what it teaches under either label."""

    itself: Prepared
    kind: forwards.Kind | None
    originals: list[Prepared]

    def lessons(self, *, spam: bool) -> list[Prepared]:
        """A wrapper stands for its original. Somebody who calls a forward spam means what was forwarded."""
        if self.originals and (spam or self.kind is forwards.Kind.WRAPPER):
            return self.originals
        return [self.itself]

    @property
    def identities(self) -> list[bytes]:
        return [prepared.identity for prepared in (self.itself, *self.originals)]


def reader_for(settings: Settings) -> Reader:
    return Reader(settings.milter.subject_tag, settings.milter.relays)


def prepare(reader: Reader, raw: bytes, received: float | None = None) -> Learnable | Skipped:
    """Never raises: one odd message must not end a run."""
    try:
        head = headers.split(raw)
        itself = _prepare_one(reader, raw, head, received)
        if isinstance(itself, Skipped):
            return itself
        carrier = forwards.unwrap(raw, head, from_outside=bool(marking.SCORED.search(raw, 0, head.body)))
        if carrier is None:
            return Learnable(itself, None, [])
        # Whoever sent the carrier could have written any Received field inside it, so none is read.
        found = [
            _prepare_one(reader, inner, headers.split(inner), itself.received, Hop()) for inner in carrier.originals
        ]
        return Learnable(itself, carrier.kind, [one for one in found if isinstance(one, Prepared)])
    except Exception as error:
        return Skipped(f"unreadable: {safe_summary(error)}")


def _prepare_one(
    reader: Reader, raw: bytes, head: Head, received: float | None, hop: Hop | None = None
) -> Prepared | Skipped:
    if not raw or raw.isspace():
        return Skipped("empty")
    if not head.fields and b"\0" in raw[:1000]:
        return Skipped("not mail")
    extract = reader.extract(raw, head, hop)
    if extract.is_gtube:
        return Skipped("the GTUBE test message")
    return Prepared(
        reader.identity(raw, head, extract.subject),
        pack_extract(extract),
        received or received_at(raw, head),
        sender_key(head.fields.get(b"from", b"")),
        extract.origin,
        extract.origin.claim is Proof.ALIGNED,
        address_key(address) if (address := Claims(raw, head).list_address()) else 0,
    )


def received_at(raw: bytes, head: Head) -> float | None:
    """By the last server's clock if there is one; a spammer's own Date may say anything."""
    stamp = _RECEIVED.search(raw, 0, head.body)
    for text in (stamp[1] if stamp else b"", head.fields.get(b"date", b"")):
        try:
            if parts := parsedate_tz(text.decode("latin-1")):
                return float(mktime_tz(parts))
        except (ValueError, OverflowError):
            pass
    return None
