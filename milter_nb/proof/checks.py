"""DKIM and SPF. Either is enough, if its domain has relaxed alignment with From (RFC 7489 section 3.1)."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import dkim
import dns.nameserver
import dns.resolver
import spf
from dkim.util import InvalidTagValueList, parse_tag_value
from publicsuffixlist import PublicSuffixList

from milter_nb.config.values import Address
from milter_nb.mail import headers
from milter_nb.mail.addresses import domain_of
from milter_nb.proof.request import SECONDS, Request

_MAX_SIGNATURES = 4  # of the aligned ones; real mail has one or two
_SUFFIXES = PublicSuffixList()
logging.disable()  # the libraries would log parts of the mail


def use_name_servers(servers: Sequence[Address]) -> None:
    """pyspf can only use dnspython's default resolver."""
    resolver = dns.resolver.default_resolver = dns.resolver.Resolver(configure=not servers)
    resolver.timeout = SECONDS / max(1, len(servers or resolver.nameservers))
    resolver.use_edns(0, 0, 1232)  # so that a large key needs no second query
    if servers:
        resolver.nameservers = [dns.nameserver.Do53Nameserver(server.host, server.port) for server in servers]


def checks_for(request: Request) -> list[Callable[[], bool]]:
    """They may raise anything, which means no proof."""
    found: list[Callable[[], bool]] = []
    if request.client and _are_aligned(domain_of(request.envelope_sender), request.domain):
        found.append(partial(_passes_spf, request))
    signatures = headers.values(request.raw, headers.split(request.raw), b"dkim-signature")
    usable = [index for index, signature in enumerate(signatures) if _is_usable(signature, request.domain)]
    return found + [partial(_passes_dkim, request, index) for index in usable[:_MAX_SIGNATURES]]


def _passes_spf(request: Request) -> bool:
    result, _explanation = spf.check2(request.client, request.envelope_sender, "", timeout=SECONDS)
    return bool(result == "pass")


def _is_usable(signature: bytes, domain: str) -> bool:
    try:
        return _covers_all(parse_tag_value(signature), domain)
    except InvalidTagValueList:
        return False


def _covers_all(tags: dict[bytes, bytes], domain: str) -> bool:
    """With l= anyone can add to the body (RFC 6376 section 8.2), and SHA-1 is broken (RFC 8301)."""
    signed = [name.strip().lower() for name in tags.get(b"h", b"").split(b":")]
    is_sound = b"l" not in tags and tags.get(b"a") != b"rsa-sha1" and b"from" in signed
    return is_sound and _are_aligned(tags.get(b"d", b"").decode("latin-1"), domain)


def _passes_dkim(request: Request, index: int) -> bool:
    message = dkim.DKIM(request.raw)
    # Its own tags are checked again, in case the library counts the signatures otherwise than we do.
    return bool(message.verify(index, _key_record)) and _covers_all(message.signature_fields, request.domain)


def _key_record(name: bytes, timeout: float) -> bytes:
    return b"".join(dns.resolver.resolve(name.decode(), "TXT", lifetime=timeout)[0].strings)


def _are_aligned(one: str, other: str) -> bool:
    organisation = _SUFFIXES.privatesuffix(one)
    return organisation is not None and organisation == _SUFFIXES.privatesuffix(other)
