"""A raw message, reduced to what a lesson needs."""

import re
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

from milter_nb.errors import whereabouts
from milter_nb.mail import headers
from milter_nb.mail.extract import Reader
from milter_nb.store.packing import pack_extract

_RECEIVED = re.compile(rb"(?:\A|\n)Received:(?:[^;\n]|\n[ \t]){0,1000};\s*+([^\n]{0,20}(?:\n[ \t])?[^\n]{0,60})")


class Specimen(NamedTuple):
    identity: bytes
    packed: bytes
    received: float | None


def prepare(reader: Reader, raw: bytes, received: float | None = None) -> Specimen | str:
    """Or the reason why it cannot be a lesson. One odd message must not end a run."""
    if not raw or raw.isspace():
        return "empty"
    try:
        head = fields, body = headers.split(raw)
        if not fields and b"\0" in raw[:1000]:
            return "not mail"
        extract = reader.extract(raw, head)
        if extract.is_gtube:
            return "the GTUBE test message"
        identity = reader.identity(raw, head, extract.subject)
        return Specimen(identity, pack_extract(extract), received or _received(raw, body, fields))
    except Exception as error:
        return f"unreadable: {whereabouts(error)}"


def _received(raw: bytes, body: int, fields: headers.Fields) -> float | None:
    """By the last server's clock if there is one; a spammer's own Date may say anything."""
    stamp = _RECEIVED.search(raw, 0, body)
    for text in (stamp[1] if stamp else b"", fields.get(b"date", b"")):
        try:
            if parts := parsedate_tz(text.decode("latin-1")):
                return float(mktime_tz(parts))
        except (ValueError, OverflowError):
            pass
    return None
