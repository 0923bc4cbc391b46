"""DKIM signatures (RFC 6376).

dkimpy checks the tags, the key and the signed fields. The body is hashed here,
because dkimpy needs many copies of it, and minutes for a long run of blanks.
"""

import base64
import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import dkim
from dkim.util import InvalidTagValueList, parse_tag_value

from milter_nb.mail import headers
from milter_nb.mail.headers import Head
from milter_nb.proof.resolver import Lookup

# Each is far above real mail, and keeps dkimpy to some milliseconds.
_MAX_SIGNATURES, _SIGNATURE_BYTES, _MAX_SIGNED_NAMES = 4, 8000, 200
_MAX_FIELDS, _MAX_HEADER_BYTES = 1000, 256 << 10
_LONG_BLANK = re.compile(rb"\s{80}")
_MAX_KEY_BYTES, _MAX_EXPONENT = 2000, 1 << 64  # the first holds a key of 8,192 bits

_CHUNK_BYTES = 1 << 16
_SPACES = re.compile(rb"  +")
_SILENT = logging.Logger("dkim", logging.CRITICAL)  # it would log parts of the mail


class Signature(NamedTuple):
    """One that fits its message's body, with all that is needed to check the rest."""

    #: The signature's own field, and then those that it signs, as dkimpy takes them.
    fields: list[tuple[bytes, bytes]]

    def verifies(self, lookup: Lookup) -> bool:
        verifier = dkim.DKIM(logger=_SILENT)
        verifier.headers = self.fields
        tags, names, own_fields = verifier.verify_headerprep()
        del tags[b"bh"]  # which has dkimpy pass over the body
        return bool(verifier.verify_sig(tags, names, own_fields[0], lambda name, timeout: _key_record(name, lookup)))


def signatures_in(raw: bytes, head: Head, is_wanted: Callable[[str], bool]) -> list[Signature]:
    """Those of the wanted domains that may yet verify. This asks no name server."""
    fields = headers.all_fields(raw, head) if head.body <= _MAX_HEADER_BYTES else []
    if len(fields) > _MAX_FIELDS:
        return []
    body_hash, found = cache(partial(_body_hash, raw, head.body)), []
    for name, value in fields:
        tags = _sound_tags(value) if name.lower() == b"dkim-signature" else None
        if tags is None or not is_wanted(tags[b"d"].decode("latin-1").lower()):
            continue
        if b"".join(tags[b"bh"].split()) == body_hash(tags.get(b"c", b"").endswith(b"/relaxed")):
            names = set(_signed_names(tags))
            signed = [(name, value), *(field for field in fields if field[0].lower() in names)]
            found.append(Signature([(name, _with_crlf(value + b"\n")) for name, value in signed]))
        if len(found) == _MAX_SIGNATURES:
            break
    return found


def _sound_tags(signature: bytes) -> dict[bytes, bytes] | None:
    """With l= anyone can add to the body (RFC 6376 section 8.2), and SHA-1 is broken (RFC 8301)."""
    if len(signature) > _SIGNATURE_BYTES or _LONG_BLANK.search(signature):
        return None
    try:
        tags: dict[bytes, bytes] = parse_tag_value(signature)
    except InvalidTagValueList:
        return None
    names = _signed_names(tags)
    covers_all = b"l" not in tags and b"from" in names and tags.get(b"a", b"").endswith(b"-sha256")
    return tags if covers_all and len(names) <= _MAX_SIGNED_NAMES and {b"d", b"bh"} <= tags.keys() else None


def _signed_names(tags: dict[bytes, bytes]) -> list[bytes]:
    return [name.strip().lower() for name in tags.get(b"h", b"").split(b":")]


def _body_hash(raw: bytes, start: int, relaxed: bool) -> bytes:
    """In base64, as in the bh= tag (RFC 6376 sections 3.4.3 and 3.4.4)."""
    end = len(raw.rstrip(b" \t\r\n" if relaxed else b"\r\n"))
    digest, held_back = hashlib.sha256(), b""
    for position in range(start, end, _CHUNK_BYTES):
        text = (held_back + raw[position : min(end, position + _CHUNK_BYTES)]).replace(b"\r\n", b"\n")
        if relaxed:
            text = _SPACES.sub(b" ", text.replace(b"\t", b" ")).replace(b" \n", b"\n")
        digest.update(text[:-2].replace(b"\n", b"\r\n"))
        held_back = text[-2:]  # a blank and a CR, perhaps, of a line that ends in the next chunk
    if held_back or not relaxed:
        digest.update(_with_crlf(held_back + b"\n"))
    return base64.b64encode(digest.digest())


def _with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _key_record(name: bytes, lookup: Lookup) -> bytes | None:
    records = [record for record in lookup(name.decode(), "TXT") if b"p=" in record and len(record) <= _MAX_KEY_BYTES]
    if not records or b"y" in parse_tag_value(records[0]).get(b"t", b"").replace(b" ", b"").split(b":"):
        return None  # a key that is only being tested counts as none (RFC 6376 section 3.6.1)
    key, _bits, kind, _is_for_reports = dkim.evaluate_pk(name, records[0])
    return None if kind == b"rsa" and key["publicExponent"] > _MAX_EXPONENT else records[0]
